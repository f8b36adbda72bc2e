"""When the owner is killed, paused or stopped, another node takes over, and nothing is lost."""

import glob
import random
import signal
import time

import pytest

from harness import resp_command
from harness.api import Api, bodies_of
from harness.ledger import Ledger, Load
from harness.nodes import contents, describe, owner_among, wait_for_waiters
from harness.probes import metric
from harness.resp import ask, read_reply

pytestmark = pytest.mark.local_store
FAULTS = {
    "kill": lambda node: node.kill(),
    "pause": lambda node: node.signal(signal.SIGSTOP),
    "SIGTERM": lambda node: node.stop(),
}


@pytest.fixture
def pair(engine, start_saker):
    """The owner, and its successor."""
    return [start_saker(store=engine.url) for _ in range(2)]


def wait_to_own(node):
    assert owner_among([node]) is node


@pytest.mark.threads
@pytest.mark.parametrize("fault", FAULTS)
def test_the_successor_holds_requests_and_its_consumers_go_on_waiting(pair, fault):
    owner, successor = pair
    epoch = describe(successor)["owners"][0]["epoch"]
    waiter = successor.connect("resp").send("BLPOP later 0\r\n")
    wait_for_waiters(owner, 1)
    wire = successor.connect("resp").send("RPUSH q a\r\n").expect(":1\r\n")
    FAULTS[fault](owner)
    # Only a request that was sent to the old owner may fail.
    if (reply := ask(wire, "LLEN", "q")).startswith(b"-TRYAGAIN"):
        reply = ask(wire, "LLEN", "q")
    assert reply == b":1\r\n"
    assert ask(wire, "RPUSH", "later", "x") == b":1\r\n"
    waiter.expect(resp_command("later", "x"))
    [now] = describe(successor)["owners"]
    assert now["node"] == describe(successor)["node"] and now["epoch"] > epoch
    assert f"partition 0 is owned by this node, in epoch {now['epoch']}" in successor.log


@pytest.mark.threads
def test_an_owner_that_wakes_up_replaced_answers_nothing_from_its_own_state(pair):
    owner, successor = pair
    commands = ["LPOP q", "LLEN q", "LINDEX q 0", "RPUSH other x"]
    wires = [owner.connect("resp").send("PING\r\n").expect("+PONG\r\n") for _ in commands]
    waiter = owner.connect("resp").send("RPUSH q stale\r\nBLPOP later 0\r\n").expect(":1\r\n")
    wait_for_waiters(owner, 1)
    owner.signal(signal.SIGSTOP)
    wait_to_own(successor)
    successor.connect("resp").send("LPOP q\r\nRPUSH other y\r\n").expect("$5\r\nstale\r\n:1\r\n")
    for wire, command in zip(wires, commands, strict=True):
        wire.send(command + "\r\n")
    owner.signal(signal.SIGCONT)
    replies = [read_reply(wire) for wire in wires]
    for reply, fresh in zip(replies, [b"$-1\r\n", b":0\r\n", b"$-1\r\n", b":2\r\n"], strict=True):
        assert reply == fresh or reply.startswith(b"-TRYAGAIN")

    assert owner_among(pair) is successor and metric(owner, 'partition_owned{partition="0"}') == 0
    assert contents(owner, "other") == [b"y", b"x"][: 2 if replies[-1] == b":2\r\n" else 1]
    ask(successor.connect("resp"), "RPUSH", "later", "z")
    waiter.expect(resp_command("later", "z"))


@pytest.mark.parametrize("fault", ["kill", "SIGTERM"])
def test_a_read_that_was_open_when_the_owner_changed_comes_back_and_cannot_be_closed(pair, fault):
    owner, successor = pair
    holder = successor.connect("memcache").send("set q 0 0 1\r\nx\r\nget q/open\r\n")
    holder.expect("STORED\r\nVALUE q 0 1\r\nx\r\nEND\r\n")
    FAULTS[fault](owner)
    wait_to_own(successor)
    assert holder.send("get q/close\r\n").read_line().startswith(b"SERVER_ERROR")
    holder.expect_closed()
    holder = successor.connect("memcache").send("get q/open\r\nget q/close\r\n")
    holder.expect("VALUE q 0 1\r\nx\r\nEND\r\nEND\r\n")
    assert Api(successor).queue("q").depths() == (0, 0, 0)


def test_a_memory_only_queue_is_shared_and_ends_with_its_owner(pair):
    owner, successor = pair
    queue = Api(successor).queue("q", journal=False)
    queue.put("a", "b")
    assert Api(owner).queue("q").take(1) == ["a"]
    owner.stop()
    wait_to_own(successor)
    assert queue.take() == []


def clock_off_by(offset):
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    return {"LD_PRELOAD": library, "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


@pytest.mark.parametrize(
    "offsets",
    [None, *(pytest.param(pair, marks=pytest.mark.plain_build) for pair in [("+1d", "-1d"), ("-1d", "+1d")])],
    ids=["same clocks", "successor behind", "successor ahead"],
)
def test_leases_receipts_delays_keys_and_ids_outlive_the_owner(engine, start_saker, offsets):
    clocks = map(clock_off_by, offsets) if offsets else [None, None]
    owner, successor = (start_saker(store=engine.url, env=env) for env in clocks)
    queue, brief = Api(successor).queue("q", lease="10m"), Api(successor).queue("brief")
    first = queue.put("leased", dedupe_key="k")
    [leased] = queue.lease()
    queue.put("delayed", delay="10m")
    queue.put("lasting", ttl="30m")
    last = queue.put("removed")
    queue.must("DELETE", f"/messages/{last}")
    brief.put("lapses")
    began = time.monotonic()
    brief.lease(lease="2s")
    brief.put("falls due", delay="2s")
    owner.kill()

    wait_to_own(successor)
    assert queue.depths() == (1, 1, 1)
    assert queue.post("messages", "again", dedupe_key="k").json == {"id": first, "duplicate": True}
    assert queue.put("new") > last
    queue.confirm(leased)
    assert bodies_of(queue.lease(10)) == ["lasting", "new"]
    assert brief.take(1, wait="25s") == ["lapses"] and time.monotonic() - began > 1.9
    assert brief.take(1, wait="25s") == ["falls due"]


def upset_owners(nodes, faults):
    """Under load. Gives the longest gap in service after each kind of fault."""
    gaps, moments = dict.fromkeys(faults, 0), random.Random(len(faults))
    with Load(nodes).running() as load:
        for fault in faults:
            owner = owner_among(nodes)
            time.sleep(moments.uniform(0, 0.3))
            began = time.monotonic()
            FAULTS[fault](owner)
            load.wait_for_progress([node for node in nodes if node is not owner])
            gaps[fault] = max(gaps[fault], load.longest_gap_since(began))
            owner.signal(signal.SIGCONT) if fault == "pause" else owner.start()
            load.wait_for_progress()
    load.drain(nodes[0])
    assert metric(nodes[0], "disk_damaged_total") == 0
    return gaps, load.ledger


@pytest.mark.threads
def test_each_end_of_an_owner_under_load_loses_nothing(engine, start_saker):
    nodes = [start_saker("--segment-size", "256KiB", store=engine.url) for _ in range(3)]
    upset_owners(nodes, ["kill", "pause", "SIGTERM", "kill"])


@pytest.mark.soak
def test_a_hundred_kills_and_pauses_of_the_owner_lose_nothing(engine, start_saker):
    faults = ["kill"] * 50 + ["pause"] * 50 + ["SIGTERM"] * 20
    random.Random(1).shuffle(faults)
    gaps, ledger = upset_owners([start_saker(store=engine.url) for _ in range(3)], faults)
    print(f"\n{len(ledger.acknowledged):,} messages acknowledged. The longest gap in service, after")
    for fault in FAULTS:
        print(f"  {faults.count(fault)} x {fault}: {gaps[fault]:.2f} s")


def test_a_node_that_starts_after_all_have_died_finds_everything(pair):
    ask(pair[1].connect("resp"), "RPUSH", "q", "a", "b")
    pair[1].connect("memcache").send("get q/open\r\n").expect("VALUE")
    for node in reversed(pair):
        node.kill()
    assert contents(pair[1].start(), "q") == [b"a", b"b"]


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda ledger: ledger.check_none_lost(), "lost 1 of 2"),
        (lambda ledger: ledger.deliver(0, "first id", time.monotonic()), "brought back"),
        (lambda ledger: ledger.confirm(0), "confirmed twice"),
        (lambda ledger: ledger.deliver(0, "second id", 0), "stored 0 twice"),
        (lambda ledger: ledger.deliver(1, "first id", 0), "gave the id"),
    ],
    ids=lambda text: text if isinstance(text, str) else "",
)
def test_the_ledger_notices_faults(mistake, complaint):
    ledger = Ledger()
    ledger.acknowledged.update([0, 1])
    ledger.deliver(0, "first id", 0)
    ledger.confirm(0)
    with pytest.raises(AssertionError, match=complaint):
        mistake(ledger)
