"""Everyday tools work unchanged, and what one protocol puts another can take."""

import json
import re

import pytest
import redis
from pymemcache.client.base import Client

from harness import output_of, run_saker


def redis_client(saker):
    return redis.Redis("127.0.0.1", saker.ports["resp"], socket_timeout=30)


def test_a_message_passes_through_curl_pymemcache_and_redis_py(saker):
    text = 'naïve "job" & more\r\n'
    curl = ["curl", "--silent", "--fail", "--noproxy", "*"]
    memcache = Client(("127.0.0.1", saker.ports["memcache"]), default_noreply=False, timeout=30)
    resp = redis_client(saker)

    reply = output_of(*curl, "--get", "--data-urlencode", f"msg={text}", f"{saker.url}/put/first")
    assert json.loads(reply) == {"s": 1, "m": "1"}
    assert memcache.set("second", memcache.get("first"))
    assert resp.rpush("third", resp.blpop("second")[1]) == 1
    assert json.loads(output_of(*curl, f"{saker.url}/get/third")) == {"s": 1, "m": text}
    assert [resp.llen(queue) for queue in ("first", "second", "third")] == [0, 0, 0]


@pytest.mark.threads
@pytest.mark.parametrize("keep_alive", [True, False])
def test_ab(saker, keep_alive):
    # With -l, ab allows replies to differ in length, as the queue's length in them does.
    options = ["-k"] * keep_alive + ["-l", "-c", 10, "-n", 1000]
    for path, depth in [("/put/q?msg=hello", 1000), ("/get/q", 0)]:
        report = output_of("ab", *options, saker.url + path)
        assert re.search(r"Complete requests: +1000\nFailed requests: +0\n", report)
        assert "Non-2xx" not in report
        assert bool(re.search(r"Keep-Alive requests: +1000\n", report)) == keep_alive
        assert redis_client(saker).llen("q") == depth


def bench(saker, protocol, *args, **run):
    address = f"127.0.0.1:{saker.ports['http' if protocol == 'native' else protocol]}"
    options = ["--connections=4", "--depth=5", "--messages=200", "--duration=1m", "--json"]
    return run_saker("bench", "--protocol", protocol, "--address", address, *options, *args, **run)


@pytest.mark.threads
@pytest.mark.parametrize("protocol", ["memcache", "resp", "http", "native"])
def test_bench_does_the_work_that_it_reports(saker, protocol):
    workloads = [("cycle", 0), ("put", 200), ("take", 0)] + [("work", 0), ("put", 200), ("lease", 0)] * (
        protocol != "http"
    )
    for workload, depth in workloads:
        result = bench(saker, protocol, workload)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["messages"] == 200
        assert redis_client(saker).llen("bench-00000") == depth

    result = bench(saker, protocol, "take")
    assert (result.returncode, result.stdout) == (1, "")
    assert "unexpected reply" in result.stderr


@pytest.mark.parametrize("protocol", ["memcache", "resp"])
def test_bench_relays_only_its_own_messages(saker, protocol):
    result = bench(saker, protocol, "relay", "--consumers=3", "--queues=3")
    assert json.loads(result.stdout)["messages"] == 200, result.stderr
    assert redis_client(saker).keys() == []

    assert bench(saker, protocol, "put").returncode == 0
    assert "did not put" in bench(saker, protocol, "relay").stderr


def test_bench_fills_and_empties_a_sorted_set(redis_server):
    client = redis.Redis("127.0.0.1", redis_server.port, socket_timeout=30)
    options = [f"--address=127.0.0.1:{redis_server.port}", "--protocol=zset", "--priorities=20"]
    options += ["--connections=4", "--depth=5", "--messages=200", "--duration=1m"]
    for workload, status, scores in [("cycle", 0, 0), ("put", 0, 20), ("take", 0, 0), ("take", 1, 0)]:
        assert run_saker("bench", workload, *options).returncode == status
        members = client.zrange("bench-00000", 0, -1, withscores=True)
        assert (len(members), {score for _, score in members}) == (10 * scores, set(range(scores)))


def test_bench_goes_round_more_queues_than_connections(saker):
    assert bench(saker, "resp", "put", "--queues=20").returncode == 0
    client = redis_client(saker)
    assert [client.llen(name) for name in client.keys("*")] == [10] * 20
    assert bench(saker, "resp", "take", "--queues=20").returncode == 0


@pytest.mark.parametrize("protocol", ["memcache", "resp", "http", "native"])
def test_bench_logs_in(start_saker, protocol):
    env = {"SAKER_TOKEN": "a-token-for-this-test"}
    saker = start_saker(env=env)
    assert bench(saker, protocol, env=env).returncode == 0
    assert bench(saker, protocol).returncode == 1


@pytest.mark.parametrize(
    "wrong", ["--depth=0", "--protocol=smtp", "--size", "--priorities=2", "--nosuch", "dance"]
)
def test_bench_names_a_wrong_argument(saker, wrong):
    result = bench(saker, "resp", wrong)
    assert result.returncode == 2
    assert wrong.partition("=")[0] in result.stderr
