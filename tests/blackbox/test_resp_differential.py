"""Random list commands go to saker and to a real Redis: both give the same replies."""

import collections
import random

import pytest

from harness import RedisServer, resp_command
from harness.resp import ask, read_reply

KEYS = ["a", "b", "ab", "job:1", "é[x]"]
BODIES = [b"", b"x", b"y", b"z", b"two words", b"\r\n\x00\xff", b"L" * 3000]
PATTERNS = ["*", "a*", "?", "*b", "[a-b]", "[^a]*", "job:?", r"*\[x\]", "[b-a]b", "a**", "[ab", "[!a]", ""]


class Dice(random.Random):
    def key(self):
        return self.choice(KEYS)

    def keys(self):
        return self.choices(KEYS, k=self.randint(1, 3))

    def bodies(self):
        return self.choices(BODIES, k=self.choice([1, 1, 2, 5]))

    def end(self):
        return self.choice(["LEFT", "RIGHT", "left"])

    def index(self):
        return self.choice([self.randint(-6, 6)] * 9 + [2**62, -(2**62)])

    def counted_keys(self):
        keys = self.keys()
        return [len(keys), *keys, self.end(), *self.choice([[], ["COUNT", self.randint(1, 4)]])]

    def position_options(self):
        options = [("RANK", self.choice([-3, -2, -1, 1, 2])), ("COUNT", self.randint(0, 3))]
        options.append(("MAXLEN", self.randint(0, 6)))
        return [word for option in self.sample(options, self.randint(0, 3)) for word in option]

    def list_command(self):
        side, other = self.sample("LR", 2)
        return self.choice(
            [
                [f"{side}PUSH", self.key(), *self.bodies()],
                [f"{other}push", self.key(), *self.bodies()],
                [f"{side}PUSH", self.key(), *self.bodies(), *self.bodies()],
                [f"{side}PUSHX", self.key(), *self.bodies()],
                [f"{side}POP", self.key()],
                [f"{side}POP", self.key(), self.randint(0, 4)],
                [f"B{side}POP", *self.keys(), 0],
                ["LMPOP", *self.counted_keys()],
                ["BLMPOP", 0, *self.counted_keys()],
                ["LMOVE", self.key(), self.key(), self.end(), self.end()],
                ["BLMOVE", self.key(), self.key(), self.end(), self.end(), 0],
                ["RPOPLPUSH", self.key(), self.key()],
                ["BRPOPLPUSH", self.key(), self.key(), 0],
                ["LREM", self.key(), self.randint(-2, 2), self.choice(BODIES)],
                ["LRANGE", self.key(), self.index(), self.index()],
                ["LTRIM", self.key(), self.index(), self.index()],
                ["LTRIM", self.key(), self.randint(0, 1), self.randint(-2, -1)],
                ["LPOS", self.key(), self.choice(BODIES), *self.position_options()],
                ["LINDEX", self.key(), self.index()],
                ["LLEN", self.key()],
                ["EXISTS", *self.keys()],
                ["TYPE", self.key()],
                self.choice([["DEL", *self.keys()], ["DBSIZE"], ["ECHO", self.choice(BODIES)], ["PING"]]),
            ]
        )


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def both(request, saker, launch):
    reference = launch(RedisServer)
    reference.program = "redis-server"  # Whatever the store is. Valkey words some errors otherwise.
    with reference.start().connect() as theirs:
        wires = saker.connect("resp"), theirs
        for wire in wires:
            ask(wire, "HELLO", request.param)
        yield wires


def run_transaction(wire, commands):
    """The replies inside that of EXEC."""
    wire.send(b"".join(resp_command(*command) for command in [["MULTI"], *commands, ["EXEC"]]))
    wire.expect(b"+OK\r\n" + b"+QUEUED\r\n" * len(commands) + b"*%d\r\n" % len(commands))
    return [read_reply(wire) for _ in commands]


def run_pipeline(wire, commands):
    wire.send(b"".join(resp_command(*command) for command in commands))
    return [read_reply(wire) for _ in commands]


@pytest.mark.parametrize("seed", [1, 2])
def test_random_commands_at_both_ends_give_the_replies_of_redis(both, seed):
    ours, theirs = both
    dice = Dice(seed)
    accepted = collections.Counter()
    for _ in range(250):
        commands = [dice.list_command() for _ in range(dice.randint(1, 24))]
        # Only inside a transaction do blocking commands give up at once.
        run = dice.choice([run_pipeline, run_transaction])
        commands = [command for command in commands if run is run_transaction or command[0][0] != "B"]
        commands += [["LRANGE", key, 0, -1] for key in KEYS]
        for command, *replies in zip(commands, run(ours, commands), run(theirs, commands), strict=True):
            assert replies[0] == replies[1] and not replies[0].startswith(b"-"), command
        accepted.update(command[0].upper() for command in commands)

        pattern = dice.choice(PATTERNS)
        listings = [sorted(ask(wire, "KEYS", pattern).split(b"\r\n")) for wire in both]
        assert listings[0] == listings[1], pattern
    assert len(accepted) == 26 and min(accepted.values()) >= 10, accepted


def test_long_runs_of_pushes_and_pops_give_the_replies_of_redis(both):
    """Stores have quicker ways with runs of small messages, which a large or a moved one breaks."""
    dice = Dice(3)
    for _ in range(12):
        bodies = [
            b"%d" % n + b"L" * dice.choice([0] * 200 + [1020, 3000]) for n in range(dice.randint(1, 1300))
        ]
        commands = [
            ["RPUSH", "a", *bodies],
            *(["RPUSH", "a", body] for body in bodies[:50]),
            ["LMOVE", "a", "a", "LEFT", "RIGHT"],
            ["LPUSH", "a", *bodies[:300]],
            *[["LPOP", "a"]] * dice.randint(0, 300),
            ["LPOP", "a", dice.randint(2, 1500)],
            *[["RPOP", "a"]] * dice.randint(0, 100),
            ["RPOP", "a", dice.randint(2, 600)],
            *(["LPOS", "a", dice.choice(bodies), "RANK", rank, "COUNT", 0] for rank in (1, -1)),
            ["LTRIM", "a", dice.randint(0, 100), -dice.randint(1, 100)],
            ["LRANGE", "a", 0, -1],
        ]
        ours, theirs = (run_pipeline(wire, commands) for wire in both)
        assert ours == theirs


def test_waits_and_mistakes_end_as_in_redis(both):
    lines = r"""
        BLPOP a b 0.01 | BRPOP a .01 | BLMOVE a b LEFT RIGHT 0.01 | BRPOPLPUSH a b 1e-2 | BLMPOP 0.01 1 a LEFT
        RPUSH a 1 2 3 4 5 6 | BLPOP b a 0 | BLMOVE a b LEFT RIGHT 0 | BLMPOP 0 2 c a LEFT COUNT 2
        RPUSH a | LLEN | LLEN a b | LPOP a -1 | LPOP a x | LPOP a 1 2 | LPOP a 01 | LPOP a +1
        BLPOP a -1 | BLPOP a x | BLPOP a "" | BLPOP a " 1" | BLPOP a nan | LMOVE a b UP DOWN
        LRANGE a x 1 | LRANGE a 0 9223372036854775808 | LINDEX a 1.5 | LINDEX a -0 | LREM a x y
        LMPOP 0 a LEFT | LMPOP 2 a LEFT | LMPOP 1 a UP | LMPOP 1 a LEFT COUNT 0 | LMPOP 1 a LEFT COUNT
        LMPOP 9223372036854775807 a LEFT | LTRIM a x 1 | LTRIM a 0 | LPUSHX a | RPUSHX nowhere x
        LPOS a | LPOS a 5 RANK | LPOS a 5 RANK 0 | LPOS a 5 RANK x | LPOS a 5 COUNT -1 | LPOS a 5 COUNT x
        LPOS a 5 MAXLEN -1 | LPOS a 5 UP 1 | LPOS a 5 RANK 9223372036854775807 COUNT 9223372036854775807
        CLIENT UNBLOCK x | CLIENT UNBLOCK 999999 | CLIENT UNBLOCK 999999 SOON
        SCAN x | SCAN 0 COUNT 0 | SCAN 0 COUNT x | SCAN 0 MATCH | SCAN 0 MATCH b COUNT 1000
        SCAN 0 TYPE set COUNT 1000
        PING a | PING a b | SELECT x | SELECT 0 | HELLO 4 | HELLO x
        CLIENT GETNAME | CLIENT SETNAME "a b" | CLIENT SETNAME me | CLIENT GETNAME | CONFIG GET save
        EXEC | DISCARD | MULTI | EXEC | MULTI | MULTI | RPUSH c 1 | DISCARD | LLEN c
        MULTI | RPUSH c 1 | LLEN | RPUSH c 2 | EXEC | LLEN c
        MULTI | RPUSH c 1 | LPOP c x | PING | RPUSH c 2 | EXEC
        RPUSH q "a\x41\n\"b\\" 'c\'d\n' e"f g" "" "\xZZ" | LRANGE q 0 -1
        FLUSHDB NOW | FLUSHALL ASYNC | DBSIZE | MULTI | RESET | EXEC | LPOP q | CLIENT GETNAME
    """
    for line in lines.strip().replace("\n", "|").split("|"):
        ours, theirs = (read_reply(wire.send(line + "\r\n")) for wire in both)
        assert ours == theirs, line
