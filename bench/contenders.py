"""The servers that are compared, each run on loopback in a scratch folder and loaded by `saker bench`."""

import contextlib
import ctypes
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SAKER = Path(os.environ.get("SAKER", Path(__file__).parents[1] / "build/saker")).resolve()
LONGEST_IN_A_URL = 4000
PEERS = ("valkey", "redis", "beanstalkd", "webdis")


@dataclass(frozen=True)
class Workload:
    steps: str
    connections: int
    depth: int
    size: int
    queues: int
    target: float  # Times the best peer.
    slow_target: float | None = None  # The same, on a disk whose writes take 1 ms.
    http_target: float | None = None  # Times webdis.
    priorities: int = 1
    rate: int | None = None  # Messages a second. Otherwise as many as the server can.


@dataclass(frozen=True)
class Disk:
    write_ms: float = 0  # Of a simulated disk. 0 is the machine's own.
    folder: Path = SAKER.parent  # Not under /tmp, which may be memory.


LOCAL_DISK = Disk()


@dataclass(frozen=True)
class Figures:
    rate: float
    p50_us: float
    p99_us: float
    p999_us: float
    cpu_us: float  # The server's, for each message.


@contextlib.contextmanager
def process(command: list[object], folder: Path, port: int) -> Iterator[int]:
    """Yields the process's id once it listens."""
    with open(folder / "log", "ab") as log:
        child = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 30
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if child.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command[0]} did not start:\n{(folder / 'log').read_text()}")
            time.sleep(0.01)
        yield child.pid
    finally:
        child.kill()
        child.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


def cpu_seconds(pid: int) -> float:
    """With that of its ended children. Its own is read from its clock, as /proc counts in 10 ms ticks."""
    clock = ctypes.c_int()
    if failure := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(failure, os.strerror(failure))
    children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return time.clock_gettime(clock.value) + sum(map(int, children)) / os.sysconf("SC_CLK_TCK")


Command = Callable[[int], list[object]]  # Given the port to listen on.


@dataclass(frozen=True)
class Contender:
    name: str
    role: Literal["saker", "peer", "limit", "reference"]
    protocol: str
    command: Command
    behind: Command | None = None  # The Redis that webdis or saker stands in front of.
    forwards: bool = False  # Another saker node owns the journal in that Redis.

    def measure(self, work: Workload, seconds: float, disk: Disk = LOCAL_DISK) -> Figures:
        with tempfile.TemporaryDirectory(dir=disk.folder) as name, contextlib.ExitStack() as running:
            folder, pids = Path(name), []
            if self.behind:
                redis_port = free_port()
                pids.append(running.enter_context(process(self.behind(redis_port), folder, redis_port)))
            port = free_port()
            store = []
            if self.behind and self.role == "saker":
                store.append(f"--store=redis://127.0.0.1:{redis_port}")
            elif self.behind:
                write_webdis_settings(folder, port, redis_port)
            if self.forwards:  # The first node to start owns.
                pids.append(running.enter_context(process([*self.command(port), *store], folder, port)))
                port = free_port()
            pids.append(running.enter_context(process([*self.command(port), *store], folder, port)))
            time.sleep(0.3 if self.behind else 0.1)  # Lets start-up work end.

            cpu_before = sum(map(cpu_seconds, pids))
            try:
                result = self.load(port, work, seconds)
            except subprocess.CalledProcessError:
                raise SystemExit(f"{self.name} failed under load:\n{(folder / 'log').read_text()}") from None
            cpu_us = (sum(map(cpu_seconds, pids)) - cpu_before) * 1e6 / result["messages"]
        return Figures(result["rate"], result["p50_us"], result["p99_us"], result["p999_us"], cpu_us)

    def load(self, port: int, work: Workload, seconds: float, messages: int = 1 << 62) -> dict[str, float]:
        options = {
            "protocol": self.protocol,
            "address": f"127.0.0.1:{port}",
            "duration": f"{seconds}s",
            "messages": messages,
            "connections": work.connections,
            "depth": work.depth,
            "size": work.size,
            "queues": work.queues,
            "priorities": work.priorities,
        } | ({"rate": work.rate} if work.rate else {})
        command = [str(SAKER), "bench", work.steps, "--json", *(f"--{k}={v}" for k, v in options.items())]
        return dict(json.loads(subprocess.check_output(command)))


def write_webdis_settings(folder: Path, port: int, redis_port: int) -> None:
    settings = {"http_host": "127.0.0.1", "http_port": port, "threads": 1, "verbosity": 0}
    settings |= {"redis_host": "127.0.0.1", "redis_port": redis_port, "logfile": "webdis.log"}
    (folder / "webdis.json").write_text(json.dumps(settings))


def saker(protocol: str, durable: bool) -> Command:
    others = [f"--{other}=off" for other in ("memcache", "http", "resp") if other != protocol]
    sync = "always" if durable else "none"
    return lambda port: [SAKER, "serve", f"--{protocol}=127.0.0.1:{port}", f"--sync={sync}", *others]


def redis(program: str, durable: bool) -> Command:
    log = ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
    return lambda port: [program, "--bind", "127.0.0.1", "--port", port, "--save", "", *log]


def beanstalkd(durable: bool) -> Command:
    log = ["-b", ".", "-f0"] if durable else []
    return lambda port: ["beanstalkd", "-l", "127.0.0.1", "-p", port, *log]


def limit(mode: str, size: int) -> Command:
    request_size = len(f"*3\r\n$5\r\nRPUSH\r\n$11\r\nbench-00000\r\n${size}\r\n\r\n") + size
    return lambda port: [SAKER.parent / "bench_limit", port, request_size, mode]


def redis_programs() -> list[str]:
    """Valkey takes part if it is on the PATH."""
    return ["valkey-server", "redis-server"] if shutil.which("valkey-server") else ["redis-server"]


def contenders(work: Workload, durable: bool) -> Iterator[Contender]:
    """All that can run the workload. A peer's name begins with one of PEERS."""
    if work.priorities > 1:
        for program in redis_programs():
            yield Contender(
                program.removesuffix("-server") + ", zset", "peer", "zset", redis(program, durable)
            )
        yield Contender("saker, native", "saker", "native", saker("http", durable))
        return
    fits_http = work.steps in ("put", "cycle") and work.size <= LONGEST_IN_A_URL
    for program in redis_programs():
        yield Contender(program.removesuffix("-server"), "peer", "resp", redis(program, durable))
    yield Contender("beanstalkd", "peer", "beanstalk", beanstalkd(durable))
    if fits_http and work.depth == 1:
        behind = redis(redis_programs()[0], durable)
        yield Contender("webdis", "peer", "webdis", lambda _: ["webdis", "webdis.json"], behind)
    if durable and work.depth > 1:
        yield Contender("redis, no disk", "reference", "resp", redis("redis-server", durable=False))
    if work.steps == "put":
        for mode in ("buffered", "direct", "overlapped") if durable else ("none",):
            yield Contender(f"limit, {mode}", "limit", "resp", limit(mode, work.size))
    for protocol in "memcache", "resp", "beanstalk", *(["http"] if fits_http else []):
        yield Contender(f"saker, {protocol}", "saker", protocol, saker(protocol, durable))
