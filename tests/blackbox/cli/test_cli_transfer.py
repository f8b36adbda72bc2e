"""`saker export`, and `saker import` of JSON Lines."""

import base64
import http.server
import json
import os
import subprocess
import threading
import time
from datetime import UTC, datetime

import pytest

from harness import BINARY, wait_until
from harness.process import PATIENCE

GOOD = '{"queue":"jobs","body":"a"}\n'


@pytest.fixture
def other(start_saker, cli_for):
    return cli_for(start_saker())


def copy(source, target, *queues):
    return target("import", input=source("export", *queues).stdout)


def test_everything_that_a_put_can_carry_survives(cli, other):
    cli("config", "jobs", "lease=5s", "group_rate=300/m", "delay=1m", "max_item_size=8MiB", "label.owner=é\n")
    cli("config", "empty", "paused=true")
    attributes = {"plain": "é", "typed": {"type": "Binary", "value_base64": "/w=="}}
    drafts = [
        {"body": "leased", "delay_ms": 0},
        {
            "body": "",
            "delay_ms": 0,
            "group": "g",
            "tenant": True,
            "priority": -(2**32),
            "dedupe_key": "k",
            "source": "empty",
            "attributes": attributes,
        },
        {
            "body_base64": base64.b64encode(bytes(range(256))).decode(),
            "delay_ms": 3600_000,
            "ttl_ms": 7200_000,
        },
        {"body_base64": base64.b64encode(bytes(3 << 20)).decode(), "delay_ms": 0},
    ]
    cli.api("POST", "jobs", "/batch", json={"messages": drafts})
    cli.api("POST", "jobs", "/lease?count=1&lease=1h")

    assert copy(cli, other).stdout == "imported 4 messages\n"
    for queue in ("jobs", "empty"):
        assert other.api("GET", queue, "/settings") == cli.api("GET", queue, "/settings")
    before, after = cli.messages("jobs"), other.messages("jobs")
    assert (after[1]["priority"], after[1]["tenant"]) == (-(2**32), True)
    for name in ("body", "body_base64", "priority", "tenant", "group", "dedupe_key", "source", "attributes"):
        assert [message.get(name) for message in after] == [message.get(name) for message in before]
    assert [message["state"] for message in before] == ["leased", "ready", "delayed", "ready"]
    assert [message["state"] for message in after] == ["ready", "ready", "delayed", "ready"]
    for name in ("until_at", "expires_at"):
        assert abs(after[2][name] - before[2][name]) < 2 * PATIENCE * 1000


def test_a_dead_letter_keeps_its_failures_and_its_source(cli, other):
    cli("put", "jobs", "a")
    cli.api("POST", "jobs", "/lease?count=1&lease=0")
    [message] = cli.api("POST", "jobs", "/lease?count=1&wait=20s")["messages"]
    cli.api("POST", "jobs", f"/fail?retry=false&receipt={message['receipt']}", data=b"\xff" * 4096)
    other("import", "-", input=cli("export").stdout)
    [(lapse, failure)], [(same_lapse, cut)] = (
        [m["failures"] for m in each.messages("jobs-dead")] for each in (cli, other)
    )
    assert (same_lapse, cut["at"]) == (lapse, failure["at"]) and failure["reason"].startswith(
        cut["reason"][:1000]
    )
    assert other.api("GET", "jobs")["dead"] == 1


def test_an_import_takes_a_set_time(cli):
    at = int(time.time()) * 1000 + 3600_000
    times = [at, datetime.fromtimestamp(at // 1000, UTC).isoformat(), "1970-01-01T00:00:00Z"]
    cli("import", input="\n".join(json.dumps({"queue": "jobs", "body": "a", "at": each}) for each in times))
    assert [message.get("until_at") for message in cli.messages("jobs")] == [
        pytest.approx(at, abs=50)
    ] * 2 + [None]


def test_the_delay_and_ttl_that_remain_are_exported(cli):
    cli("put", "jobs", "a", "--delay", "1h", "--ttl", "2h")
    wait_until(lambda: json.loads(cli("export").stdout.splitlines()[1])["delay_ms"] < 3600_000 - 20)
    assert 7100_000 < json.loads(cli("export").stdout.splitlines()[1])["ttl_ms"] < 7200_000 - 15


def test_limits_and_fanout_neither_drop_nor_double_messages(cli, other):
    cli.server.connect("memcache").send("get news+old\r\n").read_line()
    cli("config", "child", "subscribe_to=news")
    cli("put", "news", input="a\nb\nc\n")
    cli("get", "child")
    cli("config", "news", "max_items=1", "discard_old_when_full=true")

    copy(cli, other)
    assert [other.bodies(queue) for queue in ("news", "child")] == [[b"a", b"b", b"c"], [b"b", b"c"]]
    other("put", "news", "d")
    assert [other.bodies(queue)[-1] for queue in ("news", "child", "news+old")] == [b"d"] * 3

    line = '{"queue":"news","body":"e"}'
    assert "--fanout" in other("import", input=line, status=1).stderr
    other("import", "--fanout", input=line)
    assert other.bodies("child")[-1] == b"e"


def test_a_subscription_part_way_through_an_import_is_noticed(cli):
    cli("put", "news", "a")
    lines = [
        {"queue": "news", "body": "b"},
        {"queue": "other", "body": "c"},
        {"queue": "news", "body": "d"},
        {"queue": "child", "settings": {"subscribe_to": "news"}},
        {"queue": "news", "body": "e"},
    ]
    said = cli("import", input="\n".join(map(json.dumps, lines)), status=1).stderr
    assert "line 5" in said and "--fanout" in said
    assert (cli.bodies("news"), cli.bodies("child")) == ([b"a", b"b", b"d"], [])


def test_bodies_of_very_different_sizes_come_back_whole_and_in_order(cli, other):
    bodies = [b"%d" % number for number in range(40_000)]
    bodies[25_000:25_008] = [("é東" * 150_000).encode()] * 8
    lines = b"\n".join([*bodies, b""])
    cli("put", "jobs", input=lines, text=False)
    copy(cli, other)
    assert other("get", "jobs", "--all", text=False).stdout == lines


def test_messages_that_share_a_dedupe_key_all_arrive_in_order(cli):
    lines = [
        json.dumps({"queue": "jobs", "body": body, "dedupe_key": key}) for body, key in ("ak", "bk", "cj")
    ]
    assert "stored 1 message without" in cli("import", input="\n".join(lines)).stderr
    assert cli.bodies("jobs") == [b"a", b"b", b"c"]
    assert json.loads(cli("import", "--json", input=lines[2]).stdout) == {"count": 0, "duplicates": 1}


def test_only_the_named_queues_are_exported_and_many_pages_keep_their_order(cli, other):
    numbers = [b"%d" % number for number in range(5000)]
    cli("put", "jobs", input=b"\n".join(numbers), text=False)
    cli("put", "jobs2", "a")
    copy(cli, other, "jobs")
    assert (other.bodies("jobs"), other.bodies("jobs2"), cli.bodies("jobs")) == (numbers, [], numbers)


def test_the_rules_of_groups_survive(cli, other):
    cli.api("PATCH", "jobs", "/groups/a%2F%00%C3%A9", json={"rate": "5/m", "concurrency": 0})
    cli.api("PATCH", "jobs", "/groups/b", json={"rate": "none", "paused": True})
    cli.api("POST", "jobs", "/messages?group=b", data="held")
    copy(cli, other)
    groups = other.api("GET", "jobs", "/groups")["groups"]
    assert [(g["name"], g["ready"], g["rate"], g["concurrency"], g["paused"]) for g in groups] == [
        ("b", 1, "none", None, True),
        ("a/\0é", 0, "5/m", 0, False),
    ]


def test_an_export_from_an_older_server_writes_nothing_and_says_which_program_to_use(cli):
    class WithoutGroups(http.server.BaseHTTPRequestHandler):
        """Passes requests on to the server, but has no route for groups, like 0.1.0."""

        def do_GET(self):
            reply = cli.http.get(cli.server.url + self.path.replace("/groups", "/unknown"), timeout=PATIENCE)
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.content)

    cli("put", "jobs", "a")
    with http.server.HTTPServer(("127.0.0.1", 0), WithoutGroups) as old:
        threading.Thread(target=old.serve_forever, daemon=True).start()
        result = cli("export", "--url", f"http://127.0.0.1:{old.server_port}", status=1)
        old.shutdown()
    assert result.stdout == "" and "older release: export with its own `saker`" in result.stderr


def test_an_export_that_cannot_be_written_fails(cli):
    cli("put", "jobs", "a")
    with open("/dev/full", "w") as full:
        said = cli("export", capture_output=False, stdout=full, stderr=subprocess.PIPE, status=1).stderr
    assert "No space left" in said


def test_a_bad_line_is_named_with_all_before_it_imported_and_nothing_after(cli):
    for line, cause in {
        "hello": "not JSON",
        '{"queue":"jobs",': "one whole line",
        "[]": "expected an object",
        '{"body":"b"}': "queue is missing",
        '{"queue":"a\\u0000b","body":"b"}': "control characters",
        '{"queue":"jobs","bdoy":"b"}': "did you mean 'body'",
        '{"queue":"jobs","body":"b","body":"c"}': "duplicate",
        '{"queue":"jobs","body":1}': "body must be a string",
        '{"queue":"jobs","body_base64":"%"}': "padded base64",
        '{"queue":"jobs","body":"b","ttl_ms":-1}': "0 or more",
        '{"queue":"jobs","body":"b","at":"09:00"}': "at must be milliseconds since 1970, or an RFC 3339",
        '{"queue":"jobs","body":"b","priority":1.5}': "priority must be a whole number",
        '{"queue":"jobs","group":"g"}': "needs a body",
        '{"queue":"jobs","rules":{}}': "rules needs a group",
        '{"queue":"jobs","group":"g","rules":{},"labels":{}}': "without rules",
        '{"queue":"jobs","group":"g","rules":{"rate":5}}': "rate must be",
        '{"queue":"jobs","body":"b","labels":{}}': "without a body",
        '{"queue":"jobs","settings":{"lesae":1}}': "did you mean 'lease'",
        '{"queue":"jobs","body":"b","delay_ms":99999999999}': "366 days",
        json.dumps({"queue": "jobs", "body": "x" * (2 << 20)}): "max_item_size",
        "[" * 100_000: "depth",
    }.items():
        said = cli("import", input=f"{GOOD}\n{GOOD}{line}\n{GOOD}", status=1).stderr
        assert (
            "line 4" in said
            and cause in said
            and "imported 2 messages before that, and nothing after" in said
        )
        assert cli.api("POST", "jobs", "/flush") == {"count": 2}


def test_a_file_reads_the_same_however_it_was_saved(cli):
    text = '{"queue":"jobs","body":"é\\r\\n"}\n' + GOOD
    for saved in (
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\ufeff" + text.replace("\n", "\n\ufeff"),
        "\n" + text.replace("\n", " \n\t\n"),
        text.rstrip(),
    ):
        cli("import", input=saved.encode(), text=False)
        assert cli("get", "jobs", "--all", text=False).stdout == "é\r\n\na\n".encode()
    for encoding in ("utf-16", "utf-16-le", "latin-1"):
        assert b"UTF-8" in cli("import", input=text.encode(encoding), text=False, status=1).stderr


def test_an_import_shows_progress_on_a_terminal(cli):
    importer, terminal = cli.on_terminal("import", stdin=subprocess.PIPE, bufsize=0)
    os.set_blocking(terminal.outer, False)

    def feed_and_look():
        importer.stdin.write(GOOD.encode())
        try:
            return b"Importing" in os.read(terminal.outer, 1000)
        except BlockingIOError:
            return False

    wait_until(feed_and_look)
    importer.stdin.close()
    terminal.expect("\r\x1b[Kimported")


@pytest.mark.plain_build
def test_memory_does_not_grow_with_the_queue(cli, tmp_path):
    (tmp_path / "in").write_text(f'{{"queue":"jobs","body":"{"x" * 500}"}}\n' * 80_000)
    for command in (["import", "in"], ["export"]):
        with open(tmp_path / "out", "w") as out:
            limited = cli.start(f"--data={30 << 20}", BINARY, *command, program="prlimit", stdout=out)
        assert limited.wait(PATIENCE) == 0, cli.read("said")
    assert (tmp_path / "out").stat().st_size > 40_000_000
    for name in ("in", "out"):
        (tmp_path / name).unlink()
