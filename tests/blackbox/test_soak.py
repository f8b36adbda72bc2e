"""A long run of mixed traffic with kills at random: nothing is lost, and nothing grows."""

import itertools
import math
import random
import re
import statistics
import time

import pytest

from harness import Wire, resp_command, run_saker, wait_until
from harness.api import call_over, read_success
from harness.probes import metric
from harness.streams import Stream, put_by_rpush, put_by_set, take_by_get, take_by_lpop
from harness.traffic import Traffic
from harness.wire import http_request

MIB = 1 << 20
SEGMENT = 2 * MIB
# Far below the defaults, so that the backlog outgrows the cache, and minutes bring hundreds of checkpoints.
SIZES = ("--memory", "4MiB", "--segment-size", SEGMENT)
BACKLOG = 10_000  # About 12 MiB.
# A kill hides a leak, so there is none in this part of the run, though clients come and go.
LONG_LIFE = (0.2, 0.8)
# What the mix must have made the server do, in that life.
EXERCISED = {
    "reads from disk": "disk_reads_total",
    "checkpoints": "disk_checkpoints_total",
    "bytes compacted": "disk_compacted_bytes_total",
    "dead letters": 'queue_dead_lettered_total{queue="retried"}',
    "releases": 'queue_releases_total{queue="ordered"}',
}


class Visitors:
    """Clients that stay for a moment, use a queue with a new name, and leave in the middle of something."""

    def __init__(self, server):
        self.server, self.numbers = server, itertools.count()
        self.acknowledged = 0

    def prepare(self, wire):
        call_over(wire, "PUT", "/v1/queues/lobby")

    def steps(self):
        return [("http", self._visit)]

    def _visit(self, wire):
        name, ports = f"visitor-{next(self.numbers)}", self.server.ports
        with Wire(ports["resp"]) as resp, Wire(ports["memcache"]) as memcache, Wire(ports["http"]) as http:
            resp.send(resp_command("RPUSH", name, "a", "b") + resp_command("BLPOP", "lobby", f"{name}-0", 0))
            resp.expect(":2\r\n")
            self.acknowledged += 2
            memcache.send(f"get {name}/open\r\nset lobby 0 0 9\r\nhalf").read_until("END\r\n")
            http.send(http_request("POST", "/v1/queues/lobby/lease?wait=1h"))
            for method, target in ("GET", "/metrics"), ("DELETE", f"/v1/queues/{name}"):
                read_success(wire.send(http_request(method, target)))
            resp.reset()
        time.sleep(0.01)

    def drain(self, server):
        wait_until(lambda: metric(server, "waiters") == 0, "the visitors to be forgotten")
        assert metric(server, 'queue_puts_total{queue="lobby"}') == 0


def idle_descriptors(saker):
    """Once the clients have left, and files that are open for a moment are closed."""
    wait_until(lambda: metric(saker, "connections") == 1, "the clients to be gone")
    return min(time.sleep(0.01) or saker.descriptors() for _ in range(5))


def growth(name, samples, unit=1):
    """From the median of the second quarter, as the first is warm-up, to that of the last."""
    size = len(samples) / 4
    medians = [statistics.median(samples[int(n * size) : int((n + 1) * size)]) for n in range(4)]
    by_quarter = ", ".join(f"{median / unit:.1f}" for median in medians)
    print(f"{name} by quarter: {by_quarter}; at most {max(samples) / unit:.1f}")
    return medians[3] - medians[1]


@pytest.mark.soak
@pytest.mark.local_store
def test_soak(start_saker, pytestconfig):
    saker, seconds = start_saker(*SIZES), pytestconfig.getoption("soak_minutes") * 60
    deep = Stream(put_by_set, take_by_lpop, least=BACKLOG, most=BACKLOG + 1000, batch=100)
    # Only compaction frees its segments.
    unread = Stream(put_by_rpush, take_by_get, least=math.inf, most=500)
    traffic, moments, began = Traffic(saker, deep, unread, Visitors(saker)), random.Random(), time.monotonic()
    kills, memory, descriptors, disk = 0, [], [], []

    def is_before(progress):
        disk.append(saker.disk_bytes())
        return time.monotonic() - began < progress * seconds

    def crash_until(progress):
        nonlocal kills
        while is_before(progress):
            traffic.crash_after(moments.uniform(0.05, 3))
            kills += 1

    crash_until(LONG_LIFE[0])
    before = traffic.acknowledged
    while is_before(LONG_LIFE[1]):
        with traffic.flowing():
            time.sleep(1)
            memory.append(saker.resident_bytes())
        descriptors.append(idle_descriptors(saker))
    in_long_life = traffic.acknowledged - before
    exercised = {name: int(metric(saker, series)) for name, series in EXERCISED.items()}
    crash_until(1)
    traffic.drain()

    print(f"\n{kills} kills, {traffic.acknowledged:,} messages acknowledged, none lost or brought back")
    print(
        f"the longest life: {in_long_life:,} messages",
        *(f"{n:,} {name}" for name, n in exercised.items()),
        sep=", ",
    )
    memory_growth, disk_growth = growth("resident MiB", memory, MIB), growth("disk MiB", disk, MIB)
    assert growth("descriptors", descriptors) < 1, f"descriptors grew: {descriptors}"
    assert memory_growth < 3 * MIB, f"memory grew: {memory}"
    assert disk_growth < 8 * SEGMENT, f"disk use grew: {disk}"
    assert all(exercised.values()) and deep.head, "the run was too short to do all that it should"
    assert not re.findall(r"^\S+ (?:error|warn) (?!.*slow request).*", saker.log, re.MULTILINE)
    saker.stop()
    assert run_saker("check", saker.data).returncode == 0
