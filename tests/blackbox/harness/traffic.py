"""Load on every protocol at once, with each message accounted for across kills of the server.

It is made of flows. A flow has:

    prepare(wire)   creates its queues, over HTTP
    steps()         (protocol, step) for each client; step(wire) is repeated on a thread of its own
    drain(server)   takes what is left, and checks that nothing is missing
    acknowledged    how many messages it has put
"""

import concurrent.futures
import contextlib
import threading
import time

from harness.jobs import Jobs
from harness.process import wait_until
from harness.streams import streams_on_every_protocol
from harness.wire import Wire


class Traffic:
    def __init__(self, server, *more_flows):
        self.server = server
        self.flows = [*streams_on_every_protocol(), Jobs(), *more_flows]
        with Wire(server.ports["http"]) as wire:
            for flow in self.flows:
                flow.prepare(wire)

    @property
    def acknowledged(self):
        return sum(flow.acknowledged for flow in self.flows)

    def _repeat(self, step, wire, ended):
        with wire:
            try:
                while not ended.is_set():
                    step(wire)
            except ConnectionError:
                # Only the end of the server may cut a connection.
                wait_until(lambda: not self.server.running, "the exit that would explain a lost connection")

    @contextlib.contextmanager
    def flowing(self):
        """Every flow runs for the length of the block, which may kill or stop the server."""
        ended, workers, before = threading.Event(), [], self.acknowledged
        steps = [step for flow in self.flows for step in flow.steps()]

        def is_under_way():
            began = self.acknowledged > before and all(flow.acknowledged for flow in self.flows)
            return began or any(worker.done() for worker in workers)

        with concurrent.futures.ThreadPoolExecutor(len(steps)) as pool:
            try:
                for protocol, step in steps:
                    workers.append(pool.submit(self._repeat, step, Wire(self.server.ports[protocol]), ended))
                wait_until(is_under_way, "traffic")
                yield
            finally:
                ended.set()
        for worker in workers:
            worker.result()

    def crash_after(self, seconds):
        """Kills the server under load, and starts it again."""
        with self.flowing():
            time.sleep(seconds)
            self.server.kill()
        self.server.start()

    def drain(self):
        for flow in self.flows:
            flow.drain(self.server)
