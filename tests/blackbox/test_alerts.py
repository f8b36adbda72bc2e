"""Each of the manual's alerts fires when it should. Every test also holds all the others to silence."""

import re
import signal
from pathlib import Path

import pytest
import requests

from harness import resp_command, run_saker, wait_until
from harness.alerts import RULES, Watch
from harness.api import Api
from harness.nodes import is_ready, wait_until_ready
from harness.probes import metric, movable_clocks, preload

pytestmark = [pytest.mark.local_store, pytest.mark.plain_build]
SMALL = "--memory", "2MiB", "--segment-size", "512KiB"
NEVER_SLOW = "--sync", "none"  # For tests that commit every minute, however busy this machine's disk is.


@pytest.fixture
def aging(start_saker, tmp_path):
    """A server, and a function that moves its clocks on by a minute."""
    env, pass_a_minute = movable_clocks(tmp_path)
    return start_saker("--request-timeout", "1d", *NEVER_SLOW, env=env), pass_a_minute


def test_every_alert_is_tested_here():
    tested = set(re.findall(r'"(Saker\w+)[:"]', Path(__file__).read_text()))
    assert tested == set(re.findall(r"alert: (\w+)", RULES))


def test_a_server_is_down_unless_it_only_restarts(saker):
    watch = Watch(saker)
    watch.minutes(2)
    saker.stop()
    watch.minutes(1)
    saker.start()
    watch.minutes(2)
    saker.kill()
    watch.minutes(1)
    watch.minutes(3, "SakerDown")
    saker.start()
    watch.minutes(2)
    watch.verify()


def test_a_node_without_its_engine_is_down(engine, start_saker):
    node = start_saker(store=f"{engine.url}?timeout=200ms")
    watch = Watch(node)
    watch.minutes(2)
    engine.stop()
    wait_until(lambda: not is_ready(node), "the node to notice")
    watch.minutes(1)
    watch.minutes(1, "SakerDown")
    engine.start()
    wait_until_ready(node)
    watch.minutes(1)
    watch.verify()


def test_a_disk_is_full_until_there_is_space(start_saker, tmp_path):
    saker = start_saker(*SMALL, env=preload("full_disk", tmp_path))
    watch, queue = Watch(saker), Api(saker).queue("jobs")
    watch.minutes(2)
    (saker.folder / "disk-full").touch()
    assert any(queue.post("messages", "x" * 100_000).status == 507 for _ in range(200))
    watch.minutes(2, "SakerDiskFull")
    (saker.folder / "disk-full").unlink()
    wait_until(lambda: not metric(saker, "disk_full") and queue.post("messages", "x").status == 201, "space")
    watch.minutes(2)
    watch.verify()


def test_damage_fires_but_a_crash_does_not(start_saker):
    saker = start_saker(*SMALL)
    watch, queue = Watch(saker), Api(saker).queue("jobs")
    queue.put("to be damaged", *["x" * 100_000] * 12)
    saker.restart()
    watch.minutes(2)
    saker.stop()
    [segment] = [path for path in saker.data.glob("*.log") if b"to be damaged" in path.read_bytes()]
    segment.write_bytes(segment.read_bytes().replace(b"to be damaged", b"to be dxmaged"))
    saker.start()
    assert "to be damaged" not in queue.take()
    watch.minutes(2, "SakerDamage")
    watch.verify()


def test_only_a_queue_whose_ready_messages_wait_is_stuck(aging):
    saker, pass_a_minute = aging
    watch, api = Watch(saker), Api(saker)
    busy, later = api.queue("busy"), api.queue("later")
    busy.put("a", "b")
    later.put("due in the 20th minute", delay="1170s")
    api.queue("paused", paused=True).put("a")
    api.queue("brief", max_age="30s", move_expired_to="expired").put("a")
    api.queue("long").put("a")
    api.queue("long").lease(lease="2h")

    def work():
        pass_a_minute()
        busy.put("c")
        busy.take(1)

    watch.minutes(3, each=work)
    api.queue("new").put("a")
    watch.minutes(14, each=work)
    watch.minutes(5, "SakerQueueStuck:new", each=work)
    api.queue("new").take()
    watch.minutes(7, each=work)
    assert later.take() == ["due in the 20th minute"]
    watch.minutes(2, each=work)
    watch.verify()


def test_dead_letters_fire_from_a_new_queues_first_until_they_are_dealt_with(aging):
    saker, pass_a_minute = aging
    watch, api = Watch(saker), Api(saker)
    retried = api.queue("retried", max_deliveries=2)
    retried.put("a")
    retried.release(retried.lease()[0])
    retried.confirm(retried.lease()[0])
    watch.minutes(2, each=pass_a_minute)

    api.queue("worked").put("a")
    run_saker("work", "worked", "--tries", "1", "--until-empty", "--url", saker.url, "--", "false")
    limited = api.queue("limited", max_deliveries=1, dead_letter_queue="graveyard")
    limited.put("a")
    limited.release(limited.lease()[0])
    both = "SakerDeadLetters:worked", "SakerDeadLetters:limited"
    watch.minutes(20, *both, each=pass_a_minute)  # Old enough to be stuck, were they not dead.
    saker.restart()
    watch.minutes(2, *both, each=pass_a_minute)

    api.queue("graveyard").must("POST", "/redrive")
    watch.minutes(2, "SakerDeadLetters:worked", each=pass_a_minute)
    api.queue("worked-dead").must("POST", "/flush")
    watch.minutes(2, each=pass_a_minute)
    watch.verify()


def test_syncs_that_stay_slow_fire_but_one_slow_sync_does_not(start_saker, tmp_path):
    saker = start_saker("--segment-size", "512KiB", env=preload("slow_disk", tmp_path))
    watch, queue = Watch(saker), Api(saker).queue("jobs")

    def put_slowly():
        (saker.folder / "sync-ms").write_text("120")
        queue.put("a")
        (saker.folder / "sync-ms").unlink()

    watch.minutes(2)
    watch.minutes(1, each=put_slowly)
    watch.minutes(15)
    watch.minutes(10, each=put_slowly)
    watch.minutes(1, "SakerSlowSyncs", each=put_slowly)
    watch.minutes(4, "SakerSlowSyncs")
    watch.minutes(2)
    watch.verify()


def test_lasting_overload_fires_but_one_burst_does_not(start_saker):
    saker = start_saker("--max-pending-puts", "64KiB", *NEVER_SLOW)
    requests.patch(f"{saker.url}/v1/stages/admission", json={"queue_limit": 1}).raise_for_status()
    watch, producers = Watch(saker), [saker.connect("resp") for _ in range(5)]

    def put_all_at_once():
        """Returns how many have been refused so far. The server tries each again by itself."""
        saker.signal(signal.SIGSTOP)
        for producer in producers:
            producer.send(resp_command("RPUSH", "jobs", *"x" * 300))
        saker.signal(signal.SIGCONT)
        assert all(producer.read_line().startswith(b":") for producer in producers)
        return metric(saker, 'stage_refused_total{stage="admission"}')

    def flood():
        before = metric(saker, 'stage_refused_total{stage="admission"}')
        wait_until(lambda: put_all_at_once() > before, "a refusal")

    watch.minutes(2)
    watch.minutes(1, each=flood)
    watch.minutes(15)
    watch.minutes(10, each=flood)
    watch.minutes(1, "SakerOverloaded", each=flood)
    watch.minutes(4, "SakerOverloaded")
    watch.minutes(2)
    watch.verify()


def test_connections_that_stay_near_the_limit_fire(start_saker):
    saker = start_saker("--max-connections", "40")
    watch = Watch(saker)

    def connect(count):
        return [saker.connect("resp").send("PING\r\n").expect("+PONG\r\n") for _ in range(count)]

    connect(30)
    watch.minutes(7)
    extra = connect(6)
    watch.minutes(5)
    watch.minutes(2, "SakerNearConnectionLimit")
    for wire in extra:
        wire.hang_up()
    watch.minutes(2)
    watch.verify()
