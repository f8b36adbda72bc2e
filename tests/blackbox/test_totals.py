"""Added up over all queues, a message counts once as it comes in and once as it goes out."""

from collections import Counter

from harness import wait_until
from harness.probes import metric, stats
from harness.resp import ask


def totals(api):
    """Messages in, out, and moved between queues. Every way to count them must agree."""
    listing = api("GET", "/v1/queues").json
    sums = sum((Counter(queue["counters"]) for queue in listing["queues"]), Counter())
    entered, left = sums["puts"], sums["takes"] + sums["confirms"] + sums["removed"]
    assert entered == listing["totals"]["stored"] == metric(api.saker, "stored_messages_total")
    assert entered == int(stats(api.saker.connect("memcache"))["total_items"])
    assert left == listing["totals"]["finished"] == metric(api.saker, "finished_messages_total")
    assert sums["moved_in"] == sums["moved_out"]
    return entered, left, sums["moved_in"]


def test_a_put_counts_only_where_it_is_stored(api):
    hub, alias = api.queue("hub", fanout_only=True), api.queue("alias", alias_for="jobs")
    copy = api.queue("copy", subscribe_to="hub", fanout_only=False)
    hub.put("a")
    alias.put("bb", "bb", dedupe_key="once")
    assert totals(api) == (2, 0, 0)
    assert [queue.stats()["counters"]["passed_on"] for queue in (hub, alias, copy)] == [1, 1, 0]
    figures = stats(api.saker.connect("memcache"))
    assert [figures[f"queue_{name}"] for name in ("alias_put_items", "alias_put_bytes")] == ["1", "2"]
    assert [figures[f"queue_{name}_total_items"] for name in ("hub", "copy", "jobs")] == ["0", "1", "1"]


def test_a_dead_letter_that_is_redriven_and_done_counts_once(api):
    jobs, dead = api.queue("jobs", max_deliveries=1, dead_letter_queue="dead"), api.queue("dead")
    jobs.put("a")
    jobs.release(jobs.lease()[0])
    assert totals(api) == (1, 0, 1)
    dead.must("POST", "/redrive")
    jobs.confirm(jobs.lease()[0])
    assert totals(api) == (1, 1, 2)


def test_an_expired_message_that_moves_counts_once_but_is_added_to_its_new_queue(api):
    api.queue("jobs", move_expired_to="stale").put("a", ttl="1ms")
    wait_until(lambda: api.queue("stale").stats()["ready"])
    assert totals(api) == (1, 0, 1)
    assert stats(api.saker.connect("memcache"))["queue_stale_total_items"] == "1"


def test_a_redis_move_is_neither_in_nor_out(api):
    wire = api.saker.connect("resp")
    for name in "jobs", "busy":  # Or they would go, with their counters, once they are empty.
        api.queue(name, max_items=10)
    ask(wire, "LPUSH", "jobs", "a", "b")
    for source, target in ("jobs", "busy"), ("jobs", "busy"), ("busy", "busy"):
        ask(wire, "RPOPLPUSH", source, target)
    assert totals(api) == (2, 0, 3)
    ask(wire, "LREM", "busy", 1, "a")
    ask(wire, "RPOP", "busy")
    assert totals(api) == (2, 2, 3)


def test_the_totals_keep_the_traffic_of_a_list_that_has_gone(api):
    api.saker.connect("resp").send("LPUSH jobs a\r\nRPOP jobs\r\n").expect(":1\r\n$1\r\na\r\n")
    listing = api("GET", "/v1/queues").json
    assert (listing["queues"], listing["totals"]["stored"], listing["totals"]["finished"]) == ([], 1, 1)


def test_a_restart_does_not_count_the_backlog_again(api):
    last = api.queue("jobs").put("a", "b")
    api.saker.restart()
    api.queue("jobs").must("DELETE", f"/messages/{last}")
    assert totals(api) == (0, 1, 0)
