"""Ways to look into a running server, and to upset it."""

import glob
import re
import signal

import requests

from harness.process import ROOT, output_of, wait_until


def preload(name, folder):
    """Builds one of the shims, and gives the environment that loads it. Sanitizers do not allow that."""
    library = folder / f"{name}.so"
    source = ROOT / f"tests/blackbox/shims/{name}.c"
    output_of("cc", "-D_GNU_SOURCE", "-O1", "-shared", "-fPIC", "-o", library, source)
    return {"LD_PRELOAD": str(library)}


def movable_clocks(folder):
    """An environment, and a function that moves on by a minute the clocks of a server that has it."""
    offset, [library] = folder / "offset", glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    offset.write_text("+0")

    def pass_a_minute():
        (folder / "next").write_text(f"+{int(offset.read_text()) + 60}")
        (folder / "next").replace(offset)

    env = {"LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1"}
    return env, pass_a_minute


def metric(server, series, **get):
    """One value from /metrics, by its name and labels without the prefix."""
    text = requests.get(f"{server.url}/metrics", **get).text
    return float(re.search(rf"^saker_{re.escape(series)} (\S+)$", text, re.MULTILINE)[1])


def stats(wire):
    """What `stats` says on a memcache connection, by name."""
    lines = wire.send("stats\r\n").read_until("\r\nEND\r\n").decode().splitlines()[:-1]
    return {name: value for _, name, value in (line.split(" ") for line in lines)}


def wait_for_stat(server, name, value):
    with server.connect("memcache") as wire:
        wait_until(lambda: stats(wire).get(name) == str(value), f"{name} to be {value}")


def reload_and_wait(server):
    """Sends SIGHUP, and says whether the server accepted what it read."""

    def outcomes():
        return re.findall("reloaded the settings|kept the running settings", server.log)

    before = len(outcomes())
    server.signal(signal.SIGHUP)
    return wait_until(lambda: outcomes()[before:], "the reload")[0].startswith("reloaded")
