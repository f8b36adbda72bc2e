"""Load on several nodes of one store, with each message accounted for while nodes and engines fail.

Every node has a producer, and a consumer that leases and confirms. Unlike traffic.py it expects retryable
errors, so it asks nothing of order. No acknowledged message may be lost or stored twice, no id may be given
twice, and no confirmed message may come back.
"""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import json
import threading
import time

from harness.api import read_response
from harness.process import wait_until
from harness.resp import read_reply
from harness.wire import Wire, http_request, resp_command

QUEUES = [f"queue{n}" for n in range(8)]
PIPELINE = 4
PAUSE = 0.005  # Between a client's steps, so that other tests can run meanwhile.


class Ledger:
    """What clients have been told. Messages are known by their numbers."""

    def __init__(self):
        self.acknowledged = set()
        self.confirmed = {}  # When each reply came.
        self.maybe_confirmed = set()  # Their confirms got an error, or no reply.
        self._ids, self._numbers = {}, {}

    def deliver(self, number, message_id, asked_at):
        assert self._ids.setdefault(number, message_id) == message_id, f"stored {number} twice"
        assert self._numbers.setdefault(message_id, number) == number, f"gave the id {message_id} twice"
        assert self.confirmed.get(number, asked_at) >= asked_at, f"brought back {number}"

    def confirm(self, number):
        assert number not in self.confirmed, f"brought back {number}, which was confirmed twice"
        self.confirmed[number] = time.monotonic()

    def check_none_lost(self):
        """Once the queues are empty."""
        lost = sorted(self.acknowledged - self.confirmed.keys() - self.maybe_confirmed)
        assert not lost, f"lost {len(lost)} of {len(self.acknowledged)}, from {lost[0]} to {lost[-1]}"


class Load:
    def __init__(self, nodes):
        self.nodes, self.ledger = nodes, Ledger()
        self.rounds = collections.Counter()  # Acknowledged pipelines, by node.
        self.refusals = collections.Counter()  # Puts that got the retryable error, by node.
        self.served_at = []  # When each pipeline was acknowledged.
        self._numbers, self._ended, self._workers = itertools.count(), threading.Event(), []

    def _produce(self, node, wire, queue):
        numbers = [next(self._numbers) for _ in range(PIPELINE)]
        wire.send(b"".join(resp_command("RPUSH", queue, f"{number:<100}") for number in numbers))
        for number in numbers:
            if (reply := read_reply(wire)).startswith(b":"):
                self.ledger.acknowledged.add(number)
            else:
                assert reply.startswith(b"-TRYAGAIN"), reply
                self.refusals[node] += 1
        if self.ledger.acknowledged.issuperset(numbers):
            self.rounds[node] += 1
            self.served_at.append(time.monotonic())

    @staticmethod
    def _post(wire, target, body=b""):
        """None for the retryable error."""
        response = read_response(wire.send(http_request("POST", target, body)))
        assert response.status in (200, 503), response
        return response.json if response.status == 200 else None

    def _consume(self, node, wire, queue, count=PIPELINE - 1):
        """It falls behind the producer, so that a fault finds both a backlog and open leases."""
        asked_at, path = time.monotonic(), f"/v1/queues/{queue}"
        messages = (self._post(wire, f"{path}/lease?count={count}&lease=1s") or {}).get("messages")
        if not messages:
            return
        numbers = [int(message["body"]) for message in messages]
        for number, message in zip(numbers, messages, strict=True):
            self.ledger.deliver(number, (queue, message["id"]), asked_at)
        receipts, reply = json.dumps({"receipts": [message["receipt"] for message in messages]}), None
        try:
            reply = self._post(wire, f"{path}/confirm", receipts.encode())
        finally:
            if reply is None:
                self.ledger.maybe_confirmed.update(numbers)
        for number, result in zip(numbers, reply["results"] if reply else [], strict=False):
            if result.get("ok"):
                self.ledger.confirm(number)
            elif result["error"]["code"] == "unavailable":
                self.ledger.maybe_confirmed.add(number)

    def _repeat(self, node, protocol, step):
        queues = itertools.cycle(QUEUES)
        while not self._ended.wait(PAUSE):
            process = node.process
            try:
                with Wire(node.ports[protocol]) as wire:
                    process = node.process
                    while not self._ended.wait(PAUSE):
                        step(node, wire, next(queues))
            except ConnectionRefusedError:
                continue
            except ConnectionError:
                if process:  # Only the end of its node may cut a connection.
                    wait_until(lambda: process.poll() is not None, "the node's exit")  # noqa: B023

    def wait_until(self, condition, what):
        """A client's failure ends the wait."""

        def holds():
            for worker in self._workers:
                if worker.done():
                    worker.result()
            return condition()

        return wait_until(holds, what)

    def wait_for_progress(self, nodes=None):
        """Until producers have been round the queues, and more is confirmed. By default on running nodes."""
        nodes = nodes or [node for node in self.nodes if node.running]
        wanted = {node: self.rounds[node] + len(QUEUES) + 1 for node in nodes}
        confirmed = len(self.ledger.confirmed)
        self.wait_until(lambda: all(self.rounds[node] >= wanted[node] for node in nodes), "puts to be served")
        self.wait_until(lambda: len(self.ledger.confirmed) > confirmed, "confirms to be served")

    def longest_gap_since(self, moment):
        """In seconds, between acknowledgements through any node."""
        times = [moment, *sorted(each for each in self.served_at if each > moment)]
        return max(later - earlier for earlier, later in itertools.pairwise(times))

    @contextlib.contextmanager
    def running(self):
        """The load runs for the length of the block, which may end nodes and start them again."""
        clients = ("resp", self._produce), ("http", self._consume)
        with concurrent.futures.ThreadPoolExecutor(len(clients) * len(self.nodes)) as pool:
            self._workers = [
                pool.submit(self._repeat, node, *each) for node in self.nodes for each in clients
            ]
            try:
                self.wait_for_progress()
                yield self
            finally:
                self._ended.set()
        for worker in self._workers:
            worker.result()

    def drain(self, node):
        """Takes what is left, and checks that nothing is missing."""

        def is_empty(queue):
            self._consume(node, wire, queue, count=2000)
            stats = read_response(wire.send(http_request("GET", f"/v1/queues/{queue}")))
            if stats.status == 200:
                return stats.json["ready"] + stats.json["delayed"] + stats.json["leased"] == 0
            return stats.status == 404  # A list ends with its last message.

        with Wire(node.ports["http"]) as wire:
            for queue in QUEUES:
                wait_until(functools.partial(is_empty, queue), f"{queue} to be empty")
        self.ledger.check_none_lost()
