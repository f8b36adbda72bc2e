"""Replies that together, or alone, are larger than buffer_memory."""

import concurrent.futures

import pytest

from harness import resp_command, wait_until
from harness.api import Api
from harness.probes import metric, stats
from harness.wire import http_request

MIB = 1 << 20
BODY = b"x" * MIB
BULK = b"$%d\r\n%s\r\n" % (MIB, BODY)
POPPED = b"*2\r\n$3\r\nbig\r\n" + BULK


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


def peak_of_any_node(saker):
    return max(node.peak_resident_bytes() for node in (saker, getattr(saker, "owner", saker)))


def line_up(saker, request, count):
    """Connections that have sent the request and wait, in this order."""
    waiters = []
    while len(waiters) < count:
        waiters.append(saker.connect("resp").send(request))
        wait_until(lambda: metric(saker, "waiters") == len(waiters))
    return waiters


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
    assert peak_of_any_node(saker) < (64 + 16 + 100) * MIB
    wait_until(lambda: metric(saker, "buffer_bytes") == 0)


@pytest.mark.local_store
@pytest.mark.plain_build
def test_an_owner_holds_little_for_a_node_that_has_a_large_budget(start_saker, engine):
    owner, clients = start_saker("--memory", "16MiB", store=engine.url), 30
    node = start_saker("--buffer-memory", "2GiB", store=engine.url)
    fill(owner, 10)
    wires = [node.connect("resp").send("LRANGE big 0 -1\r\nQUIT\r\n") for _ in range(clients)]
    assert {bytes_until_closed(wire) // MIB for wire in wires} == {10}
    assert owner.peak_resident_bytes() < (16 + 100) * MIB


@pytest.mark.threads
def test_a_reply_larger_than_the_whole_budget_is_served(start_saker):
    saker = start_saker("--buffer-memory", "1MiB")
    wire = fill(saker, 10).send("LRANGE big 0 -1\r\n" * 2 + "LPOP big\r\n" * 10)
    wire.expect((b"*10\r\n" + BULK * 10) * 2 + BULK * 10)
    wait_until(lambda: metric(saker, "buffer_bytes") == 0)


def test_a_transaction_that_asks_for_gigabytes_is_answered(saker):
    wire = fill(saker, 30).send("MULTI\r\n" + "LRANGE big 0 -1\r\n" * 200 + "EXEC\r\nQUIT\r\n")
    assert 128 < bytes_until_closed(wire) // MIB < 160  # The reads past the limit on a transaction fail.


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
def test_consumers_of_large_messages_are_served_in_turn_without_waking_each_other(start_saker):
    saker = start_saker("--buffer-memory", "2MiB")
    producer, waiters = saker.connect("resp"), line_up(saker, "BLPOP big 0\r\nPING\r\n", 20)
    fetches = int(stats(saker.connect("memcache"))["cmd_get"])
    for turn in range(40):  # The second time round, each has had a large reply before.
        producer.send(resp_command("RPUSH", "big", BODY)).expect(":1\r\n")
        waiters[turn % 20].expect(POPPED + b"+PONG\r\n").send("BLPOP big 0\r\nPING\r\n")
        wait_until(lambda: (metric(saker, "waiters"), metric(saker, "buffer_bytes")) == (20, 0))
    assert int(stats(saker.connect("memcache"))["cmd_get"]) - fetches == 40


@pytest.mark.plain_build
def test_large_messages_that_come_at_once_go_to_their_waiters_in_order_within_the_budget(start_saker):
    saker, clients = start_saker("--buffer-memory", "8MiB", "--memory", "16MiB"), 200
    producer, queue = saker.connect("resp"), Api(saker).queue("big", paused=True)
    for number in range(clients):  # Few of them stay in the cache.
        producer.send(resp_command("RPUSH", "big", b"%3d" % number + BODY[3:])).expect(f":{number + 1}\r\n")
    # The last five must not get a message while it is being read for another.
    waiters = line_up(saker, "BLPOP big 0\r\n", clients + 5)
    queue.configure(paused=False)
    for number, wire in enumerate(waiters[:clients]):
        wire.expect(POPPED.replace(b"xxx", b"%3d" % number, 1))
    assert peak_of_any_node(saker) < (8 + 16 + 100) * MIB


@pytest.mark.threads
def test_a_waiter_that_leaves_while_it_waits_for_memory_passes_its_message_on(start_saker):
    saker = start_saker("--buffer-memory", "8MiB")
    producer = fill(saker, 20)
    leaving, staying = line_up(saker, "BLMPOP 0 1 jobs LEFT COUNT 3\r\n", 2)
    for _ in range(5):  # None of these reads, so each keeps the line waiting until it is dropped.
        saker.connect("resp").send("LRANGE big 0 -1\r\n")
    wait_until(lambda: metric(saker, "buffer_waiters") == 4)
    producer.send(resp_command("RPUSH", "jobs", BODY, BODY, BODY)).expect(":3\r\n")
    producer.send("LPOP jobs\r\n").expect("$-1\r\n")  # They are set aside.
    leaving.hang_up()
    staying.expect(b"*2\r\n$4\r\njobs\r\n*3\r\n" + BULK * 3)


def test_a_wait_times_out_after_large_replies_too(saker):
    wire = fill(saker, 10).send("BLMPOP 0 1 big LEFT COUNT 10\r\n")
    wire.expect(b"*2\r\n$3\r\nbig\r\n*10\r\n" + BULK * 10)
    wire.send("BLPOP big 0.3\r\n").expect_silence(0.1).expect("*-1\r\n")
