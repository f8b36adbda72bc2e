"""With partitions=N there are N journals, whose owners spread over the nodes."""

import collections

import pytest
import requests

from harness import resp_command, wait_until
from harness.api import Api
from harness.ledger import Load
from harness.nodes import bodies_in, describe, owners_among, refusal, wait_for_waiters
from harness.resp import ask, read_reply

pytestmark = pytest.mark.local_store
PARTITIONS = 4
ADVICE = "same {tag}"
NAMES = [b"q%d" % n for n in range(150)]


@pytest.fixture
def url(engine):
    return f"{engine.url}?partitions={PARTITIONS}"


@pytest.fixture
def node(url, start_saker):
    return start_saker(store=url)


@pytest.fixture
def apart(node):
    """Two names in different partitions."""
    wire = node.connect("resp")
    other = next(name for name in NAMES[1:] if ask(wire, "EXISTS", NAMES[0], name).startswith(b"-"))
    return NAMES[0].decode(), other.decode()


def wait_until_spread(nodes):
    def is_even():
        shares = collections.Counter(owners_among(nodes))
        return all(shares[node] == PARTITIONS // len(nodes) for node in nodes)

    wait_until(is_even, "the owners to spread")


def test_the_number_is_fixed_when_the_prefix_is_first_used(engine, url, node, start_saker):
    assert [owner["partition"] for owner in describe(node)["owners"]] == list(range(PARTITIONS))
    assert len(requests.get(f"{node.url}/readyz").text.splitlines()) == 1 + PARTITIONS
    node.stop()
    for other in engine.url, f"{engine.url}?partitions=8":
        assert f"partitions={PARTITIONS}" in refusal(other)
    start_saker(store=f"{engine.url}?partitions=8&prefix=other")
    node.start()


@pytest.mark.threads
def test_owners_spread_over_the_nodes_under_load_and_nothing_is_lost(url, make_saker):
    nodes = [make_saker(store=url).start(), make_saker(store=url)]
    with Load(nodes).running() as load:
        nodes[1].start()
        wait_until_spread(nodes)
        load.wait_for_progress()
        nodes[0].kill()
        load.wait_for_progress()
        assert owners_among(nodes[1:]) == nodes[1:] * PARTITIONS
    load.drain(nodes[1])


@pytest.mark.threads
def test_a_listing_that_needs_reply_memory_in_several_partitions_is_whole(url, node, start_saker):
    wait_until_spread([node, start_saker(store=url)])
    wire, names = node.connect("resp"), [b"q%d" % n for n in range(3000)]
    wire.send(b"".join(resp_command("RPUSH", name, "x") for name in names)).expect(":1\r\n" * len(names))
    assert sorted(bodies_in(ask(wire, "KEYS", "*"))) == sorted(names)


def test_listing_statistics_flushing_and_the_mode_cover_all(url, node, start_saker):
    other = start_saker(store=url)
    wait_until_spread([node, other])
    wire, api = node.connect("resp"), Api(other)
    wire.send(b"".join(resp_command("RPUSH", name, name) for name in NAMES)).expect(":1\r\n" * len(NAMES))

    cursor, scanned = None, []
    while cursor != b"0":
        _, _, cursor, page = ask(wire, "SCAN", cursor or 0, "COUNT", 7).split(b"\r\n", 3)
        scanned += bodies_in(page)
    assert sorted(scanned) == sorted(bodies_in(ask(wire, "KEYS", "*"))) == sorted(NAMES)
    pages = [api("GET", "/v1/queues", limit=40).json]
    while pages[-1]["cursor"]:
        pages.append(api("GET", "/v1/queues", limit=40, cursor=pages[-1]["cursor"]).json)
    assert sorted(queue["name"].encode() for page in pages for queue in page["queues"]) == sorted(NAMES)
    assert b"STAT curr_items 150\r\n" in other.connect("memcache").send("stats\r\n").read_until("END\r\n")
    assert ask(wire, "DBSIZE") == b":150\r\n"

    assert api("PATCH", "/v1/server", {"mode": "read_only"}).status == 200
    assert all(ask(wire, "RPUSH", name, "x").startswith(b"-") for name in NAMES[:20])
    assert api("PATCH", "/v1/server", {"mode": "up"}).status == 200
    wire.send("FLUSHALL\r\nDBSIZE\r\n").expect("+OK\r\n:0\r\n")


def test_a_request_or_a_wait_that_spans_two_is_refused_and_changes_nothing(node, apart):
    a, b = apart
    wire, queue = node.connect("resp"), Api(node).queue(a)
    queue.put("x")
    for command in f"LMOVE {a} {b} LEFT RIGHT", f"BLPOP {b} {a} 0", f"LMPOP 2 {a} {b} LEFT", f"DEL {a} {b}":
        assert ADVICE.encode() in ask(wire, *command.split()), command
    wire.send(f"MULTI\r\nRPUSH {a} 1\r\nRPUSH {b} 1\r\nEXEC\r\n").expect("+OK\r\n+QUEUED\r\n+QUEUED\r\n")
    assert ADVICE.encode() in read_reply(wire)
    for action, params in ("move", {"to": b}), ("redrive", {"to": b}), ("take", {"or": b, "wait": "1h"}):
        assert ADVICE in queue.post(action, **params).cause, action
    assert ADVICE in queue.post("batch", {"messages": [{"body": "a dead letter", "source": b}]}).cause
    assert (queue.take(), ask(wire, "LLEN", b)) == (["x"], b":0\r\n")


@pytest.mark.parametrize("setting", ["dead_letter_queue", "move_expired_to", "subscribe_to", "alias_for"])
def test_a_setting_that_spans_two_is_refused(url, node, apart, tmp_path, setting):
    a, b = apart
    assert ADVICE in Api(node).queue(a)("PATCH", "/settings", {"settings": {setting: b}}).cause
    (tmp_path / "conf").write_text(f"[queue {a}]\n{setting} = {b}\n")
    assert ADVICE in refusal(url, "--config", tmp_path / "conf")


def test_a_reload_that_spans_two_is_refused(url, apart, start_saker):
    node = start_saker(store=url, config="")
    node.config_file.write_text("[queue {}]\ndead_letter_queue = {}\n".format(*apart))
    assert ADVICE.encode() in node.connect("memcache").send("reload\r\n").read_line()


def test_names_with_one_tag_share_a_partition_and_so_do_a_parent_and_its_children(node):
    wire, api = node.connect("resp"), Api(node)
    for tag in "tuvw":
        a, b, dead = f"{{{tag}}}a", f"b{{{tag}}}", f"dead{{{tag}}}letters"
        waiter = node.connect("resp").send(f"BLPOP {dead} {b} 0\r\n")
        wait_for_waiters(node, 2)  # One on each queue.
        wire.send(f"MULTI\r\nRPUSH {a} 1\r\nLMOVE {a} {b} LEFT RIGHT\r\nEXEC\r\n")
        wire.expect("+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n:1\r\n$1\r\n1\r\n")
        waiter.expect(resp_command(b, 1))
        queue = api.queue(a, max_deliveries=1, dead_letter_queue=dead)
        queue.put("poison")
        queue.release(queue.lease()[0])
        assert api.queue(dead).post("redrive").json == {"count": 1} and queue.take() == ["poison"]
        kestrel = node.connect("memcache").send(f"get {tag}+c\r\nset {tag} 0 0 1\r\nx\r\nget {tag}+c\r\n")
        kestrel.expect(f"END\r\nSTORED\r\nVALUE {tag}+c 0 1\r\nx\r\nEND\r\n")


def test_a_queue_shares_a_partition_with_its_default_dead_letter_queue(node):
    api = Api(node)
    for name in [name.decode() for name in NAMES[:8]] + [f"{n}{'é' * 99}" for n in range(8)]:
        queue = api.queue(name, max_deliveries=1)
        queue.put("poison")
        queue.release(queue.lease()[0])
        dead = api.queue(queue.stats()["dead_letter_queue"])
        assert dead.post("redrive").json == {"count": 1} and queue.take() == ["poison"]


def test_a_failure_cannot_send_its_message_to_another_partition(node, apart):
    queue = Api(node).queue(apart[0])
    queue.put("x")
    [message] = queue.lease()
    assert ADVICE in queue.post("fail", "why", receipt=message["receipt"], retry="false", to=apart[1]).cause
    assert queue.depths() == (0, 0, 1)
