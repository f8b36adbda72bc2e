"""A journal in a Cluster: one store over all shards, through failovers and resharding."""

import itertools
import os
import re
import subprocess
import sys

import pytest
import requests

from harness import ROOT, resp_command
from harness.api import Api
from harness.engines import Cluster, admin, is_primary
from harness.ledger import Load
from harness.nodes import contents, owner_among
from harness.probes import metric
from harness.resp import ask

pytestmark = pytest.mark.local_store
SMALL_SEGMENTS = "--segment-size", "256KiB"
BACKLOG = [b"%03d" % n * 20_000 for n in range(100)]


def put_backlog(node):
    wire = node.connect("resp")
    for count, body in enumerate(BACKLOG, 1):
        assert ask(wire, "RPUSH", "backlog", body) == b":%d\r\n" % count


def test_one_queues_backlog_spreads_over_the_shards_and_no_request_is_refused(start_redis, start_saker):
    cluster = Cluster(start_redis, replicas=False)
    owner, other = (start_saker(*SMALL_SEGMENTS, store=cluster.url) for _ in range(2))
    put_backlog(other)
    segments = [len(admin(each).execute_command("KEYS", "saker:*:segment:*")) for each in cluster.primaries]
    assert min(segments) > sum(segments) / 6

    wire, api = other.connect("resp"), Api(other)
    wire.send("MULTI\r\nRPUSH a 1\r\nLMOVE a b LEFT RIGHT\r\nEXEC\r\nEXISTS a b c\r\n")
    wire.expect("+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n:1\r\n$1\r\n1\r\n:1\r\n")
    copy, _ = api.queue("c", subscribe_to="d"), api.queue("e", alias_for="d").put("x")
    assert copy.take() == ["x"]
    owner.kill()
    assert owner_among([other]) is other and contents(other, "backlog") == BACKLOG


@pytest.mark.threads
def test_resharding_under_load_loses_nothing(start_redis, start_saker):
    cluster = Cluster(start_redis, replicas=False)
    nodes = [start_saker(*SMALL_SEGMENTS, store=cluster.url) for _ in range(2)]
    put_backlog(nodes[1])
    source, catalog_slot = cluster.find("saker:*:journal:0")
    target = next(server for server in cluster.primaries if server is not source)
    with Load(nodes).running() as load:
        for _ in cluster.move_slot(catalog_slot, source, target):
            load.wait_for_progress()  # While the slot is half moved.
        for origin in cluster.primaries:
            for slot in cluster.used_slots(origin) if origin is not target else []:
                for _ in cluster.move_slot(slot, origin, target):
                    pass
            load.wait_for_progress()
        owner_among(nodes).kill()
        load.wait_for_progress()
    survivor = next(node for node in nodes if node.running)
    load.drain(survivor)
    assert ask(survivor.connect("resp"), "LPOP", "backlog", 999) == resp_command(*BACKLOG)


@pytest.mark.parametrize("fault", ["crash", "planned"])
def test_a_failover_under_load_loses_nothing(start_redis, start_saker, fault):
    cluster = Cluster(start_redis, replicas=True)
    nodes = [start_saker(*SMALL_SEGMENTS, store=cluster.url) for _ in range(2)]
    put_backlog(nodes[1])
    with Load(nodes).running() as load:
        # A crash takes the shard with the catalog and the channels. A plan takes them all, in turn.
        for primary in [cluster.find("saker:*:journal:0")[0]] if fault == "crash" else cluster.primaries:
            replica = cluster.replica_of(primary)
            primary.kill() if fault == "crash" else cluster.ask(replica, "FAILOVER")
            load.wait_until(lambda: is_primary(replica), "the failover")  # noqa: B023
            load.wait_for_progress()
        owner = owner_among(nodes)
        assert metric(owner, "disk_damaged_total") == 0
        owner.kill()
        load.wait_for_progress()
    survivor = next(node for node in nodes if node.running)
    load.drain(survivor)
    assert ask(survivor.connect("resp"), "LPOP", "backlog", 999) == resp_command(*BACKLOG)


@pytest.mark.soak
def test_make_cluster_runs_what_it_suggests():
    script = subprocess.Popen(
        [sys.executable, ROOT / "scripts/cluster.py"], stdout=subprocess.PIPE, text=True
    )
    try:
        output = "".join(itertools.takewhile(lambda line: "Ctrl-C" not in line, script.stdout))
        put, get = re.findall(r"curl '?([^'\s]+)", output)
        assert requests.get(put).ok and requests.get(get).json()["m"] == "hello"
    finally:
        script.terminate()
    assert script.wait() == 0
    pids = re.findall(r"pid (\d+)", output)
    assert len(pids) == 8 and not any(os.path.exists(f"/proc/{pid}") for pid in pids)
