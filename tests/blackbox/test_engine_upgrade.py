"""What release 0.1.0 kept in an engine, in Redis layout 1, becomes a journal at the first start.
tests/fixtures/redis-layout-1/make.py made the data, and shows what is in it."""

import binascii
import json
import signal
import tarfile
import threading

import pytest
import redis

from harness.api import Api, bodies_of, call_over, read_success
from harness.engines import SLOTS, Cluster, LossyProxy, admin
from harness.process import ROOT, wait_until
from harness.redis_server import DURABLE
from harness.resp import ask
from harness.server import environment, run_saker
from harness.wire import sqs_request

pytestmark = pytest.mark.local_store

# Conversion then fills many segments, grows some, and takes checkpoints.
SMALL_SEGMENTS = ("--segment-size", "256KiB")
RENAMED = {"origin": "first_id"}
# The settings that the release lacked, with the values under which a queue behaves as it did then.
LATER_SETTINGS = {
    "accept_dead_letters": True,
    "dead_letter_sources": "",
    "fair": False,
    "group_concurrency": 1,
    "max_leased": 0,
    "rate": "",
    "group_rate": "",
    "burst": 0,
}


class OldStore:
    def __init__(self, start_redis, shape):
        cluster = Cluster(start_redis, replicas=False) if shape == "cluster" else None
        self.servers = cluster.primaries if cluster else [start_redis(*DURABLE)]
        self.url = (cluster or self.servers[0]).url
        self.clients = [redis.Redis("127.0.0.1", server.port) for server in self.servers]
        with tarfile.open(ROOT / f"tests/fixtures/redis-layout-1/{shape}.tar.xz") as archive:
            self.dumps = {member.name: archive.extractfile(member).read() for member in archive}
        self.contents = json.loads(self.dumps.pop("contents.json"))
        for key, dump in self.dumps.items():
            self.client_for(key).restore(key, 0, dump)

    def client_for(self, key):
        slot = binascii.crc_hqx(key[key.index("{") + 1 : key.index("}")].encode(), 0) % SLOTS
        return self.clients[sum(slot >= n * SLOTS // len(self.clients) for n in range(1, len(self.clients)))]

    def sizes(self):
        """How many fields or members each old key has."""
        return {
            key: self.client_for(key).execute_command("HLEN" if key.endswith("records") else "ZCARD", key)
            for key in self.dumps
        }

    def journal_bytes(self):
        script = """local sum = 0
            for _, key in ipairs(redis.call('KEYS', '*:segment:*')) do
                sum = sum + redis.call('STRLEN', key)
            end
            return sum"""
        return self.clients[0].eval(script, 0)


@pytest.fixture(params=["single", "cluster"])
def old(request, start_redis):
    return OldStore(start_redis, request.param)


@pytest.fixture
def old_single(start_redis):
    return OldStore(start_redis, "single")


@pytest.fixture
def proxy(old_single):
    proxy = LossyProxy(old_single.servers[0])
    yield proxy
    proxy.close()


def launch_only(saker):
    """Does not wait for it to listen."""
    saker.spawn([saker.program, *saker.serve_args()], [], env=environment(None))


def kill_unless_ended(saker):
    saker.signal(signal.SIGKILL)
    saker.wait()


def assert_same_queues(saker, contents):
    """Returns the highest id."""
    api, http, ids = Api(saker), saker.connect("http"), [contents["last_id"]]
    listed = {queue["name"]: queue for queue in api("GET", "/v1/queues", limit=1000).json["queues"]}
    made_by_parcels = {"{sender}2", "{addressee}2"} if "parcels" in contents else set()
    assert set(listed) == set(contents["queues"]) | made_by_parcels
    for name, expected in contents["queues"].items():
        path = api.queue(name).path
        messages = call_over(http, "GET", path + "/messages?limit=10000")["messages"]
        ids += [abs(message["id"]) for message in messages]
        if name == "opened":  # An open read ends with its connection.
            expected["messages"][0]["state"] = "ready"
        if name == "addressee":
            messages, arrived = messages[:1], messages[1:]
            assert [(m["body"], m["first_id"], m["source"], m["attributes"]) for m in arrived] == [
                (m["body"], m["id"], "sender", m["attributes"]) for m in contents["parcels"]
            ]
        renamed = [{RENAMED.get(key, key): value for key, value in m.items()} for m in expected["messages"]]
        assert messages == renamed, name
        expected["settings"]["settings"] |= LATER_SETTINGS
        assert call_over(http, "GET", path + "/settings") == expected["settings"], name
        assert listed[name]["created_at"] == expected["created_at"], name
    return max(ids)


def assert_whole(saker, old):
    api, contents = Api(saker), old.contents
    highest_id = assert_same_queues(saker, contents)
    assert api("GET", "/v1/server").json["mode"] == "write_avoid"
    assert api("GET", "/v1/queues").json["totals"]["damaged"] == 0
    assert old.sizes() == {key: int(key.endswith("records")) for key in old.dumps}
    assert api.queue("new").put("message") > highest_id

    drafts = [{"body": "again", "dedupe_key": f"key {n}"} for n in range(len(contents["keyed_ids"]))]
    results = call_over(saker.connect("http"), "POST", "/v1/queues/keyed/batch", messages=drafts)["results"]
    assert results == [{"id": each, "duplicate": True} for each in contents["keyed_ids"]]

    grouped = api.queue("grouped")
    assert grouped.lease() == []
    for name, message in contents["leases"].items():
        api.queue(name).confirm(message)
        assert api.queue(name)("DELETE", f"/messages/{message['id']}").status == 404
    assert bodies_of(grouped.lease(10)) == ["a2", "a3"]
    assert grouped.put("again", group="a", dedupe_key="same") == contents["grouped_id"]
    assert grouped.put("other", group="b", dedupe_key="same") > highest_id

    api.queue("dead").must("POST", "/redrive")
    assert api.queue("work").take() == ["poison"]
    api.queue("news").put("later")
    assert api.queue("news+a").take() == ["for all", "later"]
    assert api.request("GET", "/?name=counted&opt=get").headers["Pos"] == "3"

    resp = saker.connect("resp")
    assert ask(resp, "LMOVE", "list", "list", "RIGHT", "RIGHT") == ask(resp, "LINDEX", "list", -1)
    assert ask(resp, "LPOP", "list", 4) == b"*4\r\n" + b"".join(b"$1\r\n%c\r\n" % each for each in b"abcd")
    assert api.queue("list")("GET").status == 404

    received = read_success(saker.connect("http").send(sqs_request("ReceiveMessage", QueueUrl="/0/sqs")))
    assert received.json["Messages"][0]["MessageId"] == contents["sqs_id"]


def test_old_queues_open_whole(old, start_saker):
    saker = start_saker(store=old.url)
    assert_same_queues(saker, old.contents)
    assert_whole(saker.restart(), old)
    assert (saker.log.count("converting the queues"), saker.log.count("converted the queues")) == (1, 1)


def test_the_settings_file_has_no_bearing_on_what_is_converted(start_redis, start_saker):
    old = OldStore(start_redis, "cluster")
    start_saker(store=old.url, config="[defaults]\njournal = false\nmax_items = 1\n").stop()
    assert_same_queues(start_saker(store=old.url), old.contents)


def test_an_engine_at_its_memory_limit_is_converted(old_single, start_saker):
    old_single.clients[0].config_set("maxmemory", "4mb")
    assert old_single.clients[0].info()["used_memory"] > 4 << 20
    assert_same_queues(start_saker(store=old_single.url), old_single.contents)


def test_kills_all_through_the_conversion_lose_nothing(old_single, proxy, make_saker):
    """Each run is killed once it frees a chunk, or writes its allowance, which grows until one is freed."""
    old, saker = old_single, make_saker(*SMALL_SEGMENTS, store=proxy.url)
    sizes, frees, kills, allowance = old.sizes(), 0, 0, 0
    while sum(sizes.values()) > 1:
        allowance = 4 * allowance or 30_000
        limit, stopped = old.journal_bytes() + allowance, threading.Event()

        def stop_at_progress(_, limit=limit, sizes=sizes, stopped=stopped):
            if old.journal_bytes() > limit or old.sizes() != sizes:
                stopped.set()
            return stopped.is_set()

        proxy.loses = stop_at_progress
        launch_only(saker)
        wait_until(stopped.is_set, "the conversion to make progress")
        kill_unless_ended(saker)
        kills += 1
        if old.sizes() != sizes:
            sizes, frees, allowance = old.sizes(), frees + 1, 0
    assert kills > frees >= 5
    saker.store = old.url
    assert_whole(saker.start(), old)


def test_kills_while_a_cluster_is_converted_lose_and_repeat_nothing(start_redis, make_saker):
    """A shard that refuses a command holds the conversion up at its first use there."""
    old = OldStore(start_redis, "cluster")
    saker = make_saker(*SMALL_SEGMENTS, store=old.url)
    stops = [
        (2, "hset"),  # Only some partitions are closed to old nodes.
        (0, "hdel"),  # A chunk is half freed.
        (1, "zremrangebylex"),  # A chunk is stored, and not freed.
        (1, "hdel"),  # So are the parcels.
        (2, "unlink"),  # Only some partitions are freed.
    ]
    for shard, command in stops:
        server = admin(old.servers[shard])
        server.execute_command("ACL", "LOG", "RESET")
        server.execute_command("ACL", "SETUSER", "default", f"-{command}")
        launch_only(saker)
        wait_until(lambda server=server: server.execute_command("ACL", "LOG"), f"a use of {command}")
        kill_unless_ended(saker)
        server.execute_command("ACL", "SETUSER", "default", f"+{command}")
    assert "converted the queues" not in saker.log
    assert_whole(saker.start(), old)


def test_a_converter_that_was_paused_and_replaced_spoils_nothing(old_single, proxy, make_saker, start_saker):
    old, first, stopped = old_single, make_saker(store=proxy.url), threading.Event()

    def pause_at_first_chunk(reply):
        if b"job 1" in reply and not stopped.is_set():
            first.signal(signal.SIGSTOP)
            stopped.set()
        return False

    proxy.loses = pause_at_first_chunk
    launch_only(first)
    wait_until(stopped.is_set, "the first chunk")
    second = start_saker(store=old.url)
    wait_until(lambda: "converted the queues" in second.log, "the second node to take over")
    first.signal(signal.SIGCONT)
    wait_until(lambda: is_ready(first), "the first node to serve")
    assert_same_queues(first, old.contents)
    first.stop()
    assert_whole(second.restart(), old)


def is_ready(saker):
    try:
        return Api(saker).request("GET", "/readyz").status == 200
    except ConnectionError:
        return False


def test_nothing_is_converted_while_an_old_node_is_alive(old, make_saker):
    saker, sizes = make_saker(store=old.url), old.sizes()
    records = [key for key in old.dumps if key.endswith("records")]
    stored = [old.client_for(key).hget(key, "m") for key in records]
    with old.servers[old.clients.index(old.client_for(records[-1]))].connect() as old_node:
        assert b"ssubscribe" in ask(old_node, "SSUBSCRIBE", records[-1])
        result = run_saker(*saker.serve_args())
        assert result.returncode != 0 and "stop all of its nodes" in result.stderr
        assert (old.sizes(), [old.client_for(key).hget(key, "m") for key in records]) == (sizes, stored)

        ask(old_node, "SUNSUBSCRIBE", records[-1])
        saker.start()
        # From here on an old node is refused, by a format other than 1, and holds nothing up.
        assert all(b"\xa6format\x02" in old.client_for(key).hget(key, "m") for key in records)
        ask(old_node, "SSUBSCRIBE", records[-1])
        assert Api(saker.restart()).queue("news+b").take() == ["for all"]


def test_old_queues_are_not_split_into_partitions(old_single, make_saker, start_saker):
    result = run_saker(*make_saker(store=old_single.url + "?partitions=2").serve_args())
    assert result.returncode != 0 and "only with partitions=1" in result.stderr
    assert_same_queues(start_saker(store=old_single.url), old_single.contents)
