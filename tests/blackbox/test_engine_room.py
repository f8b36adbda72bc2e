"""How much of the engine's memory a store takes, and what happens when there is no more."""

import pytest
import requests

from harness import resp_command, wait_until
from harness.engines import admin
from harness.nodes import owner_among
from harness.resp import ask

pytestmark = pytest.mark.local_store
MIB = 1 << 20


def used_memory(server):
    return admin(server).info("memory")["used_memory"]


@pytest.mark.parametrize("partitions", [1, 64])
def test_an_empty_store_takes_little(engine, start_saker, partitions):
    wire = start_saker(store=f"{engine.url}?partitions={partitions}").connect("resp")
    wire.send("RPUSH q x\r\nLPOP q\r\n").expect(":1\r\n$1\r\nx\r\n")
    assert used_memory(engine) < 16 * MIB


@pytest.mark.parametrize(
    ("rounds", "kept_size"), [(160, 32_000), pytest.param(500, MIB, marks=pytest.mark.plain_build)]
)
def test_a_busy_store_settles_below_twice_its_live_data_and_a_margin(
    redis_server, start_saker, rounds, kept_size
):
    """Every segment holds something that stays, a little or over half, so only compaction can free any."""
    node = start_saker("--sync", "none", store=redis_server.url)
    wire, passing, kept = node.connect("resp"), [b"x" * (MIB // 10)] * 8, []
    for round_number in range(rounds):
        kept.append(b"%04d" % round_number * (kept_size // 4))
        wire.send(resp_command("RPUSH", "passing", *passing) + resp_command("RPUSH", "kept", kept[-1]))
        wire.send("LPOP passing 8\r\n").expect(b":8\r\n:%d\r\n" % len(kept) + resp_command(*passing))
    bound = 2 * sum(map(len, kept)) + 64 * MIB
    wait_until(lambda: used_memory(redis_server) < bound, "the engine's memory to be given back")
    wire = node.restart().connect("resp")
    for body in kept:
        wire.send("LPOP kept\r\n").expect(b"$%d\r\n%s\r\n" % (len(body), body))


def test_deleted_queues_give_their_room_back(redis_server, start_saker):
    node = start_saker("--sync", "none", store=redis_server.url)
    wire = node.connect("resp")
    for _ in range(10):
        ask(wire, "RPUSH", "q", *[b"x" * (MIB // 2)] * 20)
    assert used_memory(redis_server) > 100 * MIB
    requests.delete(f"{node.url}/v1/queues/q").raise_for_status()
    wait_until(lambda: used_memory(redis_server) < 16 * MIB, "the engine's memory to be given back")


@pytest.mark.parametrize("owner_dies", [False, True], ids=["same owner", "new owner"])
def test_a_full_engine_refuses_puts_and_drains(engine, start_saker, owner_dies):
    admin(engine).execute_command("CONFIG", "SET", "maxmemory", "16mb")
    owner, other = start_saker(store=engine.url), start_saker(store=engine.url)
    wire, body, stored = other.connect("resp"), b"x" * 100_000, 0
    while (reply := ask(wire, "RPUSH", "q", body)).startswith(b":"):
        stored += 1
        assert stored * len(body) < 20 * MIB, "maxmemory was passed by far"
    assert b"maxmemory" in reply and stored * len(body) > 4 * MIB
    assert requests.post(f"{other.url}/v1/queues/q/messages", body).status_code == 507
    if owner_dies:
        owner.kill()
        assert owner_among([other]) is other
    for _ in range(stored):
        assert ask(wire, "LPOP", "q").startswith(b"$100000")
    wait_until(lambda: ask(wire, "RPUSH", "q", body) == b":1\r\n", "puts to resume")
