"""Help, the man page, completion, and what is said about wrong arguments."""

import fcntl
import os
import re
import termios

import pytest

from harness import BINARY, ROOT, run_saker
from harness.server import environment

SCRIPTS = ROOT / "packaging/completion"


def test_every_command_and_option_is_in_the_help_the_man_page_and_completion():
    manual = (BINARY.parent / "saker.1").read_text().replace("\\-", "-").replace("\\&", "")
    commands = re.findall(r"^  (\w+)  +[A-Z]", run_saker("--help").stdout, re.MULTILINE)
    assert {"serve", "put", "work", "import", "bench"} <= set(commands)
    for command in commands:
        page = run_saker("help", command).stdout
        assert "Example" in page and f"saker {command}" in manual
        offered = {line.split("\t")[0] for line in run_saker("__complete", command, "--").stdout.splitlines()}
        assert offered - {"--help"} == set(re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", page, re.MULTILINE))
        assert all(option in manual for option in offered)


def test_wrong_arguments_are_explained(cli):
    for line, advice in {
        "wrok": "did you mean 'work'",
        "--url x ls": "options come after the command",
        "put": "saker put QUEUE [TEXT]",
        "put q a b": "unexpected argument 'b'",
        "put q a --dely=1": "did you mean --delay",
        "put q -5": "write -- before",
        "put q a --delay": "--delay needs a value",
        "put q a --delay soon": "a duration, such as",
        "put q a --at 2030-01-31T09:00:00": "--at takes an RFC 3339 time with an offset, such as",
        "put q a --at 2030-01-31T09:00:00Z --delay 1": "either --at or --delay",
        "put q a --priority high": "--priority takes a whole number from",
        "put q a --colour": "unknown option --colour\n",
        "put q a --json=1": "--json takes no value",
        "put q a -a x": "NAME=VALUE",
        "put q --dedupe-key k": "for one message",
        "put \x1b a": r"control characters, unlike '\x1b'",
        "peek q --state dead": "ready|delayed|leased",
        "work q -j 0 -- true": "--jobs must be at least 1",
        "work q true": "saker work q -- true",
        "work q r q -- true": "'q' is given twice",
        "work q \x1b -- true": "control characters",
        "work q -- no-such-program": "not in PATH",
        "work q --dead-letter q -- true": "name another queue",
        "config q max_items": "NAME=VALUE",
        "config q lease=1s --unset lease": "lease is given twice",
        "import a --kestrel b": "one thing",
    }.items():
        assert advice in cli(*line.split(), status=2).stderr, line
    assert cli("ls", "--json").stdout == ""


SHELLS = {
    "bash": (["--norc"], f"source {SCRIPTS}/saker.bash"),
    "zsh": (["-f"], "fpath=($PWD $fpath); autoload compinit; compinit -uD"),
    "fish": (["--no-config"], f"source {SCRIPTS}/saker.fish"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(cli, tmp_path, shell):
    queue = "odd:$(touch ran) 'x"
    cli("put", queue, "found")
    (tmp_path / "_saker").symlink_to(SCRIPTS / "saker.zsh")
    (tmp_path / "some-file").write_text("from the file")
    flags, setup = SHELLS[shell]
    settings = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "xterm"}
    _, terminal = cli.on_terminal(
        *flags,
        program=shell,
        env=environment(cli.env | settings),
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    terminal.type(f"{setup}; echo re''ady\n")
    terminal.expect("ready")
    terminal.type("saker pee\tod\t--js\t\n")
    terminal.expect('"body":"found"')
    terminal.type("saker put files --file some-\t; saker conf\tfiles max_ag\t1h --json\n")
    terminal.expect('"max_age":3600000')
    terminal.type("saker get fi\t\n")
    terminal.expect("from the file")
    assert not (tmp_path / "ran").exists()
