"""`saker schedule`, and schedules in an export."""

import json
import re

STATE = {"last_at", "last_id", "next_at"}


def listed(cli, *queue):
    lines = cli("schedule", "ls", *queue, "--json").stdout.splitlines()
    return [{name: value for name, value in json.loads(line).items() if name not in STATE} for line in lines]


def test_add_list_and_remove(cli):
    assert "no schedules" in cli("schedule").stderr
    message = "--priority=-3", "--group", "g", "--ttl", "1h", "--delay", "0", "-a", "k=v=w"
    cli("schedule", "add", "b", "a/b ?", "x", "--cron", "0 3 * * *", "--time-zone", "Europe/Berlin", *message)
    cli("schedule", "add", "a", "poll", "hello", "--every", "0.1", "--skip-if-pending")
    assert cli("get", "a", "--wait", "25s").stdout.strip() == "hello"
    poll = {"queue": "a", "name": "poll", "body": "hello", "every": "100ms", "skip_if_pending": True}
    nightly = {"queue": "b", "name": "a/b ?", "body": "x", "cron": "0 3 * * *", "time_zone": "Europe/Berlin"}
    nightly |= {"priority": -3, "group": "g", "ttl_ms": 3600000, "delay_ms": 0, "attributes": {"k": "v=w"}}
    assert listed(cli) == [poll, nightly | {"skip_if_pending": False}]
    table = cli("schedule", "ls", "b").stdout
    assert re.search(r"^b +a/b \? +0 3 \* \* \* Europe/Berlin +- +[\d-]+T0[12]:00:00Z", table, re.MULTILINE)
    cli("schedule", "rm", "b", "a/b ?")
    assert listed(cli) == [poll]


def test_mistakes_are_explained(cli):
    for line, (status, advice) in {
        "list": (2, "add, ls or rm"),
        "add q s --every 1h": (2, "saker schedule add QUEUE NAME TEXT"),
        "add q s x": (2, "--cron '0 3 * * *' or --every 90s"),
        "add q s x --every 1h -a k": (2, "NAME=VALUE"),
        "ls --every 1h": (2, "--every is for"),
        "add q s x --cron @often": (1, "@daily"),
        "add q s x --cron @daily --time-zone Berlin": (1, "Europe/Berlin"),
        "ls q": (3, "saker ls"),
        "rm q s": (3, "saker schedule ls"),
    }.items():
        assert advice in cli("schedule", *line.split(), status=status).stderr, line


def test_export_and_import_carry_more_than_a_page_of_them(cli, cli_for, start_saker):
    for number in range(40):
        sent = {"cron": "@yearly", "time_zone": "Japan", "body": str(number) * 30000, "priority": number}
        cli.api("PUT", "q", f"/schedules/{number}", json=sent)
    cli.api("PUT", "r", "/schedules/s", json={"every": "7d", "body_base64": "/wA=", "skip_if_pending": True})
    copy = cli_for(start_saker())
    copy("import", input=cli("export").stdout)
    assert listed(copy) == listed(cli) and len(listed(copy)) == 41
    for line, advice in {
        '{"queue":"q","schedule":{"every":"1h","body":""}}': "line 1: a schedule needs a name",
        '{"queue":"q","schedule":{"name":"s"},"labels":{}}': "a line of its own",
        '{"queue":"q","schedule":{"name":"s","every":"1","body":""}}': "line 1, for queue 'q': every",
    }.items():
        assert advice in copy("import", input=line, status=1).stderr
