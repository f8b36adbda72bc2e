"""`saker bench --rate`, the open loop. Every bound here follows from the schedule, on any machine."""

import json

import pytest

from harness import run_saker
from harness.api import Api
from harness.beanstalk import serve_beanstalk


def bench(saker, workload, protocol, *options):
    address = f"--address=127.0.0.1:{saker.ports[protocol]}"
    result = run_saker("bench", workload, f"--protocol={protocol}", address, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("protocol", ["memcache", "resp", "beanstalk"])
def test_a_relay_delivers_exactly_what_falls_due(make_saker, protocol):
    saker = serve_beanstalk(make_saker())
    queue = Api(saker).queue("bench-00000", max_deliveries=5)  # Settings keep it there once it is empty.
    options = ["--rate=600", "--duration=100ms", "--connections=4", "--consumers=3", "--depth=2"]
    assert bench(saker, "relay", protocol, *options)["messages"] == 60
    assert queue.depths() == (0, 0, 0)


def test_no_put_is_sent_before_it_is_due(saker):
    report = bench(saker, "put", "resp", "--rate=20", "--messages=3", "--duration=1m")
    assert report["seconds"] >= 2 / 20
    assert Api(saker).queue("bench-00000").depths() == (3, 0, 0)


def test_a_late_put_is_sent_and_timed_from_when_it_was_due(saker):
    """All fall due in the first millisecond, so the last one waits for the whole run."""
    report = bench(saker, "put", "resp", "--rate=300000", "--duration=1ms", "--connections=1")
    assert Api(saker).queue("bench-00000").depths() == (300, 0, 0)
    due_by_ms, rounding_ms = 1, 1
    assert report["worst_us"] / 1000 >= report["seconds"] * 1000 - due_by_ms - rounding_ms
