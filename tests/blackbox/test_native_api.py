"""The native API's surface: paths, parameters, bodies and errors."""

import base64
import re
import subprocess

from harness import ROOT, run_saker
from harness.api import OPENAPI, OPENAPI_FILE, Api, bodies_of, resolve

METHODS = ("get", "put", "post", "patch", "delete")
BINARY = bytes(range(256))


def operations():
    for template, item in OPENAPI["paths"].items():
        path = re.sub(r"\{\w+\}", "1", template)
        yield from ((method.upper(), path, item.get(method)) for method in METHODS)


def test_every_described_operation_works(api):
    queue = api.queue("a/b c")
    queue("PUT")
    queue.post("lines", "1\n2\n3\n4\n5\n6")
    queue.post("batch", {"messages": [{"body": "7"}]})
    queue("DELETE", f"/messages/{queue.put('8')}")
    queue("PATCH", f"/messages/{queue.put('9')}", {"priority": -1})
    queue("GET", f"/messages/{queue.put('10')}")
    queue("PATCH", "/groups/g", {"paused": True})
    queue("GET", "/groups")
    queue("GET", "/count", older_than="1h")
    first, second = queue.lease(2)
    queue.post("extend", receipt=first["receipt"])
    queue.confirm(first)
    queue.release(second)
    queue.fail(queue.lease()[0], "why")
    queue.post("move", to="other")
    api.queue("other").post("redrive", to=queue.name)
    queue("DELETE", f"/redrives/{queue.post('redrive', to='other', rate='1/h').json['id']}")
    queue("GET", "/redrives")
    queue.configure(lease="1m")
    queue("PUT", "/schedules/s", {"every": "1h", "body": "9"})
    for tail in ("", "/messages", "/peek", "/settings", "/schedules", "/schedules/s"):
        queue("GET", tail)
    queue("DELETE", "/schedules/s")
    for action in ("take", "pause", "resume", "expire", "flush"):
        queue.post(action)
    queue("DELETE")
    api("PATCH", "/v1/server", {"mode": "up"})
    stage = api("GET", "/v1/stages").json["stages"][0]
    api("PATCH", "/v1/stages/" + stage["name"], {"concurrency": stage["limits"]["concurrency"]})
    for path in ("/v1/queues", "/v1/settings", "/v1/server", "/healthz", "/readyz", "/metrics"):
        api("GET", path)
    assert api("GET", "/v1/openapi.yaml").body == OPENAPI_FILE.read_bytes()
    assert api.succeeded == {operation["operationId"] for _, _, operation in operations() if operation}


def test_only_described_methods_and_parameters_are_taken(api):
    def names(operation):
        return {resolve(each)["name"] for each in operation.get("parameters", [])}

    native = [row for row in operations() if row[1].startswith("/v1/")]
    every_name = set().union(*(names(operation) for _, _, operation in native if operation))
    for method, path, operation in native:
        if not operation:
            assert api.request(method, path).error == (405, "method_not_allowed")
            continue
        for name in every_name:
            # A bad escape stops the request before it runs.
            cause = api.request(method, f"{path}?{name}=%").cause
            assert ("unknown parameter" not in cause) == (name in names(operation)), (method, path, name)


def test_the_worker_loop_in_the_docs_runs(saker, api, tmp_path):
    queue = api.queue("jobs")
    queue.put("one", "two")
    loop = re.search(r"```sh\n(while .*?)```", (ROOT / "docs/http.md").read_text(), re.DOTALL)[1]
    script = "work() { cat; echo; [ $((++n)) = 3 ] && exit; true; }\n" + loop
    queue.put("last")
    result = subprocess.run(
        ["bash", "-c", script],
        env={"Q": saker.url + queue.path},
        cwd=tmp_path,
        capture_output=True,
        timeout=30,
    )
    assert result.stdout == b"one\ntwo\nlast\n"
    assert queue.depths() == (0, 0, 1)


def test_a_raw_message_comes_back_byte_for_byte(api):
    queue = api.queue("q")
    put = queue.post("messages", BINARY, group="g\r\n1")
    assert put.status == 201
    got = api.queue("missing").post("lease", or_=["also missing", "q"])
    assert got.body == BINARY
    assert [got.headers["Saker-" + name] for name in ("Id", "Deliveries", "Queue", "Group")] == [
        str(put.json["id"]),
        "1",
        "q",
        "g%0D%0A1",
    ]
    assert queue.post("confirm", receipt=got.headers["Saker-Receipt"]).status == 204
    assert queue.post("lease").status == 204
    queue.put(b"")
    assert [queue.post("take").status for _ in range(2)] == [200, 204]


def test_a_batch_keeps_every_field(api):
    queue, encoded = api.queue("q"), base64.b64encode(BINARY).decode()
    attributes = {
        "plain": "☃",
        "typed": {"type": "Number.int", "value": "7"},
        "binary": {"type": "Binary", "value_base64": encoded},
    }
    full = {"body_base64": encoded, "group": "g", "dedupe_key": "k", "attributes": attributes}
    drafts = [full | {"delay_ms": 60_000, "ttl_ms": 90_000}, {"body": 'a\0"b'}, full]
    results = queue.must("POST", "/batch", {"messages": drafts})["results"]
    assert results[2] == results[0] | {"duplicate": True}
    first, second = queue.browse()
    assert first == full | results[0] | {
        "state": "delayed",
        "deliveries": 0,
        "put_at": first["put_at"],
        "until_at": first["put_at"] + 60_000,
        "expires_at": first["put_at"] + 90_000,
    }
    assert (second["id"], second["body"]) == (results[1]["id"], 'a\0"b')
    assert queue.must("POST", "/batch", {"messages": []}) == {"results": []}


def test_a_batch_is_stored_whole_or_not_at_all(api):
    queue = api.queue("q", max_item_size=3, max_items=2)
    assert queue.post("batch", {"messages": [{"body": "ok"}, {"body": "long"}]}).error == (413, "too_large")
    response = queue.post("lines", "a\nb\nc\n")
    assert response.error == (429, "queue_full") and response.headers["Retry-After"]
    assert queue.depths() == (0, 0, 0)


def test_lines_read_as_people_save_them(api):
    queue = api.queue("q")
    assert queue.post("lines", "\ufeffa\r\n\r\n b \n\nc\rd", attribute=["from:a:file"]).json == {"count": 3}
    messages = queue.lease(5)
    assert bodies_of(messages) == ["a", " b ", "c\rd"]
    assert [message["attributes"] for message in messages] == [{"from": "a:file"}] * 3
    assert queue.post("lines", "\n").json == {"count": 0}
    assert queue.post("lines", "x\n" * (2**20 + 1)).error == (413, "too_large")


def test_receipts_in_a_batch_succeed_or_fail_one_by_one(api):
    queue = api.queue("q")
    queue.put("a", "b")
    a, b = (message["receipt"] for message in queue.lease(2))
    results = queue.must("POST", "/confirm", {"receipts": [a, a, b]})["results"]
    assert [result["ok"] for result in results] == [True, False, True]
    assert results[1]["error"]["code"] == "no_such_message"


def test_browsing_pages_through_every_state(api):
    queue = api.queue("q")
    queue.put("leased", "ready 1")
    queue.put("delayed", delay="1h")
    queue.put("ready 2")
    queue.lease()
    seen, page = [], {"next": 0}
    while page["next"] is not None:
        page = queue.must("GET", "/messages", limit=3, after=page["next"])
        seen += page["messages"]
    assert [message["state"] for message in seen] == ["leased", "ready", "delayed", "ready"]
    assert not any("receipt" in message for message in seen)
    assert bodies_of(queue.browse(state="delayed,leased")) == ["leased", "delayed"]
    assert api.queue("missing").browse() == []


def test_listing_pages_and_filters(api):
    names = {f"job/{n}" for n in range(25)}
    for name in [*names, 'other "☃"']:
        api.queue(name).put("x")
    listed, page = [], {"cursor": "0"}
    while page["cursor"]:
        page = api("GET", "/v1/queues", prefix="job/", limit=10, cursor=page["cursor"]).json
        listed += [queue["name"] for queue in page["queues"]]
    assert sorted(listed) == sorted(names)
    everything = api("GET", "/v1/queues").json
    assert len(everything["queues"]) == everything["totals"]["queues"] == 26


def test_a_typed_duration_needs_its_unit_lest_messages_expire_early(api):
    queue = api.queue("q")
    refusal = queue("PATCH", "/settings", {"settings": {"max_age": "3600"}})
    assert refusal.error == (400, "invalid") and "unit" in refusal.cause
    for given, ms in [("3600s", 3_600_000), (3600, 3600), ("0", 0)]:
        change = {"settings": {"max_age": given}, "labels": {"lease": "30"}}
        assert queue.must("PATCH", "/settings", change)["settings"]["max_age"] == ms


def test_parameters_sent_as_a_body_are_refused_rather_than_ignored(api):
    api.queue("q").put("a")
    for path, body in [("lease", "lease=10m"), ("take", "count=2"), ("redrive?to=r", '{"count":1}')]:
        refusal = api.request("POST", f"/v1/queues/q/{path}", body)
        assert refusal.error == (400, "invalid") and "query" in refusal.cause
    assert api.request("POST", "/v1/queues/q/take", "{}").body == b"a"
    api.queue("q").put("b")
    receipt = api.request("POST", "/v1/queues/q/lease", "{}").headers["Saker-Receipt"]
    assert api.request("POST", f"/v1/queues/q/confirm?receipt={receipt}", "{}").status == 204
    assert '{"settings":{"lease":' in api.request("PATCH", "/v1/queues/q/settings", '{"lease":"2m"}').cause
    assert api.request("GET", "/v1").error == (404, "not_found")


def test_a_bad_batch_names_the_message_at_fault(api):
    refusal = api.request("POST", "/v1/queues/q/batch", '{"messages":[{"body":"a"},{"body":5}]}')
    assert refusal.cause == "messages[1]: body must be a string"


def test_a_listing_is_bounded_and_the_command_line_reads_every_page(api, saker):
    names = [f"q{n:05}" for n in range(10_050)]
    saker.connect("resp").send("".join(f"RPUSH {name} a\r\n" for name in names)).expect(":1\r\n" * len(names))
    page = api.request("GET", "/v1/queues").json
    assert len(page["queues"]) <= 10_000 and page["cursor"]
    table = run_saker("ls", "--url", saker.url).stdout
    assert re.findall(r"^q\d+", table, re.MULTILINE) == names


def test_settings_overlay_the_file_and_survive_a_restart(start_saker):
    saker = start_saker(config="[queue q]\nmax_items = 5\n")
    queue = Api(saker).queue("q")
    change = {"settings": {"max_items": 7, "lease": "2m", "paused": True}, "labels": {"team": "é"}}
    queue.must("PATCH", "/settings", change)
    saker.restart()
    state = queue.must("GET", "/settings")
    assert state["overrides"] == {"max_items": 7, "lease": 120_000, "paused": True}
    assert state["labels"] == {"team": "é"}
    state = queue.must("PATCH", "/settings", {"settings": {"max_items": None}, "labels": {"team": None}})
    assert (state["settings"]["max_items"], state["labels"]) == (5, {})
    assert queue("PUT", "", {"settings": {"lease": 120_000}}).status == 200
    assert queue("PUT", "", {"settings": {"lease": "1m"}}).error == (409, "conflict")


def test_the_servers_mode_bars_puts(api):
    queue = api.queue("q")
    queue.put("before")
    assert api("PATCH", "/v1/server", {"mode": "read_only"}).json["mode"] == "read_only"
    response = queue.post("messages", "x")
    assert response.error == (503, "barred") and response.headers["Retry-After"]
    assert queue.take() == ["before"]


def test_bad_input_is_refused_with_its_cause(api):
    queue = api.queue("q")
    queue.put("kept")

    def batch(**draft):
        return queue.post("batch", {"messages": [draft]})

    for response, cause in [
        (queue.post("lease", wiat="1s"), "did you mean 'wait'"),
        (queue.post("lease", lease="30"), "with a unit"),
        (queue.post("take", wait=["1s", "2s"]), "twice"),
        (queue.post("take", count=0), "from 1 to"),
        (queue.post("take", or_=["x"] * 101), "at most 100"),
        (queue.post("move"), "parameter to"),
        (queue.post("redrive", to=""), "must name"),
        (queue.post("flush", leased="maybe"), "true or false"),
        (queue.post("confirm"), "either"),
        (queue.post("confirm", receipt=b"\xff"), "UTF-8"),
        (queue.post("confirm", receipt="0" * 40), "not a receipt"),
        (queue.post("confirm", {"receipts": [7]}), "not a receipt"),
        (queue.post("messages", "x", attribute="novalue"), "NAME:VALUE"),
        (queue.post("messages", "x", attribute=["a:1", "a:2"]), "twice"),
        (queue.post("messages", "x", group="g" * 257), "256"),
        (queue.post("messages", "x", at="2030-01-31T09:00:00"), "at must be an RFC 3339 time with an offset"),
        (queue.post("messages", "x", at="2020-01-31T09:00:00Z", delay="1s"), "either at or delay"),
        (queue.post("lines", "x", priority=2**32 + 1), "priority must be a whole number from"),
        (queue("GET", "/messages", state="gone"), "ready, delayed and leased"),
        (queue("DELETE", "/messages/first"), "whole number"),
        (queue.post("batch", '{"messages": [}'), "line 1, column 15"),
        (queue.post("batch", "[]"), "must be an object"),
        (queue.post("batch", "[" * 100_000), "nest at most"),
        (batch(body="x", delay=1), "did you mean 'delay_ms'"),
        (batch(body="x", delay_ms=-1), "0 or more"),
        (batch(body="x", at="tomorrow"), "such as 2030-01-31T09:00:00Z"),
        (batch(body="x", at=-1), "at must be"),
        (batch(body="x", priority="high"), "priority must be"),
        (batch(body="x", tenant=True), "needs a group"),
        (batch(body=7), "must be a string"),
        (batch(body="x", body_base64="eA=="), "either"),
        (batch(body_base64="e=A="), "base64"),
        (batch(body="x", attributes={str(n): "" for n in range(101)}), "at most 100"),
        (batch(body="x", attributes={"a": 1}), "must be an object"),
        (queue("PATCH", "/settings", {"settings": {"max_itmes": 1}}), "did you mean 'max_items'"),
        (queue("PATCH", "/settings", {"settings": {"lease": 1.5}}), "whole number"),
        (api("PATCH", "/v1/server", {"mode": "down"}), "read_only"),
    ]:
        assert response.error == (400, "invalid") and cause in response.cause, response
    assert queue.post("batch", '{"messages": [' + "0," * 300_000 + "0]}").error == (413, "too_large")
    assert queue.post("messages", "x" * (2**20 + 1)).error == (413, "too_large")
    assert api.queue("x" * 201).post("messages", "x").error == (400, "bad_queue_name")
    assert api.queue("missing")("GET").error == (404, "no_such_queue")
    assert api.request("POST", "/v1/queues/a/b/take").error == (404, "not_found")
    assert api("PATCH", "/v1/stages/missing", {}).error == (404, "not_found")
    assert queue.take() == ["kept"]


def test_a_setting_of_minus_zero_is_zero(api):
    queue = api.queue("jobs")
    queue.configure(delay="1h")
    queue("PATCH", "/settings", '{"settings": {"delay": -0}}')
    assert queue("GET", "/settings").json["settings"]["delay"] == 0
