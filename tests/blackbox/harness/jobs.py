"""Traffic that need not stay in order: fanout, dedupe keys, delays, groups, retries and dead letters.

One producer puts numbered jobs to a topic, and repeats a put that got no reply. Two teams each get a copy,
and confirm, release or forget what they lease. Each must get every job, and none that it has confirmed.
"""

import hashlib
import random
import time

from harness.api import call_over
from harness.process import wait_until
from harness.wire import Wire

GROUPS = 7
LARGEST_BATCH = 16
LARGEST_BACKLOG = 500
DEDUPE_WINDOW = 20
CLOCK_GRAIN = 0.01


def body_of(number):
    return f"{number}-{hashlib.sha1(b'%d' % number).hexdigest() * (number % 9)}"


def group_of(number):
    return f"g{number % GROUPS}" if number % 3 == 0 else None


def delay_ms_of(number):
    return number % 200 if number % 3 == 1 else 0


class Team:
    def __init__(self, queue, due, **settings):
        self.queue, self.due, self.settings = queue, due, settings
        self.path = f"/v1/queues/{queue}"
        self.dead = settings.get("dead_letter_queue")
        self.random = random.Random(queue)
        self.owed = set()
        self.doubtful = set()  # They may come, or not: a request about them got no reply.

    def doubt(self, numbers):
        self.doubtful |= self.owed.intersection(numbers)
        self.owed.difference_update(numbers)

    def deliver(self, bodies):
        numbers = [int(body.partition("-")[0]) for body in bodies]
        assert bodies == list(map(body_of, numbers)), f"{self.queue} altered one of {numbers}"
        for number in numbers:
            assert number in self.owed or number in self.doubtful, f"{self.queue} brought back {number}"
            assert time.monotonic() > self.due.get(number, 0) - CLOCK_GRAIN, f"{number} came early"
        self.doubtful.difference_update(numbers)
        self.owed.update(numbers)
        if not self.dead:  # A dead letter loses its place in its group.
            last = {group_of(number): number for number in numbers if group_of(number)}
            ahead = [n for n in self.owed - set(numbers) if n < last.get(group_of(n), 0)]
            assert not ahead, f"in {self.queue}, {ahead} were overtaken by {numbers}"
        return numbers

    def _confirm(self, wire, receipts):
        try:
            reply = call_over(wire, "POST", f"{self.path}/confirm", receipts=list(receipts.values()))
        except ConnectionError:
            self.doubt(receipts)
            raise
        for number, result in zip(receipts, reply["results"], strict=True):
            assert result["ok"] or self.dead, result  # If its lease ran out, it may be a dead letter by now.
            if result["ok"]:
                self.owed.remove(number)

    def work(self, wire, diligence=0.9):
        count = self.random.randint(1, LARGEST_BATCH)
        messages = call_over(wire, "POST", f"{self.path}/lease?count={count}&wait=5ms")["messages"]
        done, failed = {}, []
        for number, message in zip(self.deliver([each["body"] for each in messages]), messages, strict=True):
            if self.random.random() < diligence:
                done[number] = message["receipt"]
            elif self.random.random() < 0.8:
                failed.append(message["receipt"])
        if done:
            self._confirm(wire, done)
        if failed:
            call_over(wire, "POST", f"{self.path}/release", receipts=failed)
        if self.dead and (not messages or self.random.random() < 0.1):
            call_over(wire, "POST", f"/v1/queues/{self.dead}/redrive")
        return len(messages)

    def drain(self, wire):
        def depth(queue):
            stats = call_over(wire, "GET", f"/v1/queues/{queue}")
            return stats["ready"] + stats["delayed"] + stats["leased"]

        def is_empty():
            while self.work(wire, diligence=1):
                pass
            return not any(map(depth, filter(None, [self.queue, self.dead])))

        wait_until(is_empty, f"{self.queue} to be empty")
        assert not self.owed, f"{self.queue} lost {sorted(self.owed)}"


class Jobs:
    def __init__(self):
        self.due = {}  # The earliest that each recent job may be delivered.
        self.ordered = Team("ordered", self.due)
        self.teams = [self.ordered, Team("retried", self.due, max_deliveries=2, dead_letter_queue="dead")]
        self.random = random.Random(1)
        self.acknowledged = 0
        self.sent = 0
        self.unanswered, self.unanswered_since = range(0), 0

    def prepare(self, wire):
        topic = {"fanout_only": True, "dedupe_window": f"{DEDUPE_WINDOW}s"}
        call_over(wire, "PUT", "/v1/queues/topic", settings=topic)
        for team in self.teams:
            settings = {"subscribe_to": "topic", "lease": "100ms", "retry_backoff": "2ms"} | team.settings
            call_over(wire, "PUT", team.path, settings=settings | {"retry_backoff_max": "50ms"})

    def steps(self):
        if time.monotonic() - self.unanswered_since > DEDUPE_WINDOW / 2:
            self._give_up()
        return [("http", step) for step in (self._produce, *(team.work for team in self.teams))]

    def _give_up(self):
        for team in self.teams:
            team.doubt(self.unanswered)
        self.unanswered = range(0)

    def _begin_batch(self):
        now = time.monotonic()
        self.unanswered = range(self.sent, self.sent + self.random.randint(1, LARGEST_BATCH))
        self.sent, self.unanswered_since = self.unanswered.stop, now
        for number in self.unanswered:
            self.due[number] = now + delay_ms_of(number) / 1000
            self.due.pop(number - 10 * LARGEST_BACKLOG, None)
        for team in self.teams:
            team.owed.update(self.unanswered)

    def _produce(self, wire):
        if not self.unanswered:
            if any(len(team.owed) > LARGEST_BACKLOG for team in self.teams):
                return time.sleep(0.02)
            self._begin_batch()
        messages = [
            {"body": body_of(number), "dedupe_key": str(number), "delay_ms": delay_ms_of(number)}
            | ({"group": group_of(number)} if group_of(number) else {})
            for number in self.unanswered
        ]
        call_over(wire, "POST", "/v1/queues/topic/batch", messages=messages)
        self.acknowledged += len(messages)
        self.unanswered = range(0)

    def drain(self, server):
        self._give_up()
        with Wire(server.ports["http"]) as wire:
            for team in self.teams:
                team.drain(wire)
