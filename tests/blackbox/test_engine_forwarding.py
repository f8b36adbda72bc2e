"""A node that does not own the journal serves its clients through the one that does."""

import signal
import subprocess

import pytest
import requests

from harness import resp_command, wait_until
from harness.api import Api
from harness.engines import calls_of
from harness.ledger import Load
from harness.nodes import bodies_in, contents, describe, wait_for_waiters
from harness.probes import metric
from harness.resp import ask, read_reply

pytestmark = pytest.mark.local_store
MIB = 1 << 20


@pytest.fixture
def start_pair(engine, start_saker):
    """start_pair(*args, query=TEXT, ...) gives the owner and another node."""
    return lambda *args, query="", **options: [
        start_saker(*args, store=engine.url + query, **options) for _ in range(2)
    ]


def test_every_node_says_who_owns(start_pair):
    owner, other = start_pair()
    owner_id, other_id = describe(owner)["node"], describe(other)["node"]
    epoch = describe(owner)["owners"][0]["epoch"]
    assert owner_id != other_id and len(bytes.fromhex(owner_id)) == 8
    for node, own_id, owns in (owner, owner_id, True), (other, other_id, False):
        owners = Api(node)("GET", "/v1/server").json["owners"]
        assert owners == [{"partition": 0, "node": owner_id, "epoch": epoch, "replicas": 0}]
        line = f"partition 0: owner {owner_id}{' (this node)' * owns}, replicas 0"
        assert requests.get(f"{node.url}/readyz").text == f"ok\n{line}\n"
        expected = {
            'partition_owned{partition="0"}': owns,
            f'partition_owner_info{{partition="0",node="{owner_id}"}}': 1,
            'partition_epoch{partition="0"}': epoch,
            'partition_replicas{partition="0"}': 0,
        }
        assert {series: metric(node, series) for series in expected} == expected
        who = "this node" if owns else f"node {owner_id}"
        assert f"this node is {own_id}" in node.log
        assert f"partition 0 is owned by {who}, in epoch {epoch}" in node.log
    text = requests.get(f"{other.url}/metrics").content
    verdict = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (verdict.returncode, verdict.stderr) == (0, b"")


@pytest.mark.threads
def test_waiters_on_all_nodes_are_served_in_turn_without_polling(engine, start_pair):
    owner, other = start_pair()
    waiters = []
    for node in other, owner, other:
        waiters.append(node.connect("resp").send("BLPOP q 0\r\n"))
        wait_for_waiters(owner, len(waiters))
    crowd = [other.connect("resp").send("BLPOP idle 0\r\n") for _ in range(100)]
    wait_for_waiters(owner, len(waiters + crowd))
    before = calls_of(engine, "spublish")
    waiters[0].expect_silence(0.5)
    assert calls_of(engine, "spublish") - before < len(crowd)

    ask(owner.connect("resp"), "RPUSH", "q", 0, 1)
    requests.post(f"{other.url}/v1/queues/q/messages?delay=100ms", "2").raise_for_status()
    for number, waiter in enumerate(waiters):
        waiter.expect(resp_command("q", number))


def test_a_reload_on_any_node_reaches_the_owner(start_pair):
    owner, other = start_pair(config="[queue q]\npaused = true\n")
    waiter = owner.connect("resp").send("RPUSH q x\r\nBLPOP q 0\r\n").expect(":1\r\n").expect_silence()
    other.reload("[queue q]\n")
    waiter.expect(resp_command("q", "x"))


def test_requests_that_travel_together_get_their_own_replies(engine, start_pair):
    _, node = start_pair(config="[queue short]\nmax_items = 5\n")
    wires = [node.connect("resp") for _ in range(12)]

    def at_once(commands):
        engine.signal(signal.SIGSTOP)
        for wire, command in zip(wires, commands, strict=True):
            wire.send(command + "\r\n")
        wires[-1].expect_silence(0.05)
        engine.signal(signal.SIGCONT)
        return [read_reply(wire) for wire in wires]

    pushed = at_once(f"RPUSH q {n}" for n in range(12))
    assert [pushed[int(body)] for body in contents(node, "q")] == [b":%d\r\n" % n for n in range(1, 13)]
    assert at_once(["RPUSH short x"] * 12).count(b"-ERR queue 'short' is full\r\n") == 7
    assert sorted(int(reply.split()[1]) for reply in at_once(["LPOP q"] * 12)) == list(range(12))
    assert sorted(at_once(["LPOP short"] * 12)) == [b"$-1\r\n"] * 7 + [b"$1\r\nx\r\n"] * 5


def test_a_tokens_patterns_hold_through_an_owner_that_does_not_know_it(engine, start_saker, tmp_path):
    secret = "secret-of-the-tenant"
    (tmp_path / "tokens").write_text(f"tenant {secret} produce,consume,admin mine*\n")
    root = Api(start_saker(store=engine.url))
    other = start_saker("--token-file", tmp_path / "tokens", store=engine.url)
    tenant = Api(other, {"Authorization": f"Bearer {secret}"})
    root.queue("theirs").put("private")
    [leased] = root.queue("theirs").lease()

    mine = tenant.queue("mine")
    mine.put("a")
    for response in (
        tenant.queue("theirs").post("take"),
        mine.post("take", or_="theirs"),
        mine.post("move", to="theirs"),
        mine.post("batch", {"messages": [{"body": "x", "source": "theirs"}]}),
        mine("PATCH", "/settings", {"settings": {"subscribe_to": "theirs"}}),
    ):
        assert response.error == (403, "forbidden")
    assert mine.post("confirm", receipt=leased["receipt"]).error == (404, "no_such_message")
    assert [queue["name"] for queue in tenant("GET", "/v1/queues").json["queues"]] == ["mine"]
    wire = other.connect("resp").send(f"AUTH {secret}\r\n").expect("+OK\r\n")
    assert bodies_in(ask(wire, "KEYS", "*")) == [b"mine"] and ask(wire, "DBSIZE") == b":1\r\n"
    assert ask(wire, "FLUSHALL").startswith(b"-NOPERM")
    assert (root.queue("theirs").depths(), mine.take()) == ((0, 0, 1), ["a"])


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_a_dead_nodes_open_reads_come_back_and_its_waiters_get_nothing(start_pair, ending):
    owner, doomed = start_pair(query="?timeout=2s")
    doomed.connect("memcache").send("set q 0 0 1\r\nx\r\nget q/open\r\n").expect("STORED\r\nVALUE")
    doomed.connect("resp").send("BLPOP later 0\r\n")
    wait_for_waiters(owner, 1)
    waiter = owner.connect("memcache").send("get q/t=30000\r\n").expect_silence()
    doomed.kill() if ending == signal.SIGKILL else doomed.signal(ending)
    waiter.expect("VALUE q 0 1\r\nx\r\nEND\r\n")
    ask(owner.connect("resp"), "RPUSH", "later", "y")
    assert contents(owner, "later") == [b"y"]


def test_a_put_right_after_a_nodes_death_is_not_given_to_its_waiter(start_pair):
    owner, doomed = start_pair()
    doomed.connect("resp").send("BLPOP q 0\r\n")
    wait_for_waiters(owner, 1)
    wire = owner.connect("resp")
    doomed.kill()
    ask(wire, "RPUSH", "q", "x")
    wait_until(lambda: contents(owner, "q") == [b"x"], "the message to be in its queue")


@pytest.mark.threads
def test_a_put_that_overtakes_the_news_of_a_hang_up_is_not_given_to_that_waiter(start_pair):
    owner, other = start_pair()
    wires = [node.connect("resp") for node in (owner, other)]
    for number in range(100):
        waiter, wire = other.connect("resp").send("BLPOP q 0\r\n"), wires[number % 2]
        wait_for_waiters(owner, 1)
        waiter.close()
        wire.send("RPUSH q x\r\nBLPOP q 10\r\n").expect(b":1\r\n" + resp_command("q", "x"))
        wait_for_waiters(owner, 0)


def test_an_idle_nodes_open_reads_last_as_long_as_it_does(start_pair, start_saker):
    owner, other = start_pair(query="?timeout=2s")
    holder = other.connect("memcache").send("set q 0 0 1\r\nx\r\nget q/open\r\n")
    holder.expect("STORED\r\nVALUE q 0 1\r\nx\r\nEND\r\n")
    start_saker(store=owner.store)
    owner.connect("memcache").send("get q/t=30000\r\n").expect_silence(4.5)
    holder.send("get q/close\r\n").expect("END\r\n")
    assert Api(owner).queue("q").depths() == (0, 0, 0)


@pytest.mark.threads
def test_a_batch_runs_at_most_once_though_connections_to_the_engine_break(engine, start_proxy, start_saker):
    proxy = start_proxy(engine)
    owner, other = start_saker(store=engine.url), start_saker(store=proxy.url)
    with Load([other]).running() as load:
        for _ in range(3):
            lost, proxy.loses_reply_to = proxy.lost, lambda request: b"SPUBLISH" in request
            load.wait_until(lambda: proxy.lost > lost, "a reply to be lost")  # noqa: B023
            proxy.loses_reply_to = lambda request: False
            load.wait_for_progress()
    load.drain(owner)


def test_requests_and_replies_may_be_larger_than_the_engines_buffer_for_a_subscriber(start_pair):
    _, other = start_pair()
    bodies = [b"%d" % n * (MIB // 2) for n in range(10, 34)]
    wires = [other.connect("resp").send(resp_command("RPUSH", name, *bodies)) for name in "ab"]
    for wire, name in zip(wires, "ab", strict=True):
        wire.expect(f":{len(bodies)}\r\n").send(resp_command("LPOP", name, len(bodies)))
    assert all(read_reply(wire) == resp_command(*bodies) for wire in wires)


@pytest.mark.plain_build
@pytest.mark.parametrize("through", [0, 1], ids=["owner", "another node"])
def test_a_million_lines_are_stored_and_said_to_be(start_pair, through):
    queue = Api(start_pair()[through]).queue("q")
    assert queue.must("POST", "/lines", "\n".join(map(str, range(1_000_000))))["count"] == 1_000_000
    assert queue.depths() == (1_000_000, 0, 0)
    assert ask(queue.api.saker.connect("resp"), "LINDEX", "q", -1) == b"$6\r\n999999\r\n"
