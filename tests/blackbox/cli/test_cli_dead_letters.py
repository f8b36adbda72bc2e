"""Finding dead letters with peek, and sending them back with redrive."""

import json
import time

from harness import wait_until


def bury(cli, source, *bodies, **members):
    cli.api("PUT", source)
    letters = [{"body": body, "source": source} | members for body in bodies]
    return [put["id"] for put in cli.api("POST", "dead", "/batch", json={"messages": letters})["results"]]


def peeked(cli, *args):
    return [json.loads(line)["body"] for line in cli("peek", "dead", "--json", *args).stdout.splitlines()]


def test_peek_gives_an_age_that_leaves_out_the_delay(cli):
    cli("put", "jobs", "late", "--delay", "1s")
    ready_at = wait_until(lambda: cli.messages("jobs")[0].get("ready_at"), "the delay to end")
    age = cli("peek", "jobs").stdout.splitlines()[1].split()[2]
    assert age.endswith("ms") or int(age.removesuffix("s")) <= time.time() - ready_at / 1000


def test_peek_searches(cli):
    [first] = bury(cli, "a", "order 1", group="g")
    bury(cli, "b", "order 2 & more", "refund", attributes={"kind": "a=b:c"})
    assert peeked(cli, "--contains", "order") == ["order 1", "order 2 & more"]
    assert peeked(cli, "--contains", "order", "-n", 1) == peeked(cli, "--group", "g") == ["order 1"]
    assert peeked(cli, "--attribute", "kind=a=b:c", "--source", "b", "--contains", "2 &") == [
        "order 2 & more"
    ]
    assert peeked(cli, "--id", first) == peeked(cli, "--first-id", first) == ["order 1"]
    for args in ("--contains", "ORDER"), ("--id", first + 9), ("--first-id", first + 9):
        assert cli("peek", "dead", *args, status=3).stdout == ""
    assert "does not go with --id" in cli("peek", "dead", "--id", first, "--group", "g", status=2).stderr


def test_peek_shows_why_a_message_failed(cli):
    first_id = cli.api("POST", "jobs", "/messages", data="job")["id"]
    for reason, retry in ("timed out", "true"), ("exit status 2\nno \x1b[31msuch file", "false"):
        [message] = cli.api("POST", "jobs", "/lease", params={"count": 1, "wait": "20s"})["messages"]
        cli.api("POST", "jobs", "/fail", params={"receipt": message["receipt"], "retry": retry}, data=reason)
    _, row = cli("peek", "jobs-dead").stdout.splitlines()
    assert 'failed="exit status 2"' in row
    shown = cli("peek", "jobs-dead", "--first-id", first_id).stdout
    reasons = [line.strip() for line in shown.splitlines()[2:] if line.startswith("  ")]
    assert reasons == ["timed out", "exit status 2", "no \\x1b[31msuch file"]


def test_peek_goes_on_past_pages_with_no_match(cli):
    for _ in range(70):
        cli.api("POST", "dead", "/messages", data=b"x" * 200_000)
    bury(cli, "a", "needle")
    assert peeked(cli, "--contains", "needle") == ["needle"]


def test_redrive_sends_those_chosen_and_says_how_far_it_got(cli):
    ids = bury(cli, "a", "1", "2", "3")
    bury(cli, "b", "4")
    assert cli("redrive", "dead", "--id", ids[0], "--id", ids[2]).stdout == "moved 2 messages\n"
    assert cli("redrive", "dead", "--source", "b", "--json").stdout == '{"count":1}\n'
    partly = cli("redrive", "dead", "--id", ids[0], "--id", ids[1], status=1)
    assert partly.stdout == "moved 1 message\n" and "no such message" in partly.stderr
    assert cli.bodies("a") == [b"1", b"3", b"2"]


def test_redrive_creates_a_target_only_if_told_to(cli):
    bury(cli, "jobs", "1")
    assert "add --create" in cli("redrive", "dead", "--to", "jbos", status=1).stderr
    assert "jbos" not in cli("ls").stdout
    cli("redrive", "dead", "--to", "slow", "--create")
    assert cli.bodies("slow") == [b"1"]


def test_a_background_redrive_is_listed_cancelled_and_followed(cli):
    bury(cli, "a", "1", "2", "3")
    cli("redrive", "dead", "--list", status=3)
    cli("redrive", "dead", "--cancel", 1, status=3)
    id_ = cli("redrive", "dead", "--rate", "1/h").stdout.removeprefix("started redrive ").split(",")[0]
    wait_until(lambda: cli.bodies("a"), "the first move")
    row = cli("redrive", "dead", "--list").stdout.splitlines()[1].split()
    assert row[:4] + row[5:] == [id_, "running", "1", "3", "1/h", "-", "-"]
    assert cli("redrive", "dead", "--cancel", id_).stdout == "moved 1 message\n"
    assert cli("redrive", "dead", "--rate", "100/s", "--wait").stdout == "moved 2 messages\n"
    cli("put", "dead", "from nowhere")
    assert "no queue to go back to" in cli("redrive", "dead", "--background", "--wait", status=1).stderr
    listed = cli("redrive", "dead", "--list", "--json").stdout.splitlines()
    assert [json.loads(line)["state"] for line in listed] == ["failed", "completed", "cancelled"]


def test_redrive_refuses_options_that_do_not_go_together(cli):
    for args in (
        *("--list --source a", "--cancel 1 --list", "--id 1 --rate 1/s"),
        *("--wait", "--create", "--rate 50", "--id x"),
    ):
        cli("redrive", "dead", *args.split(), status=2)
