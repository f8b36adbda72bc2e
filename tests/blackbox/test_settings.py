"""Flags, variables and the settings file, and reloading them."""

import re

import pytest

from harness import ROOT, run_saker
from harness.probes import reload_and_wait

SAMPLE = "[server]\nsync = 100ms\n\n[defaults]\nmax_items = 5\n\n[queue jobs]\nlease = 2m\n"


@pytest.fixture
def check(tmp_path):
    def run(text, *flags, **options):
        file = tmp_path / "saker.conf"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return run_saker("serve", "--check", "--config", file, *flags, **options)

    return run


def test_a_flag_beats_a_variable_which_beats_the_file(check):
    text = "[server]\nmax_pipeline = 1\nthreads = 1\nmax_queues = 1\n"
    env = {"SAKER_THREADS": "2", "SAKER_MAX_QUEUES": "2", "SAKER_PORT": "tcp://10.0.0.1:80"}
    lines = check(text, "--max-queues=3", env=env).stdout.splitlines()
    assert {"max_pipeline = 1", "threads = 2", "max_queues = 3", "sync = always"} <= set(lines)


def test_what_check_prints_reads_back_the_same(check):
    printed = check(SAMPLE).stdout
    assert printed.endswith("[defaults]\nmax_items = 5\n\n[queue jobs]\nlease = 2m\n")
    assert check(printed).stdout == printed


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n"),
        "# Ours\r" + SAMPLE.replace("\n", "\r"),
        "\ufeff" + SAMPLE,
        SAMPLE.upper().replace("JOBS", "jobs"),
        SAMPLE.replace("\n", " \t\n\n\t  ").rstrip(),
        SAMPLE.replace("\n", " ; why\n"),
        SAMPLE.replace("\n", " # why [not]\n"),
        SAMPLE.replace(" = ", ": "),
        SAMPLE.replace("2m", '"2m"').replace("jobs", '"jobs"'),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(check, saved):
    assert check(saved).stdout == check(SAMPLE).stdout


def test_a_comment_starts_only_after_a_space_and_a_value_may_hold_separators(check):
    printed = check("[queue a]\ndead_letter_queue=#b;c=d:e\t; f = g\n").stdout
    assert printed.endswith("[queue a]\ndead_letter_queue = #b;c=d:e\n")


def test_long_names_and_lines_are_kept_whole(check):
    name, targets = "é]" * 66, ",".join(f"{n:0200}" for n in range(100))
    assert check(f"[queue {name}]\nalias_for = {targets}\n").stdout.endswith(
        f"[queue {name}]\nalias_for = {targets}\n"
    )


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("[server]\n\nthreds = 2", 3, "did you mean 'threads'"),
        ("[queue a]\nmax_itmes = 2", 2, "did you mean 'max_items'"),
        ("[server]\nmax_items = 2", 2, "[defaults] or [queue NAME]"),
        ("[defaults]\nthreads = 2", 2, "under [server]"),
        ("[defaults]\npaused = true", 2, "under [queue NAME]"),
        ("threads = 2", 1, "must follow [server]"),
        ("[sever]", 1, "unknown section [sever]"),
        ("[server", 1, "must end in ]"),
        ("[server]\nthreads", 2, "KEY = VALUE"),
        ("[server]\nthreads # = 2", 2, "KEY = VALUE"),
        ("[server]\nthreads =", 2, "needs a value"),
        ("[server]\nthreads = 65", 2, "at most 64"),
        ("[server]\nrequest_timeout = 30", 2, "with its unit"),
        ("[server]\nmemory = 1", 2, "at least 64KiB"),
        ("[server]\nhttp = localhost", 2, "HOST:PORT"),
        ("[server]\nsync = sometimes", 2, "always, none or a duration"),
        ("[queue a]\nlease = 1s\n[queue b]\n[queue a]\nlease = 2s", 5, "set twice"),
        (f"[queue {'q' * 201}]", 1, "200 bytes"),
        pytest.param(f"[queue a]\nalias_for = {'q' * 40_000}", 2, "longer than", id="long line"),
        (SAMPLE.encode("utf-16"), 1, "UTF-8"),
        ("[queue a]\ndead_letter_queue =\u00a0b", 2, "no-break space"),
        ("[server]\n[queue café]".encode("latin-1"), 2, "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_the_cause(check, text, line, cause):
    result = check(text)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"saker.conf, line {line}: " in result.stderr and cause in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("alias_for = b, a", "an alias for itself"),
        ("alias_for = b, c\n[queue c]\nalias_for = d", "queue 'c' is an alias"),
        ("dead_letter_queue = a", "its own target"),
    ],
)
def test_a_route_that_can_carry_nothing_is_refused(check, text, cause):
    result = check(f"[queue a]\n{text}")
    assert result.returncode == 2
    assert "saker.conf, [queue a]: " in result.stderr and cause in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--token-fil", "x"], "did you mean 'token-file'"),
        (["--data", "--no-auth"], "data needs a value"),
        (["folder"], "expected a flag"),
        (["--config", "/nonexistent"], "cannot read /nonexistent"),
        (["--memcache=off", "--http=off", "--resp=off"], "every listener is off"),
        (["--tls", "http"], "needs tls_cert"),
        (["--public-url", "example.com"], "plain URL"),
    ],
)
def test_a_bad_flag_is_refused_with_the_cause(flags, cause):
    result = run_saker("serve", "--check", *flags)
    assert result.returncode == 2 and cause in result.stderr


def test_the_manual_lists_every_setting_with_its_default():
    manual = (ROOT / "docs/settings.md").read_text()
    for name, value in re.findall(r"^(\w+) = (.*)$", run_saker("serve", "--check").stdout, re.MULTILINE):
        assert f"| `{name}` | `{value}` |" in manual
    flags = re.findall(r"^ +--(?!check)([\w-]+)", run_saker("serve", "--help").stdout, re.MULTILINE)
    queue_settings = re.findall(r"\{ROW\((\w+),", (ROOT / "src/queue/settings.c").read_text())
    assert flags and queue_settings
    assert [name for name in flags + queue_settings if f"| `{name.replace('-', '_')}` |" not in manual] == []


@pytest.mark.threads
def test_a_reload_applies_a_good_file_and_keeps_the_settings_on_a_bad_one(start_saker):
    saker = start_saker(config="[queue q]\nmax_items = 1\n")
    put = "set q 0 0 1\r\na\r\n"
    wire = saker.connect("memcache").send(put * 2).expect("STORED\r\nNOT_STORED\r\n")

    saker.config_file.write_text("[queue q]\nmax_items = 2\n")
    wire.send("reload\r\n" + put * 2).expect("Reloaded config.\r\nSTORED\r\nNOT_STORED\r\n")

    saker.config_file.write_text("[queue q]\nmax_items = 9\nnonsense = 1\n")
    assert not reload_and_wait(saker)
    assert "line 3: unknown queue setting 'nonsense'" in saker.log
    wire.send(put).expect("NOT_STORED\r\n")
    assert b"ERROR" in saker.connect("memcache").send("reload\r\n").read_line()

    saker.config_file.write_text("[server]\nmemory = 7MiB\n[queue q]\nmax_items = 3\n")
    assert reload_and_wait(saker)
    assert "the change to memory takes effect only after a restart" in saker.log
    wire.send(put * 2).expect("STORED\r\nNOT_STORED\r\n")


def test_a_check_finds_a_malformed_store_url():
    result = run_saker("serve", "--check", "--store", "localhost:6379")
    assert result.returncode == 2 and "redis://" in result.stderr
