"""A flood of puts onto a slow disk."""

import concurrent.futures
import threading
import time

import pytest
import requests

from harness import Wire, resp_command, wait_until
from harness.probes import metric, preload

pytestmark = [pytest.mark.local_store, pytest.mark.plain_build]

BODY = b"x" * 60_000


@pytest.fixture
def slow(start_saker, tmp_path):
    saker = start_saker("--max-pending-puts", "256KiB", env=preload("slow_disk", tmp_path))
    (saker.folder / "sync-ms").write_text("50")
    yield saker
    (saker.folder / "sync-ms").unlink()


def flood_resp(saker, ended):
    stored = 0
    with Wire(saker.ports["resp"]) as wire:
        while not ended.is_set():
            wire.send(resp_command("RPUSH", "flood", BODY)).expect(":").read_line()
            stored += 1
    return stored


def flood_http(saker, ended):
    stored = 0
    with requests.Session() as session:
        while not ended.is_set():
            reply = session.post(f"{saker.url}/v1/queues/flood/messages", data=BODY)
            stored += reply.ok
            if not reply.ok:
                assert reply.status_code == 503 and int(reply.headers["Retry-After"]) > 0
                ended.wait(0.02)
    return stored


def test_producers_are_held_back_while_all_else_goes_on(slow):
    consumer = slow.connect("resp").send(resp_command("RPUSH", "jobs", *range(10))).expect(":10\r\n")
    requests.patch(f"{slow.url}/v1/stages/admission", json={"queue_limit": 4}).raise_for_status()
    ended = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(30) as pool:
        producers = [pool.submit(flood, slow, ended) for flood in [flood_resp] * 25 + [flood_http] * 5]
        try:
            wait_until(lambda: metric(slow, 'refusals_total{protocol="http",reason="overloaded"}'))
            for number in range(10):
                consumer.send(resp_command("LMOVE", "jobs", "done", "LEFT", "RIGHT"))
                consumer.expect(f"$1\r\n{number}\r\n")
                assert metric(slow, "pending_put_bytes") < 512 << 10
        finally:
            ended.set()
    stored = sum(producer.result() for producer in producers)
    slow.restart().connect("resp").send(resp_command("LLEN", "flood")).expect(f":{stored}\r\n")


def test_the_controller_refuses_once_puts_wait_too_long(slow):
    requests.patch(f"{slow.url}/v1/stages/admission", json={"target_p90_us": 1000}).raise_for_status()
    ended = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        producers = [pool.submit(flood_http, slow, ended) for _ in range(20)]
        try:
            wait_until(lambda: metric(slow, 'stage_refused_total{stage="admission"}'))
        finally:
            ended.set()
    assert metric(slow, 'queue_ready_messages{queue="flood"}') == sum(each.result() for each in producers)
    assert requests.post(f"{slow.url}/v1/queues/flood/messages", data=BODY).ok


def test_puts_of_many_lines_share_the_buffer_budget(start_saker, tmp_path):
    saker = start_saker("--buffer-memory", "1MiB", env=preload("slow_disk", tmp_path))
    url, lines = f"{saker.url}/v1/queues/q/lines", b"a\n" * 50_000
    (saker.folder / "sync-ms").write_text("1500")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        puts = [pool.submit(requests.post, url, data=lines) for _ in range(2)]
        refused = next(concurrent.futures.as_completed(puts)).result()
        (saker.folder / "sync-ms").write_text("0")
    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "overloaded")
    assert sorted(put.result().status_code for put in puts) == [200, 503]
    assert requests.post(url, data=lines).json() == {"count": 50_000}


@pytest.mark.parametrize("threads", [1, 4])
def test_what_needs_no_disk_is_answered_from_the_first_stall(start_saker, tmp_path, threads):
    saker = start_saker("--threads", str(threads), env=preload("slow_disk", tmp_path))
    producer = saker.connect("resp")
    connected = [saker.connect("resp").send("PING\r\n").expect("+PONG\r\n") for _ in range(2 * threads)]
    delays = []
    for count in range(1, 6):
        (saker.folder / "sync-ms").write_text("600000")
        producer.send(resp_command("RPUSH", "q", "a"))
        wait_until((saker.folder / "sync-delayed").exists, "the sync to stall")
        began = time.monotonic()
        for wire in connected:
            wire.send("PING\r\n").expect("+PONG\r\n")
        for path in "healthz", "readyz":
            saker.connect("http").send(f"GET /{path} HTTP/1.1\r\n\r\n").expect("HTTP/1.1 200")
        delays.append(time.monotonic() - began)
        producer.expect_silence(0)
        (saker.folder / "sync-ms").unlink()
        producer.expect(f":{count}\r\n")
        (saker.folder / "sync-delayed").unlink()
        for _ in range(20):  # Quick syncs bring the commit back onto the worker, where a stall is worst.
            producer.send(resp_command("RPUSH", "other", "a")).expect(":").read_line()
    assert max(delays) < 0.1


def test_a_slow_request_is_logged_with_its_trace(start_saker, tmp_path):
    saker = start_saker("--slow-request", "20ms", env=preload("slow_disk", tmp_path))
    (saker.folder / "sync-ms").write_text("30")
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    assert requests.post(f"{saker.url}/v1/queues/idle/take?wait=30ms").status_code == 204
    headers = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    requests.post(f"{saker.url}/v1/queues/jobs/messages", data="a", headers=headers)
    wait_until(lambda: f"trace_id={trace} queue=jobs" in saker.log)
    assert "queue=idle" not in saker.log
