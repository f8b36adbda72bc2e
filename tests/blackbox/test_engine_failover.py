"""No acknowledged change is lost when a replica takes the primary's place, under load."""

import signal

import pytest

from harness import wait_until
from harness.engines import Sentinel, admin, is_primary, sentinel_url, start_replica, start_sentinels
from harness.ledger import Load
from harness.nodes import is_ready, owner_among
from harness.probes import metric

pytestmark = pytest.mark.local_store


def order_failover(sentinel):
    assert sentinel.ask("FAILOVER") == "OK"


def nodes_polling(sentinel):
    return admin(sentinel).execute_command("CLIENT", "LIST").count("cmd=sentinel|")


def finish_on_a_replica(load, primary, replicas):
    """An owner can mend from memory what it wrongly acknowledged on the old primary. So both are killed as
    soon as anything has been acknowledged after the promotion. Gives a node that is left."""
    load.wait_until(lambda: any(map(is_primary, replicas)), "a replica to be promoted")
    load.wait_for_progress()
    owner = owner_among(load.nodes)
    assert metric(owner, "disk_damaged_total") == 0
    owner.kill()
    if primary.running:
        primary.kill()
    load.wait_for_progress()
    return next(node for node in load.nodes if node.running)


@pytest.mark.parametrize("fault", ["crash", pytest.param("planned", marks=pytest.mark.threads)])
def test_a_failover_behind_sentinel(engine, launch, start_redis, start_saker, fault):
    replica = start_replica(start_redis, engine)
    sentinels = [launch(Sentinel, engine), *start_sentinels(launch, engine, 2)]  # The first never runs.
    with Load([start_saker(store=sentinel_url(sentinels)) for _ in range(2)]).running() as load:
        engine.kill() if fault == "crash" else order_failover(sentinels[1])
        survivor = finish_on_a_replica(load, engine, [replica])
    load.drain(survivor)


def test_a_planned_failover_while_one_of_three_sentinels_hangs(engine, launch, start_redis, start_saker):
    replica = start_replica(start_redis, engine)
    sentinels = start_sentinels(launch, engine, 3)
    with Load([start_saker(store=sentinel_url(sentinels)) for _ in range(2)]).running() as load:
        hung, other, _ = sorted(sentinels, key=nodes_polling, reverse=True)
        hung.signal(signal.SIGSTOP)
        order_failover(other)
        survivor = finish_on_a_replica(load, engine, [replica])
    load.drain(survivor)


def test_a_planned_failover_with_two_replicas_when_one_is_asked_for(engine, launch, start_redis, start_saker):
    replicas = [start_replica(start_redis, engine) for _ in range(2)]
    sentinels = start_sentinels(launch, engine, 1)
    with Load(
        [start_saker(store=f"{sentinel_url(sentinels)}&replicas=1") for _ in range(2)]
    ).running() as load:
        order_failover(sentinels[0])
        survivor = finish_on_a_replica(load, engine, replicas)
    load.drain(survivor)


def test_a_primary_that_wakes_up_replaced(engine, launch, start_redis, start_saker):
    replica = start_replica(start_redis, engine)
    sentinels = start_sentinels(launch, engine, 1)
    with Load([start_saker(store=sentinel_url(sentinels)) for _ in range(2)]).running() as load:
        engine.signal(signal.SIGSTOP)
        load.wait_until(lambda: is_primary(replica), "the replica to be promoted")
        engine.signal(signal.SIGCONT)
        survivor = finish_on_a_replica(load, engine, [replica])
    load.drain(survivor)


@pytest.mark.soak
def test_planned_failovers_back_and_forth(engine, launch, start_redis, start_saker):
    servers = [engine, start_replica(start_redis, engine)]
    [sentinel] = start_sentinels(launch, engine, 1)

    def can_promote(server):
        flags = [dict(zip(each[::2], each[1::2], strict=True)) for each in sentinel.ask("REPLICAS")]
        return [(each["port"], each["master-link-status"]) for each in flags] == [(str(server.port), "ok")]

    with Load([start_saker(store=sentinel_url([sentinel])) for _ in range(2)]).running() as load:
        for old, new in [servers, servers[::-1]] * 2:
            order_failover(sentinel)
            load.wait_until(lambda: is_primary(new) and not is_primary(old), "the roles to swap")  # noqa: B023
            load.wait_until(lambda: can_promote(old), "Sentinel to see the new replica")  # noqa: B023
            load.wait_for_progress()
    load.drain(load.nodes[0])


@pytest.mark.parametrize("cut", ["closed", "silent"])
def test_nodes_cut_off_with_their_primary_acknowledge_nothing(
    engine, start_redis, start_proxy, start_saker, cut
):
    link = start_proxy(engine)
    replica = start_replica(start_redis, engine, via=link)
    nodes = [start_saker(store=f"{engine.url}?timeout=2s") for _ in range(2)]
    with Load(nodes).running() as load:
        if cut == "closed":
            link.close()
        else:
            link.is_silent = True
        admin(replica).execute_command("REPLICAOF", "NO", "ONE")
        # A node that only waited a while for the replica would be serving again before this ends.
        for _ in range(2):
            before = load.refusals.copy()
            load.wait_until(lambda: all(load.refusals[n] > before[n] + 3 for n in nodes), "refusals")  # noqa: B023
        wait_until(lambda: not any(map(is_ready, nodes)), "the nodes to say that they cannot serve")
        for node in nodes:
            node.kill()
    load.drain(start_saker(store=f"{replica.url}?replicas=0"))
