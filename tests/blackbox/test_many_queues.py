"""Requests that go over all queues, when one round of the listing does not reach them all."""

import re

import pytest
import redis
import requests

from harness import resp_command
from harness.nodes import wait_for_waiters

COUNT = 12_000


@pytest.fixture
def client(saker):
    client = redis.Redis("127.0.0.1", saker.ports["resp"], decode_responses=True)
    pushes = client.pipeline(transaction=False)
    for number in range(COUNT):
        pushes.rpush(f"a-queue-with-a-long-name-{number}", "x")
    pushes.execute()
    return client


def test_keys_and_dbsize_go_over_every_round(client):
    assert client.dbsize() == COUNT
    assert sorted(client.keys("*")) == sorted(f"a-queue-with-a-long-name-{n}" for n in range(COUNT))
    assert len(client.keys("a*7")) == COUNT // 10
    assert client.pipeline(transaction=False).flushall().dbsize().keys("*").execute() == [True, 0, []]


def test_a_transaction_may_not_go_over_them_all(client):
    for command in ("FLUSHALL", "DBSIZE", "KEYS a*"):
        transaction = client.pipeline().rpush("other", "x").execute_command(*command.split())
        with pytest.raises(redis.ResponseError):
            transaction.execute()
    assert client.dbsize() == COUNT


def test_metrics_keep_each_family_together(saker, client):
    lines = requests.get(f"{saker.url}/metrics").text.splitlines()
    for family in ("saker_queue_bytes", "saker_queue_oldest_age_seconds"):
        first = lines.index(f"# TYPE {family} gauge") + 1
        samples = [line for line in lines if line.startswith(family + "{")]
        assert len(set(samples)) == 10_000 and lines[first : first + 10_000] == samples
    assert f"saker_queues {COUNT}" in lines


def test_list_queues_without_max_results_says_where_to_go_on(saker, client):
    first = requests.get(saker.url, {"Action": "ListQueues"}).text
    token = re.findall("<NextToken>(.*)</NextToken>", first)
    rest = requests.get(saker.url, {"Action": "ListQueues", "NextToken": token}).text
    assert first.count("<QueueUrl>") == 10_000 and "NextToken" not in rest
    assert len(set(re.findall("<QueueUrl>(.*?)</QueueUrl>", first + rest))) == COUNT


@pytest.mark.parametrize("stops", [False, pytest.param(True, marks=pytest.mark.local_store)])
def test_a_put_that_wakes_more_waiters_than_one_turn_answers_reaches_them_all(saker, stops):
    waiters = [saker.connect("resp").send("BLPOP q 0\r\n") for _ in range(700)]
    wait_for_waiters(saker, len(waiters))
    saker.connect("resp").send(resp_command("RPUSH", "q", *["a"] * len(waiters))).expect(":700\r\n")
    if stops:
        saker.stop()
    for waiter in waiters:
        waiter.expect("*2\r\n$1\r\nq\r\n$1\r\na\r\n")
