"""Replies that together, or alone, are larger than buffer_memory."""

import concurrent.futures
import select

import pytest

from harness import resp_command, wait_until
from harness.probes import metric, stats
from harness.process import PATIENCE
from harness.wire import http_request

MIB = 1 << 20
BODY = b"x" * MIB
BULK = b"$%d\r\n%s\r\n" % (MIB, BODY)


def fill(saker, count):
    wire = saker.connect("resp")
    for done in range(10, count + 1, 10):
        wire.send(resp_command("RPUSH", "big", *[BODY] * 10)).expect(f":{done}\r\n")
    return wire


def bytes_until_closed(wire):
    size, room = 0, bytearray(MIB)
    while got := wire.socket.recv_into(room):
        size += got
    return size


def over_http(method, action):
    return "http", http_request(method, f"/v1/queues/big/{action}", b"", "Connection: close")


# The port, and a request for 20 messages that then closes the connection.
READS = {
    "lrange": ("resp", "LRANGE big 0 19\r\nQUIT\r\n"),
    "lpop": ("resp", "LPOP big 20\r\nQUIT\r\n"),
    "transaction": ("resp", "MULTI\r\nLRANGE big 0 9\r\nLRANGE big 10 19\r\nEXEC\r\nQUIT\r\n"),
    "browse": over_http("GET", "messages?limit=20"),
    "peek": over_http("GET", "peek?count=20"),
    "lease": over_http("POST", "lease?count=20&wait=1m"),
}


@pytest.mark.local_store
@pytest.mark.plain_build
@pytest.mark.parametrize("kind", READS)
def test_many_large_replies_are_all_served_within_the_budget(start_saker, kind):
    saker, clients = start_saker("--buffer-memory", "64MiB", "--memory", "16MiB", "--threads", "4"), 20
    fill(saker, 20 * clients if kind in ("lpop", "lease") else 20)
    port, request = READS[kind]
    wires = [saker.connect(port) for _ in range(clients)]
    with concurrent.futures.ThreadPoolExecutor(clients) as pool:
        sizes = list(pool.map(lambda wire: bytes_until_closed(wire.send(request)), wires))
    assert {size // MIB for size in sizes} == {20}
    assert saker.peak_resident_bytes() < (64 + 16 + 100) * MIB
    wait_until(lambda: metric(saker, "buffer_bytes") == 0)


@pytest.mark.threads
def test_a_reply_larger_than_the_whole_budget_is_served(start_saker):
    saker = start_saker("--buffer-memory", "1MiB")
    wire = fill(saker, 10).send("LRANGE big 0 -1\r\n" * 2 + "LPOP big\r\n" * 10)
    wire.expect((b"*10\r\n" + BULK * 10) * 2 + BULK * 10)
    wait_until(lambda: metric(saker, "buffer_bytes") == 0)


@pytest.mark.local_store
def test_a_transaction_that_asks_for_gigabytes_is_answered(saker):
    wire = fill(saker, 30).send("MULTI\r\n" + "LRANGE big 0 -1\r\n" * 200 + "EXEC\r\nQUIT\r\n")
    assert 128 < bytes_until_closed(wire) // MIB < 160  # The reads past the limit on a transaction fail.


@pytest.mark.local_store
@pytest.mark.threads
def test_a_take_waits_its_turn_and_takes_nothing_if_its_client_leaves(start_saker):
    saker = start_saker("--buffer-memory", "8MiB")
    other = fill(saker, 20)
    for _ in range(5):  # None of these reads, so each keeps the line waiting until it is dropped.
        saker.connect("resp").send("LRANGE big 0 -1\r\n")
    wait_until(lambda: metric(saker, "buffer_waiters") == 4)
    leaving, staying = (
        saker.connect("resp").send("PING\r\nLPOP big 10\r\n").expect("+PONG\r\n") for _ in range(2)
    )
    wait_until(lambda: metric(saker, "buffer_waiters") >= 5)
    leaving.hang_up()
    other.send("LINDEX big 0\r\nLLEN big\r\n").expect(BULK + b":20\r\n")  # A smaller reply goes past them.
    assert metric(saker, "buffer_waiters") > 0
    staying.expect(b"*10\r\n" + BULK * 10)
    other.send("LLEN big\r\n").expect(":10\r\n")


@pytest.mark.threads
def test_waiters_that_lose_a_large_message_to_another_go_on_waiting_and_hold_nothing(start_saker):
    saker = start_saker("--buffer-memory", "2MiB")
    producer, waiters = saker.connect("resp"), []
    for count in range(1, 6):
        waiters.append(saker.connect("resp").send("BLPOP big 0\r\nPING\r\n"))
        wait_until(lambda count=count: metric(saker, "waiters") == count)
    while waiters:
        producer.send(resp_command("RPUSH", "big", BODY)).expect(":1\r\n")
        [ready] = select.select([wire.socket for wire in waiters], [], [], PATIENCE)[0]
        [served] = [wire for wire in waiters if wire.socket is ready]
        served.expect(b"*2\r\n$3\r\nbig\r\n" + BULK + b"+PONG\r\n")
        waiters.remove(served)
        wait_until(lambda: (metric(saker, "waiters"), metric(saker, "buffer_bytes")) == (len(waiters), 0))


@pytest.mark.local_store
@pytest.mark.threads
def test_consumers_of_large_messages_are_served_in_turn_without_waking_each_other(saker):
    producer, waiters = saker.connect("resp"), [saker.connect("resp") for _ in range(20)]
    reply = b"*2\r\n$3\r\nbig\r\n" + BULK
    for wire in waiters:
        producer.send(resp_command("RPUSH", "big", BODY)).expect(":1\r\n")
        wire.send("BLPOP big 0\r\n").expect(reply)
    for count, wire in enumerate(waiters, 1):
        wire.send("BLPOP big 0\r\n")
        wait_until(lambda count=count: metric(saker, "waiters") == count)
    fetches = int(stats(saker.connect("memcache"))["cmd_get"])
    for wire in waiters:
        producer.send(resp_command("RPUSH", "big", BODY)).expect(":1\r\n")
        wire.expect(reply)
    assert int(stats(saker.connect("memcache"))["cmd_get"]) - fetches == len(waiters)


def test_a_wait_times_out_after_large_replies_too(saker):
    wire = fill(saker, 10).send("BLMPOP 0 1 big LEFT COUNT 10\r\n")
    wire.expect(b"*2\r\n$3\r\nbig\r\n*10\r\n" + BULK * 10)
    wire.send("BLPOP big 0.3\r\n").expect_silence(0.1).expect("*-1\r\n")
