"""Backlogs, disk use and the tools, on real files. Under `make soak` they run at full size too."""

import concurrent.futures
import json
import lzma
import subprocess
import tarfile
import threading
from dataclasses import dataclass

import pytest

from harness import ROOT, resp_command, run_saker, wait_until
from harness.api import Api
from harness.disks import small_disk
from harness.probes import metric

pytestmark = pytest.mark.local_store
MIB = 1 << 20


@dataclass
class Scale:
    divisor: int
    args: tuple
    most_resident: int

    def __call__(self, full_size):
        return full_size // self.divisor


FULL = Scale(1, (), 160 * MIB)
SMALL = Scale(32, ("--memory", "2MiB", "--segment-size", "512KiB"), 30 * MIB)
scaled = pytest.mark.parametrize(
    "scale", [pytest.param(SMALL, id="small"), pytest.param(FULL, id="full", marks=pytest.mark.soak)]
)


def bench(saker, work, messages, size, queues=1, depth=100):
    """Checks every reply. The count is a multiple of depth and queues, so that puts and takes match."""
    options = {"messages": messages, "size": size, "queues": queues, "connections": queues, "depth": depth}
    flags = [f"--{name}={value}" for name, value in options.items()]
    address = f"--address=127.0.0.1:{saker.ports['memcache']}"
    result = run_saker("bench", work, address, "--duration=10m", "--json", *flags, timeout=700)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["messages"] == messages


def assert_small(saker, scale):
    print(f"\npeak resident memory: {saker.peak_resident_bytes() / MIB:.0f} MiB")
    assert saker.peak_resident_bytes() <= scale.most_resident


def put_lines(queue, count, size, **params):
    for first in range(0, count, 1000):
        lines = b"".join(b"%0*d\n" % (size, number) for number in range(first, min(first + 1000, count)))
        queue.must("POST", "/lines", lines, **params)


def assert_disk_settles(saker, most):
    wait_until(lambda: saker.disk_bytes() <= most, f"disk use to fall to {most}")
    print(f"\ndisk: {saker.disk_bytes() / MIB:.0f} MiB, of {most / MIB:.0f} allowed")


@pytest.mark.plain_build
@scaled
@pytest.mark.parametrize(("messages", "size"), [(7_168_000, 300), (20_480_000, 1)])
def test_a_backlog_costs_no_memory_and_drains_after_a_kill(start_saker, scale, messages, size):
    saker = start_saker(*scale.args)
    bench(saker, "put", scale(messages), size, depth=1000)
    assert_small(saker, scale)
    saker.restart()
    bench(saker, "take", scale(messages), size, depth=1000)
    assert_small(saker, scale)
    assert Api(saker).queue("bench-00000").depths() == (0, 0, 0)
    assert_disk_settles(saker, scale(256 * MIB))


@pytest.mark.plain_build
@scaled
def test_backlogs_in_many_queues_cost_no_memory(start_saker, scale):
    saker, queues, rounds, at_once = start_saker(*scale.args), scale(10_000), 70, 10
    wire = saker.connect("resp")

    def body(queue, number):
        return b"%0150d%0150d" % (queue, number)

    for first in range(0, rounds * at_once, at_once):
        for queue in range(queues):
            wire.send(resp_command("RPUSH", queue, *(body(queue, first + i) for i in range(at_once))))
        wire.expect(b":%d\r\n" % (first + at_once) * queues)
    assert_small(saker, scale)
    wire = saker.restart().connect("resp")
    total, at_once = rounds * at_once, 100
    for first in range(0, total, at_once):
        for queue in range(queues):
            wire.send(resp_command("LPOP", queue, at_once))
            wire.expect(resp_command(*(body(queue, first + i) for i in range(at_once))))
    assert_small(saker, scale)


@pytest.mark.plain_build
@scaled
def test_delayed_messages_cost_no_memory_and_none_is_early(start_saker, scale):
    saker, count = start_saker(*scale.args), scale(1_000_000)
    queue = Api(saker).queue("q")
    put_lines(queue, count, 1024, delay="1h")
    queue.put("soon", delay="100ms")
    assert_small(saker, scale)
    saker.restart()
    assert queue.take(wait="20s") == ["soon"]
    assert queue.depths() == (0, count, 0)
    assert_small(saker, scale)


@pytest.mark.threads
@scaled
def test_old_messages_do_not_pin_the_log(start_saker, scale):
    saker, rounds, size = start_saker(*scale.args), scale(2048), 1024
    queue, lines = Api(saker).queue("q"), (b"x" * size + b"\n") * 999
    wire = saker.connect("resp")
    for number in range(rounds):
        queue.put(f"{number:0{size}}", delay="1h" if number % 2 else "0s")
        if number % 2 == 0:
            queue.lease(lease="1h")
        queue.must("POST", "/lines", lines)
        wire.send(resp_command("LPOP", "q", 999)).expect(resp_command(*[b"x" * size] * 999))
    assert_disk_settles(saker, 2 * rounds * size + scale(256 * MIB))
    saker.restart()
    assert [int(message["body"]) for message in queue.browse(limit=rounds)] == list(range(rounds))


@scaled
def test_leases_and_releases_do_not_grow_the_log(start_saker, scale):
    saker = start_saker(*scale.args)
    api = Api(saker)
    put_lines(api.queue("q"), 1000, 100)
    for _ in range(scale(2000)):
        leased = api.request("POST", "/v1/queues/q/lease?count=1000").json["messages"]
        receipts = json.dumps({"receipts": [message["receipt"] for message in leased]})
        assert len(leased) == 1000 and api.request("POST", "/v1/queues/q/release", receipts).status == 200
    assert_disk_settles(saker, scale(192 * MIB))


@scaled
def test_leased_messages_are_not_rewritten(start_saker, scale):
    saker = start_saker(*scale.args)
    held, messages, size = Api(saker).queue("held"), scale(1_024_000), 1000
    put_lines(held, scale(64_000), size)
    while held.lease(1000, lease="1h"):
        pass

    before = metric(saker, "disk_written_bytes_total")
    bench(saker, "cycle", messages, size)
    assert messages * size < metric(saker, "disk_written_bytes_total") - before < 1.25 * messages * size


@pytest.mark.soak
@pytest.mark.parametrize("kind", ["tmpfs", "ext4", "xfs", "btrfs"])
def test_a_full_disk_drains(make_saker, kind):
    """The simulated disk covers this in the quick tests."""
    saker = make_saker()
    with small_disk(saker.data, kind) as inside:
        queue, lines = Api(saker.start(inside)).queue("q"), (b"x" * 1000 + b"\n") * 500
        for _ in range(2):
            stored = 0
            while (response := queue.post("lines", lines)).status == 200:
                stored += 500
            assert response.error[1] == "disk_full" and stored > 80_000
            # Another program takes what is left, which is less than a segment.
            subprocess.run([*inside, "sh", "-c", f"cat /dev/zero >>{saker.data}/other"], capture_output=True)
            saker.kill()
            saker.start(inside)
            queue.confirm(queue.lease()[0])
            assert sum(len(taken) for taken in iter(lambda: queue.take(1000), [])) == stored - 1
            wait_until(lambda: queue.post("messages", "again").status < 300, "puts to resume")
            assert queue.take() == ["again"]
            subprocess.run([*inside, "rm", saker.data / "other"], check=True)
        saker.stop()


@pytest.mark.parametrize("mode", ["none", "50ms"])
def test_relaxed_syncing_survives_a_kill(start_saker, mode):
    saker = start_saker("--sync", mode, *SMALL.args)
    queue = Api(saker).queue("q")
    put_lines(queue, 3000, 500)
    assert len(queue.take(1000)) == 1000
    saker.restart()
    assert [int(body) for body in queue.take(5000)] == list(range(1000, 3000))


def test_check_names_what_is_damaged(start_saker):
    saker = start_saker(*SMALL.args)
    put_lines(Api(saker).queue("jobs"), 9000, 300)
    beside_server = run_saker("check", saker.data)
    assert beside_server.returncode == 0 and "9,000 messages" in beside_server.stdout
    saker.stop()
    segment = min(path for path in saker.data.glob("*.log") if b"%0300d" % 7 in path.read_bytes())
    segment.write_bytes(segment.read_bytes().replace(b"%0300d" % 7, b"%0300d" % 8))
    before = {path: path.read_bytes() for path in saker.data.iterdir()}
    result = run_saker("check", saker.data)
    assert result.returncode == 1 and f"{segment.name}: message 8 of queue 'jobs'" in result.stdout
    assert before == {path: path.read_bytes() for path in saker.data.iterdir()}
    assert "not a data folder" in run_saker("check", saker.folder).stderr


@pytest.mark.threads
def test_a_backup_of_a_busy_server_is_consistent(start_saker, make_saker):
    saker, copy, done = start_saker(*SMALL.args), make_saker(), threading.Event()
    api = Api(saker)
    put_lines(api.queue("a"), 20_000, 500)
    before = metric(saker, "disk_commits_total")

    def shuffle():
        wire = saker.connect("resp")
        while not done.is_set():
            wire.send(
                resp_command("LMOVE", "a", "b", "LEFT", "RIGHT")
                + resp_command("LMOVE", "b", "a", "LEFT", "RIGHT")
            )
            wire.send(
                resp_command("RPUSH", "churn", "x" * 100_000)
                + resp_command("DEL", "churn")
                + resp_command("PING")
            )
            wire.read_until("PONG\r\n")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        mover = pool.submit(shuffle)
        try:
            wait_until(lambda: metric(saker, "disk_commits_total") > before + 5, "the moves to begin")
            result = run_saker("backup", saker.data, copy.data)
        finally:
            done.set()
    mover.result()
    assert result.returncode == 0, result.stderr
    assert run_saker("check", copy.data).returncode == 0
    assert "not empty" in run_saker("backup", saker.data, copy.data).stderr
    restored = Api(copy.start())
    bodies = [body for name in "aab" for body in restored.queue(name).take(10_000)]
    assert sorted(map(int, bodies)) == list(range(20_000))


def formats_of(saker):
    return {int.from_bytes(path.read_bytes()[8:12], "little") for path in saker.data.glob("*.log")}


@pytest.mark.parametrize("data, contents", [("data", "contents"), ("killed", "killed")])
def test_a_format_1_folder_opens_whole(make_saker, data, contents):
    """Each folder has a checkpoint and a log after it. Its delays and leases have ended by any later date."""
    saker = make_saker()
    fixture = ROOT / "tests/fixtures/format-1"
    with tarfile.open(fixture / f"{data}.tar.xz") as archive:
        archive.extractall(saker.folder)
    assert run_saker("check", saker.data).returncode == 0
    assert formats_of(saker) == {1}
    saker.start()
    saker.kill()
    assert formats_of(saker) == {2}  # A format 1 server refuses any other before it writes.
    api = Api(saker.start())
    for name, expected in json.loads(lzma.decompress((fixture / f"{contents}.json.xz").read_bytes())).items():
        queue = api.queue(name)
        found = queue.browse(limit=10_000)
        assert [
            {key: message.get("first_id" if key == "origin" else key) for key in want}
            for message, want in zip(found, expected["messages"], strict=True)
        ] == expected["messages"]
        settings = queue.must("GET", "/settings")
        assert (settings["overrides"], settings["labels"]) == (expected["overrides"], expected["labels"])


def test_a_stream_of_messages_larger_than_a_segment_leaves_few_behind(start_saker):
    saker, body = start_saker("--segment-size", "256KiB"), b"x" * 300_000

    def pass_through(queue):
        with saker.connect("resp") as wire:
            for _ in range(30):
                wire.send(resp_command("RPUSH", queue, body)).expect(":1\r\n")
                wire.send(resp_command("DEL", queue)).expect(":1\r\n")
        return len(list(saker.data.iterdir()))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert max(pool.map(pass_through, "abcd")) < 70
