"""No message is delivered once it has expired, and none is accepted that would expire before it is due."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from harness import run_saker, wait_until
from harness.api import Api
from harness.beanstalk import Beanstalk, serve_beanstalk
from harness.resp import ask
from harness.wire import sqs_request

REFUSED = (400, "undeliverable")
NEVER = "the message could never be delivered from queue 'q': "


@pytest.mark.parametrize(
    ("settings", "params", "cause"),
    [
        ({}, {"delay": "2s", "ttl": "1s"}, "its delay of 2000 ms is not shorter than its ttl of 1000 ms"),
        ({}, {"delay": "1s", "ttl": "1s"}, "its delay of 1000 ms is not shorter than its ttl of 1000 ms"),
        (
            {"delay": "2s"},
            {"ttl": "1s"},
            "the queue's delay of 2000 ms is not shorter than its ttl of 1000 ms",
        ),
        (
            {"max_age": "1s"},
            {"delay": "2s", "ttl": "1h"},
            "its delay of 2000 ms is not shorter than the queue's max_age of 1000 ms",
        ),
        (
            {"max_age": "1s", "delay": "2s"},
            {},
            "the queue's delay of 2000 ms is not shorter than the queue's max_age of 1000 ms",
        ),
    ],
)
def test_a_put_that_would_expire_before_it_is_due_is_refused(api, settings, params, cause):
    queue = api.queue("q", max_items=9, **settings)
    for path in "messages", "lines":
        response = queue.post(path, "a", **params)
        assert (response.error, response.cause) == (REFUSED, NEVER + cause)
    assert queue.stats()["counters"]["puts"] == 0
    queue.put("a", delay="999ms", ttl=params.get("ttl", "0s"))


def test_a_time_counts_as_a_delay_and_one_bad_message_refuses_its_batch(api):
    queue, soon = api.queue("q"), (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    queue.put("a", at=soon, ttl="2h")
    queue.put("b", at="2020-01-01T00:00:00Z", ttl="1h")
    assert queue.post("messages", "c", at=soon, ttl="30m").error == REFUSED
    drafts = [{"body": "d"}, {"body": "e", "delay_ms": 2000, "ttl_ms": 1000}]
    assert queue.post("batch", {"messages": drafts}).error == REFUSED
    assert queue.depths() == (1, 1, 0)


def test_each_copy_must_be_deliverable(api):
    hub, alias = api.queue("hub", max_items=9), api.queue("alias", alias_for="hub")
    api.queue("q", subscribe_to="hub", max_age="1m")
    for queue in hub, alias:
        assert queue.post("messages", "a", delay="1h").cause.startswith(NEVER)
        assert queue("PUT", "/schedules/s", {"every": "1h", "body": "", "delay_ms": 60_000}).error == REFUSED
    assert hub.depths() == (0, 0, 0)


def test_a_queue_that_keeps_no_copy_refuses_nothing_by_its_own_max_age(api):
    hub = api.queue("hub", fanout_only=True, max_age="1m")
    copy = api.queue("copy", subscribe_to="hub", max_age="2h")
    hub.put("a", delay="1h")
    hub.must("PUT", "/schedules/s", {"every": "1h", "body": "", "delay_ms": 3_600_000})
    assert copy.depths() == (0, 1, 0)


def test_every_protocol_is_refused_and_keeps_its_connection(make_saker):
    saker = serve_beanstalk(make_saker())
    Api(saker).queue("q", delay="1h", max_age="1m")
    with Beanstalk(saker) as client:
        client.send("use q\r\nput 0 60 1 1\r\na\r\n").expect("USING q\r\nBAD_FORMAT\r\n").put("b", delay=59)
    redis, memcache = saker.connect("resp"), saker.connect("memcache")
    assert ask(redis, "RPUSH", "q", "a").startswith(f"-ERR {NEVER}".encode())
    memcache.send("set q 0 0 1\r\na\r\n" * 2).expect("NOT_STORED\r\n" * 2)
    saker.connect("http").send(sqs_request("SendMessage", QueueUrl="q", MessageBody="a")).expect_match(
        f"HTTP/1.1 400.*InvalidParameterValue.*{NEVER}"
    )
    memcache.send("set q 0 -1 1\r\na\r\n").expect("STORED\r\n")  # As memcached has it: expired at once.


def test_a_schedule_is_refused_or_else_says_why_its_ticks_are(api):
    queue, schedule = api.queue("q"), {"every": "100ms", "body": "a", "delay_ms": 60_000}
    assert queue("PUT", "/schedules/s", schedule | {"ttl_ms": 1000}).error == REFUSED
    assert api("GET", "/v1/queues").json["queues"] == []
    queue.must("PUT", "/schedules/s", schedule)
    queue.configure(max_age="1s")
    assert wait_until(lambda: queue.must("GET", "/schedules/s").get("error"))["code"] == "undeliverable"


def test_a_message_cannot_be_put_off_past_its_expiry(api):
    queue = api.queue("q", max_age="2h")
    brief, lasting = queue.put("a", ttl="1h"), queue.put("b")
    assert "its ttl ends" in queue("PATCH", f"/messages/{brief}", {"delay_ms": 3_600_000}).cause
    assert "max_age ends" in queue("PATCH", f"/messages/{lasting}", {"delay_ms": 7_200_000}).cause
    assert queue.depths() == (2, 0, 0)
    queue.must("PATCH", f"/messages/{lasting}", {"delay_ms": 3_600_000})


def test_an_import_keeps_a_message_that_a_retry_put_off_past_its_expiry(saker, api, start_saker):
    queue = api.queue("q")
    queue.put("doomed", "fine", ttl="1h")
    queue.release(queue.lease()[0], delay="2h")
    other = start_saker()
    exported = run_saker("export", env={"SAKER_URL": saker.url}).stdout
    result = run_saker("import", "--json", input=exported, env={"SAKER_URL": other.url})
    assert json.loads(result.stdout)["count"] == 2 and "will expire before" in result.stderr
    assert Api(other).queue("q").depths() == (1, 1, 0)


def test_an_expired_message_that_cannot_move_is_kept_but_never_delivered(saker, api):
    queue, stale = api.queue("q", move_expired_to="stale"), api.queue("stale", alias_for="elsewhere")
    saker.connect("memcache").send("set q 0 -1 3\r\nold\r\n").expect("STORED\r\n")
    queue.put("new")
    assert queue.take() == ["new"] and queue.depths() == (0, 1, 0)
    stale.configure(alias_for=None)
    queue.must("PATCH", f"/messages/{queue.browse()[0]['id']}", {"delay_ms": 0})  # In place of the next try.
    assert queue.take() == [] and stale.take() == ["old"]
