"""Times the client commands, and `saker put` beside `redis-cli --pipe` into a Redis that syncs every write.

Redis is given its commands ready encoded, so that only loading is timed. Figures are medians, for each
message, or for each queue in the rows that say so.
"""

import argparse
import contextlib
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from contenders import SAKER, Command, beanstalkd, cpu_seconds, free_port, process, redis, saker

JOBS = 1000
QUEUES = 10_000


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Stopwatch:
    """Keeps, by name, each run's rate and the microseconds of CPU of the command and of its server."""

    runs: dict[str, list[tuple[float, float, float]]] = field(default_factory=lambda: defaultdict(list))
    server: int = 0

    @contextlib.contextmanager
    def serving(self, command: Command, folder: Path) -> Iterator[int]:
        """Yields the port."""
        port = free_port()
        with process(command(port), folder, port) as self.server:
            yield port

    def run(
        self, name: str, count: int, command: list[object], source: Path | None = None, to: Path | None = None
    ) -> None:
        with open(source or "/dev/null", "rb") as stdin, open(to or "/dev/null", "wb") as stdout:
            started, client, server = time.monotonic(), children_cpu_seconds(), cpu_seconds(self.server)
            subprocess.run(list(map(str, command)), stdin=stdin, stdout=stdout, check=True)
        seconds = time.monotonic() - started
        client, server = children_cpu_seconds() - client, cpu_seconds(self.server) - server
        self.runs[name].append((count / seconds, client * 1e6 / count, server * 1e6 / count))


def client(port: int, name: str, *args: object) -> list[object]:
    return [SAKER, name, f"--url=http://127.0.0.1:{port}", *args]


def time_messages(watch: Stopwatch, folder: Path, inputs: Path, count: int) -> None:
    last_line = (inputs / "lines").read_bytes()[:-1].rpartition(b"\n")[2].decode()
    with watch.serving(saker("http", durable=True), folder) as port:
        watch.run("saker put", count, client(port, "put", "jobs"), inputs / "lines")
        watch.run("saker export", count, client(port, "export"), to=folder / "export")
        watch.run("saker peek --json", count, client(port, "peek", "jobs", f"-n{count}", "--json"))
        watch.run("saker peek --contains", count, client(port, "peek", "jobs", "--contains", last_line[-64:]))
        watch.run("saker get --all", count, client(port, "get", "jobs", "--all"), to=folder / "got")
        assert (folder / "got").read_bytes() == (inputs / "lines").read_bytes()
        watch.run("saker import", count, client(port, "import", folder / "export"))
        subprocess.run(list(map(str, client(port, "put", "again", "first"))), check=True)
        watch.run("saker redrive", count, client(port, "redrive", "jobs", "--to=again"))


def time_work(watch: Stopwatch, folder: Path, inputs: Path) -> None:
    with watch.serving(saker("http", durable=True), folder) as port:
        subprocess.run(list(map(str, client(port, "put", "work"))), input=b"job\n" * JOBS, check=True)
        watch.run("saker work -j4", JOBS, client(port, "work", "work", "-j4", "--until-empty", "--", "true"))
        watch.run("xargs -P4", JOBS, ["xargs", "-n1", "-P4", "true"], inputs / "jobs")


def time_queues(watch: Stopwatch, folder: Path, inputs: Path) -> None:
    with watch.serving(saker("http", durable=True), folder) as port:
        watch.run("saker import, queues", QUEUES, client(port, "import", inputs / "queues"))
        watch.run("saker ls, queues", QUEUES, client(port, "ls"))
        watch.run("saker export, queues", QUEUES, client(port, "export"))


def time_redis(watch: Stopwatch, folder: Path, inputs: Path, count: int) -> None:
    with watch.serving(redis("redis-server", durable=True), folder) as source:
        watch.run("redis-cli --pipe", count, ["redis-cli", "-p", source, "--pipe"], inputs / "commands")
        assert int(subprocess.check_output(["redis-cli", "-p", str(source), "llen", "jobs"])) == count
        with watch.serving(saker("http", durable=True), folder) as port:
            watch.run(
                "saker import --redis", count, client(port, "import", f"--redis=redis://127.0.0.1:{source}")
            )


def time_beanstalkd(watch: Stopwatch, folder: Path, count: int, size: int) -> None:
    with watch.serving(beanstalkd(durable=False), folder) as source:
        with socket.create_connection(("127.0.0.1", source)) as link, link.makefile("rb") as replies:
            for done in range(0, count, 1000):
                batch = min(count - done, 1000)
                link.sendall(b"put 0 0 60 %d\r\n%s\r\n" % (size, b"x" * size) * batch)
                for _ in range(batch):
                    assert replies.readline().startswith(b"INSERTED")
        with watch.serving(saker("http", durable=True), folder) as port:
            watch.run(
                "saker import --beanstalk", count, client(port, "import", f"--beanstalk=127.0.0.1:{source}")
            )


def write_inputs(inputs: Path, count: int, size: int) -> None:
    lines = [b"%0*d" % (size, number) for number in range(count)]
    push = b"*3\r\n$5\r\nRPUSH\r\n$4\r\njobs\r\n$%d\r\n%s\r\n"
    (inputs / "lines").write_bytes(b"\n".join([*lines, b""]))
    (inputs / "commands").write_bytes(b"".join(push % (len(line), line) for line in lines))
    (inputs / "jobs").write_bytes(b"job\n" * JOBS)
    (inputs / "queues").write_bytes(b"".join(b'{"queue":"q%d","body":"job"}\n' % n for n in range(QUEUES)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000, help="a tenth as many go to beanstalkd")
    parser.add_argument("--size", type=int, default=64, help="bytes in a line")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    watch = Stopwatch()
    # Not under /tmp, which may be memory.
    with tempfile.TemporaryDirectory(dir=SAKER.parent) as name:
        inputs = Path(name)
        write_inputs(inputs, args.lines, args.size)
        parts: list[Callable[[Path], None]] = [
            lambda folder: time_messages(watch, folder, inputs, args.lines),
            lambda folder: time_redis(watch, folder, inputs, args.lines),
            lambda folder: time_beanstalkd(watch, folder, max(args.lines // 10, 1), args.size),
            lambda folder: time_work(watch, folder, inputs),
            lambda folder: time_queues(watch, folder, inputs),
        ]
        for part in parts * args.rounds:
            with tempfile.TemporaryDirectory(dir=inputs) as folder:
                part(Path(folder))
    print(f"{'':26}{'A second':>12}{'Its CPU, us':>14}{'Server CPU, us':>16}")
    for name, runs in watch.runs.items():
        rate, own, server = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:26}{rate:12,.0f}{own:14.2f}{server:16.2f}")


if __name__ == "__main__":
    main()
