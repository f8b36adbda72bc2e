"""What a client can learn before it acts: counts, dry runs, and what its token may do."""

import pytest

from harness import wait_until
from harness.api import Api, bodies_of
from harness.tokens import bearer, write_tokens


def count(queue, **conditions):
    return queue.must("GET", "/count", **conditions)["count"]


def test_waiting_messages_are_counted_by_age_and_by_deliveries(api):
    queue = api.queue("q")
    queue.post("lines", "job\n" * 40_000)  # The count pauses on the way.
    queue.put("later", delay="1h")
    _, *released = queue.lease(3, lease="1h")
    for message in released:
        queue.release(message)
    wait_until(lambda: count(queue, older_than="1ms") == 40_000, "all but the leased one to count")
    assert count(queue, older_than="1h") == 0
    assert count(queue, min_deliveries=1) == count(queue, min_deliveries=1, older_than="1ms") == 2
    assert count(queue, min_deliveries=2) == count(api.queue("missing"), min_deliveries=1) == 0
    for conditions in {}, {"older_than": "0s"}, {"min_deliveries": 0}:
        assert queue("GET", "/count", **conditions).error == (400, "invalid")


def test_a_dry_run_gives_the_settings_that_would_result_and_changes_nothing(start_saker):
    api = Api(start_saker(config="[queue q]\nmax_age = 1h\n[queue parent]\nlease = 5s\n"))
    queue = api.queue("q", max_age="1d")
    before = queue.must("GET", "/settings")
    change = {"settings": {"max_age": None, "subscribe_to": "parent", "dead_letter_queue": "new"}}
    foreseen = queue.must("PATCH", "/settings", change, dry_run=True)
    assert (foreseen["settings"]["max_age"], foreseen["settings"]["lease"]) == (3_600_000, 5000)
    assert queue.must("GET", "/settings") == before
    assert (
        api.queue("new")("PATCH", "/settings", change | {"settings": {"fair": True}}, dry_run=True).status
        == 404
    )
    assert api.queue("new")("GET").status == 404
    assert queue("PATCH", "/settings", {"settings": {"lease": "soon"}}, dry_run=True).status == 400
    assert queue.must("PATCH", "/settings", change) == foreseen


def test_a_shared_dead_letter_queue_names_its_sources_and_is_flushed_of_one(saker, api):
    for name in "a", "b":
        queue = api.queue(name, max_deliveries=1, dead_letter_queue="dead")
        queue.put(name, name)
        for message in queue.lease(2):
            queue.release(message)
    dead = api.queue("dead")
    dead.put("its own")
    assert {each["name"] for each in api("GET", "/v1/queues", dead_letter_queue="dead").json["queues"]} == {
        "a",
        "b",
    }
    assert dead.must("POST", "/flush", source="missing") == {"count": 0}
    assert (
        dead.post("flush", source="").error
        == dead.post("flush", source="a", group="g").error
        == (400, "invalid")
    )
    assert dead.must("POST", "/flush", source="a") == {"count": 2}
    saker.restart()
    assert bodies_of(dead.browse()) == ["b", "b", "its own"]


def test_a_queue_with_no_delivery_limit_is_a_source_while_its_dead_letters_lie_there(api):
    def sources():
        return [each["name"] for each in api("GET", "/v1/queues", dead_letter_queue="q-dead").json["queues"]]

    queue = api.queue("q")
    queue.put("job")
    queue.post("fail", receipt=queue.lease()[0]["receipt"], retry="false")
    assert sources() == ["q"]
    assert api.queue("q-dead").stats()["dead_from_others"] == 1
    api.queue("q-dead").post("redrive")
    assert sources() == []


def test_statistics_say_what_limits_a_queue(start_saker):
    api = Api(start_saker(config="[queue q]\nmax_size = 4\nmax_leased = 1\nrate = 90/m\n"))
    queue, plain = api.queue("q"), api.queue("plain")
    limits = {"full": True, "capped": True, "in_settings_file": True, "schedules": 1, "rate": "90/m"}
    queue.put("1")
    assert not {"full", "capped"} & set(queue.stats())
    queue.lease()
    queue.put("1234")
    queue.must("PUT", "/schedules/s", {"every": "1h", "body": ""})
    assert limits.items() <= queue.stats().items()
    plain.put("1")
    assert not set(limits) & set(plain.stats())


def test_a_token_is_told_its_own_rights(start_saker, tmp_path):
    tokens = write_tokens(tmp_path, mailer="consume,admin mail* jobs")
    api = Api(start_saker("--token-file", tokens), bearer("mailer"))
    rights = {
        "name": "mailer",
        "produce": False,
        "consume": True,
        "admin": True,
        "patterns": ["mail*", "jobs"],
    }
    assert api("GET", "/v1/server").json["token"] == rights
    assert api("GET", "/v1/queues", dead_letter_queue="mail-dead").status == 200
    assert api("GET", "/v1/queues", dead_letter_queue="payroll-dead").error == (403, "forbidden")
    assert "token" not in Api(start_saker())("GET", "/v1/server").json


@pytest.mark.local_store
def test_a_stage_lists_the_limits_that_it_takes_and_refuses_a_value_that_would_not_hold(api):
    for stage in api("GET", "/v1/stages").json["stages"]:
        for limit in "max_concurrency", "concurrency", "queue_limit", "target_p90_us":
            response = api("PATCH", f"/v1/stages/{stage['name']}", {limit: 2})
            assert (response.status == 200) == (limit in stage["adjustable"]), (stage["name"], limit)
    assert "above max_concurrency" in api("PATCH", "/v1/stages/read", {"concurrency": 3}).cause
