"""Every command of every protocol against every kind of token."""

import base64
import json
import re
from pathlib import Path

import pytest
import requests
import yaml

from harness import ROOT, resp_command, run_saker
from harness.probes import reload_and_wait

# Each token's rights, and its patterns. All commands below work on the queues q and r.
TOKENS = {
    "root": "all",
    "producer": "produce",
    "consumer": "consume",
    "admin": "admin",
    "tenant": "produce,consume,admin q r*",
    "neighbour": "all other-*",
}
SECRETS = {name: f"secret-of-the-{name}-0123" for name in TOKENS}
TOKEN_FILE = "".join(f"{name} {SECRETS[name]} {rights}\n" for name, rights in TOKENS.items())

ANY_TOKEN = frozenset(TOKENS)
ANYONE = ANY_TOKEN | {None}
INSPECT = ANY_TOKEN - {"neighbour"}
PRODUCE = frozenset({"root", "tenant", "producer"})
CONSUME = frozenset({"root", "tenant", "consumer"})
MANAGE = frozenset({"root", "tenant", "admin"})
READ = CONSUME | MANAGE
OVERSEE = ANY_TOKEN - {"tenant", "neighbour"}
RULE = frozenset({"root", "admin"})

RESP = {
    PRODUCE: ["RPUSH q a", "LPUSH r a", "RPUSHX q a", "LPUSHX r a"],
    CONSUME: [
        *["LPOP q", "RPOP q", "BLPOP q 0.001", "BRPOP q 0.001", "LMPOP 1 q LEFT", "BLMPOP 0.001 1 q LEFT"],
        *["LMOVE q r LEFT RIGHT", "BLMOVE q r LEFT RIGHT 0.001", "RPOPLPUSH q r", "BRPOPLPUSH q r 0.001"],
    ],
    READ: ["LRANGE q 0 -1", "LINDEX q 0", "LREM q 1 a", "LPOS q a", "LTRIM q 0 -1"],
    INSPECT: ["LLEN q", "EXISTS q", "TYPE q"],
    MANAGE: ["DEL q", "UNLINK q"],
    RULE: ["FLUSHDB", "FLUSHALL"],
    ANY_TOKEN: [
        *["KEYS *", "SCAN 0", "DBSIZE", "PING", "ECHO a", "SELECT 0", "CLIENT SETNAME a", "INFO", "TIME"],
        *["CONFIG GET save", "COMMAND COUNT", "MULTI", "EXEC", "DISCARD", "HELLO 2"],
    ],
    ANYONE: ["QUIT", "RESET", "AUTH wrong"],
}

MEMCACHE = {
    PRODUCE: ["set q 0 0 1\r\na"],
    CONSUME: ["get q", "gets q", "get q/open", "get q/close", "get q/abort", "confirm q 1", "monitor q 1 1"],
    READ: ["get q/peek"],
    MANAGE: ["delete q", "flush q", "flush_expired q"],
    RULE: ["flush_all", "flush_all_expired", "reload", "status up"],
    ANY_TOKEN: ["stats", "dump_stats", "dump_config", "status", "version"],
    ANYONE: ["quit", *(f"{verb} q 0 0 1\r\na" for verb in ["add", "replace", "append", "prepend", "cas"])],
}

# Requests that are malformed are turned down before the check, so these are all well formed.
RECEIPT = "{receipt}"
ARN = "arn:aws:sqs:us-east-1:000000000000:q"
TASK_HANDLE = base64.b64encode(json.dumps({"taskId": "a", "sourceArn": ARN}).encode()).decode()
HTTP = {
    PRODUCE: [
        *["POST /v1/queues/q/messages a", "POST /v1/queues/q/lines a"],
        'POST /v1/queues/q/batch {"messages":[{"body":"a"}]}',
        *["GET /put/q?msg=a", "GET /x?name=q&opt=put&msg=a", "GET /?name=q&opt=put&data=a"],
    ],
    CONSUME: [
        *["POST /v1/queues/q/lease", "POST /v1/queues/q/take", "POST /v1/queues/q/move?to=r"],
        *(f"POST /v1/queues/q/{verb}?receipt={RECEIPT}" for verb in ["confirm", "extend", "release", "fail"]),
        *["GET /get/q", "GET /x?name=q&opt=get", "GET /?name=q&opt=get"],
    ],
    READ: [
        *["GET /v1/queues/q/peek", "GET /v1/queues/q/messages", "DELETE /v1/queues/q/messages/1"],
        *["GET /v1/queues/q/messages/1", "GET /v1/queues/q/messages?contains=a"],
        *["GET /v1/queues/q/schedules", "GET /v1/queues/q/schedules/s"],
        *['PATCH /v1/queues/q/messages/1 {"priority":1}', "GET /v1/queues/q/groups"],
        "GET /?name=q&opt=view&pos=1",
    ],
    INSPECT: [
        *[
            "GET /v1/queues/q",
            "GET /v1/queues/q/settings",
            "GET /v1/queues/q/count?older_than=1h",
            "GET /v1/queues/q/redrives",
            "PUT /v1/queues/q",
        ],
        *["GET /?name=q&opt=status", "GET /?name=q&opt=status_json"],
    ],
    MANAGE: [
        *(f"POST /v1/queues/q/{verb}" for verb in ["redrive", "flush", "expire", "pause", "resume"]),
        *[
            'PATCH /v1/queues/q/settings {"settings":{"max_items":99}}',
            'PUT /v1/queues/q {"settings":{"max_items":99}}',
        ],
        *['PUT /v1/queues/q/schedules/s {"every":"1h","body":"a"}', "DELETE /v1/queues/q/schedules/s"],
        *['PATCH /v1/queues/q/groups/g {"paused":true}', "POST /v1/queues/q/flush?group=g"],
        *["POST /v1/queues/q/redrive?rate=1/s", "DELETE /v1/queues/q/redrives/1"],
        *["DELETE /v1/queues/q", "GET /?name=q&opt=reset", "GET /?name=q&opt=maxqueue&num=1000"],
    ],
    OVERSEE: ["GET /v1/stages"],
    RULE: ['PATCH /v1/server {"mode":"up"}', 'PATCH /v1/stages/admission {"queue_limit":99}'],
    ANY_TOKEN: [
        *["GET /v1/queues", "GET /v1/settings", "GET /v1/server", "GET /metrics"],
        "GET /?name=q&opt=synctime&num=1",
    ],
    ANYONE: ["GET /healthz", "GET /readyz", "GET /v1/openapi.yaml"],
}


SQS = {
    PRODUCE: ["SendMessage MessageBody=a", "SendMessageBatch Entry.Id=a Entry.MessageBody=a"],
    CONSUME: [
        *["ReceiveMessage", f"DeleteMessage ReceiptHandle={RECEIPT}"],
        f"ChangeMessageVisibility ReceiptHandle={RECEIPT} VisibilityTimeout=1",
        f"DeleteMessageBatch Entry.Id=a Entry.ReceiptHandle={RECEIPT}",
        f"ChangeMessageVisibilityBatch Entry.Id=a Entry.ReceiptHandle={RECEIPT} Entry.VisibilityTimeout=1",
    ],
    INSPECT: [
        *["GetQueueUrl QueueName=q", "GetQueueAttributes", "ListQueueTags", "ListDeadLetterSourceQueues"],
        *["CreateQueue QueueName=q", f"ListMessageMoveTasks SourceArn={ARN}"],
    ],
    MANAGE: [
        *["SetQueueAttributes Attribute.1.Name=DelaySeconds Attribute.1.Value=0", "PurgeQueue"],
        *["TagQueue Tag.1.Key=a Tag.1.Value=b", "UntagQueue TagKey.1=a", "DeleteQueue"],
        f"StartMessageMoveTask SourceArn={ARN}",
        f"CancelMessageMoveTask TaskHandle={TASK_HANDLE}",
    ],
    ANY_TOKEN: ["ListQueues", "AddPermission", "RemovePermission"],
}


def rows(table):
    return [(command, allowed) for allowed, commands in table.items() for command in commands]


def bearer(name):
    return {"Authorization": f"Bearer {SECRETS[name]}"} if name else {}


def log_in(saker, protocol, name):
    wire = saker.connect(protocol)
    if name and protocol == "resp":
        wire.send(resp_command("AUTH", SECRETS[name])).expect("+OK\r\n")
    elif name:
        wire.send(f"set auth 0 0 {len(SECRETS[name]) + 2}\r\nu {SECRETS[name]}\r\n").expect("STORED\r\n")
    return wire


def resp_refuses(saker, name, command):
    with log_in(saker, "resp", name) as wire:
        return wire.send(resp_command(*command.split())).read_line().startswith((b"-NOAUTH", b"-NOPERM"))


def memcache_refuses(saker, name, command):
    with log_in(saker, "memcache", name) as wire:
        reply = wire.send(f"{command}\r\nquit\r\n").read_to_end()
    return reply.startswith(
        (b"CLIENT_ERROR unauthenticated", b"CLIENT_ERROR authentication", b"SERVER_ERROR")
    )


def http_refuses(saker, name, command):
    method, path, *body = command.split()
    reply = requests.request(method, saker.url + path, data="".join(body), headers=bearer(name))
    assert reply.status_code != 400, reply.text
    return reply.status_code in (401, 403) or reply.text == "HTTPSQS_AUTH_FAILED"


def sqs_refuses(saker, name, command):
    """With Bearer tokens; the tests of SQS itself show that a signature stands for one."""
    action, *pairs = command.split()
    fields = dict(pair.replace("Entry.", f"{action}RequestEntry.1.").split("=", 1) for pair in pairs)
    call(saker, "root", "PUT", "/v1/queues/q")
    fields |= {"Action": action, "QueueUrl": f"{saker.url}/000000000000/q"}
    return call(saker, name, "POST", "/", data=fields).status_code in (401, 403)


def call(saker, name, method, path, **options):
    return requests.request(method, saker.url + path, headers=bearer(name), **options)


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "tokens").write_text(TOKEN_FILE)
    return tmp_path / "tokens"


@pytest.fixture
def guarded(start_saker, token_file):
    saker = start_saker("--token-file", token_file)
    yield saker
    assert "secret-of" not in saker.log


@pytest.mark.parametrize(
    ("table", "refuses"),
    [(RESP, resp_refuses), (MEMCACHE, memcache_refuses), (HTTP, http_refuses), (SQS, sqs_refuses)],
    ids=["resp", "memcache", "http", "sqs"],
)
def test_each_command_is_open_to_just_the_right_tokens(guarded, table, refuses):
    call(guarded, "root", "POST", "/v1/queues/q/messages", data="a")
    receipt = call(guarded, "root", "POST", "/v1/queues/q/lease?count=1").json()["messages"][0]["receipt"]
    wrong = {}
    for command, allowed in rows(table):
        if command.startswith("monitor"):  # It would wait on an empty queue.
            call(guarded, "root", "POST", "/v1/queues/q/messages", data="a")
        let_in = {name for name in ANYONE if not refuses(guarded, name, command.replace(RECEIPT, receipt))}
        if let_in != allowed:
            wrong[command] = let_in ^ allowed
    assert wrong == {}


def test_the_tables_leave_no_command_out(saker):
    listed = saker.connect("resp").send(resp_command("COMMAND", "LIST") + resp_command("QUIT")).read_to_end()
    assert set(re.findall("[a-z]+", listed.decode())) == {row.split()[0].lower() for row, _ in rows(RESP)}

    named = re.findall(r'\{KEYWORD\("(\w+)"\)', (ROOT / "src/protocol/memcache/memcache.c").read_text())
    assert set(named) == {row.split()[0] for row, _ in rows(MEMCACHE)} | {"shutdown"}

    named = re.findall(r'^    \{"(\w+)",', (ROOT / "src/protocol/sqs/sqs.c").read_text(), re.MULTILINE)
    assert set(named) == {row.split()[0] for row, _ in rows(SQS)}

    for path, methods in yaml.safe_load(requests.get(f"{saker.url}/v1/openapi.yaml").text)["paths"].items():
        for method in methods.keys() - {"parameters"}:
            shape = re.compile(rf"{method.upper()} {re.sub('{.*?}', '[^/]+', path)}($|[? ])")
            assert any(shape.match(row) for row, _ in rows(HTTP)), (method, path)


def test_only_a_server_admin_may_shut_down(guarded):
    assert all(memcache_refuses(guarded, name, "shutdown") for name in ANYONE - RULE)
    log_in(guarded, "memcache", "admin").send("shutdown\r\n")
    assert guarded.wait() == 0


def test_a_refused_request_changes_nothing_and_those_around_it_run(guarded):
    wire = log_in(guarded, "resp", "tenant")
    wire.send(b"".join(resp_command("RPUSH", queue, "a") for queue in ["q", "x", "q"]))
    wire.expect_match(":1\r\n-NOPERM [^\n]*\n:2\r\n")
    commands = [["MULTI"], ["RPUSH", "q", "a"], ["RPUSH", "x", "a"], ["EXEC"], ["LLEN", "q"]]
    wire.send(b"".join(resp_command(*words) for words in commands)).expect_match(".*-NOPERM [^\n]*\n:2\r\n")
    assert call(guarded, "root", "GET", "/v1/queues/x").status_code == 404


def test_a_token_cannot_reach_other_queues_through_its_own(guarded):
    for command in ["LMOVE q x LEFT RIGHT", "LMOVE x q LEFT RIGHT", "BLPOP q x 1", "DEL q x"]:
        assert resp_refuses(guarded, "tenant", command)
    for setting in ["subscribe_to", "alias_for", "dead_letter_queue", "MOVE_EXPIRED_TO"]:
        assert http_refuses(
            guarded, "tenant", f'PATCH /v1/queues/q/settings {{"settings":{{"{setting}":"x"}}}}'
        )
    assert http_refuses(guarded, "tenant", 'PATCH /v1/queues/q/settings {"settings":{"alias_for":"r1,x"}}')
    assert http_refuses(guarded, "tenant", "POST /v1/queues/q/redrive?to=x")
    assert http_refuses(
        guarded, "tenant", 'PUT /v1/queues/q/schedules/s {"every":"1h","body":"","source":"x"}'
    )
    assert not http_refuses(
        guarded, "tenant", 'PATCH /v1/queues/q/settings {"settings":{"dead_letter_queue":"r1"}}'
    )


def test_a_pattern_does_not_let_a_token_subscribe_to_another_queue(guarded, token_file):
    token_file.write_text(f"tenant {SECRETS['tenant']} all *-mine")
    assert reload_and_wait(guarded)
    assert memcache_refuses(guarded, "tenant", "get payroll+copy-mine")
    assert not memcache_refuses(guarded, "tenant", "get a-mine+copy-mine")


def test_listings_show_only_a_tokens_own_queues(guarded):
    for queue in ["r-own", "hidden"]:
        call(guarded, "root", "POST", f"/v1/queues/{queue}/messages", data="a")
    listings = [call(guarded, "tenant", "GET", path).content for path in ["/v1/queues", "/metrics"]]
    for command in ["stats", "dump_stats", "dump_config"]:
        listings.append(log_in(guarded, "memcache", "tenant").send(f"{command}\r\nquit\r\n").read_to_end())
    then_root = resp_command("AUTH", SECRETS["root"]) + resp_command("QUIT")
    listings.append(
        log_in(guarded, "resp", "tenant").send(resp_command("KEYS", "*") + then_root).read_to_end()
    )
    for listing in listings:
        assert b"r-own" in listing and b"hidden" not in listing


@pytest.mark.parametrize("name", ["producer", "tenant"])
def test_only_a_token_without_patterns_sees_figures_about_the_whole_server(guarded, name):
    metrics = call(guarded, name, "GET", "/metrics").text
    stats = log_in(guarded, "memcache", name).send("stats\r\nquit\r\n").read_to_end()
    info = log_in(guarded, "resp", name).send("INFO\r\nQUIT\r\n").read_to_end()
    shown = [
        "totals" in call(guarded, name, "GET", "/v1/queues").json(),
        *(f"saker_{series}" in metrics for series in ["ready_messages", "requests", "stage", "connections"]),
        *(field in stats for field in [b"curr_items", b"cmd_set"]),
        *(field in info for field in [b"connected_clients", b"total_commands"]),
    ]
    assert shown == [name in OVERSEE] * len(shown)
    assert "saker_ready 1" in metrics and b"STAT version" in stats and b"redis_version" in info


def test_a_listings_pages_do_not_give_other_names_away(guarded):
    for queue in ["hidden", "q", "r-one", "r-two", "other-one", "other-two"]:
        call(guarded, "root", "PUT", f"/v1/queues/{queue}")

    def listed(name, **params):
        return call(guarded, name, "GET", "/v1/queues", params=params).json()

    for name in ["tenant", "neighbour"]:
        assert listed(name, prefix="hid", limit=1) == listed(name, prefix="hit", limit=1)
    for name, prefix, wanted in [
        ("tenant", "q", "q"),
        ("tenant", "r-t", "r-two"),
        ("neighbour", "other-o", "other-one"),
    ]:
        assert [queue["name"] for queue in listed(name, prefix=prefix)["queues"]] == [wanted]
    assert len(listed("neighbour", limit=2)["queues"]) == 2


def test_every_way_to_present_a_token(guarded):
    for secret, works in [(SECRETS["root"], True), (SECRETS["root"][:-1], False), ("root", False)]:
        url = f"{guarded.url}/v1/queues"
        assert requests.get(url, headers={"Authorization": f"bearer {secret}"}).ok == works
        assert requests.get(url, auth=("anyone", secret)).ok == works
        reply = requests.get(guarded.url, params={"name": "q", "opt": "get", "auth": secret})
        assert reply.text == ("HTTPSQS_GET_END" if works else "HTTPSQS_AUTH_FAILED")
        for words in [["AUTH", secret], ["AUTH", "anyone", secret], ["HELLO", 2, "AUTH", "default", secret]]:
            wire = guarded.connect("resp").send(resp_command(*words) + b"PING\r\nQUIT\r\n")
            assert (b"+PONG" in wire.read_to_end()) == works


def test_http_credentials_last_for_one_request(guarded):
    request = "GET /v1/queues HTTP/1.1\r\nHost: localhost\r\n{}\r\n"
    wire = guarded.connect("http")
    wire.send(request.format(f"Authorization: Bearer {SECRETS['root']}\r\n") + request.format(""))
    wire.expect_match("HTTP/1.1 200 .*HTTP/1.1 401 ")


@pytest.mark.threads
def test_a_reload_revokes_and_changes_the_tokens_of_open_connections(guarded, token_file):
    revoked, demoted, kept = (log_in(guarded, "resp", name) for name in ["producer", "root", "tenant"])
    token_file.write_text(f"a {SECRETS['root']} consume\nb {SECRETS['tenant']} all q\n")
    assert reload_and_wait(guarded)
    put = resp_command("RPUSH", "q", "a")
    revoked.send(put).expect("-NOAUTH")
    demoted.send(put).expect("-NOPERM")
    kept.send(put).expect(":1\r\n")

    token_file.write_text("")
    assert not reload_and_wait(guarded)
    kept.send(put).expect(":2\r\n")
    assert resp_refuses(guarded, None, "PING")


def test_a_reload_cannot_drop_the_need_for_tokens(start_saker):
    saker = start_saker(config=f"[server]\ntoken = {SECRETS['root']}\n")
    saker.config_file.write_text("")
    assert not reload_and_wait(saker)
    assert resp_refuses(saker, None, "PING") and not resp_refuses(saker, "root", "PING")


@pytest.mark.parametrize("text", ["{}", "{}\n", "\ufeff{}\r\n", "# Ours\n\n  {}  # for all\n\n"])
def test_a_file_of_one_line_is_a_token_with_every_right(start_saker, token_file, text):
    token_file.write_text(text.format(SECRETS["root"]))
    saker = start_saker("--token-file", token_file)
    assert not resp_refuses(saker, "root", "FLUSHALL") and resp_refuses(saker, None, "PING")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# none\n", "holds no token"),
        ("name secret-of-a", "line 1: expected SECRET alone"),
        ("\nname secret-of-a everything", "line 2: expected SECRET alone"),
        ("name secret-of-a produce, consume", "without spaces"),
        ("name secret-of-a all a, b", "by spaces alone"),
        ("secret-of-a\nsecret-of-b", "line 2: another token has the same name"),
        ("a secret-of-a all\nb secret-of-a all", "line 2: another token has the same secret"),
        ("secret-of-é", "ASCII"),
    ],
)
def test_a_bad_token_file_is_refused_without_being_quoted(token_file, text, cause):
    token_file.write_text(text)
    result = run_saker("serve", "--check", "--token-file", token_file)
    assert result.returncode == 2 and cause in result.stderr and "secret-of" not in result.stderr


def test_no_secret_is_shown_or_taken_as_a_flag(guarded, token_file):
    secret = SECRETS["root"] + "=="
    token_file.write_text(secret)
    results = [
        run_saker("serve", "--check", env={"SAKER_TOKEN": secret}),
        run_saker("serve", "--check", "--token", secret),
        run_saker("serve", "--check", "--config", token_file),
    ]
    assert [result.returncode for result in results] == [0, 2, 2]
    assert not any("secret-of" in result.stdout + result.stderr for result in results)
    assert b"secret-of" not in Path(f"/proc/{guarded.pid}/cmdline").read_bytes()


@pytest.mark.parametrize(
    ("protocol", "put"), [("memcache", "set q 0 0 1\r\na\r\n"), ("resp", "RPUSH q a\r\n")]
)
@pytest.mark.parametrize("split", [0, 1, 5])
def test_http_sent_to_another_port_does_nothing(saker, protocol, put, split):
    request = f"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(put)}\r\n\r\n{put}"
    wire = saker.connect(protocol)
    wire.send(request[:split]).expect_silence()
    wire.send(request[split:]).expect_closed()
    assert requests.get(f"{saker.url}/v1/queues/q").status_code == 404


def test_only_loopback_and_allowed_host_names_are_served_without_a_token(start_saker):
    saker = start_saker("--allowed-hosts", "queues.test, other.test")
    for host, status in [("localhost:1", 200), ("Other.test:8080", 200), ("elsewhere.test", 403)]:
        assert requests.get(f"{saker.url}/v1/queues", headers={"Host": host}).status_code == status
