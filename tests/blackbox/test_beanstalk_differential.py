"""Random commands from several connections get the same replies from saker as from a real beanstalkd."""

import os
import random

import pytest
import yaml

from harness import wait_until
from harness.beanstalk import Beanstalk, Beanstalkd, serve_beanstalk

SEEDS = range(int(os.environ.get("BEANSTALK_SEEDS", "4")))
TUBES = ["default", "mail", "a+b", "$(x);y/z.1_"]
PRIORITIES = [0, 1, 1023, 1024, 1024, 1024, 1025, 65536, 2**32 - 1]
# Times, and what describes the process rather than its jobs.
UNCOMPARED = ("age", "delay", "time-left", "file", "pause-time-left", "pid", "version", "rusage-", "uptime")
UNCOMPARED += ("binlog-", "total-connections", "hostname", "os", "platform")
# These start again when a tube vanishes, which a queue that has had dead letters does not.
CUMULATIVE = ("total-jobs", "cmd-delete", "cmd-pause-tube")
MISTAKES = [
    *("", " ", "nonsense", "PUT 0 0 1 0", "put", "put 1 2 3", "put a 0 1 0", "put -1 0 1 0"),
    *("put 4294967296 0 1 0", "put 0 0 1 1\r\nabc", "use", "use ", "use -a", "use a b", "use a*", "watch é"),
    *("use " + "x" * 201, "ignore ", "delete", "delete x", "delete 1 2", "delete 18446744073709551616"),
    *("release 1 2", "bury 1", "touch -1", "peek 1x", "peek-ready 1", "peek-buriedx", "statsx", "stats "),
    *("stats-job", "stats-tube", "stats-tube *", "list-tubes x", "pause-tube mail", "kick x", "kick-job"),
    *("reserve 1", "reserve-job", "reservex", "a\0b", "peek 1\0", "peek  0", "delete 18446744073709551615"),
    "put 0 0 1 1048577\r\n" + "x" * 1048577,
]


class Side:
    """One server's connections, and its ids in the order of their puts."""

    def __init__(self, server, count):
        self.server, self.ids = server, []
        self.clients = [Beanstalk(server) for _ in range(count)]
        self.observer = Beanstalk(server)

    def send(self, who, line, job):
        self.clients[who].send(line.replace("@", str(self.ids[job] if self.ids else 0), 1) + "\r\n")

    def read(self, who, ignored):
        """The reply, with ids as their places in `ids`."""
        words, data = self.clients[who].reply()
        if words[0] == "INSERTED":
            self.ids.append(int(words[1]))
        if words[0] in ("INSERTED", "FOUND", "RESERVED"):
            words[1] = self.ids.index(int(words[1]))
        if words[0] != "OK":
            return words, data
        document = yaml.load(data, yaml.CSafeLoader)
        if isinstance(document, list):
            return sorted(document), None
        if "id" in document:
            document["id"] = self.ids.index(document["id"]) if "tube" in document else None
        return {key: None if key.startswith(ignored) else value for key, value in document.items()}, None


class Comparison:
    def __init__(self, ours, theirs, seed):
        self.dice = random.Random(seed)
        self.sides = Side(ours, 4), Side(theirs, 4)
        self.held = [[] for _ in range(4)]
        self.waiter = None
        self.delays = iter(self.dice.sample(range(1000, 30_000_000, 1000), 5000))  # Far apart, for order.
        self.tubes_stay = seed % 2 == 0
        self.outcomes, self.log = set(), []
        for side in self.sides:
            for tube in TUBES if self.tubes_stay else []:
                side.observer.ask(f"watch {tube}")

    def read(self, who, line):
        ignored = UNCOMPARED + (CUMULATIVE if line.startswith("stats-tube") and not self.tubes_stay else ())
        ours, theirs = (side.read(who, ignored) for side in self.sides)
        for our_part, their_part in zip(ours, theirs, strict=True):
            assert our_part == their_part, f"after {self.log[-20:]}"
        word = ours[0][0] if isinstance(ours[0], list) else "OK"
        self.outcomes.add((line.partition(" ")[0], word))
        if word == "RESERVED":
            self.held[who].append(ours[0][1])

    def count_on_both(self, key, tube=None):
        line = f"stats-tube {tube}" if tube else "stats"
        return [(side.observer.yaml(line) or {}).get(key) for side in self.sides]

    def run(self, who, line, job=0):
        self.log.append((who, line[:60], job))
        for side in self.sides:
            side.send(who, line, job)
        if line == "reserve":
            self.waiter = who
            self.await_waiter()
        else:
            self.read(who, line)
        self.serve_waiter()

    def await_waiter(self):
        """The command has been counted once it is parsed, and soon after it waits in the store."""
        asked = sum(entry[1] == "reserve" for entry in self.log)
        wait_until(lambda: self.count_on_both("cmd-reserve") == [asked, asked])
        for tube in TUBES:
            wait_until(lambda tube=tube: len(set(self.count_on_both("current-waiting", tube))) == 1)

    def serve_waiter(self):
        if self.waiter is not None and self.count_on_both("current-waiting")[1] == 0:
            self.read(self.waiter, "reserve")
            self.waiter = None

    def reconnect(self, who):
        self.log.append((who, "reconnect"))
        for side in self.sides:
            side.clients[who].hang_up()
            side.clients[who] = Beanstalk(side.server)
        self.held[who] = []
        self.run(who, "list-tube-used")

    def choose_line(self):
        pick = self.dice.choice
        tube, priority = pick(TUBES), pick(PRIORITIES)
        delay = next(self.delays) if self.dice.random() < 0.25 else 0
        body = "".join(self.dice.choices("ab \r\n\0\xff", k=self.dice.randrange(12)))
        weights = {
            f"put {priority} {delay} {pick([1000, 2**32 - 1])} {len(body)}\r\n{body}": 14,
            "reserve-with-timeout 0": 12,
            "reserve": self.waiter is None,
            "reserve-job @": 4,
            "delete @": 12,
            f"release @ {priority} {delay}": 6,
            f"bury @ {priority}": 7,
            "touch @": 2,
            "kick-job @": 4,
            f"kick {pick([0, 1, 2, 100])}": 3,
            "peek @": 3,
            "stats-job @": 8,
            f"peek-{pick(['ready', 'delayed', 'buried'])}": 9,
            f"{pick(['use', 'watch', 'watch', 'ignore'])} {tube}": 10,
            f"stats-tube {tube}": 5,
            pick(["stats", "list-tubes", "list-tube-used", "list-tubes-watched"]): 5,
            # beanstalkd ends a pause in its own time, which a waiter would notice.
            f"pause-tube {tube} {pick([0, 0, 0, 1000])}": 2 * (self.tubes_stay and self.waiter is None),
            pick(MISTAKES): 3,
        }
        return self.dice.choices(list(weights), list(weights.values()))[0]

    def step(self):
        who = self.dice.choice([who for who in range(4) if who != self.waiter])
        # Which of several returned jobs a waiter gets depends on the order of their return.
        if self.dice.random() < 0.01 and self.waiter is None:
            return self.reconnect(who)
        count = len(self.sides[0].ids)
        recent = range(max(count - 25, 0), max(count, 1))
        job = self.dice.choice(self.held[who][-3:] if self.held[who] and self.dice.random() < 0.6 else recent)
        line = self.choose_line()
        if line.startswith("kick ") and self.waiter is not None:
            line = "kick 1"
        self.run(who, line, job)
        if line.startswith("put 0 0 1 1\r"):  # Its last bytes are read as a further command.
            self.read(who, "")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_commands_get_the_replies_that_beanstalkd_gives(make_saker, launch, seed):
    comparison = Comparison(serve_beanstalk(make_saker()), launch(Beanstalkd).start(), seed)
    for _ in range(1500):
        comparison.step()
    worked = {"delete": "DELETED", "release": "RELEASED", "bury": "BURIED", "touch": "TOUCHED"}
    worked |= {
        "kick-job": "KICKED",
        "reserve-job": "RESERVED",
        "peek-buried": "FOUND",
        "peek-delayed": "FOUND",
    }
    assert {*worked.items(), *((command, "NOT_FOUND") for command in worked)} <= comparison.outcomes


def test_every_mistake_gets_the_error_that_beanstalkd_gives(make_saker, launch):
    # beanstalkd counts the first as a put, so the random commands leave it out.
    script = "".join(f"{line}\r\n" for line in ["put 0 0 1 0 x", *MISTAKES, "list-tube-used"])
    servers = serve_beanstalk(make_saker()), launch(Beanstalkd).start()
    ours, theirs = (Beanstalk(server).send(script).read_until("USING default\r\n") for server in servers)
    assert ours.split() == theirs.split()
    assert {b"BAD_FORMAT", b"UNKNOWN_COMMAND", b"EXPECTED_CRLF", b"JOB_TOO_BIG"} < set(ours.split())
