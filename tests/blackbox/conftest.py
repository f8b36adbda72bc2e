"""Fixtures that start real servers, and check at the end of each test that they stop cleanly."""

import contextlib
import itertools
import secrets
import shutil

import pytest

pytest.register_assert_rewrite("harness")

from harness import RedisServer, Saker  # noqa: E402
from harness.api import Api  # noqa: E402
from harness.engines import QUICK_SYNC, Cluster, LossyProxy, admin  # noqa: E402
from harness.process import release_ports  # noqa: E402
from harness.redis_server import DURABLE  # noqa: E402
from harness.server import ForwardingSaker  # noqa: E402

STORES = {
    "local": "its own journal",
    "owner": "an engine, whose journal it owns",
    "forwarder": "an engine, whose journal another node owns",
    "cluster": "a Cluster, whose journal another node owns",
}


def pytest_addoption(parser):
    stores = "; ".join(f"{name}: {meaning}" for name, meaning in STORES.items())
    parser.addoption("--store", choices=STORES, default="local", help=f"where saker keeps queues. {stores}")
    parser.addoption("--threads", type=int, help="saker's workers, wherever a test does not choose")
    parser.addoption("--soak", action="store_true", default=False, help="also run the tests marked soak")
    parser.addoption("--soak-minutes", type=float, default=20, help="the length of the mixed soak")
    parser.addoption("--current-clients", action="store_true", default=False, help="also run those tests")


def pytest_collection_modifyitems(config, items):
    unwanted = {
        "local_store": config.getoption("store") != "local",
        "soak": not config.getoption("soak"),
        "current_clients": not config.getoption("current_clients"),
    }
    left_out = [item for item in items if any(unwanted.get(mark.name) for mark in item.iter_markers())]
    if config.getoption("store") != "local":
        left_out += [item for item in items if "make_saker" not in item.fixturenames and item not in left_out]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    for item in items:
        if item.get_closest_marker("soak"):
            item.add_marker(pytest.mark.timeout(0))


def launcher(parent, cleanup):
    numbers = itertools.count(1)

    def make(kind, *args, **options):
        server = kind(parent / f"{kind.__name__.lower()}{next(numbers)}", *args, **options)
        # Journals are large, and pytest keeps the folders of several runs. Logs stay.
        for journal in "data", "appendonlydir":
            cleanup.callback(shutil.rmtree, server.folder / journal, ignore_errors=True)
        cleanup.callback(server.finish)
        return server

    return make


@pytest.fixture
def cleanup():
    """Ends what a test has started, the latest first."""
    with contextlib.ExitStack() as stack:
        stack.callback(release_ports)
        yield stack


@pytest.fixture
def launch(tmp_path, cleanup):
    """launch(Class, ...) makes a server in a new folder, and finishes it after the test."""
    return launcher(tmp_path, cleanup)


@pytest.fixture
def start_redis(launch):
    """start_redis(*args) gives a running RedisServer."""
    return lambda *args: launch(RedisServer, args).start()


@pytest.fixture
def redis_server(start_redis):
    return start_redis()


@pytest.fixture
def engine(start_redis):
    """A RedisServer that is fit to be a store."""
    return start_redis(*DURABLE, *QUICK_SYNC)


@pytest.fixture
def start_proxy(cleanup):
    """start_proxy(server) gives a LossyProxy in front of it."""
    return lambda server: cleanup.enter_context(contextlib.closing(LossyProxy(server)))


@pytest.fixture(scope="session")
def shared_engine(tmp_path_factory, pytestconfig):
    """What --store asks for, as a URL and its servers. One process's tests share it, which is quicker."""
    with contextlib.ExitStack() as stack:
        make = launcher(tmp_path_factory.mktemp("engine"), stack)
        if pytestconfig.getoption("store") == "cluster":
            cluster = Cluster(lambda *args: make(RedisServer, args).start(), replicas=False)
            yield cluster.url, cluster.servers
        else:
            server = make(RedisServer, DURABLE).start()
            yield server.url, [server]


@pytest.fixture
def new_store(pytestconfig, request):
    """new_store() gives the URL of an empty store on the shared engine, or None if --store is local."""
    if pytestconfig.getoption("store") == "local":
        return lambda: None
    url, servers = request.getfixturevalue("shared_engine")
    for server in servers:
        admin(server).execute_command("FLUSHALL")
    return lambda: f"{url}?prefix={secrets.token_hex(4)}"


@pytest.fixture
def make_saker(new_store, launch, pytestconfig, request):
    """make_saker(*args, config=TEXT, env=DICT, store=URL) gives a Saker that has not been started."""

    def make(*args, store=None, **options):
        forwards = store is None and pytestconfig.getoption("store") in ("forwarder", "cluster")
        # On a small machine the default is one worker.
        threads = pytestconfig.getoption("threads") or (request.node.get_closest_marker("threads") and 3)
        if threads:
            options["env"] = {"SAKER_THREADS": str(threads)} | (options.get("env") or {})
        return launch(ForwardingSaker if forwards else Saker, args, store=store or new_store(), **options)

    return make


@pytest.fixture
def start_saker(make_saker):
    """As make_saker, and it is running."""
    return lambda *args, **options: make_saker(*args, **options).start()


@pytest.fixture
def saker(start_saker):
    """A running Saker with default settings."""
    return start_saker()


@pytest.fixture
def api(saker):
    return Api(saker)
