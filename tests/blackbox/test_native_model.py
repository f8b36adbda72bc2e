"""The queue model's rules, as a user of the native API meets them."""

from harness import wait_until
from harness.api import bodies_of, read_response


def test_a_returned_message_resumes_its_place(api):
    queue = api.queue("q")
    queue.put("a", "b", "c")
    a, b = queue.lease(2)
    assert queue.depths() == (1, 0, 2)
    queue.release(b)
    queue.release(a)
    assert [(each["body"], each["deliveries"]) for each in queue.lease(3)] == [("a", 2), ("b", 2), ("c", 1)]


def test_a_receipt_holds_for_its_own_delivery_alone(api):
    queue = api.queue("q")
    queue.put("a")
    [first] = queue.lease(lease="1ms")
    [second] = queue.lease(wait="25s")
    for action in ("confirm", "release", "extend"):
        assert queue.post(action, receipt=first["receipt"]).error == (409, "receipt_superseded")
    assert api.queue("other").post("confirm", receipt=second["receipt"]).error == (404, "no_such_message")
    queue.confirm(second)
    assert queue.depths() == (0, 0, 0)


def test_a_late_confirm_counts_if_nobody_has_had_the_message_since(api):
    queue = api.queue("q")
    queue.put("a")
    [message] = queue.lease(lease="1ms")
    wait_until(lambda: queue.depths() == (1, 0, 0))
    assert queue.post("release", receipt=message["receipt"]).error == (409, "lease_ended")
    queue.confirm(message)
    assert queue.take() == []


def test_a_delayed_message_lets_others_pass(api):
    queue = api.queue("q", delay="1h")
    queue.put("by the queue's setting")
    queue.put("soon", delay="200ms")
    queue.put("now", delay="0")
    assert sorted(queue.take(1) + queue.take(1, wait="25s")) == ["now", "soon"]
    assert queue.depths() == (0, 1, 0)


def test_back_off_doubles_up_to_its_limit(api):
    queue = api.queue("q", retry_backoff="1h", retry_backoff_max="3h")
    for failures, hours in [(1, 1), (2, 2), (3, 3), (4, 3)]:
        queue.post("flush")
        queue.put("a")
        for _ in range(failures - 1):
            queue.release(queue.lease()[0], delay="0")
        queue.release(queue.lease()[0])
        [message] = queue.browse(state="delayed")
        assert round((message["until_at"] - message["put_at"]) / 3_600_000) == hours


def test_expired_messages_are_dropped_or_moved(api):
    queue, moving = api.queue("q"), api.queue("moving", max_age="1ms", move_expired_to="old")
    queue.put("brief", ttl="1ms")
    queue.put("lasting")
    moving.put("aged")
    wait_until(lambda: queue("GET", "/peek").body == b"lasting")
    assert queue.stats()["counters"]["expired"] == 1
    [message] = api.queue("old").lease(wait="25s")
    assert (message["body"], message["source"]) == ("aged", "moving")


def test_dead_letters_and_redrive(api):
    queue, dead = api.queue("q", max_deliveries=2, dead_letter_queue="dead"), api.queue("dead")
    first_id = queue.put("poison", attribute="tries:many")
    queue.release(queue.lease()[0])
    queue.lease(lease="1ms")
    [letter] = wait_until(dead.browse)
    assert (letter["first_id"], letter["source"], letter["deliveries"]) == (first_id, "q", 2)
    assert queue.depths() == (0, 0, 0)
    assert dead.post("redrive").json == {"count": 1}
    [again] = queue.lease()
    assert (again["deliveries"], again["attributes"]) == (1, {"tries": "many"})


def test_a_dedupe_key_outlives_its_message_and_a_restart(saker, api):
    queue = api.queue("q")
    first = queue.put("a", dedupe_key="k")
    assert queue.take() == ["a"]
    saker.restart()
    response = queue.post("messages", "b", dedupe_key="k")
    assert (response.status, response.json) == (200, {"id": first, "duplicate": True})
    brief = api.queue("brief", dedupe_window="1ms")
    brief.put("a", dedupe_key="k")
    wait_until(lambda: brief.post("messages", "b", dedupe_key="k").status == 201)


def test_a_group_has_one_holder_while_others_flow(api):
    queue = api.queue("q")
    queue.put("a1", "a2", group="a")
    queue.put("b1", group="b")
    queue.put("plain")
    [a1] = queue.lease()
    assert bodies_of(queue.lease(10)) == ["b1", "plain"]
    queue.release(a1)
    [a1] = queue.lease()
    assert (a1["body"], queue.lease()) == ("a1", [])
    queue.confirm(a1)
    assert bodies_of(queue.lease()) == ["a2"]


def test_waiters_are_served_first_come_first(api):
    queue = api.queue("q", max_items=0)
    waiters = [queue.start_waiting("take") for _ in range(3)]
    queue.post("lines", "1\n2\n3")
    assert [read_response(wire).body for wire in waiters] == [b"1", b"2", b"3"]
    assert queue.post("take", wait="20ms").status == 204


def test_a_paused_queue_accepts_but_holds_back(api):
    queue = api.queue("q")
    queue.post("pause")
    queue.put("a")
    assert queue.take() == [] and queue.stats()["paused"]
    waiter = queue.start_waiting()
    queue.post("resume")
    assert read_response(waiter).body == b"a"


def test_remove_flush_and_delete(api):
    queue = api.queue("q")
    queue.put("leased", "ready")
    delayed = queue.put("delayed", delay="1h")
    [leased] = queue.lease()
    assert queue("DELETE", f"/messages/{delayed}").status == 204
    assert queue("DELETE", f"/messages/{delayed}").error == (404, "no_such_message")
    assert (queue.post("flush").json, queue.depths()) == ({"count": 1}, (0, 0, 1))
    assert (queue.post("flush", leased="true").json, queue.depths()) == ({"count": 1}, (0, 0, 0))
    waiter = queue.start_waiting()
    queue.must("DELETE")
    assert read_response(waiter).status == 204
    queue.put("new")
    assert queue.post("confirm", receipt=leased["receipt"]).error == (404, "no_such_message")


def test_a_move_into_a_full_queue_leaves_the_message(api):
    source, target = api.queue("source"), api.queue("target", max_items=1)
    source.put("a", "b")
    assert source.post("move", to="target").body == b"a"
    assert source.post("move", to="target").error == (429, "queue_full")
    assert (source.take(), target.take()) == (["b"], ["a"])


def test_discarding_old_messages_makes_room(api):
    queue = api.queue("q", max_items=2, discard_old_when_full=True)
    queue.put("a", "b", "c")
    assert queue.take() == ["b", "c"]


def test_fanout_and_aliases_store_every_copy_or_none(api):
    events, plain = api.queue("events"), api.queue("plain")
    small = api.queue("small", subscribe_to="events", max_items=1)
    alias = api.queue("alias", alias_for="events,plain")
    alias.put("a")
    assert alias.post("messages", "b").error == (429, "queue_full")
    assert [each.take() for each in (events, plain, small, alias)] == [["a"], ["a"], ["a"], []]


def test_an_alias_cannot_name_itself_or_another_alias(api):
    api.queue("alias", alias_for="events")
    plain = api.queue("plain")
    for targets in ("events,plain", "events,alias"):
        assert plain("PATCH", "/settings", {"settings": {"alias_for": targets}}).error == (400, "invalid")
    plain.put("a")
    assert plain.take() == ["a"]


def test_a_queue_without_a_journal_ends_empty(saker, api):
    queue = api.queue("q", journal=False)
    queue.put("a", "b")
    assert queue.take(1) == ["a"]
    saker.restart()
    assert queue.take() == []


def test_an_idle_queue_expires(api):
    queue = api.queue("q", max_queue_age="50ms")
    wait_until(lambda: queue("GET").status == 404)
