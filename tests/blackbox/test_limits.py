"""What slow, silent, greedy and numerous clients can cost."""

import concurrent.futures
import contextlib
import os
import resource
import socket
import threading
import time
from pathlib import Path

import pytest
import redis
import requests

from harness import resp_command, wait_until
from harness.probes import metric
from harness.wire import http_request, sqs_request

MIB = 1 << 20


def is_served(saker):
    with saker.connect("resp") as wire, contextlib.suppress(ConnectionError):
        return wire.send("PING\r\n").read_line() == b"+PONG\r\n"


def wakeups(saker):
    """How often its threads have been given a processor."""
    tasks = Path(f"/proc/{saker.pid}/task")
    return sum(int((tasks / task / "schedstat").read_text().split()[2]) for task in os.listdir(tasks))


def falls_asleep(saker):
    before = wakeups(saker)
    time.sleep(0.3)
    return wakeups(saker) == before


def test_a_connection_past_the_limit_is_told_so_in_its_protocol(start_saker):
    saker = start_saker("--max-connections", "1")

    def take_the_place():
        with contextlib.suppress(ConnectionError):
            wire = saker.connect("resp")
            return wire.send("PING\r\n").read_line() == b"+PONG\r\n" and wire

    only = wait_until(take_the_place)
    assert b"too many connections" in saker.connect("resp").read_to_end()
    assert saker.connect("memcache").read_to_end() == b"SERVER_ERROR\r\n"
    saker.connect("http").expect_match("HTTP/1.1 503 .*Retry-After: ")
    only.close()
    wait_until(lambda: is_served(saker))


@pytest.mark.local_store
def test_running_out_of_descriptors_leaves_the_store_its_own(make_saker):
    saker = make_saker("--segment-size", "256KiB", "--threads", "2").start(["prlimit", "--nofile=64:64"])
    early = saker.connect("resp").send("PING\r\n").expect("+PONG\r\n")
    crowd = [saker.connect("resp") for _ in range(200)]
    assert b"too many connections" in crowd[-1].read_to_end()
    for count in range(1, 41):
        early.send(resp_command("RPUSH", "q", b"x" * 20_000)).expect(f":{count}\r\n")
    wait_until(lambda: falls_asleep(saker), "the server to be idle")
    for wire in crowd:
        wire.close()
    wait_until(lambda: is_served(saker))


def test_an_unfinished_request_times_out_but_idle_and_waiting_clients_do_not(start_saker):
    saker = start_saker("--request-timeout", "100ms")
    idle = saker.connect("resp")
    waiting = saker.connect("resp").send(resp_command("BLPOP", "q", 0) + b"*1\r\n")
    dripping = saker.connect("http").send("GET / HTTP/1.1\r\n")
    discarded = saker.connect("memcache").send("set q 0 0 9999999\r\nsome")
    with contextlib.suppress(AssertionError):
        while True:
            dripping.send("A: b\r\n").expect_silence(0.03)
    dripping.expect("HTTP/1.1 408")
    assert discarded.read_to_end().endswith(b"CLIENT_ERROR\r\n")
    idle.expect_silence(0.2).send(resp_command("RPUSH", "q", "a")).expect(":1\r\n")
    waiting.expect("*2\r\n")


def test_a_client_that_has_not_logged_in_gets_little_time_and_memory(start_saker):
    saker = start_saker("--request-timeout", "1s", env={"SAKER_TOKEN": "0123456789abcdef"})
    member = saker.connect("resp").send(resp_command("AUTH", "0123456789abcdef")).expect("+OK\r\n")
    greedy = saker.connect("resp").send(b"x" * 20_000)
    silent = saker.connect("resp")
    assert b"before logging in" in greedy.read_to_end()
    silent.expect_closed()
    member.send("PING\r\n").expect("+PONG\r\n")


def test_a_request_past_the_size_limit_is_refused_and_stores_nothing(start_saker):
    saker = start_saker("--max-request-size", "5MiB")
    wire = saker.connect("resp").send(resp_command("RPUSH", "q", *[b"x" * MIB] * 12))
    assert b"max_request_size" in wire.read_to_end()
    saker.connect("resp").send(resp_command("RPUSH", "q", *[b"x" * MIB] * 4)).expect(":4\r\n")


def test_open_transactions_share_a_budget(start_saker):
    saker = start_saker("--buffer-memory", "3MiB")
    begin = resp_command("MULTI") + resp_command("RPUSH", "q", b"x" * MIB, b"y" * MIB)
    first = saker.connect("resp").send(begin).expect("+OK\r\n+QUEUED\r\n")
    second = saker.connect("resp").send(begin + resp_command("EXEC"))
    second.expect_match("[+]OK\r\n-ERR [^\n]*buffer_memory[^\n]*\n-EXECABORT[^\n]*\n")
    first.send(resp_command("EXEC")).expect("*1\r\n:2\r\n")
    second.send(begin + resp_command("EXEC")).expect("+OK\r\n+QUEUED\r\n*1\r\n:4\r\n")


def test_a_client_may_write_a_whole_pipeline_before_it_reads(saker):
    with redis.Redis("127.0.0.1", saker.ports["resp"], socket_timeout=30) as client:
        pipeline = client.pipeline(transaction=False)
        for _ in range(250):
            pipeline.echo(b"x" * 100_000)
        assert pipeline.execute() == [b"x" * 100_000] * 250


def test_a_client_that_does_not_read_is_paused_and_then_dropped(start_saker):
    saker = start_saker("--max-output", "1MiB", "--request-timeout", "1s")
    other = saker.connect("resp").send(resp_command("RPUSH", "q", b"x" * MIB)).expect(":1\r\n")
    saker.connect("resp").send(resp_command("LRANGE", "q", 0, 0) * 2000)
    peak = 0
    while "does not read its replies" not in saker.log:
        other.send("PING\r\n").expect("+PONG\r\n")
        peak = max(peak, metric(saker, "buffer_bytes"))
    assert MIB < peak < 32 * MIB
    wait_until(lambda: metric(saker, "buffer_bytes") == 0)


@pytest.mark.plain_build
def test_a_pipeline_of_takes_holds_little_more_than_max_output(saker):
    body, rounds, each = b"x" * 100_000, 100, 20
    wire = saker.connect("resp")
    for done in range(1, rounds + 1):
        wire.send(resp_command("RPUSH", "q", *[body] * each)).expect(f":{done * each}\r\n")
    before = saker.peak_resident_bytes()
    wire.send(b"LPOP q\r\n" * rounds * each)
    wait_until(lambda: metric(saker, "buffer_bytes") >= 32 * MIB)
    for _ in range(rounds * each):
        wire.expect(b"$100000\r\n" + body + b"\r\n")
    # Of these 190 MiB: max_output, the store's cache, and a round of results.
    assert saker.peak_resident_bytes() - before < 90 * MIB


@pytest.mark.plain_build
@pytest.mark.parametrize("then", ["PING", "LLEN q"])
def test_a_large_reply_that_is_not_being_read_is_held_once_and_counted(start_saker, then):
    saker = start_saker("--max-output", "1MiB")
    saker.connect("resp").send(resp_command("RPUSH", "q", *[b"x" * MIB] * 30)).expect(":30\r\n")
    before = saker.resident_bytes()
    for _ in range(8):
        saker.connect("resp").send(f"LRANGE q 0 -1\r\n{then}\r\n").expect("*30\r\n")
    assert 8 * 20 * MIB < metric(saker, "buffer_bytes") < 8 * 31 * MIB
    assert saker.resident_bytes() - before < (8 * 31 + 100) * MIB


@pytest.mark.threads
def test_large_puts_all_finish_within_a_small_buffer_budget(start_saker):
    saker = start_saker("--buffer-memory", "2MiB")
    put = resp_command("RPUSH", "q", b"x" * MIB)
    wires = [saker.connect("resp").send(put[:100]) for _ in range(24)]
    wait_until(lambda: metric(saker, 'received_bytes_total{protocol="resp"}') == 2400)
    for wire in wires:
        wire.send(put[100:100_000])
    wait_until(lambda: metric(saker, "buffer_bytes") >= 2 * MIB)
    saker.connect("resp").send(resp_command("RPUSH", "small", "a")).expect(":1\r\n")
    assert metric(saker, "buffer_bytes") < 10 * MIB
    with concurrent.futures.ThreadPoolExecutor(len(wires)) as pool:
        replies = pool.map(lambda wire: wire.send(put[100_000:]).read_line(), wires)
    assert {int(reply[1:]) for reply in replies} == set(range(1, 25))
    wait_until(lambda: metric(saker, "buffer_bytes") == 0)


def test_stalled_uploads_give_way_when_memory_is_short(start_saker):
    saker = start_saker("--buffer-memory", "1MiB")
    put = resp_command("RPUSH", "q", b"x" * MIB)
    stalled = [saker.connect("resp").send(put[:100]) for _ in range(5)]
    wait_until(lambda: metric(saker, 'received_bytes_total{protocol="resp"}') == 500)
    for wire in stalled:  # None fits the budget, so they overdraw it in turn.
        wire.send(put[100:50_000])
    wait_until(lambda: metric(saker, "buffer_waiters") == 4)
    assert metric(saker, "buffer_bytes") < 2 * MIB
    saker.connect("resp").send(put).expect(":1\r\n")
    assert all(b"took too long to arrive" in wire.read_to_end() for wire in stalled)


@contextlib.contextmanager
def trickling(wires, start):
    """Sends `start` on each wire as fast as the server reads it, and then 2 KB a second."""
    ended = threading.Event()

    def upload(wire):
        with contextlib.suppress(OSError):
            wire.send(start)
            while not ended.wait(0.05):
                wire.send(b"x" * 100)

    with concurrent.futures.ThreadPoolExecutor(len(wires)) as pool:
        for wire in wires:
            pool.submit(upload, wire)
        try:
            yield
        finally:
            ended.set()
            for wire in wires:
                with contextlib.suppress(OSError):
                    wire.socket.shutdown(socket.SHUT_RDWR)


LINES = b"POST /v1/queues/u/lines HTTP/1.1\r\n"
# The port, and the first 9 MB of a request. Only the first kind tells its whole length beforehand.
UPLOADS = {
    "length": ("http", LINES + b"Content-Length: 16000000\r\n\r\n" + b"x" * 9_000_000),
    "chunked": (
        "http",
        LINES
        + b"Transfer-Encoding: chunked\r\n\r\n"
        + (b"%x\r\n%s\r\n" % (90_000, b"x" * 90_000)) * 100
        + b"fffff\r\n",
    ),
    "resp": ("resp", resp_command("RPUSH", "u", *[b"x" * 500_000] * 30)[:9_100_000]),
}


@pytest.mark.threads
@pytest.mark.parametrize(("port", "start"), UPLOADS.values(), ids=UPLOADS)
def test_a_smaller_put_does_not_wait_behind_slow_large_uploads(start_saker, port, start):
    saker = start_saker("--buffer-memory", "64MiB")
    with trickling([saker.connect(port) for _ in range(40)], start):
        wait_until(lambda: metric(saker, "buffer_waiters") >= 35)
        saker.connect("resp").send(resp_command("RPUSH", "q", b"x" * 100_000)).expect(":1\r\n")
        assert metric(saker, "buffer_waiters") >= 30  # It overtook them.
        assert metric(saker, "buffer_bytes") < (64 + 16 + 16 + 32) * MIB  # Two shares and an overdraft.


def test_trickling_uploads_give_way_to_one_of_their_own_size(start_saker):
    saker = start_saker("--buffer-memory", "2MiB")
    put = resp_command("RPUSH", "q", b"x" * MIB)
    with trickling([saker.connect("resp") for _ in range(3)], put[:500_000]):
        wait_until(lambda: metric(saker, "buffer_waiters") == 1)
        saker.connect("resp").send(put).expect(":1\r\n")
    assert "took too long to arrive" in saker.log


def test_a_connection_that_waits_for_memory_leaves_the_line_when_it_ends(start_saker):
    saker = start_saker("--buffer-memory", "1MiB")
    put = resp_command("RPUSH", "q", b"x" * MIB)
    wires = [saker.connect("resp").send(put[:100]) for _ in range(100)]
    wait_until(lambda: metric(saker, 'received_bytes_total{protocol="resp"}') == 10_000)
    for wire in wires:
        wire.send(put[100:200])
    wait_until(lambda: metric(saker, "buffer_waiters") >= 90)
    for wire in wires[50:]:
        wire.reset()
    wait_until(lambda: metric(saker, "buffer_waiters") < 50)
    assert saker.log.count("took too long to arrive") < 10
    for wire in wires[:50]:
        wire.close()
    wait_until(lambda: metric(saker, "buffer_bytes") == 0)


HEADERS = ["User-Agent: python-requests/2.28.1", "Accept-Encoding: gzip, deflate, br", "Accept: */*"]
# The port, and a request that waits.
WAITS = {
    "resp": ("resp", resp_command("BLPOP", "jobs", 0)),
    "memcache": ("memcache", "get jobs/t=600000\r\n"),
    "http": ("http", http_request("POST", "/v1/queues/jobs/take?wait=10m", b"", *HEADERS)),
    "sqs": ("http", sqs_request("ReceiveMessage", QueueUrl="jobs", WaitTimeSeconds=20)),
}


@pytest.mark.local_store
@pytest.mark.plain_build
@pytest.mark.parametrize(("port", "wait"), WAITS.values(), ids=WAITS)
def test_waiting_connections_cost_little_memory_and_no_processor(start_saker, port, wait):
    saker, count = start_saker("--threads", "1"), 10_000
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    saker.connect("http").send(sqs_request("CreateQueue", QueueName="jobs")).expect("HTTP/1.1 200")
    saker.connect("resp").send(resp_command("BLPOP", "jobs", 0.001)).read_line()
    requests.get(f"{saker.url}/metrics")
    before = saker.resident_bytes()
    for _ in range(count):
        saker.connect(port).send(wait)
    wait_until(lambda: metric(saker, "waiters") == count)
    assert saker.resident_bytes() - before < 10 * MIB
    wait_until(lambda: falls_asleep(saker), "the server to be idle")


def test_connections_past_the_first_few_hundred_are_served_alike(start_saker):
    """Their sockets are polled in another way: this takes one through each kind of event."""
    saker = start_saker("--threads", "2")
    early = [saker.connect("resp").send("PING\r\n").expect("+PONG\r\n") for _ in range(300)]
    body = b"x" * MIB

    late = saker.connect("resp").send(resp_command("RPUSH", "big", body)).expect(":1\r\n")
    late.send(resp_command("LINDEX", "big", 0) * 20)  # More than the socket takes.
    wait_until(lambda: metric(saker, "buffer_bytes") > 5 * MIB)
    for _ in range(20):
        late.expect(b"$%d\r\n%s\r\n" % (MIB, body))

    waiters = [saker.connect("resp").send(resp_command("BLPOP", "q", 0)) for _ in range(3)]
    wait_until(lambda: metric(saker, "waiters") == 3)
    for wire in waiters:
        wire.send("PING\r\n")  # Input that is not wanted yet.
    wait_until(lambda: falls_asleep(saker), "the server to be idle")
    waiters[0].hang_up()
    waiters[1].reset()
    wait_until(lambda: metric(saker, "waiters") == 1)
    early[0].send(resp_command("RPUSH", "q", "a")).expect(":1\r\n")
    waiters[2].expect("*2\r\n$1\r\nq\r\n$1\r\na\r\n+PONG\r\n")

    assert late.send(b"QUIT\r\n" + body).read_to_end() == b"+OK\r\n"  # A lingering close.
    late.close()
    wait_until(lambda: metric(saker, "connections") == len(early) + 2)
