"""Metrics, stages and logs."""

import json
import re
import subprocess

import pytest
import requests

from harness import ROOT, resp_command, wait_until
from harness.probes import metric


def test_metrics_follow_the_traffic_and_satisfy_promtool(saker):
    odd = 'a"b\\c} 1 é'
    wire = saker.connect("resp").send(resp_command("RPUSH", odd, 1) + resp_command("RPUSH", "q", 1, 2, 3))
    wire.send(resp_command("LPOP", "q")).expect(":1\r\n:3\r\n$1\r\n1\r\n")
    requests.post(f"{saker.url}/v1/queues/q/lease")
    expected = {
        'queue_ready_messages{queue="a\\"b\\\\c} 1 é"}': 1,
        'queue_ready_messages{queue="q"}': 1,
        'queue_leased_messages{queue="q"}': 1,
        'queue_puts_total{queue="q"}': 3,
        'requests_total{protocol="resp"}': 3,
        'request_duration_seconds_bucket{protocol="resp",le="+Inf"}': 3,
        'sent_bytes_total{protocol="resp"}': 15,
    }
    wait_until(lambda: {series: metric(saker, series) for series in expected} == expected, "the counts")
    text = requests.get(f"{saker.url}/metrics").content
    verdict = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (verdict.returncode, verdict.stderr) == (0, b"")


def test_resident_memory_is_what_the_kernel_reports(saker):
    wait_until(
        lambda: metric(saker, "resident_memory_bytes") == pytest.approx(saker.resident_bytes(), rel=0.2)
    )


def test_the_manual_names_only_real_metrics(saker, engine, start_saker):
    manual = (ROOT / "docs/operations.md").read_text()
    text = "".join(
        requests.get(f"{each.url}/metrics").text for each in (saker, start_saker(store=engine.url))
    )
    served = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert {name.removesuffix("_bucket") for name in re.findall(r"\bsaker_\w+", manual)} == served


def test_metrics_list_no_more_queues_than_allowed(start_saker):
    saker = start_saker("--metrics-queues", "3")
    wire = saker.connect("resp")
    wire.send(b"".join(resp_command("RPUSH", number, "a") for number in range(50))).expect(":1\r\n" * 50)
    assert 3 <= requests.get(f"{saker.url}/metrics").text.count("saker_queue_bytes{") < 20
    assert metric(saker, "queues") == 50


@pytest.mark.local_store
def test_a_stages_limits_change_live_unless_that_would_be_unsafe(saker):
    def limits():
        return {
            each["name"]: each["limits"] for each in requests.get(f"{saker.url}/v1/stages").json()["stages"]
        }

    wanted = limits()
    wanted["read"]["concurrency"] = 7
    assert requests.patch(f"{saker.url}/v1/stages/read", json={"concurrency": 7}).ok
    for stage, change, status in [
        ("commit", {"concurrency": 1}, 400),
        ("commit", {"concurrency": 2}, 400),
        ("commit", {"concurrency": wanted["commit"]["concurrency"]}, 200),
        ("commit", {"target_p90_us": 1}, 400),
        ("read", {"concurrency": 2, "queue_limit": 1}, 400),
        ("admission", {"queue_limit": -1}, 400),
        ("admission", {"speed": 1}, 400),
        ("nothing", {}, 404),
    ]:
        assert requests.patch(f"{saker.url}/v1/stages/{stage}", json=change).status_code == status
    assert limits() == wanted


def test_json_logs_stay_json_whatever_a_client_sends(start_saker):
    saker = start_saker("--log-format", "json", "--slow-request", "1ms")
    wire = saker.connect("resp")
    wire.send(resp_command("RPUSH", "q", *["a"] * 100_000)).expect(":100000\r\n")
    # Short enough to arrive as one batch, which the log names by its first queue.
    slow = resp_command("LLEN", b'"\\\xff\x1b') + resp_command("LREM", "q", 0, "absent")
    wait_until(lambda: wire.send(slow).expect_match(".*?\n:0\r\n") and "requests=2" in saker.log)
    saker.stop()
    lines = [line for line in saker.log.splitlines() if not re.match(r"\w+ listening on|Try: ", line)]
    events = [json.loads(line) for line in lines]
    assert all(event.keys() == {"time", "level", "message"} for event in events)
    assert any('"\\\xff\x1b' in event["message"] for event in events)


def test_a_client_cannot_flood_the_log(start_saker):
    saker = start_saker(env={"SAKER_TOKEN": "0123456789abcdef"})
    saker.connect("resp").send("PING\r\n" * 5000).expect("-NOAUTH Authentication required.\r\n" * 5000)
    assert 0 < saker.log.count("a valid token is required") < 1000
