"""A failed job is counted and explained, whichever protocol it came through."""

import pytest

from harness import wait_until
from harness.api import bodies_of, reasons_of


def lease_again(queue, **params):
    [message] = queue.lease(wait="20s", **params)
    return message


def test_a_message_carries_its_latest_failures_through_a_restart(saker, api):
    queue = api.queue("q")
    queue.put("job", group="g", attribute="k:v")
    queue.fail(lease_again(queue), "first")
    queue.release(lease_again(queue))
    queue.fail(lease_again(queue), 'no such <b>"host"</b>\r\n☃')
    lapsed = lease_again(queue, lease="1ms")
    queue.fail(lease_again(queue), b"\xff")
    saker.restart()
    message = lease_again(queue)
    assert reasons_of(message) == ['no such <b>"host"</b>\r\n☃', "its lease lapsed", "\ufffd"]
    assert (message["body"], message["group"], message["attributes"]) == ("job", "g", {"k": "v"})
    times = [failure["at"] for failure in message["failures"]]
    assert times == sorted(times) and times[1] == pytest.approx(lapsed["until_at"], abs=1000)


def test_a_final_failure_is_dead_at_once(api):
    queue, dead = api.queue("q", max_deliveries=5), api.queue("q-dead")
    first_id = queue.put("job")
    queue.fail(lease_again(queue), "no such customer", retry="false")
    [letter] = dead.browse()
    assert (letter["first_id"], letter["deliveries"], letter["source"]) == (first_id, 1, "q")
    assert reasons_of(letter) == ["no such customer"]
    stats = queue.stats()
    assert (stats["dead"], stats["dead_letter_queue"], stats["counters"]["dead_lettered"]) == (1, "q-dead", 1)
    dead.must("POST", "/redrive")
    assert (queue.stats()["dead"], reasons_of(lease_again(queue))) == (0, ["no such customer"])


def test_a_throttled_job_spends_no_try_and_keeps_its_place_in_its_group(api):
    queue = api.queue("q", max_deliveries=1)
    queue.put("first", "second", group="g")
    earlier = []
    for _ in range(3):
        message = lease_again(queue)
        assert (message["body"], message["deliveries"], reasons_of(message)) == ("first", 1, [])
        for receipt in earlier:
            assert queue.post("confirm", receipt=receipt).error == (409, "receipt_superseded")
        earlier.append(message["receipt"])
        queue.release(message, spend_try="false")
    queue.release(lease_again(queue), spend_try="false", delay="1h")
    assert (queue.lease(), queue.stats()["dead"]) == ([], 0)


@pytest.mark.parametrize("target", ["unnamed", "deleted", "full"])
def test_max_deliveries_always_limits(api, target):
    queue, dead = api.queue("q", max_deliveries=2), api.queue("q-dead" if target == "unnamed" else "dead")
    if target != "unnamed":
        queue.configure(dead_letter_queue="dead")
    if target == "deleted":
        dead.must("DELETE")
    if target == "full":
        dead.configure(max_items=1)
        dead.put("in the way")
    queue.put("poison")
    for _ in range(2):
        queue.release(lease_again(queue))
    assert (queue.depths(), queue.stats()["dead"]) == ((0, 0, 0), 1)
    letter = dead.browse()[-1]
    assert (letter["body"], reasons_of(letter)) == ("poison", ["released, with no reason given"])


def test_a_late_confirm_on_the_last_try_leaves_no_dead_letter(api):
    queue = api.queue("q", max_deliveries=1)
    queue.put("slow", "failed")
    slow, _ = queue.lease(2, lease="1ms")
    wait_until(lambda: queue.stats()["dead"] == 2)
    queue.confirm(slow)
    assert bodies_of(api.queue("q-dead").browse()) == ["failed"]
    assert (queue.stats()["dead"], queue.stats()["counters"]["confirms"]) == (1, 1)


def test_a_consumer_that_dies_with_an_open_read_is_named_as_the_cause(saker, api):
    queue = api.queue("q", max_deliveries=1)
    queue.put("poison")
    wire = saker.connect("memcache")
    wire.send("get q/open\r\n").read_until("END\r\n")
    wire.close()
    wait_until(lambda: queue.stats()["dead"])
    assert reasons_of(api.queue("q-dead").browse()[0]) == ["its consumer's connection ended"]


def test_a_delayed_job_is_no_older_than_the_time_since_it_fell_due(api):
    queue = api.queue("q")
    queue.put("job", delay="500ms")
    [message] = wait_until(lambda: queue.browse(state="ready"))
    assert message["ready_at"] == pytest.approx(message["put_at"] + 500, abs=2)
    age = queue.stats()["oldest_age_ms"]
    assert age <= api("GET", "/v1/server").json["now_at"] - message["ready_at"] + 2


def test_a_failure_that_is_refused_names_its_cause_and_keeps_the_lease(api):
    queue = api.queue("q")
    queue.put("job")
    api.queue("closed", accept_dead_letters=False)
    receipt = lease_again(queue)["receipt"]
    for reason, params, cause in [
        ("x" * 4097, {"receipt": receipt}, "4,096 bytes"),
        ("x", {}, "receipt"),
        ("x", {"receipt": receipt, "to": "other"}, "retry=false"),
        ("x", {"receipt": receipt, "retry": "false", "delay": "1s"}, "delay"),
        ("x", {"receipt": receipt, "retry": "false", "to": "q"}, "own queue"),
        ("x", {"receipt": receipt, "retry": "false", "to": "closed"}, "does not accept"),
        ("x", {"receipt": receipt, "retry": "false", "to": "a\n"}, "queue name"),
        ("x", {"receipt": receipt, "retry": "false", "to": ""}, "to must name a queue"),
    ]:
        assert cause in queue.post("fail", reason, **params).cause
    assert queue.depths() == (0, 0, 1)
    queue.must("POST", "/fail", receipt=receipt)
    assert reasons_of(lease_again(queue)) == ["failed, with no reason given"]
