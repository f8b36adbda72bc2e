"""The engine's user needs the rights that the manual lists, and no others."""

import re

import pytest

from harness import ROOT, wait_until
from harness.engines import Cluster, admin, calls_of, sentinel_url, start_replica, start_sentinels
from harness.ledger import Load
from harness.nodes import owner_among, refusal
from harness.resp import ask

pytestmark = pytest.mark.local_store
FOR_CLUSTERS = {"+asking", "+cluster|slots", "+cluster|nodes"}
# Hosted engines often hide CONFIG, and a node does without it where it has WAITAOF.
OPTIONAL = {"+config|get"}


def listed_rights(server):
    manual = (ROOT / "docs/scaling.md").read_text()
    [listed] = re.findall(r"ACL SETUSER saker on >PASSWORD (.*)", manual.replace("\\\n", " "))
    rights = [right for right in listed.split() if right != "+waitaof"]
    has_waitaof = admin(server).execute_command("COMMAND", "INFO", "waitaof") != [None]
    return rights + ["+waitaof"] * (has_waitaof and "+waitaof" in manual)


def grant(server, rights):
    admin(server).execute_command("ACL", "SETUSER", "saker", "reset", "on", ">secret", *rights)


def as_user(url):
    return url.replace("//", "//saker:secret@")


def start_nodes(make_saker, url):
    return [make_saker("--segment-size", "256KiB", env={"SAKER_STORE": as_user(url)}).start() for _ in "ab"]


def use_up_segments(node):
    """So that some are made, and some removed."""
    wire, body = node.connect("memcache"), "x" * 200_000
    for _ in range(12):
        wire.send(f"set big 0 0 {len(body)}\r\n{body}\r\nget big\r\n")
        wire.expect(f"STORED\r\nVALUE big 0 {len(body)}\r\n{body}\r\nEND\r\n")


def change_owner(load):
    owner_among(load.nodes).kill()
    load.wait_for_progress()
    return next(node for node in load.nodes if node.running)


def denials(server):
    return admin(server).execute_command("ACL", "LOG")


def test_the_listed_rights_suffice_on_a_server_with_a_database_and_a_replica(engine, start_redis, make_saker):
    start_replica(start_redis, engine)
    grant(engine, listed_rights(engine))
    nodes = start_nodes(make_saker, f"{engine.url}/3")
    with Load(nodes).running() as load:
        use_up_segments(nodes[1])
        load.wait_until(lambda: calls_of(engine, "unlink"), "a segment to be removed")
        assert not load.refusals
        survivor = change_owner(load)
    load.drain(survivor)
    survivor.stop()
    assert denials(engine) == []


def test_the_listed_rights_suffice_on_a_cluster_that_is_resharded(start_redis, make_saker):
    cluster = Cluster(start_redis, replicas=False)
    for server in cluster.servers:
        grant(server, listed_rights(server))
    nodes = start_nodes(make_saker, cluster.url)
    source, slot = cluster.find("saker:*:journal:0")
    target = next(server for server in cluster.primaries if server is not source)
    with Load(nodes).running() as load:
        use_up_segments(nodes[1])
        for _ in cluster.move_slot(slot, source, target):
            load.wait_until(lambda: calls_of(target, "asking"), "a node to follow a key that has moved")
        load.wait_for_progress()
        survivor = change_owner(load)
    load.drain(survivor)
    survivor.stop()
    assert [denials(server) for server in cluster.servers] == [[]] * 3


def test_the_listed_rights_suffice_for_sentinels(engine, launch, start_redis, make_saker):
    """The URL names one of three, so the node must ask it for the others to find a majority."""
    [rights] = re.findall("A Sentinel's user needs `(.*?)`", (ROOT / "docs/scaling.md").read_text())
    replica = start_replica(start_redis, engine)
    sentinels = start_sentinels(launch, engine, 3)
    for sentinel in sentinels:
        grant(sentinel, rights.split())
    url = f"{sentinel_url(sentinels[:1])}&sentinel_user=saker&sentinel_password=secret"
    assert "WRONGPASS" in refusal(url + "-not")
    wire = make_saker(env={"SAKER_STORE": url}).start().connect("resp")
    replica.kill()
    wait_until(lambda: ask(wire, "RPUSH", "q", "x").startswith(b":"), "service without the replica")
    assert [denials(sentinel) for sentinel in sentinels[1:]] == [[]] * 2
    assert [denial for denial in denials(sentinels[0]) if "auth" not in denial] == []


def test_a_missing_right_is_named_at_start(engine):
    rights, unnamed = listed_rights(engine), {}
    for missing in set(rights) - FOR_CLUSTERS - OPTIONAL:
        grant(engine, [right for right in rights if right != missing])
        error = refusal(as_user(f"{engine.url}/3"))
        name = re.escape(missing[1:]).replace(r"\|", "[| ]")
        if not re.search(rf"\b{name}\b" if missing.startswith("+") else re.escape(missing), error, re.I):
            unnamed[missing] = error
    assert unnamed == {}
