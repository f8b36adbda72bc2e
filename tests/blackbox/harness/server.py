"""The saker under test. The variable SAKER names the program."""

import os
import re
import signal
import subprocess
from pathlib import Path

from harness.process import PATIENCE, ROOT, Process, free_port
from harness.wire import Wire

BINARY = Path(os.environ.get("SAKER", ROOT / "build/saker")).resolve()
PROTOCOLS = ("memcache", "http", "resp")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|runtime error:")


def environment(extra):
    """The developer's own SAKER_* settings must not reach the program."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SAKER_")}
    return inherited | (extra or {})


def run_saker(*args, env=None, **run):
    """Runs a subcommand to its end. Its output is text, unless text=False."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE} | run
    result = subprocess.run([BINARY, *map(str, args)], env=environment(env), **options)
    assert not SANITIZER_REPORT.search(str(result.stderr)), result.stderr
    return result


class Saker(Process):
    """`saker serve`. Its ports and data stay the same across restarts; its attributes may be changed."""

    def __init__(self, folder, args=(), config=None, env=None, store=None):
        super().__init__(folder)
        self.args, self.env, self.store = list(args), env, store
        self.program = BINARY
        self.data = folder / "data"
        self.config_file = folder / "saker.conf"
        self.ports = {protocol: free_port() for protocol in PROTOCOLS}
        self.url = f"http://127.0.0.1:{self.ports['http']}"
        self._wires = []
        if config is not None:
            self.config_file.write_text(config)

    def serve_args(self):
        """A flag in `args` takes the place of the one that would be given here."""
        flags = {f"--{protocol}": f"127.0.0.1:{port}" for protocol, port in self.ports.items()}
        flags |= {"--store": self.store} if self.store else {"--data": self.data}
        if self.config_file.exists():
            flags["--config"] = self.config_file
        given = [word for pair in flags.items() if pair[0] not in self.args for word in pair]
        return ["serve", *given, *self.args]

    def start(self, wrapper=(), **popen):
        """`wrapper` is a command that executes the rest of its arguments, such as prlimit."""
        ports = [port for protocol, port in self.ports.items() if f"--{protocol}" not in self.args]
        self.spawn([*wrapper, self.program, *self.serve_args()], ports, env=environment(self.env), **popen)
        return self

    def restart(self):
        """Starts it again after kill -9."""
        self.kill()
        return self.start()

    def reload(self, config):
        """Rewrites the settings file and sends SIGHUP. It does not wait for the effect."""
        self.config_file.write_text(config)
        self.signal(signal.SIGHUP)

    def connect(self, protocol):
        self._wires.append(Wire(self.ports[protocol]))
        return self._wires[-1]

    def disk_bytes(self):
        return int(subprocess.run(["du", "-sB1", self.data], capture_output=True).stdout.split()[0])

    def finish(self):
        """Fails if the server died unnoticed, does not stop cleanly, or ever upset a sanitizer."""
        for wire in self._wires:
            wire.close()
        if self.process:
            self.stop()
        if (self.folder / "log").exists():
            assert not SANITIZER_REPORT.search(self.log), self.log


class ForwardingSaker(Saker):
    """A node that passes its requests to a hidden owner with the same settings. To a test the two are one
    server: the owner starts first, and ends after this node and in the same way. Other signals stay here."""

    def __init__(self, folder, *args, **options):
        super().__init__(folder, *args, **options)
        self.owner = Saker(folder / "owner", store=self.store)
        self.owner.config_file = self.config_file

    def start(self, wrapper=(), **popen):
        listeners = [at for at, word in enumerate(self.args) if str(word).removeprefix("--") in PROTOCOLS]
        self.owner.args = [word for at, word in enumerate(self.args) if not {at, at - 1} & set(listeners)]
        self.owner.env = self.env
        self.owner.start()
        return super().start(wrapper, **popen)

    def wait(self):
        status = super().wait()
        self.owner.kill() if status == -signal.SIGKILL else self.owner.stop()
        return status

    def finish(self):
        try:
            super().finish()
        finally:
            self.owner.finish()
        if (self.folder / "log").exists():
            assert "owned by this node" not in self.log, f"it did not only forward:\n{self.log}"
