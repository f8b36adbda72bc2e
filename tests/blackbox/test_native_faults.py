"""Ways in which queue servers have failed their users, tried through the native API."""

import concurrent.futures
import contextlib
import glob
import http.client
import time

import pytest

from harness import wait_until
from harness.api import Api, bodies_of, read_response


def test_unconfirmed_leases_come_back_after_a_crash(saker, api):
    queue = api.queue("q")
    queue.put(*"0123456789")
    leased = queue.lease(10, lease="1h")
    for message in leased[::2]:
        queue.confirm(message)
    saker.restart()
    assert queue.depths() == (0, 0, 5)
    queue.must("POST", "/extend", {"receipts": [each["receipt"] for each in leased[1::2]]}, lease="100ms")
    saker.restart()
    wait_until(lambda: queue.depths() == (5, 0, 0))
    assert queue.take() == list("13579")


@pytest.mark.threads
def test_a_crash_leaves_no_half_of_a_move(saker, api):
    queue, dead = api.queue("q", max_deliveries=1, dead_letter_queue="dead"), api.queue("dead")
    expected = {str(n) for n in range(300)}
    queue.post("lines", "\n".join(expected))

    def churn(rounds):
        client = Api(saker)
        with contextlib.suppress(OSError, http.client.HTTPException, AttributeError):
            while True:
                client.request("POST", "/v1/queues/q/lease?count=40&lease=1ms")
                client.request("POST", "/v1/queues/dead/redrive?count=25")
                rounds.append(1)

    for crash in range(5):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            rounds = []
            churning = pool.submit(churn, rounds)
            wait_until(lambda: len(rounds) > 5 + crash or churning.done())  # noqa: B023
            saker.kill()
        saker.start()
        wait_until(lambda: queue.depths()[2] == 0)
        letters = dead.browse(limit=1000)
        assert sorted(bodies_of(queue.browse(limit=1000) + letters)) == sorted(expected)
        if letters:
            dead.must("DELETE", f"/messages/{letters[0]['id']}")
            expected.remove(letters[0]["body"])
    assert len(expected) < 300


def test_three_restarts_change_nothing(saker, api):
    queue, dead = api.queue("q", max_deliveries=2, dead_letter_queue="dead"), api.queue("dead")
    queue.put("dead", "retried", "leased", "ready", attribute="a:b")
    queue.put("delayed", delay="1h", ttl="2h", group="g", dedupe_key="k")
    queue.release(queue.lease()[0])
    doomed, retried, _ = queue.lease(3, lease="1h")
    queue.release(doomed)
    queue.release(retried, delay="30m")
    before = queue.browse(), dead.browse()
    assert [len(messages) for messages in before] == [4, 1]
    for _ in range(3):
        saker.restart()
        assert (queue.browse(), dead.browse()) == before


def test_long_times_are_held_or_refused_and_never_wrap(saker, api):
    queue, leases = api.queue("q"), api.queue("leases")
    for ms in (2**31, 2**32, 365 * 86_400_000):
        queue.put("x", delay=f"{ms}ms")
        leases.put("x", ttl=f"{2**63 - 1}ms")
        assert len(leases.lease(lease=f"{ms}ms")) == 1
    for ms in (367 * 86_400_000, 2**63 - 1, 2**63, 2**64 + 1):
        assert queue.post("messages", "x", delay=f"{ms}ms").error == (400, "invalid")
        assert queue.post("batch", {"messages": [{"body": "x", "delay_ms": ms}]}).error == (400, "invalid")
        assert leases.post("lease", lease=f"{ms}ms").error == (400, "invalid")
    queue.start_waiting(wait=f"{2**63 - 1}ms").expect_silence().close()
    saker.restart()
    assert (queue.depths(), leases.depths()) == ((0, 3, 0), (0, 0, 3))


@pytest.mark.plain_build
@pytest.mark.parametrize("step", [3600, -3600])
def test_a_step_of_the_wall_clock_moves_no_deadline(start_saker, tmp_path, step):
    offset, [library] = tmp_path / "offset", glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    offset.write_text("+0")
    faked = {
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    api = Api(start_saker(env=faked | {"LD_PRELOAD": library}))
    queue, empty = api.queue("q"), api.queue("empty", max_items=0)
    queue.put("a")
    began = time.monotonic()
    queue.lease(lease="1s")
    waiter = api.saker.connect("http").send(f"POST {empty.path}/take?wait=1s HTTP/1.1\r\n\r\n")
    (tmp_path / "next").write_text(f"{step:+}")
    (tmp_path / "next").replace(offset)
    assert abs(api("GET", "/v1/server").json["now_at"] / 1000 - time.time() - step) < 60
    assert queue.take(wait="25s") == ["a"] and time.monotonic() - began > 0.99
    assert read_response(waiter).status == 204
    assert time.monotonic() - began < 20


@pytest.mark.threads
@pytest.mark.parametrize("ending", ["close", "reset"])
def test_a_dead_waiter_is_given_nothing(api, ending):
    queue = api.queue("q", max_items=0)
    for action in ("take", "lease") * 5:
        getattr(queue.start_waiting(action), ending)()
        queue.put("a")
        [message] = queue.lease()
        assert message["deliveries"] == 1
        queue.confirm(message)
        wait_until(lambda: queue.waiters() == 0)


def test_whatever_frees_a_message_wakes_a_waiter(api):
    """A missed wake-up shows as a 204, or as a time-out."""
    queue, other = api.queue("q", max_items=0), api.queue("other")

    def wakes(body, free):
        waiter = queue.start_waiting("take", wait="1h")
        free()
        assert read_response(waiter).body == body.encode()

    def held(*bodies, **params):
        queue.put(*bodies, **params)
        return queue.lease(lease="1h")[0]

    wakes("put", lambda: queue.put("put"))
    wakes("delay", lambda: queue.put("delay", delay="30ms"))
    message = held("lapse")
    wakes("lapse", lambda: queue.post("extend", receipt=message["receipt"], lease="30ms"))
    message = held("release")
    wakes("release", lambda: queue.release(message))
    message = held("first", "group", group="g")
    wakes("group", lambda: queue.confirm(message))
    other.put("redrive", "move")
    wakes("redrive", lambda: other.post("redrive", to="q", count=1))
    wakes("move", lambda: other.post("move", to="q"))


def test_an_extended_lease_is_not_delivered_again(api):
    queue = api.queue("q")
    queue.put("a")
    [message] = queue.lease(lease="300ms")
    queue.must("POST", "/extend", receipt=message["receipt"], lease="1h")
    assert queue.lease(wait="600ms") == []
    queue.confirm(message)


def test_a_huge_reply_comes_in_pages(saker, api):
    queue, body = api.queue("q"), "x" * 2**20
    for _ in range(4):
        queue.post("lines", f"{body}\n" * 10)
    stalled = saker.connect("http").send(f"GET {queue.path}/messages?limit=10000 HTTP/1.1\r\n\r\n" * 50)
    stalled.expect("HTTP/1.1 200 OK")
    api.queue("other").put("served meanwhile")
    first = queue.browse(limit=10_000)
    rest = queue.browse(limit=10_000, after=first[-1]["id"])
    assert len(first) <= 32 and bodies_of(first + rest) == [body] * 40


@pytest.mark.plain_build
def test_unread_huge_replies_cost_bounded_memory(saker, api):
    queue = api.queue("q")
    queue.post("lines", ("x" * 2**20 + "\n") * 15)
    stalled = saker.connect("http").send(f"GET {queue.path}/messages HTTP/1.1\r\n\r\n" * 200)
    stalled.expect("HTTP/1.1 200 OK")
    assert queue.take(wait="0", count=1) and api.queue("other").take(wait="300ms") == []
    assert saker.resident_bytes() < 250 * 2**20
