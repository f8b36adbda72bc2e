"""`saker work` loses no job, and never leaves one running without its lease."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import BINARY, wait_until
from harness.api import reasons_of
from harness.process import PATIENCE

# The job's child writes its own id, and runs until the file `go` appears.
HELD = ["--", "sh", "-c", "sh -c 'echo $$ >> pids; until [ -e go ]; do sleep 0.02; done' && cat >> done"]
STUBBORN = [*HELD[:-1], f"trap '' TERM; {HELD[-1]}"]
QUICKLY = ["--until-empty", "--backoff", "1ms"]


def running_job(cli, number=1):
    return int(wait_until(lambda: cli.read("pids").split()[number - 1 :], "a job to start")[0])


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for_end(pid):
    wait_until(lambda: not is_alive(pid), "the job to end")


def test_a_job_gets_the_body_and_the_facts_and_nothing_else(cli):
    body = bytes(range(256)) * 4000
    cli("put", "jobs", "-f", "-", "--group", "g", "-a", "k=$(v)", input=body, text=False)
    job = 'cat > body; echo "$SAKER_QUEUE $SAKER_ID $SAKER_TRY $SAKER_GROUP $SAKER_ATTRIBUTES"'
    job += "; exec ls /proc/self/fd"
    number = cli.messages("jobs")[0]["id"]
    said = cli("work", "jobs", *QUICKLY, "--", "sh", "-c", job, env={"SAKER_TRY": "9"}).stdout
    assert said.splitlines() == [f'jobs {number} 1 g {{"k":"$(v)"}}', "0", "1", "2", "3"]
    assert (cli.folder / "body").read_bytes() == body
    assert cli.messages("jobs") == []


@pytest.mark.threads
def test_parallel_jobs_each_run_once(cli):
    numbers = [str(number) for number in range(100)]
    cli("put", "jobs", input="\n".join(numbers))
    said = cli("work", "jobs", "-j", 8, *QUICKLY, "--", "sh", "-c", 'echo "$(cat)"').stdout
    assert sorted(said.split(), key=int) == numbers


def test_no_more_than_the_given_number_run_at_once(cli):
    cli("put", "jobs", input="a\n" * 5)
    cli.start("work", "jobs", "-j", 3, *HELD)
    running_job(cli, 3)
    assert [cli.api("GET", "jobs")[state] for state in ("leased", "ready", "waiters")] == [3, 2, 0]


@pytest.mark.threads
def test_five_failures_make_a_dead_letter_that_can_be_redriven(cli):
    cli("put", "jobs", "bad", "-a", "k=v", "--priority", -3)
    cli("put", "jobs", "flaky")
    job = ["--", "sh", "-c", "b=$(cat); echo $b$SAKER_TRY; [ $b$SAKER_TRY = flaky2 ] || exit 42"]
    result = cli("work", "jobs", *QUICKLY, *job, status=6)
    assert sorted(result.stdout.split()) == ["bad1", "bad2", "bad3", "bad4", "bad5", "flaky1", "flaky2"]
    assert "1 done, 1 failed" in result.stderr
    [letter] = cli.messages("jobs-dead")
    assert letter["priority"] == -3
    assert (letter["body"], letter["attributes"], letter["deliveries"]) == ("bad", {"k": "v"}, 5)
    assert reasons_of(letter) == ["exit status 42"] * 3

    assert cli("redrive", "jobs-dead").stdout == "moved 1 message\n"
    assert cli("work", "jobs", *QUICKLY, "--", "sh", "-c", "cat; echo $SAKER_TRY").stdout == "bad1\n"


def test_the_server_makes_and_counts_the_workers_dead_letters(cli):
    cli("put", "q", "x")
    [message] = cli.messages("q")
    cli("work", "q", "--tries", 2, *QUICKLY, "--", "false", status=6)
    [letter] = cli.messages("q-dead")
    assert (letter["deliveries"], letter["first_id"], letter["source"]) == (2, message["id"], "q")
    assert "dedupe_key" not in letter
    metrics = cli.http.get(f"{cli.server.url}/metrics").text.splitlines()
    for name, value in {"dead_lettered_total": 1, "dead": 1, "confirms_total": 0}.items():
        assert f'saker_queue_{name}{{queue="q"}} {value}' in metrics


@pytest.mark.threads
def test_a_failure_keeps_the_end_of_its_own_standard_error_which_is_also_passed_on(cli):
    cli("put", "jobs", input="fine\nshort\nlong\nsilent\n")
    job = """b=$(cat); case $b in fine) echo all well >&2; exit;; short) printf 'no \\377 host\\n\\n' >&2;;
        long) seq 100000 >&2;; esac; exit 3"""
    said = cli("work", "jobs", "--tries", 1, *QUICKLY, "--", "sh", "-c", job, status=6, text=False).stderr
    numbers = "".join(f"{number}\n" for number in range(1, 100001))
    assert said.startswith(b"all well\nno \xff host\n\n") and numbers.encode() in said
    [short], [long], [silent] = map(reasons_of, cli.messages("jobs-dead"))
    assert (short, silent) == ("exit status 3\nno \ufffd host", "exit status 3")
    status, tail = long.split("\n", 1)
    assert status == "exit status 3" and 4000 < len(long) <= 4096 and numbers.endswith(f"\n{tail}\n")


def test_a_process_that_a_job_leaves_behind_can_still_write_errors(cli):
    cli("put", "jobs", "a")
    cli.start("work", "jobs", "--", "sh", "-c", "(until [ -e go ]; do sleep 0.02; done; echo later >&2) &")
    wait_until(lambda: not cli.messages("jobs"))
    (cli.folder / "go").touch()
    wait_until(lambda: "later" in cli.read("said"))


def test_a_final_status_is_not_retried(cli):
    cli("put", "jobs", input="65\n1\n66\n")
    options = ["--tries", 2, "--no-retry-status", "65,66", "--dead-letter", "morgue", *QUICKLY]
    cli("work", "jobs", *options, "--", "sh", "-c", "exit $(cat)", status=6)
    assert {m["body"]: m["deliveries"] for m in cli.messages("morgue")} == {"65": 1, "66": 1, "1": 2}
    cli.server.restart()
    assert [cli.api("GET", "jobs")[name] for name in ("dead", "dead_letter_queue")] == [3, "morgue"]
    for wrong in ("0", "256", "65;66", "x"):
        assert "65,66" in cli("work", "jobs", "--no-retry-status", wrong, "--", "true", status=2).stderr


def test_the_back_off_doubles(cli):
    cli("put", "jobs", "a")
    for _ in range(2):
        cli.api("POST", "jobs", "/lease?count=1&lease=0&wait=30s")
    cli.start("work", "jobs", "--backoff", "10m", "--", "false")
    [message] = wait_until(lambda: [m for m in cli.messages("jobs") if m["state"] == "delayed"])
    assert 40 <= (message["until_at"] - message["put_at"]) / 60000 < 52


def test_the_queues_own_rules_are_the_defaults(cli):
    cli("config", "jobs", "max_deliveries=2", "dead_letter_queue=morgue", "retry_backoff=1ms")
    cli("put", "jobs", "a")
    assert cli("work", "jobs", "--until-empty", "--", "sh", "-c", "cat; kill -9 $$", status=6).stdout == "aa"
    assert reasons_of(cli.messages("morgue")[0]) == ["killed by signal 9"] * 2


def test_queues_are_tried_in_order_for_every_message(cli):
    cli("put", "bulk", input="b1\nb2\n")
    cli("put", "urgent", "u1")
    job = f'b=$(cat); echo $SAKER_QUEUE:$b; [ $b = u1 -o $b = more ] || "{BINARY}" put urgent more'
    said = cli("work", "urgent", "bulk", *QUICKLY, "--", "sh", "-c", job).stdout
    assert said.split() == ["urgent:u1", "bulk:b1", "urgent:more", "bulk:b2", "urgent:more"]


def test_each_of_several_queues_keeps_its_own_rules_for_failures(cli):
    cli("config", "urgent", "max_deliveries=2", "dead_letter_queue=morgue")
    cli("put", "urgent", "u")
    cli("put", "bulk", "b")
    result = cli("work", "urgent", "bulk", *QUICKLY, "--", "sh", "-c", "cat; false", status=6)
    assert sorted(result.stdout) == sorted("uubbbbb")
    assert "see: saker peek morgue; saker peek bulk-dead" in result.stderr
    assert [cli.messages(queue)[0]["source"] for queue in ("morgue", "bulk-dead")] == ["urgent", "bulk"]


def test_a_missing_queue_is_named_and_served_once_it_exists(cli):
    said = cli("work", "urgent,bulk", "--until-empty", "--", "cat").stderr
    assert "no queue 'urgent,bulk'" in said and "spaces" in said
    cli("config", "urgent", "lease=1m")
    cli.start("work", "urgent", "bulk", "--", "sh", "-c", "cat > done")
    wait_until(lambda: "no queue 'bulk'" in cli.read("said"))
    cli("put", "bulk", "b")
    wait_until(lambda: cli.read("done") == "b")
    assert "urgent" not in cli.read("said")


def test_a_message_that_cannot_be_dead_lettered_stays(cli):
    cli("config", "jobs-dead", "alias_for=elsewhere")
    cli("put", "jobs", "long")
    assert "stays in 'jobs'" in cli("work", "jobs", *QUICKLY, "--tries", 1, "--", "false", status=6).stderr
    assert cli.bodies("jobs") == [b"long"]


def test_a_message_that_keeps_taking_its_worker_down_is_set_aside(cli):
    cli("put", "jobs", "poison")
    cli.api("POST", "jobs", "/lease?count=1&lease=0")
    assert cli("work", "jobs", *QUICKLY, "--tries", 1, "--", "cat", status=6).stdout == ""
    assert cli.bodies("jobs-dead") == [b"poison"]


def test_a_worker_on_a_dead_letter_queue_runs_letters_that_have_spent_their_tries(cli):
    cli("put", "jobs", input="mended\nbroken\n")
    cli("work", "jobs", *QUICKLY, "--", "false", status=6)
    job = ["--", "sh", "-c", "b=$(cat); echo $b; [ $b = mended ]"]
    assert sorted(cli("work", "jobs-dead", *QUICKLY, *job, status=6).stdout.split()) == ["broken", "mended"]
    assert cli.bodies("jobs-dead-dead") == [b"broken"]


def test_a_command_that_cannot_start_fails_no_message(cli, tmp_path):
    (tmp_path / "script").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    (tmp_path / "script").chmod(0o755)
    cli("put", "jobs", input="a\nb\n")
    assert "interpreter" in cli("work", "jobs", "--tries", 1, "--", "./script", status=1).stderr
    assert [(m["state"], m["deliveries"]) for m in cli.messages("jobs")] == [("ready", 0)] * 2


def test_an_output_that_nobody_reads_fails_no_message(cli):
    cli("put", "jobs", input="a\nb\n")
    reader, writer = os.pipe()
    os.close(reader)
    worker = cli.start("work", "jobs", "--tries", 1, "--", "cat", stdout=writer)
    os.close(writer)
    assert worker.wait(PATIENCE) == 1
    assert cli.bodies("jobs") == [b"a", b"b"]


def test_a_timeout_ends_the_whole_job_even_if_it_claims_success(cli):
    cli("put", "jobs", "a")
    job = "trap 'exit 0' TERM; (trap '' TERM; exec sleep 100) & echo $! > pids; wait"
    cli("work", "jobs", *QUICKLY, "--tries", 1, "--timeout", "1s", "--", "sh", "-c", job, status=6)
    wait_for_end(running_job(cli))
    assert reasons_of(cli.messages("jobs-dead")[0]) == ["timed out after 1s"]


@pytest.mark.threads
def test_a_long_job_keeps_its_lease_through_a_restart(cli):
    cli("put", "jobs", "a")
    worker = cli.start("work", "jobs", "--until-empty", *HELD)
    running_job(cli)
    first_deadline = cli.messages("jobs")[0]["until_at"]
    cli.server.restart()
    wait_until(lambda: cli.messages("jobs")[0]["until_at"] > first_deadline + 1000, "a renewal")
    (cli.folder / "go").touch()
    assert worker.wait(PATIENCE) == 0
    assert (len(cli.read("pids").split()), cli.read("done"), cli.messages("jobs")) == (1, "a", [])


def test_a_job_that_ends_while_the_server_is_down_is_confirmed_later(cli):
    cli("put", "jobs", "a")
    cli.start("work", "jobs", *HELD)
    running_job(cli)
    cli.server.kill()
    (cli.folder / "go").touch()
    wait_until(lambda: cli.read("done") and "trying again" in cli.read("said"))
    cli.server.start()
    cli("put", "jobs", "b")
    wait_until(lambda: not cli.messages("jobs"))
    assert cli.read("done") == "ab"


def test_a_worker_may_start_before_its_server(make_saker, cli_for):
    cli = cli_for(make_saker())
    cli("work", "jobs", "--until-empty", "--", "true", status=4)
    cli.start("work", "jobs", "--", "sh", "-c", "cat > done")
    wait_until(lambda: "trying again" in cli.read("said"))
    cli.server.start()
    cli("put", "jobs", "a")
    wait_until(lambda: cli.read("done") == "a")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_worker_takes_its_job_along_and_another_gets_the_message(cli, blow):
    cli("put", "jobs", "a")
    first = cli.start("work", "jobs", "--lease", "2s", *STUBBORN)
    job = running_job(cli)
    os.killpg(first.pid, blow)
    second = cli.start("work", "jobs", "--until-empty", *HELD)
    wait_for_end(job)
    (cli.folder / "go").touch()
    assert (second.wait(PATIENCE), cli.read("done")) == (0, "a")


def test_by_default_a_lost_workers_message_returns_within_ten_seconds(cli):
    cli("put", "jobs", "a")
    worker = cli.start("work", "jobs", *HELD)
    job = running_job(cli)
    worker.kill()
    wait_for_end(job)
    until = cli.messages("jobs")[0]["until_at"]
    assert until - cli.http.get(f"{cli.server.url}/v1/server").json()["now_at"] <= 10_000


@pytest.mark.parametrize("loss", ["the server hangs", "the message is removed"])
def test_a_job_is_ended_with_its_lease(cli, loss):
    cli("put", "jobs", "a")
    worker = cli.start("work", "jobs", "--lease", "2s", *STUBBORN)
    job = running_job(cli)
    if loss == "the server hangs":
        cli.server.signal(signal.SIGSTOP)
    else:
        cli("flush", "jobs", "--leased", "--yes")
    wait_for_end(job)
    wait_until(lambda: "lease was lost" in cli.read("said"))
    assert worker.poll() is None


@pytest.mark.threads
def test_ctrl_c_lets_the_running_job_finish_and_starts_no_other(cli):
    cli("put", "jobs", input="a\nb\n")
    worker = cli.start("work", "jobs", *HELD)
    running_job(cli)
    os.killpg(worker.pid, signal.SIGINT)
    wait_until(lambda: "letting running jobs finish" in cli.read("said"))
    (cli.folder / "go").touch()
    assert (worker.wait(PATIENCE), cli.read("done")) == (0, "a")
    assert [(m["body"], m["deliveries"]) for m in cli.messages("jobs")] == [("b", 0)]


def test_a_second_ctrl_c_ends_the_job_and_returns_its_message(cli):
    cli("put", "jobs", "a")
    worker = cli.start("work", "jobs", *HELD)
    job = running_job(cli)
    worker.send_signal(signal.SIGINT)
    wait_until(lambda: "interrupt again" in cli.read("said"))
    worker.send_signal(signal.SIGINT)
    assert worker.wait(PATIENCE) == 130
    wait_for_end(job)
    assert json.loads(cli("get", "jobs", "--json").stdout)["deliveries"] == 2


def test_progress_shows_on_a_terminal_and_gives_way_to_output(cli):
    cli("put", "jobs", input="quick\nslow\n")
    job = 'b=$(cat); until [ $b = quick -o -e go ]; do sleep 0.02; done; echo "$b is done"'
    worker, terminal = cli.on_terminal("work", "jobs", "--until-empty", "--", "sh", "-c", job)
    terminal.expect("50% 1,")
    (cli.folder / "go").touch()
    terminal.expect("\r\x1b[Kslow is done\r\n")
    terminal.expect("2 done")
    assert worker.wait(PATIENCE) == 0
