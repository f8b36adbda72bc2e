"""Which replicas stand behind an acknowledgement, and what is done about one that lagged."""

import re
import signal

import pytest

from harness import resp_command, wait_until
from harness.engines import admin, sentinel_url, start_replica, start_sentinels
from harness.nodes import contents, describe, is_ready, refusal, wait_until_ready
from harness.probes import metric
from harness.resp import ask

pytestmark = pytest.mark.local_store


def wait_for_replicas(node, count):
    wait_until(
        lambda: [owner["replicas"] for owner in describe(node)["owners"]] == [count], f"{count} replicas"
    )


def test_nodes_say_how_many_replicas_stand_behind_an_acknowledgement(engine, start_redis, start_saker):
    nodes = [start_saker(store=engine.url) for _ in range(2)]
    for count in 1, 2:
        start_replica(start_redis, engine)
        for node in nodes:
            wait_for_replicas(node, count)
            assert metric(node, 'partition_replicas{partition="0"}') == count
        assert f"replicas behind an acknowledgement: {count}" in nodes[0].log


@pytest.mark.parametrize("query", ["", "?replicas=1"])
def test_nothing_is_acknowledged_before_every_replica_has_it(engine, start_redis, start_saker, query):
    replicas = [start_replica(start_redis, engine) for _ in range(2)]
    wire = start_saker(store=engine.url + query).connect("resp")
    for count, replica in enumerate(replicas, 1):
        replica.signal(signal.SIGSTOP)
        wire.send("RPUSH q x\r\n").expect_silence(0.4)
        replica.signal(signal.SIGCONT)
        wire.expect(f":{count}\r\n")


def test_a_command_that_arrives_in_two_parts_behind_a_wait_is_answered(
    engine, start_redis, start_proxy, start_saker
):
    """Valkey 9.1 does not run it until it reads something more."""
    replica, proxy = start_replica(start_redis, engine), start_proxy(engine)
    wire = start_saker(store=proxy.url).connect("resp")
    proxy.splits = True
    replica.signal(signal.SIGSTOP)
    wire.send("RPUSH q x\r\n").expect_silence(0.4)
    replica.signal(signal.SIGCONT)
    wire.expect(":1\r\n")


@pytest.mark.parametrize(
    ("query", "args"), [("?replicas=0", ()), ("", ("--sync", "1s"))], ids=["0", "relaxed"]
)
def test_waiting_for_replicas_can_be_turned_off(engine, start_redis, start_saker, query, args):
    replica = start_replica(start_redis, engine)
    wire = start_saker(*args, store=engine.url + query).connect("resp")
    replica.signal(signal.SIGSTOP)
    assert ask(wire, "RPUSH", "q", "x") == b":1\r\n"
    replica.kill()
    assert ask(wire, "RPUSH", "q", "x") == b":2\r\n"


def test_below_the_required_replicas_nothing_is_served(engine, start_redis, start_saker):
    url = f"{engine.url}?replicas=2&timeout=2s"
    start_replica(start_redis, engine)
    assert re.search("has 1 replicas?, and the URL asks for 2", refusal(url))
    replica = start_replica(start_redis, engine)
    strict, lenient = start_saker(store=url), start_saker(store=f"{engine.url}?prefix=lenient")
    replica.kill()
    wait_until(lambda: not is_ready(strict), "the node to notice")
    assert ask(strict.connect("resp"), "RPUSH", "q", "refused").startswith(b"-TRYAGAIN")
    assert ask(lenient.connect("resp"), "RPUSH", "q", "kept") == b":1\r\n"
    replica.start()
    assert contents(strict, "q") == []


@pytest.mark.parametrize("remedy", ["it returns", "it is forgotten"])
def test_a_lone_primary_that_has_had_replicas_needs_one(engine, start_redis, start_saker, remedy):
    replica = start_replica(start_redis, engine)
    node = start_saker(store=f"{engine.url}?timeout=2s")
    wire = node.connect("resp").send("RPUSH q kept\r\n").expect(":1\r\n")
    logged = len(node.log)
    replica.kill()
    assert ask(wire, "RPUSH", "other", "refused").startswith(b"-TRYAGAIN")
    assert not is_ready(node) and "saker:replicas" in node.log[logged:]
    # The engine remembers, so a node that never saw the replica knows too.
    assert "delete the key saker:replicas" in refusal(node.store)
    replica.start() if remedy == "it returns" else admin(engine).delete("saker:replicas")
    assert contents(node, "q") == [b"kept"]
    assert ask(wire, "RPUSH", "q", "more") == b":2\r\n"


def promote(replica):
    admin(replica).execute_command("REPLICAOF", "NO", "ONE")


def test_a_promoted_replica_goes_on_alone_after_it_forgets_its_promotion(engine, start_redis, start_saker):
    replica = start_replica(start_redis, engine)
    node = start_saker(store=engine.url)
    node.connect("resp").send("RPUSH q before\r\n").expect(":1\r\n")
    node.stop()
    engine.kill()
    promote(replica)
    node = start_saker(store=f"{replica.url}?timeout=2s")
    admin(replica).config_set("repl-backlog-ttl", 1)
    wait_until(lambda: admin(replica).info("replication")["second_repl_offset"] < 0, "the backlog to go")
    assert ask(node.restart().connect("resp"), "RPUSH", "q", "after") == b":2\r\n"


def test_a_promoted_replica_that_loses_its_own_replica_stops(engine, start_redis, start_proxy, start_saker):
    first, second = (start_replica(start_redis, engine) for _ in range(2))
    address = start_proxy(engine)
    node = start_saker(store=f"{address.url}?timeout=2s")
    wire = node.connect("resp").send("RPUSH q x\r\n").expect(":1\r\n")
    engine.kill()
    promote(first)
    admin(second).execute_command("REPLICAOF", "127.0.0.1", first.port)
    wait_until(lambda: admin(second).info("replication")["master_link_status"] == "up", "the replica")
    address.server = first
    wait_until(lambda: ask(wire, "RPUSH", "other", "x").startswith(b":"), "service to resume")
    wait_for_replicas(node, 1)
    promote(second)
    assert ask(wire, "RPUSH", "q", "on the former primary only").startswith(b"-TRYAGAIN")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_only_a_majority_of_sentinels_lets_a_node_go_on_without_a_replica(
    engine, launch, start_redis, start_saker, fault
):
    replica = start_replica(start_redis, engine)
    sentinels = start_sentinels(launch, engine, 3)
    node = start_saker(store=f"{sentinel_url(sentinels)}&timeout=3s")
    wire = node.connect("resp").send("RPUSH q x\r\n").expect(":1\r\n")
    for sentinel in sentinels[1:]:
        sentinel.kill()
    replica.signal(fault)
    assert ask(wire, "RPUSH", "other", "x").startswith(b"-TRYAGAIN")
    sentinels[1].start()
    wait_until(lambda: ask(wire, "RPUSH", "other", "x").startswith(b":"), "service to resume")
    wait_for_replicas(node, 0)


class LaggingReplica:
    """The node has one address for the primary, which moves to a replica that lacks the latest writes."""

    def __init__(self, engine, start_redis, start_proxy, start_saker):
        self.primary, self.link, self.address = engine, start_proxy(engine), start_proxy(engine)
        self.replica = start_replica(start_redis, engine, via=self.link)
        self.node = start_saker("--segment-size", "256KiB", store=f"{self.address.url}?replicas=0")
        self.wire = self.node.connect("resp")

    def fall_behind(self):
        offset = admin(self.primary).info("replication")["master_repl_offset"]
        wait_until(
            lambda: admin(self.replica).info("replication")["slave_repl_offset"] >= offset, "the replica"
        )
        self.link.is_silent = True

    def fall_far_behind(self):
        ask(self.wire, "RPUSH", "q", "replicated")
        self.fall_behind()
        for _ in range(30):
            assert ask(self.wire, "RPUSH", "q", "x" * 100_000).startswith(b":")

    def promote(self):
        self.primary.kill()
        promote(self.replica)
        self.address.server = self.replica


@pytest.fixture
def lagging(engine, start_redis, start_proxy, start_saker):
    return LaggingReplica(engine, start_redis, start_proxy, start_saker)


@pytest.mark.threads
@pytest.mark.parametrize("size", [10, 40_000], ids=["within a segment", "across two"])
def test_the_owner_writes_again_what_a_promoted_replica_lacks(lagging, size):
    node, bodies = lagging.node, [b"%d" % n * size for n in range(10)]
    ask(lagging.wire, "RPUSH", "q", *bodies[:5])
    lagging.fall_behind()
    for body in bodies[5:]:
        assert ask(lagging.wire, "RPUSH", "q", body).startswith(b":")
    assert ask(lagging.wire, "LPOP", "q", 2) == resp_command(*bodies[:2])
    lagging.promote()
    wait_until(lambda: re.search("wrote .* again", node.log), "the owner to mend the journal unasked")
    wait_until(lambda: ask(lagging.wire, "RPUSH", "other", "x").startswith(b":"), "service to resume")
    assert metric(node, "disk_damaged_total") == 0
    assert contents(node.restart(), "q") == bodies[2:]


def test_a_gap_too_large_to_mend_is_logged_and_counted(lagging):
    node = lagging.node
    lagging.fall_far_behind()
    logged = len(node.log)
    lagging.promote()
    wait_until(lambda: ask(lagging.wire, "RPUSH", "other", "x").startswith(b":"), "service to resume")
    wait_until_ready(node)
    assert metric(node, "disk_damaged_total") > 0 and " error " in node.log[logged:]
    assert contents(node, "q")[0] == b"replicated"


def test_after_a_gap_too_large_to_mend_the_journal_still_opens(lagging):
    node = lagging.node
    lagging.fall_far_behind()
    lagging.promote()
    wait_until(lambda: "cannot write again" in node.log, "the idle owner to notice")
    assert contents(node.restart(), "q") == [b"replicated"]
