"""Fails each allocation of a typical run in turn. The server may refuse, close a connection or stop with an
error. It may not crash, hang, leak, or acknowledge what it then loses."""

import contextlib
import itertools
import re
import shutil
import signal
import subprocess

import pytest

from harness import BINARY, Wire, resp_command, wait_until
from harness.probes import preload
from harness.server import environment
from harness.wire import http_request

pytestmark = [pytest.mark.local_store, pytest.mark.plain_build]

CONFIG = "[defaults]\nmax_items = 100\n[queue work]\ndead_letter_queue = dead\nmax_deliveries = 5\n"
SHARES = 4


def exchange(saker, protocol, request):
    """Whatever comes back before the connection ends."""
    with contextlib.suppress(ConnectionError), Wire(saker.ports[protocol]) as wire:
        return wire.send(request).read_to_end()
    return b""


def typical_run(saker):
    """Returns the bodies that must be in the queue `kept` afterwards, and those that must not."""
    kept, gone = set(), set()
    requests = (
        "set kept 0 0 5\r\nfirst\r\nset work 0 0 1\r\na\r\nget work/open\r\nreload\r\nstats\r\nquit\r\n"
    )
    first_stored = exchange(saker, "memcache", requests).startswith(b"STORED\r\n")

    commands = [["RPUSH", "kept", "second", "third"], ["BLPOP", "none", 0.001], ["MULTI"], ["LLEN", "kept"]]
    reply = exchange(saker, "resp", b"".join(resp_command(*c) for c in [*commands, ["EXEC"], ["QUIT"]]))
    if reply.startswith(b":"):
        kept |= {b"second", b"third"}

    requests = [
        http_request("POST", "/v1/queues/kept/batch", b'{"messages":[{"body":"fourth","dedupe_key":"k"}]}'),
        http_request("POST", "/v1/queues/work/lease?count=1"),
        http_request("POST", "/v1/queues/later/messages?delay=1h&group=g", b"x" * 100_000),
        b"GET /metrics HTTP/1.0\r\n\r\n",
    ]
    if re.match(
        rb"HTTP/1.1 20.*?\r\n\r\n[^\r]*\"id\"", exchange(saker, "http", b"".join(requests)), re.DOTALL
    ):
        kept.add(b"fourth")

    if first_stored and b"\r\nfirst\r\n" in exchange(saker, "memcache", "get kept\r\nquit\r\n"):
        gone.add(b"first")
    return kept, gone


def run_failing_at(saker, shim, number):
    """Returns whether the run made that many allocations."""
    shutil.rmtree(saker.data, ignore_errors=True)
    env = environment(shim | {"FAIL_AT": str(number)})
    with open(saker.folder / "log", "wb") as log:
        saker.process = subprocess.Popen([BINARY, *saker.serve_args()], env=env, stdout=log, stderr=log)
    wait_until(lambda: not saker.running or "Try: " in saker.log, "the start")
    kept, gone = typical_run(saker)
    saker.signal(signal.SIGTERM)
    status, log = saker.wait(), saker.log
    assert status in (0, 1, 2), log
    assert status == 0 or " error " in log, log
    assert re.search(r"allocations=\d+ leaked=0\n", log), log

    left = exchange(saker.start(), "resp", resp_command("LRANGE", "kept", 0, -1) + resp_command("QUIT"))
    saker.kill()
    assert left.startswith(b"*") and kept <= set(left.split()) and not gone & set(left.split()), log
    failed = "failed an allocation" in log
    assert failed or (len(kept), len(gone), status) == (3, 1, 0), log
    return failed


@pytest.mark.parametrize("share", range(SHARES))
def test_each_allocation_may_fail(make_saker, tmp_path, share):
    saker = make_saker("--threads", "2", "--segment-size", "256KiB", config=CONFIG)
    shim, number = preload("failing_malloc", tmp_path), 1 + share
    while run_failing_at(saker, shim, number):
        number += SHARES
    assert number > 100


def test_no_allocation_for_a_large_request_stops_the_server(start_saker, tmp_path):
    saker, count = start_saker("--memory", "8MiB"), 40_000
    saker.connect("resp").send(resp_command("RPUSH", "cold", *["x" * 100] * count)).expect(f":{count}\r\n")
    saker.stop()
    put = resp_command("RPUSH", "large", *["x" * (1 << 20)] * 3)
    requests = [
        b"LRANGE cold 0 -1\r\n",
        put + b"DEL large\r\n",
        b"MULTI\r\n" + put * 2 + b"EXEC\r\nDEL large\r\n",
    ]
    shim, refused = preload("failing_malloc", tmp_path) | {"FAIL_FROM": str(600 << 10)}, set()
    for number in itertools.count(1):
        env = environment(shim | {"FAIL_AT": str(number)})
        with open(saker.folder / "log", "wb") as log:
            saker.process = subprocess.Popen([BINARY, *saker.serve_args()], env=env, stdout=log, stderr=log)
        wait_until(lambda: not saker.running or "Try: " in saker.log, "the start")
        if "Try: " not in saker.log:
            continue
        replies = [exchange(saker, "resp", request + b"QUIT\r\n") for request in requests]
        refused |= {index for index, reply in enumerate(replies) if re.search(rb"^-", reply, re.MULTILINE)}
        assert exchange(saker, "resp", "LLEN cold\r\nQUIT\r\n") == b":%d\r\n+OK\r\n" % count, saker.log
        saker.signal(signal.SIGTERM)
        assert saker.wait() == 0, saker.log
        if "failed an allocation" not in saker.log:
            break
    assert refused == {0, 1, 2}
