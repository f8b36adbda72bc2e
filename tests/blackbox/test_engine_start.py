"""Starting on an engine: its URL, whether it is fit, credentials and TLS."""

import pytest

from harness import free_port, issue_certificate, resp_command, run_saker
from harness.engines import Cluster, admin, tls_options
from harness.nodes import contents, refusal
from harness.redis_server import DURABLE
from harness.resp import ask

pytestmark = pytest.mark.local_store


@pytest.fixture
def pem(tmp_path):
    """A certificate with a DNS name and no address, and its key."""
    issue_certificate(tmp_path / "engine.pem", tmp_path / "engine.pem", "DNS:localhost")
    return tmp_path / "engine.pem"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ((), "appendonly yes"),
        ((*DURABLE, "--maxmemory-policy", "allkeys-lru"), "maxmemory-policy noeviction"),
    ],
    ids=["no log", "eviction"],
)
def test_an_unsafe_engine_is_refused_unless_loss_is_accepted(start_redis, start_saker, options, advice):
    url = start_redis(*options).url
    assert advice in refusal(url) and advice in refusal(url, "--sync", "1s")
    assert ask(start_saker("--sync", "none", store=url).connect("resp"), "RPUSH", "q", 1) == b":1\r\n"


def test_an_engine_that_does_not_sync_is_refused_unless_a_delay_is_accepted(start_redis, start_saker):
    url = start_redis("--appendonly", "yes", "--appendfsync", "no").url
    error = refusal(url)
    assert "appendfsync always" in error
    assert "last second" not in error  # The kernel may hold far more than that.
    assert ask(start_saker("--sync", "1s", store=url).connect("resp"), "RPUSH", "q", 1) == b":1\r\n"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://127.0.0.1:{port}", "must start with redis://"),
        ("redis://", "needs HOST"),
        ("redis://127.0.0.1:{port}/x", "number of a database"),
        ("redis://127.0.0.1:{port}?replica=1", "did you mean 'replicas'"),
        ("redis://127.0.0.1:{port}?ca=x", "need rediss://"),
        ("redis://127.0.0.1:{port}?partitions=0", "partitions"),
        ("redis://127.0.0.1:{port}?partitions=65", "partitions"),
        ("redis://:hunter2/x@127.0.0.1:{port}", "%2F"),
        ("redis://127.0.0.1:{port}?timeout=100ms", "refused"),
    ],
)
def test_a_bad_url_is_explained_and_never_quoted(url, cause):
    error = refusal(url.format(port=free_port()))
    assert cause in error and "hunter2" not in error


def test_credentials_and_databases(engine, make_saker):
    client = admin(engine)
    client.execute_command("ACL", "SETUSER", "queues", "on", ">p@ss/word", "~saker:*", "&saker:*", "+@all")
    client.execute_command("CONFIG", "SET", "requirepass", "other")
    url = f"redis://queues:p%40ss%2Fword@127.0.0.1:{engine.port}/2"
    assert "needs a password" in refusal(engine.url)
    assert "WRONGPASS" in refusal(url.replace("word", "wrong"))
    assert "process list" in refusal(engine.url, "--store", url)
    assert "word" not in run_saker("check", env={"SAKER_STORE": url}).stdout
    node = make_saker(env={"SAKER_STORE": url}).start()
    assert ask(node.connect("resp"), "RPUSH", "q", 1) == b":1\r\n"
    assert list(client.info("keyspace")) == ["db2"]


def test_prefixes_keep_stores_apart(engine, start_saker):
    one, other = (start_saker(store=f"{engine.url}?prefix={prefix}") for prefix in "ab")
    ask(one.connect("resp"), "RPUSH", "q", 1)
    assert (contents(one, "q"), contents(other, "q")) == ([b"1"], [])
    assert {key[:2] for key in admin(engine).execute_command("KEYS", "*")} == {"a:", "b:"}


def test_databases_keep_stores_apart_though_they_share_channels(engine, start_saker):
    owners = [start_saker(store=f"{engine.url}/{database}") for database in (1, 2)]
    for database, owner in enumerate(owners, 1):
        ask(start_saker(store=owner.store).connect("resp"), "RPUSH", "q", database)
    assert [contents(owner, "q") for owner in owners] == [[b"1"], [b"2"]]


def test_tls_checks_the_certificate_and_its_name(start_redis, start_saker, pem):
    port = free_port()
    start_redis(*DURABLE, "--tls-port", port, *tls_options(pem))
    assert "not trusted" in refusal(f"rediss://localhost:{port}?cert={pem}")
    assert "not trusted" in refusal(f"rediss://127.0.0.1:{port}?cert={pem}&ca={pem}")
    body = bytes(range(256)) * 4096
    for _ in "owner", "another node":
        wire = start_saker(store=f"rediss://localhost:{port}?cert={pem}&ca={pem}").connect("resp")
        assert ask(wire, "RPUSH", "q", *[body] * 4) == b":4\r\n"
        assert ask(wire, "LPOP", "q", 4) == resp_command(*[body] * 4)


def test_a_cluster_that_gives_addresses_is_checked_against_the_names_in_the_url(
    start_redis, start_saker, pem
):
    cluster = Cluster(start_redis, replicas=False, pem=pem)
    hosts = ",".join(f"localhost:{port}" for port in cluster.tls_ports[:2])
    url = f"rediss://{hosts}?cert={pem}&ca={pem}&partitions=8"
    assert "not trusted" in refusal(url.replace("localhost", "127.0.0.1"))
    one, other = start_saker(store=url), start_saker(store=url)
    one.connect("resp").send("".join(f"RPUSH q{n} x\r\n" for n in range(50))).expect(":1\r\n" * 50)
    other.connect("resp").send("".join(f"LLEN q{n}\r\n" for n in range(50))).expect(":1\r\n" * 50)
    assert all(admin(server).dbsize() for server in cluster.primaries)
