"""The Redis commands about the server and its clients: INFO, CLIENT UNBLOCK, and those that saker lacks."""

import itertools
import string

import pytest
import redis

from harness import resp_command, wait_until
from harness.resp import ask
from harness.tokens import secret, write_tokens

TOKENS = {"app": "consume", "other": "consume", "boss": "admin"}


@pytest.fixture
def wire(saker):
    return saker.connect("resp")


def info(saker, *sections, **options):
    with redis.Redis("127.0.0.1", saker.ports["resp"], **options) as client:
        return client.info(*sections)


def wait_for_blocked(saker, count, **options):
    wait_until(lambda: info(saker, "clients", **options)["blocked_clients"] == count, f"{count} blocked")


def id_of(wire):
    return int(ask(wire, "CLIENT", "ID")[1:])


def test_info_has_what_monitors_read(saker, wire):
    saker.connect("memcache").send("get empty\r\n").expect("END\r\n")
    wire.send("RPUSH a 1 2\r\nRPUSH b 1\r\n").expect(":2\r\n:1\r\n")
    fields = info(saker)
    assert fields["db0"] == {"keys": 2, "expires": 0, "avg_ttl": 0}
    assert fields["used_memory"] > 1 << 20 and fields["used_cpu_user"] + fields["used_cpu_sys"] > 0
    assert 2 <= fields["connected_clients"] < fields["maxclients"]
    zeros = "blocked_clients maxmemory evicted_keys expired_keys connected_slaves loading uptime_in_days"
    assert {fields[name] for name in zeros.split()} == {0}
    assert list(info(saker, "keyspace")) == ["db0"]


def test_a_blocked_client_counts_once_and_only_while_it_waits(saker, wire):
    served, gone = (saker.connect("resp").send(f"BLPOP {keys} 0\r\n") for keys in ("a b c", "d"))
    wait_for_blocked(saker, 2)
    gone.close()
    wait_for_blocked(saker, 1)
    ask(wire, "RPUSH", "b", "x")
    served.expect("*2\r\n$1\r\nb\r\n$1\r\nx\r\n")
    assert info(saker)["blocked_clients"] == 0


@pytest.mark.threads
@pytest.mark.parametrize(
    ("how", "reply"),
    [([], "*-1"), (["timeout"], "*-1"), (["ERROR"], "-UNBLOCKED client unblocked via CLIENT UNBLOCK")],
    ids=["default", "timeout", "error"],
)
def test_unblock_ends_one_wait_and_the_commands_behind_it_run(saker, wire, how, reply):
    waiter = saker.connect("resp")
    waiter_id = id_of(waiter)
    waiter.send("BLPOP a 0\r\nRPUSH done 1\r\nBLMOVE b c LEFT LEFT 0\r\n")
    wait_for_blocked(saker, 1)
    assert ask(wire, "CLIENT", "UNBLOCK", waiter_id, *how) == b":1\r\n"
    waiter.expect(reply + "\r\n:1\r\n")
    wait_for_blocked(saker, 1)
    wire.send("RPUSH a x\r\nRPUSH b y\r\nLLEN a\r\n").expect(":1\r\n" * 3)
    waiter.expect("$1\r\ny\r\n")
    for idle in waiter_id, id_of(wire), 10**9, -1:
        assert ask(wire, "CLIENT", "UNBLOCK", idle) == b":0\r\n"


@pytest.mark.threads
def test_unblock_that_races_with_a_push_tells_which_won(saker, wire):
    waiter, producer = saker.connect("resp"), saker.connect("resp")
    unblock = resp_command("CLIENT", "UNBLOCK", id_of(waiter))
    for number in range(60):
        waiter.send("BLPOP q 0\r\n")
        wait_for_blocked(saker, 1)
        for sender, request in [(wire, unblock), (producer, "RPUSH q x\r\n")][:: 1 if number % 2 else -1]:
            sender.send(request)
        producer.expect(":1\r\n")
        unblocked = wire.read_line() == b":1\r\n"
        waiter.expect("*-1\r\n" if unblocked else "*2\r\n$1\r\nq\r\n$1\r\nx\r\n")
        assert ask(producer, "LPOP", "q") == (b"$1\r\nx\r\n" if unblocked else b"$-1\r\n")


@pytest.mark.parametrize("allowed", ["app", "boss"])
def test_only_its_own_token_or_an_admin_unblocks_a_client(start_saker, tmp_path, allowed):
    saker = start_saker("--token-file", write_tokens(tmp_path, **TOKENS))
    waiter, stranger, friend = wires = [saker.connect("resp") for _ in range(3)]
    for wire, name in zip(wires, ["app", "other", allowed], strict=True):
        assert ask(wire, "AUTH", secret(name)) == b"+OK\r\n"
    unblock = "CLIENT", "UNBLOCK", id_of(waiter)
    waiter.send("BLPOP q 0\r\n")
    wait_for_blocked(saker, 1, password=secret("boss"))
    assert ask(saker.connect("resp"), *unblock).startswith(b"-NOAUTH")
    assert ask(stranger, *unblock) == b":0\r\n"
    assert ask(friend, *unblock) == b":1\r\n"
    waiter.expect("*-1\r\n")


def test_an_unknown_command_is_logged_once_with_what_to_use_instead(saker):
    for name in "eval", "EVAL", "ZADD", "hunter2-0123456789", "x\ny":
        assert ask(saker.connect("resp"), name, "argument").startswith(b"-ERR unknown command")
    script, sorted_set = (line for line in saker.log.splitlines() if "unknown command" in line)
    assert "EVAL" in script and "Laravel's SQS driver" in script
    assert "ZADD" in sorted_set and "over HTTP" in sorted_set
    assert "argument" not in saker.log


def test_made_up_commands_cannot_fill_the_log(saker, wire):
    names = ["x" + "".join(pair) for pair in itertools.product(string.ascii_lowercase, repeat=2)]
    wire.send("\r\n".join([*names, "QUIT\r\n"])).read_to_end()
    assert saker.log.count("unknown command") == 256 < len(names)
