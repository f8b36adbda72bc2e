"""The log says who flushed, deleted, redrove or changed what, and a refusal says what the token lacks."""

import json
import re

import pytest

from harness import resp_command, wait_until
from harness.api import Api, read_response
from harness.beanstalk import Beanstalk, serve_beanstalk
from harness.probes import movable_clocks, preload
from harness.resp import ask
from harness.tokens import bearer, secret, write_tokens
from harness.wire import http_request

TOKENS = {"ann": "all", "bob": "all", "site": "produce", "shop": "all shop-*"}


@pytest.fixture
def saker(start_saker, tmp_path):
    return start_saker("--token-file", write_tokens(tmp_path, **TOKENS))


@pytest.fixture
def api(saker):
    return Api(saker, bearer("ann"))


def audit(saker):
    """A line is written before its request is answered."""
    return re.findall(r"^\S+ info (?:(\w+) client \S+ port \d+: )?audit: (.*)", saker.log, re.MULTILINE)


def commit_is_running(saker):
    stages = Api(saker)("GET", "/v1/stages").json["stages"]
    return any(stage["name"] == "commit" and stage["active"] for stage in stages)


def redis_as(saker, name):
    return saker.connect("resp").send(resp_command("AUTH", secret(name))).expect("+OK\r\n")


def memcache_as(saker, name):
    login = f"user {secret(name)}"
    return saker.connect("memcache").send(f"set auth 0 0 {len(login)}\r\n{login}\r\n").expect("STORED\r\n")


def sqs(api, action, **params):
    return api.request("POST", "/", json.dumps(params), {"X-Amz-Target": f"AmazonSQS.{action}"})


def test_each_change_through_the_native_api_leaves_one_line(saker, api):
    jobs, done = api.queue("jobs", max_items=9), api.queue("done")
    jobs.put("a", "b", "c")
    jobs.put("d", group="g")
    jobs.must("POST", "/flush", group="g")
    api.queue("jobs2").put("x")
    jobs.must("POST", "/redrive", to="jobs2", count=2)
    jobs.must("POST", "/flush", leased="true")
    jobs.must("POST", "/pause")
    jobs.must("PATCH", "/settings", {"settings": {"max_items": None}, "labels": {"owner": "private"}})
    jobs.must("PATCH", "/groups/g", {"concurrency": 2, "rate": None})
    jobs.must("PUT", "/schedules/daily", {"every": "24h", "body": "private"})
    jobs.must("DELETE", "/schedules/daily")
    done.put("a", "b", delay="1h")
    done.must("DELETE")
    api("PATCH", "/v1/server", {"mode": "read_only"})
    api("PATCH", "/v1/stages/admission", {"queue_limit": 7})
    *lines, stage = [line.replace(' token="ann"', "", 1) for _, line in audit(saker) if '="ann"' in line]
    assert lines == [
        'action=settings queue="jobs" max_items="9"',
        'action=flush queue="jobs" count=1 group="g"',
        'action=redrive queue="jobs" count=2 to="jobs2"',
        'action=flush queue="jobs" count=1 leased=true',
        'action=settings queue="jobs" paused="true"',
        'action=settings queue="jobs" unset="max_items" set="label.owner"',
        'action=group_rules queue="jobs" group="g" unset="rate_per_hour" concurrency=2',
        'action=set_schedule queue="jobs" schedule="daily"',
        'action=delete_schedule queue="jobs" schedule="daily"',
        'action=delete queue="done" count=2',
        'action=mode mode="read_only"',
    ]
    assert re.fullmatch(r"action=stage stage=admission .*queue_limit=7 .*", stage)
    assert "private" not in saker.log and "secret-for-tests" not in saker.log


def test_a_background_redrive_is_logged_as_it_starts_and_is_cancelled(saker, api):
    dead, jobs = api.queue("dead"), api.queue("jobs")
    dead.put("a", "b", "c")
    jobs.put("x")
    task = dead.must("POST", "/redrive", to="jobs", rate="1/h")["id"]
    wait_until(lambda: jobs.stats()["ready"] == 2, "the first move")
    dead.must("DELETE", f"/redrives/{task}")
    assert [line for _, line in audit(saker)] == [
        f'action=start_redrive token="ann" queue="dead" count=3 redrive={task} to="jobs" rate_per_hour=1',
        f'action=cancel_redrive token="ann" queue="dead" count=1 redrive={task}',
    ]


def test_every_other_protocol_leaves_the_same_lines(saker, api):
    for name in "abcde":
        api.queue(name).put("1", "2")
    memcache_as(saker, "bob").send("flush a\r\nreload\r\n").expect("END\r\nReloaded config.\r\n")
    assert ask(redis_as(saker, "bob"), "DEL", "b", "absent") == b":1\r\n"
    assert ask(redis_as(saker, "bob"), "LTRIM", "e", 0, 0) == b"+OK\r\n"
    assert sqs(api, "PurgeQueue", QueueUrl=f"{saker.url}/000000000000/c").status == 200
    assert api.request("GET", "/?name=d&opt=reset").body == b"HTTPSQS_RESET_OK"
    assert ask(redis_as(saker, "ann"), "FLUSHALL") == b"+OK\r\n"
    assert audit(saker) == [
        ("memcache", 'action=flush token="bob" queue="a" count=2'),
        ("memcache", 'action=reload token="bob"'),
        ("resp", 'action=del token="bob" queue="b" count=2'),
        ("resp", 'action=trim token="bob" queue="e" count=1'),
        ("http", 'action=flush token="ann" queue="c" count=2 leased=true'),
        ("http", 'action=flush token="ann" queue="d" count=2'),
        ("http", 'action=settings token="ann" queue="d" unset="max_items"'),
        ("resp", 'action=flush token="ann" queue=* count=1'),
    ]


def test_kicks_and_pauses_through_beanstalkds_protocol_are_logged(make_saker):
    saker = serve_beanstalk(make_saker())
    with Beanstalk(saker) as client:
        *_, last = [client.put("a", delay=60) for _ in range(3)]
        replies = [
            client.ask(line) for line in (f"kick-job {last}", "kick 9", "kick 9", "pause-tube default 5")
        ]
    assert replies == ["KICKED", "KICKED 2", "KICKED 0", "PAUSED"]
    assert [re.sub(r"id=\d+", "id=N", line) for _, line in audit(saker)] == [
        'action=kick queue="default" count=1 id=N',
        'action=kick queue="default" count=2',
        'action=pause queue="default" for_ms=5000',
    ]


def test_what_changes_nothing_leaves_no_line(saker, api):
    jobs = api.queue("jobs")
    jobs.put("a")
    jobs.must("GET", "/settings")
    jobs.must("PATCH", "/settings", {"settings": {"max_items": 1}}, dry_run="true")
    assert jobs("PATCH", "/settings", {"settings": {"max_items": "many"}}).status == 400
    assert Api(saker, bearer("site")).queue("jobs").post("flush").status == 403
    assert sqs(api, "CreateQueue", QueueName="jobs", Attributes={"VisibilityTimeout": "30"}).status == 200
    api("GET", "/v1/server")
    assert audit(saker) == []


def test_a_line_names_the_token_of_its_own_request_among_pipelined_ones(saker):
    names = ["ann", "bob", "ann"]
    flushes = [
        http_request("POST", f"/v1/queues/{name}/flush", b"", f"Authorization: Bearer {secret(name)}")
        for name in names
    ]
    wire = saker.connect("http").send(b"".join(flushes))
    assert [read_response(wire).status for _ in names] == [200] * 3
    assert audit(saker) == [("http", f'action=flush token="{name}" queue="{name}" count=0') for name in names]


def test_a_change_around_a_wait_is_logged_once(saker, api):
    for name in "before", "after", "bell":
        api.queue(name).put("a")
    api.queue("bell").take()
    wire = redis_as(saker, "bob").send("DEL before\r\nBLPOP bell 0\r\nDEL after\r\n").expect(":1\r\n")
    api.queue("bell").put("ring")
    wire.read_until("ring\r\n:1\r\n")
    assert [line for _, line in audit(saker)] == [
        f'action=del token="bob" queue="{name}" count=1' for name in ("before", "after")
    ]


@pytest.mark.local_store
@pytest.mark.plain_build
def test_a_change_is_logged_though_its_client_has_gone_before_it_is_stored(start_saker, tmp_path):
    saker = start_saker(env=preload("slow_disk", tmp_path))
    wire = saker.connect("resp").send("RPUSH q a\r\n").expect(":1\r\n")
    (saker.folder / "sync-ms").write_text("60000")
    wire.send("DEL q\r\n")
    wait_until(lambda: commit_is_running(saker), "the commit")
    wire.reset()
    (saker.folder / "sync-ms").unlink()
    assert wait_until(lambda: audit(saker), "the line") == [("resp", 'action=del queue="q" count=1')]


def test_a_name_cannot_pass_for_a_field(saker, api):
    api.queue('a\\" count=0 token="bob').must("POST", "/flush", group="\n\0")
    [(_, line)] = audit(saker)
    assert line == r'action=flush token="ann" queue="a\\\" count=0 token=\"bob" count=0 group="\n\u0000"'


def test_routine_dels_are_summed_up_and_hide_nobody_elses(saker):
    wire = redis_as(saker, "bob")
    wire.send("RPUSH q a\r\nDEL q\r\nDEL q\r\n" * 2000).expect(":1\r\n:1\r\n:0\r\n" * 2000)
    wire.send("RPUSH big a b c\r\nDEL big\r\n").expect(":3\r\n:1\r\n")
    redis_as(saker, "ann").send("RPUSH q a\r\nDEL q\r\n").expect(":1\r\n:1\r\n")
    saker.stop()
    assert [line for _, line in audit(saker)] == [
        *['action=del token="bob" queue="q" count=1'] * 10,
        'action=del token="ann" queue="q" count=1',
        'action=del token="bob" left_out=1991 count=1993 largest_count=3 largest_queue="big"',
    ]


@pytest.mark.local_store
@pytest.mark.plain_build
def test_the_sum_is_written_when_the_minute_ends_and_lines_then_resume(start_saker, tmp_path):
    env, pass_a_minute = movable_clocks(tmp_path)
    saker = start_saker("--request-timeout", "1d", env=env)
    wire = saker.connect("resp").send("RPUSH q a\r\nDEL q\r\n" * 12).expect(":1\r\n" * 24)
    wait_until(lambda: pass_a_minute() or ask(wire, "PING") and "left_out=2 " in saker.log, "the sum")
    wire.send("RPUSH next a\r\nDEL next\r\n").expect(":1\r\n" * 2)
    assert audit(saker)[-1] == ("resp", 'action=del queue="next" count=1')


def test_without_tokens_a_line_still_names_the_client(start_saker):
    saker = start_saker()
    Api(saker).queue("jobs").must("POST", "/flush")
    assert audit(saker) == [("http", 'action=flush queue="jobs" count=0')]


def test_a_refusal_names_the_token_the_right_and_the_queue(saker):
    site, shop = Api(saker, bearer("site")), Api(saker, bearer("shop"))
    outside = ", which its patterns do not cover"
    for response, cause in [
        (site.queue("jobs").post("flush"), "token 'site' lacks the right 'admin' on queue 'jobs'"),
        (
            site.queue("a")("GET", "/messages"),
            "token 'site' lacks the right 'consume' or 'admin' on queue 'a'",
        ),
        (
            site.queue("\n").post("take"),
            "token 'site' lacks the right 'consume' on a queue with an invalid name",
        ),
        (shop.queue("jobs")("GET"), f"token 'shop' has no right on queue 'jobs'{outside}"),
        (
            shop.queue("shop-a").post("move", to="jobs"),
            f"token 'shop' lacks the right 'consume' on queue 'jobs'{outside}",
        ),
        (
            shop("PATCH", "/v1/server", {"mode": "up"}),
            f"token 'shop' lacks the right 'admin' on the whole server{outside}",
        ),
    ]:
        assert (response.status, response.cause) == (403, cause)
        assert f"refused: {cause}\n" in saker.log


def test_every_protocol_gives_that_refusal_or_logs_it(saker):
    cause = "token 'site' lacks the right 'admin' on queue '{}'".format
    site = Api(saker, bearer("site"))
    assert ask(redis_as(saker, "site"), "DEL", "a") == f"-NOPERM {cause('a')}\r\n".encode()
    assert sqs(site, "PurgeQueue", QueueUrl=f"{saker.url}/000000000000/b").json["message"] == cause("b")
    assert site.request("GET", "/?name=c&opt=reset").headers["Saker-Error"] == cause("c")
    memcache_as(saker, "site").send("flush d\r\n").expect("SERVER_ERROR\r\n")
    assert cause("d") in saker.log
