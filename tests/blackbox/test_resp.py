"""Where the Redis protocol is saker's own: framing, limits, refusals, waiting and logging in."""

import pytest

from harness import resp_command
from harness.probes import wait_for_stat
from harness.resp import ask, read_reply


@pytest.fixture
def wire(saker):
    return saker.connect("resp")


def block(saker, *command, waiters=1):
    """Sends a blocking command on the queue q, which exists, and returns once it is waiting."""
    wire = saker.connect("resp").send(resp_command(*command))
    wait_for_stat(saker, "queue_q_waiters", waiters)
    return wire


@pytest.fixture
def with_q(start_saker):
    return start_saker(config="[queue q]\n")


def test_a_command_may_arrive_a_byte_at_a_time(wire):
    for byte in resp_command("RPUSH", "q", *range(20)) + b"\r\n*0\r\nLLEN q\n":
        wire.send(bytes([byte]))
    wire.expect(":20\r\n:20\r\n")


@pytest.mark.parametrize(
    "garbage",
    [
        "*x\r\n",
        "*99999999999\r\n",
        "*1\n",
        "*1\r\n:1\r\n",
        "*1\r\n$-1\r\n",
        "*1\r\n$999999999\r\n",
        "*1\r\n$2\r\nPING\r\n",
        'ECHO "open\r\n',
        'ECHO "a"b\r\n',
        pytest.param("x" * 66000, id="endless line"),
    ],
)
def test_broken_framing_closes_the_connection_after_earlier_replies(saker, wire, garbage):
    wire.send("RPUSH q 1\r\n" + garbage).expect(":1\r\n-ERR Protocol error: ")
    wire.read_line()
    wire.expect_closed()
    assert ask(saker.connect("resp"), "LLEN", "q") == b":1\r\n"


def test_an_oversized_message_costs_only_its_command(wire):
    assert ask(wire, "RPUSH", "q", b"x" * 2**20) == b":1\r\n"
    wire.send(resp_command("RPUSH", "q", "before", b"PING\r\n" * 2**19, "after") + b"LLEN q\r\n")
    assert read_reply(wire).startswith(b"-ERR too large")
    wire.expect(":1\r\n")


@pytest.mark.parametrize(
    "bad", [["SET", "k", "v"], ["RPUSH", "q", b"x" * 2**21], ["AUTH", "x"]], ids=lambda bad: bad[0]
)
def test_a_refused_command_discards_its_transaction(wire, bad):
    wire.send("MULTI\r\nRPUSH q 1\r\n").expect("+OK\r\n+QUEUED\r\n")
    assert ask(wire, *bad).startswith(b"-ERR")
    assert ask(wire, "EXEC").startswith(b"-EXECABORT")
    assert ask(wire, "LLEN", "q") == b":0\r\n"


def test_a_transaction_is_bounded(wire):
    wire.send(b"MULTI\r\n" + resp_command("RPUSH", "q", *[b"x" * 2**20] * 11) * 6)
    wire.expect("+OK\r\n" + "+QUEUED\r\n" * 5 + "-ERR a transaction holds at most 65 MiB")


@pytest.mark.parametrize(("push", "pop"), ["RL", "LR"])
def test_a_job_handed_back_stays_first_for_every_protocol(saker, wire, push, pop):
    wire.send(f"{push}PUSH q 1\r\n{pop}POP q\r\n").expect(":1\r\n$1\r\n1\r\n")
    wire = saker.restart().connect("resp")
    wire.send(f"{pop}PUSH q 1\r\n{push}PUSH q 2 3 4\r\n").expect(":1\r\n:4\r\n")
    other = saker.connect("memcache")
    other.send("get q\r\n").expect("VALUE q 0 1\r\n1\r\nEND\r\n")
    wire.send(f"B{pop}POP q 1\r\n").expect("*2\r\n$1\r\nq\r\n$1\r\n2\r\n")
    other.send("get q\r\n").expect("VALUE q 0 1\r\n3\r\nEND\r\n")


def test_a_batch_read_leaves_other_clients_leases(saker, wire):
    worker = saker.connect("memcache")
    wire.send("RPUSH q 1 2 3 4\r\n").expect(":4\r\n")
    worker.send("get q/open\r\n").expect("VALUE q 0 1\r\n1\r\nEND\r\n")
    wire.send("MULTI\r\nLRANGE q 0 1\r\nLTRIM q 2 -1\r\nEXEC\r\n").expect("+OK\r\n+QUEUED\r\n+QUEUED\r\n")
    wire.expect("*2\r\n*2\r\n$1\r\n2\r\n$1\r\n3\r\n+OK\r\n")
    worker.send("get q/abort\r\n").expect("END\r\n")
    assert ask(wire, "LRANGE", "q", 0, -1) == b"*2\r\n$1\r\n1\r\n$1\r\n4\r\n"


def test_pushx_needs_a_ready_message_and_not_just_a_queue(with_q):
    wire = with_q.connect("resp")
    wire.send("RPUSHX q 1\r\n" * 3 + "RPUSH q 1\r\n" + "RPUSHX q 1\r\n" * 2)
    wire.expect(":0\r\n" * 3 + ":1\r\n:2\r\n:3\r\n")


def test_other_databases_hold_no_data(wire):
    wire.send("SELECT 3\r\nRPUSH q 1\r\n").expect("+OK\r\n-ERR saker has only database 0")
    wire.read_line()
    wire.send("PING\r\nSELECT 0\r\nLLEN q\r\n").expect("+PONG\r\n+OK\r\n:0\r\n")


def test_a_name_cannot_forge_a_reply(wire):
    assert ask(wire, "x\r\n+OK").startswith(b"-ERR unknown command 'x  +OK'")
    assert ask(wire, "RPUSH", "x\r\n+OK", 1).startswith(b"-ERR a queue name is")
    wire.send("PING\r\n").expect("+PONG\r\n")


@pytest.mark.parametrize(
    "command",
    [
        ["SADD", "_kombu.binding.celery", "celery\x06\x16\x06\x16celery"],
        ["LLEN", "celery\x06\x163"],
        ["SUBSCRIBE", "celery-task-meta-1"],
    ],
    ids=lambda command: command[0],
)
def test_celery_is_pointed_to_sqs(wire, command):
    assert b"SQS transport on saker's HTTP port" in ask(wire, *command)


def test_nulls_follow_the_version_in_force_when_each_command_was_sent(wire):
    wire.send("LPOP q\r\nHELLO 3\r\nLPOP q\r\nBLPOP q 0.001\r\n").expect("$-1\r\n")
    assert read_reply(wire).startswith(b"%7\r\n$6\r\nserver\r\n$5\r\nsaker\r\n")
    wire.expect("_\r\n_\r\n")


@pytest.mark.threads
def test_waiters_are_served_in_the_order_they_came(with_q):
    first = block(with_q, "BLPOP", "other", "q", 0)
    second = block(with_q, "BLMOVE", "q", "held", "LEFT", "RIGHT", 0, waiters=2)
    assert ask(with_q.connect("resp"), "RPUSH", "q", 1, 2, 3) == b":3\r\n"
    first.expect("*2\r\n$1\r\nq\r\n$1\r\n1\r\n")
    second.expect("$1\r\n2\r\n").send("LINDEX held 0\r\nLLEN q\r\n").expect("$1\r\n2\r\n:1\r\n")


def test_replies_before_a_wait_leave_and_commands_behind_it_stay(saker, wire):
    wire.send("RPUSH a 1\r\nBLPOP q 0\r\nRPUSH a 2\r\n").expect(":1\r\n")
    saker.connect("resp").send("LLEN a\r\nRPUSH q x\r\n").expect(":1\r\n:1\r\n")
    wire.expect("*2\r\n$1\r\nq\r\n$1\r\nx\r\n:2\r\n")


@pytest.mark.threads
def test_a_dead_waiter_is_given_nothing(with_q):
    wire = with_q.connect("resp")
    block(with_q, "BLPOP", "q", 0).close()
    wire.send("RPUSH q x\r\nBLPOP q 10\r\n").expect(":1\r\n*2\r\n$1\r\nq\r\n$1\r\nx\r\n")


def test_del_keeps_settings_and_other_clients_leases(start_saker):
    saker = start_saker(config="[queue q]\nmax_items = 2\n")
    wire, worker = saker.connect("resp"), saker.connect("memcache")
    wire.send("RPUSH q 1 2\r\n").expect(":2\r\n")
    worker.send("get q/open\r\n").expect("VALUE q 0 1\r\n1\r\nEND\r\n")
    wire.send("DEL q q missing\r\nEXISTS q\r\n").expect(":1\r\n:0\r\n")
    worker.send("get q/abort\r\n").expect("END\r\n")
    wire.send("LRANGE q 0 -1\r\nRPUSH q 3 4\r\n").expect("*1\r\n$1\r\n1\r\n-ERR queue 'q' is full\r\n")


def test_throwaway_names_leave_no_queue(saker):
    wires = [saker.connect("resp") for _ in range(20)]
    for n, wire in enumerate(wires):
        wire.send(
            "".join(f"BLPOP a{n}.{i} 0.001\r\nRPUSH b{n}.{i} x\r\nLPOP b{n}.{i}\r\n" for i in range(30))
        )
    for wire in wires:
        wire.expect("*-1\r\n:1\r\n$1\r\nx\r\n" * 30)
    assert saker.connect("memcache").send("dump_stats\r\n").read_until("END\r\n").strip() == b"END"


@pytest.mark.plain_build
@pytest.mark.parametrize("threads", [1, 4])
def test_a_million_throwaway_names_leave_no_memory(start_saker, threads):
    saker = start_saker("--threads", threads)
    wires = [saker.connect("resp") for _ in range(10)]

    def wait_on_new_names(first):
        for n, wire in enumerate(wires, first):
            wire.send(resp_command("BLPOP", *(b"%d.%d" % (n, i) for i in range(2000)), 0.001))
        for wire in wires:
            wire.expect("*-1\r\n")

    wait_on_new_names(0)
    before = saker.resident_bytes()
    for first in range(10, 500, 10):
        wait_on_new_names(first)
    assert saker.resident_bytes() - before < 16 << 20


def test_a_huge_reply_is_refused_and_nothing_is_lost(wire):
    for _ in range(5):
        ask(wire, "RPUSH", "q", *[b"x" * 2**20] * 7)
    assert b"ask for fewer" in ask(wire, "LRANGE", "q", 0, -1)
    assert b"ask for fewer" in ask(wire, "LPOP", "q", 35)
    assert ask(wire, "LLEN", "q") == b":35\r\n"


def test_lists_and_their_direction_survive_a_crash(saker, wire):
    wire.send("LPUSH q 1 2 3\r\nRPUSH q 0\r\nRPOPLPUSH q held\r\n").expect(":3\r\n:4\r\n$1\r\n0\r\n")
    wire = saker.restart().connect("resp")
    wire.send("LRANGE q 0 -1\r\n").expect("*3\r\n$1\r\n3\r\n$1\r\n2\r\n$1\r\n1\r\n")
    wire.send("RPOP q\r\nLREM held 1 0\r\nLPOP q\r\n").expect("$1\r\n1\r\n:1\r\n$1\r\n3\r\n")


def test_logging_in(start_saker):
    secret = "correct-horse-battery-staple"
    wire = start_saker(env={"SAKER_TOKEN": secret}).connect("resp")
    for command in ["RPUSH", "q", 1], ["RPUSH", "q", b"x" * 20000], ["PING"], ["MULTI"], ["HELLO", 3]:
        assert ask(wire, *command).startswith(b"-NOAUTH"), command[0]
    assert ask(wire, "AUTH", "wrong").startswith(b"-WRONGPASS")
    assert ask(wire, "HELLO", 3, "AUTH", "default", "wrong").startswith(b"-WRONGPASS")
    wire.send(f"AUTH {secret}\r\nLPOP q\r\nRESET\r\nLPOP q\r\n").expect("+OK\r\n$-1\r\n+RESET\r\n-NOAUTH")
    wire.read_line()
    assert ask(wire, "HELLO", 3, "AUTH", "anyone", secret).startswith(b"%7")
    wire.send("LPOP q\r\nQUIT\r\nRPUSH q 1\r\n").expect("_\r\n+OK\r\n").expect_closed()
