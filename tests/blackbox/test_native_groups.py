"""Rescheduling a message, and listing, ruling and flushing groups, through the native API."""

import time
from urllib.parse import quote

from harness.api import bodies_of

NO_RULES = {"rate": None, "concurrency": None, "paused": False}


def set_rules(queue, group, **rules):
    return queue.must("PATCH", "/groups/" + quote(group, safe=""), rules)


def counts(queue, **params):
    groups = queue.must("GET", "/groups", **params)["groups"]
    return [(group["name"], group["ready"], group["delayed"], group["leased"]) for group in groups]


def test_a_waiting_message_is_rescheduled_and_keeps_its_id(saker, api):
    queue = api.queue("jobs")
    first, second, third = queue.put("a"), queue.put("b", delay="1h"), queue.put("c", priority=3)
    at = int(time.time() * 1000) + 3600_000
    assert queue.must("PATCH", f"/messages/{first}", {"at": at}) == {"id": first}
    queue.must("PATCH", f"/messages/{second}", {"delay_ms": 0, "priority": 5})
    queue.must("PATCH", f"/messages/{third}", {"delay_ms": 3600_000})
    saker.restart()
    shown = queue.browse()
    assert [(m["id"], m["state"], m.get("priority", 0)) for m in shown] == [
        (first, "delayed", 0),
        (second, "ready", 5),
        (third, "delayed", 3),
    ]
    assert abs(shown[0]["until_at"] - at) < 1000
    for each in (first, third):
        queue.must("PATCH", f"/messages/{each}", {"at": "2001-01-01T00:00:00+01:00"})
    assert bodies_of(queue.lease(3)) == ["b", "c", "a"]
    assert queue("PATCH", f"/messages/{first}", {"priority": 1}).error == (409, "conflict")
    assert queue("PATCH", f"/messages/{third + 1}", {"priority": 1}).error == (404, "no_such_message")


def test_bad_input_names_the_field_and_changes_nothing(api):
    queue = api.queue("jobs")
    message = f"/messages/{queue.put('a', group='g')}"
    before = queue.browse()
    for path, body, cause in [
        (message, {}, '{"delay_ms": 5000}'),
        (message, {"at": "tomorrow"}, "at must be milliseconds since 1970, or an RFC 3339"),
        (message, {"at": "2999-01-01T00:00:00Z", "priority": 1}, "at is at most 366 days away"),
        (message, {"at": 5, "delay_ms": 0}, "either at or delay_ms"),
        (message, {"delay_ms": "5s"}, "delay_ms must be a whole number, 0 or more, such as 5000"),
        (message, {"delay_ms": 1 << 50}, "delay_ms must be at most 366 days"),
        (message, {"priority": 1 << 40}, "priority must be a whole number"),
        (message, {"priorty": 1}, "did you mean 'priority'"),
        ("/messages/x", {"priority": 1}, "id is a whole number"),
        ("/groups/g", {"rate": 5, "paused": True}, 'rate must be null, or a rate such as "50/s"'),
        ("/groups/g", {"rate": "5 a second"}, 'rate must be null, or a rate such as "50/s"'),
        ("/groups/g", {"rate": "1000001/s"}, "rate must be at most 1000000/s"),
        ("/groups/g", {"concurrency": -1}, "concurrency must be null, or a whole number such as 4"),
        ("/groups/g", {"concurrency": 1 << 31}, "concurrency must be from 0 to"),
        ("/groups/g", {"paused": "yes"}, "paused must be true, false or null"),
        ("/groups/" + "g" * 257, {"paused": True}, "1 to 256 bytes"),
        ("/groups/%FF", {"paused": True}, "UTF-8"),
    ]:
        response = queue("PATCH", path, body)
        assert response.status == 400 and cause in response.cause, (body, response)
    assert "group must be a name" in queue.post("flush", group="").cause
    assert "cursor must be" in queue("GET", "/groups", cursor="7").cause
    assert api.queue("none")("GET", "/groups").error == (404, "no_such_queue")
    assert (queue.browse(), counts(queue, own_rules="true")) == (before, [])


def test_a_groups_rules_are_stored_and_null_undoes_them(saker, api):
    queue, name = api.queue("jobs"), "é/x y"
    assert set_rules(queue, name, paused=True) == NO_RULES | {"name": name, "paused": True}
    set_rules(queue, name, concurrency=2)
    assert set_rules(queue, "slow", rate="60/h", concurrency=0)["rate"] == "1/m"
    saker.restart()
    queue.put("a", "b", "c", group=name)
    queue.put("s1", "s2", group="slow")
    assert bodies_of(queue.lease(9)) == ["s1"]
    assert set_rules(queue, name, paused=None) == NO_RULES | {"name": name, "concurrency": 2}
    assert bodies_of(queue.lease(9)) == ["a", "b"]
    queue.configure(group_rate="1/h")
    assert set_rules(queue, "slow", rate="none")["rate"] == "none"
    assert bodies_of(queue.lease(9)) == ["s2"]
    assert set_rules(queue, "slow", rate=None, concurrency=None) == NO_RULES | {"name": "slow"}
    assert counts(queue, own_rules="true") == [(name, 1, 0, 2)]


def test_groups_are_listed_deepest_first_and_flushed_one_at_a_time(api):
    queue = api.queue("jobs")
    queue.put("1", "2", "3", group="a")
    queue.put("4", group="a", delay="1h")
    queue.post("batch", {"messages": [{"body": "t", "group": "b", "tenant": True}] * 3})
    queue.put("plain")
    set_rules(queue, "idle", paused=True)
    queue.lease()
    assert counts(queue) == [("b", 3, 0, 0), ("a", 2, 1, 1), ("idle", 0, 0, 0)]
    cursor = queue.must("GET", "/groups", limit=2)["cursor"]
    assert queue.must("GET", "/groups", limit=2, cursor=cursor)["cursor"] is None
    assert counts(queue, limit=2, cursor=cursor) == [("idle", 0, 0, 0)]
    assert queue.must("POST", "/flush", group="a") == {"count": 3}
    assert counts(queue, limit=1) == [("b", 3, 0, 0)]
    assert queue.must("POST", "/flush", group="b") == {"count": 3}
    assert bodies_of(queue.browse()) == ["1", "plain"]
    assert queue.must("POST", "/flush", group="a", leased="true") == {"count": 1}
    assert bodies_of(queue.browse()) == ["plain"]


def test_a_listing_counts_200_000_groups_and_refuses_more(api):
    queue = api.queue("jobs")
    for start in range(0, 200_000, 10_000):
        drafts = ",".join(f'{{"body":"","group":"{n}"}}' for n in range(start, start + 10_000))
        assert api.request("POST", queue.path + "/batch", f'{{"messages":[{drafts}]}}').status == 200
    queue.put("", group="199999")
    assert counts(queue, limit=1) == [("199999", 2, 0, 0)]
    queue.put("", group="more")
    refusal = queue("GET", "/groups")
    assert refusal.error == (413, "too_large") and "200,000 groups" in refusal.cause
    set_rules(queue, "more", paused=True)
    assert counts(queue, own_rules="true") == [("more", 1, 0, 0)]
