"""Recurring puts through the native API. tests/store/test_schedules.c has the rules about time."""

import itertools
import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from harness import wait_until
from harness.api import Api
from harness.nodes import owner_among

ZONES = "/usr/share/zoneinfo"
STATE = {"name", "last_at", "last_id", "next_at"}


def tick_of(message):
    return round(datetime.fromisoformat(message["attributes"]["saker.scheduled_for"]).timestamp() * 1000)


def expect_each_tick_once(queue, period):
    """Ticks may be missing where the server was down, but the schedule's last is the queue's last."""
    last = queue.must("GET", "/schedules/s")
    queue.must("DELETE", "/schedules/s")
    ticks = [tick_of(message) for message in queue.browse(limit=10000)]
    assert last["last_at"] in ticks
    assert all(b > a and (b - a) % period == 0 for a, b in itertools.pairwise(ticks)), ticks


def wait_for_a_tick(queue):
    before = queue.depths()[0]
    wait_until(lambda: queue.depths()[0] > before, "a tick")


def test_a_tick_wakes_a_consumer_with_the_whole_message(api):
    queue = api.queue("q")
    api.queue("origin", max_items=0)
    draft = {"body_base64": "/wA=", "group": "g", "tenant": True, "priority": -7, "source": "origin"}
    draft |= {"dedupe_key": "k"}
    sent = draft | {"every": "200ms", "skip_if_pending": True, "delay_ms": 5, "ttl_ms": 60000}
    sent |= {"attributes": {"team": "billing"}}
    made = queue("PUT", "/schedules/a%2Fb", sent)
    assert (made.status, made.json["name"], made.json["last_at"]) == (201, "a/b", None)
    assert {name: value for name, value in made.json.items() if name not in STATE} == sent

    [message] = queue.lease(wait="25s")
    assert message.items() >= draft.items() and message["attributes"]["team"] == "billing"
    assert message["expires_at"] - message["put_at"] == 60000
    assert message["put_at"] >= tick_of(message) >= made.json["next_at"]
    again = queue("PUT", "/schedules/a%2Fb", sent)
    assert (again.status, again.json["last_at"], again.json["last_id"]) == (
        200,
        tick_of(message),
        message["id"],
    )

    queue.must("DELETE", "/schedules/a%2Fb")
    for method in "GET", "DELETE":
        assert queue(method, "/schedules/a%2Fb").error == (404, "no_such_schedule")


def test_the_next_time_is_in_the_zone(api):
    for name in "Asia/Kathmandu", "America/St_Johns", "UTC":
        sent = {"cron": "7 12 * * *", "body": ""} | ({} if name == "UTC" else {"time_zone": name})
        shown = api.queue("q").must("PUT", "/schedules/s", sent)
        assert shown["time_zone"] == name and -60 < shown["next_at"] / 1000 - time.time() <= 25 * 3600
        assert f"{datetime.fromtimestamp(shown['next_at'] / 1000, ZoneInfo(name)):%T}" == "12:07:00"


def test_they_are_listed_in_order_a_page_at_a_time(api):
    queue = api.queue("q")
    assert queue("GET", "/schedules").error == (404, "no_such_queue")
    for name in "dbeac":
        queue.must("PUT", f"/schedules/{name}", {"cron": "@yearly", "body": name})
    pages = [queue.must("GET", "/schedules", limit=2, after=after) for after in ("", "b", "cc", "e")]
    assert [([each["body"] for each in page["schedules"]], page["next"]) for page in pages] == [
        (["a", "b"], "b"),
        (["c", "d"], "d"),
        (["d", "e"], None),
        ([], None),
    ]


def test_bad_input_names_its_field_and_shows_an_example(api):
    queue = api.queue("q")
    cron, zone, every = ("cron", '"0 3 * * *"'), ("time_zone", '"Europe/Berlin"'), ("every", '"90s"')
    for sent, words in [
        *(({"cron": line}, cron) for line in ("0 25 * * *", "daily", "", 5, "0 0 30 2 *", "\0 * * * *")),
        *(({"every": period}, every) for period in ("90", 90, "0", "5ms", "400d", "-1s", "soon")),
        *(({"cron": "@daily", "time_zone": name}, zone) for name in ("Berlin", "", 1, "../zoneinfo/Japan")),
        ({}, cron + every),
        ({"cron": "@daily", "every": "1h"}, cron + every),
        ({"every": "1h", "time_zone": "Japan"}, ["time_zone goes with cron"]),
        ({"every": "1h", "timezone": "Japan"}, ["did you mean 'time_zone'"]),
        ({"every": "1h", "skip_if_pending": "yes"}, ["skip_if_pending"]),
        ({"every": "1h", "priority": 2**40}, ["priority"]),
        ({"every": "1h", "attributes": {"saker.scheduled_for": "x"}}, ["saker.scheduled_for"]),
        ({"every": "1h", "attributes": {str(n): "" for n in range(100)}}, ["99 attributes"]),
    ]:
        response = queue("PUT", "/schedules/s", {"body": "x"} | sent)
        assert response.error == (400, "invalid") and all(word in response.cause for word in words), response
    assert "body" in queue("PUT", "/schedules/s", {"every": "1h"}).cause
    assert "name" in queue("PUT", "/schedules/%0A", {"every": "1h", "body": ""}).cause
    assert queue("GET").status == 404
    queue.configure(max_item_size=3)
    assert queue("PUT", "/schedules/s", {"every": "1h", "body": "four"}).error == (413, "too_large")


def test_a_refused_tick_shows_why(api):
    queue = api.queue("q", max_items=1)
    queue.must("PUT", "/schedules/s", {"every": "100ms", "body": "x"})
    error = wait_until(lambda: queue.must("GET", "/schedules/s").get("error"), "a refusal")
    assert error["code"] == "queue_full"


def test_a_schedule_outlives_its_zone(start_saker, tmp_path):
    (tmp_path / "zones").mkdir()
    zone = shutil.copy(f"{ZONES}/Asia/Kathmandu", tmp_path / "zones/Here")
    saker = start_saker(env={"TZDIR": str(tmp_path / "zones")})
    queue = Api(saker).queue("q")
    before = queue.must("PUT", "/schedules/s", {"cron": "@yearly", "time_zone": "Here", "body": "x"})
    zone.write_bytes(zone.read_bytes()[:3])
    saker.restart()
    after = queue.must("GET", "/schedules/s")
    assert after.pop("error")["code"] == "no_such_zone" and after == before
    shutil.copy(f"{ZONES}/Asia/Tokyo", zone)
    saker.restart()
    assert queue.must("GET", "/schedules/s") == before | {"next_at": before["next_at"] - 195 * 60000}


def test_kills_around_a_tick_repeat_none(saker):
    queue = Api(saker).queue("q")
    queue.must("PUT", "/schedules/s", {"every": "100ms", "body": "x"})
    for offset_ms in range(-2, 6):
        due = queue.must("GET", "/schedules/s")["next_at"]
        time.sleep(max((due + offset_ms) / 1000 - time.time(), 0))
        saker.restart()
        wait_for_a_tick(queue)
    expect_each_tick_once(queue, 100)


@pytest.mark.local_store
def test_a_new_owner_goes_on_with_no_client_to_prompt_it(engine, start_saker):
    nodes = [start_saker(store=engine.url) for _ in range(3)]
    queue = Api(nodes[-1]).queue("q")
    queue.must("PUT", "/schedules/s", {"every": "100ms", "body": "x"})
    nightly = queue.must(
        "PUT", "/schedules/t", {"cron": "@yearly", "time_zone": "Europe/Berlin", "body": "x"}
    )
    for end in "kill", "stop":
        wait_for_a_tick(queue)
        owner = owner_among(nodes)
        nodes.remove(owner)
        getattr(owner, end)()
        wait_until(lambda: any("owned by this node" in node.log for node in nodes), "a new owner")
        time.sleep(1)
        asked_at = time.time() * 1000
        queue = Api(nodes[-1]).queue("q")
        assert any(asked_at - 1000 < message["put_at"] < asked_at for message in queue.browse(limit=10000))
    assert queue.must("GET", "/schedules/t") == nightly
    expect_each_tick_once(queue, 100)


@pytest.mark.local_store
def test_an_owner_that_lacks_the_zone_refuses_it(engine, start_saker, tmp_path):
    owner = start_saker(store=engine.url, env={"TZDIR": str(tmp_path)})
    other = start_saker(store=engine.url)
    assert owner_among([owner, other]) is owner
    response = Api(other).queue("q")(
        "PUT", "/schedules/s", {"cron": "@daily", "time_zone": "Japan", "body": ""}
    )
    assert response.error == (400, "invalid") and "owns the queue" in response.cause
