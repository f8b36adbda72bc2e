"""An engine that goes away, or whose replies do not arrive."""

import itertools
import signal

import pytest
import requests

from harness import resp_command, wait_until
from harness.engines import admin
from harness.nodes import contents, is_ready, wait_for_waiters, wait_until_ready
from harness.resp import ask

pytestmark = pytest.mark.local_store


@pytest.mark.threads
def test_a_lost_reply_neither_stores_twice_nor_loses_a_message(engine, start_proxy, start_saker):
    proxy = start_proxy(engine)
    node = start_saker(store=proxy.url)
    wire = node.connect("resp")
    every_other = itertools.cycle([True, False])
    proxy.loses_reply_to = lambda request: b":segment:" in request and next(every_other)
    for n in range(1, 5):
        assert ask(wire, "RPUSH", "q", n) == b":%d\r\n" % n
    for n in range(1, 4):
        assert ask(wire, "LPOP", "q") == b"$1\r\n%d\r\n" % n
    assert proxy.lost >= 6
    proxy.loses_reply_to = lambda request: False
    assert contents(node.restart(), "q") == [b"4"]


def test_requests_whose_write_was_never_answered_are_undone(engine, start_proxy, start_saker):
    proxy = start_proxy(engine)
    node = start_saker(store=f"{proxy.url}?timeout=2s")
    wire, bodies = node.connect("resp"), [b"small", b"large" * 1000, b"last"]
    ask(wire, "RPUSH", "q", *bodies)
    proxy.loses_reply_to = lambda request: b":segment:" in request
    wire.send("LPOP q 2\r\nRPUSH q refused\r\n").expect_match("(-TRYAGAIN[^\n]*\n){2}")
    proxy.loses_reply_to = lambda request: False
    assert contents(node, "q") == bodies
    assert contents(node.restart(), "q") == bodies


@pytest.mark.threads
@pytest.mark.parametrize("outage", ["killed", "frozen"])
def test_while_the_engine_is_away_clients_are_told_to_retry(engine, start_saker, outage):
    nodes = [start_saker(store=f"{engine.url}?timeout=2s") for _ in range(2)]
    waiters = [node.connect("resp").send("BLPOP later 0\r\n") for node in nodes]
    wait_for_waiters(nodes[0], 2)
    ask(nodes[1].connect("resp"), "RPUSH", "q", 1)
    engine.kill() if outage == "killed" else engine.signal(signal.SIGSTOP)
    wait_until(lambda: not any(map(is_ready, nodes)), "the nodes to notice")
    requests_and_answers = [
        ("resp", "RPUSH q 2\r\n", "-TRYAGAIN"),
        ("memcache", "get q\r\n", "SERVER_ERROR"),
        ("http", "POST /v1/queues/q/take HTTP/1.1\r\n\r\n", "HTTP/1.1 503 .*Retry-After"),
    ]
    refusals = [
        (node.connect(protocol).send(request), answer)
        for node in nodes
        for protocol, request, answer in requests_and_answers
    ]
    for wire, answer in refusals:
        wire.expect_match(answer)
    assert all(requests.get(f"{node.url}/healthz").ok for node in nodes)

    engine.start() if outage == "killed" else engine.signal(signal.SIGCONT)
    assert [contents(node, "q") for node in nodes] == [[b"1"]] * 2
    admin(engine).execute_command("SCRIPT", "FLUSH")
    assert ask(nodes[1].connect("resp"), "RPUSH", "later", "x", "x") == b":2\r\n"
    for waiter in waiters:
        waiter.expect(resp_command("later", "x"))


def test_requests_are_held_through_a_short_outage(engine, start_saker):
    nodes = [start_saker(store=f"{engine.url}?timeout=25s") for _ in range(2)]
    engine.kill()
    wait_until(lambda: not any(map(is_ready, nodes)), "the nodes to notice")
    wires = [node.connect("resp").send(f"RPUSH q{n} x\r\n").expect_silence() for n, node in enumerate(nodes)]
    engine.start()
    for wire in wires:
        wire.expect(":1\r\n")


def test_an_engine_that_comes_back_unfit_is_not_used(engine, start_saker):
    node = start_saker(store=f"{engine.url}?timeout=2s")
    engine.kill()
    engine.args += ["--maxmemory-policy", "allkeys-lru"]
    engine.start()
    wait_until(lambda: "maxmemory-policy noeviction" in node.log, "the node to say what is wrong")
    assert ask(node.connect("resp"), "RPUSH", "q", "refused").startswith(b"-TRYAGAIN")
    admin(engine).execute_command("CONFIG", "SET", "maxmemory-policy", "noeviction")
    wait_until_ready(node)
    assert ask(node.connect("resp"), "RPUSH", "q", "kept") == b":1\r\n"


@pytest.mark.threads
def test_nodes_stop_cleanly_without_their_engine(engine, start_saker):
    nodes = [start_saker(store=f"{engine.url}?timeout=2s") for _ in range(2)]
    for node in nodes:
        wire = node.connect("memcache").send("set q 0 0 1\r\nx\r\nget q/open\r\nget idle/open/t=60000\r\n")
        wire.expect("STORED\r\nVALUE")
    engine.kill()
    for node in nodes:
        node.signal(signal.SIGTERM)
    assert [node.wait() for node in nodes] == [0, 0]
