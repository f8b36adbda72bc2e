"""Looks for cliffs: ten times the work may cost about ten times the time, and no more. Prints Markdown."""

import argparse
import contextlib
import functools
import http.client
import json
import os
import random
import re
import resource
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from contenders import SAKER, free_port, process

MILLION = 1_000_000
UNTIL_DONE = "10m"
BENCH_QUEUE = "bench-00000"
SHRINK = int(
    os.environ.get("SHRINK", "1")
)  # Divides the sizes in `scheduling`, `rates` and `search`, for a quick trial.
LOAD_COLUMNS = ("Messages a second", "p99, ms", "p99.9, ms", "CPU, us a message")


def figure(value: object) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value)
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(figure, cells)), "|", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def table(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


@dataclass(frozen=True)
class Run:
    rate: float
    p50_ms: float
    p99_ms: float
    p999_ms: float
    worst_ms: float
    cpu_us: float  # The server's, for each message.

    @property
    def cells(self) -> tuple[float, ...]:
        return self.rate, self.p99_ms, self.p999_ms, self.cpu_us


@dataclass(frozen=True)
class Server:
    pid: int
    ports: dict[str, int]

    def cpu_us(self) -> float:
        """Finer than the clock ticks of /proc/PID/stat."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1000

    def exchange(self, protocol: str, request: bytes, ending: bytes) -> None:
        with socket.create_connection(("127.0.0.1", self.ports[protocol])) as client:
            client.sendall(request)
            tail = b""
            while not tail.endswith(ending):
                if not (part := client.recv(1 << 20)):
                    raise SystemExit(f"{request[:50]!r}: the server hung up")
                tail = tail[-len(ending) :] + part

    def redis(self, *commands: str) -> None:
        self.exchange("resp", "\r\n".join([*commands, "ECHO done", ""]).encode(), b"$4\r\ndone\r\n")

    def memory_mib(self, line: str = "VmHWM") -> float:
        return number_after(f"{line}:", Path(f"/proc/{self.pid}/status").read_text()) / 1024

    def metric(self, name: str) -> float:
        return number_after(f"\nsaker_{name} ", self.request("GET", "/metrics").decode())

    def disk_mib(self) -> float:
        return self.metric("disk_bytes") / 2**20

    def request(self, method: str, path: str, body: bytes = b"") -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.ports["http"])) as connection:
            connection.request(method, path, body or None)
            reply = connection.getresponse()
            if reply.status >= 300:
                raise SystemExit(f"{method} {path}: {reply.read().decode()}")
            return reply.read()

    def post(self, path: str, body: object = None) -> Any:
        encoded = b"" if body is None else json.dumps(body).encode()
        return json.loads(self.request("POST", f"/v1/queues/{path}", encoded))

    def configure(self, queue: str, **settings: object) -> None:
        self.request("PUT", f"/v1/queues/{queue}", json.dumps({"settings": settings}).encode())

    def fill(self, queue: str, count: int, query: str = "", size: int = 64) -> None:
        for done in range(0, count, 50_000):
            lines = (b"x" * size + b"\n") * min(count - done, 50_000)
            self.request("POST", f"/v1/queues/{queue}/lines?{query}", lines)

    def bench(self, workload: str, protocol: str = "memcache", **options: object) -> Run:
        port = self.ports["http" if protocol in ("sqs", "native") else protocol]
        usual = {"protocol": protocol, "address": f"127.0.0.1:{port}", "size": 64}
        usual["duration"] = UNTIL_DONE if "messages" in options else "1s"
        flags = [f"--{name}={value}" for name, value in (usual | options).items()]
        before = self.cpu_us()
        result = json.loads(subprocess.check_output([str(SAKER), "bench", workload, "--json", *flags]))
        times = [result[f"{name}_us"] / 1000 for name in ("p50", "p99", "p999", "worst")]
        cpu_us = (self.cpu_us() - before) / result["messages"]
        return Run(float(result["rate"]), times[0], times[1], times[2], times[3], cpu_us)


def number_after(label: str, text: str) -> float:
    found = re.search(re.escape(label) + r"\s*([\d.]+)", text)
    if not found:
        raise SystemExit(f"no {label.strip()} in:\n{text[:2000]}")
    return float(found[1])


def scratch() -> "tempfile.TemporaryDirectory[str]":
    """Not under /tmp, which may be memory."""
    return tempfile.TemporaryDirectory(dir=SAKER.parent)


@contextlib.contextmanager
def serve(*flags: str) -> Iterator[Server]:
    ports = {protocol: free_port() for protocol in ("memcache", "http", "resp")}
    listeners = [f"--{protocol}=127.0.0.1:{port}" for protocol, port in ports.items()]
    command: list[object] = [SAKER, "serve", "--metrics-queues=1", *listeners, *flags]
    with scratch() as folder, process(command, Path(folder), ports["resp"]) as pid:
        yield Server(pid, ports)


def elapsed_ms(work: Callable[..., object], *arguments: object) -> float:
    began = time.monotonic()
    work(*arguments)
    return (time.monotonic() - began) * 1000


def sizes() -> None:
    """Message size: 8 connections each put and take one message at a time."""
    table("Bytes", *LOAD_COLUMNS, "MiB a second")
    for size in (0, 64, 1024, 16384, 131072, 1048576):
        with serve() as server:
            run = server.bench("cycle", connections=8, size=size)
            row(size, *run.cells, run.rate * size / 2**20)


def connections() -> None:
    """Connections: each puts and takes one message at a time."""
    table("Connections", *LOAD_COLUMNS, "Peak memory, MiB")
    for count in (1, 10, 100, 1000, 10000):
        with serve() as server:
            run = server.bench("cycle", connections=count, duration="3s" if count > 1000 else "1s")
            row(count, *run.cells, server.memory_mib())


def queues() -> None:
    """Queues: 4,000,000 messages go round them, 8 at a time from 50 connections, and are then taken."""
    table("Queues", "Puts a second", "CPU, us", "Takes a second", "CPU, us", "Peak memory, MiB", "Disk, MiB")
    for count in (1, 100, 10_000, 100_000):
        with serve() as server:
            put = server.bench("put", queues=count, depth=8, messages=4 * MILLION)
            disk = server.disk_mib()
            take = server.bench("take", queues=count, depth=8, messages=4 * MILLION)
            row(count, put.rate, put.cpu_us, take.rate, take.cpu_us, server.memory_mib(), disk)


def beside_a_neighbour(server: Server, name: str, work: Callable[[], object]) -> None:
    """Prints how long the work takes, and the longest that another client's LLEN waits meanwhile."""
    done, waits = threading.Event(), []

    def neighbour() -> None:
        with socket.create_connection(("127.0.0.1", server.ports["resp"])) as client:
            while not done.wait(0.001):
                began, cpu_us = time.monotonic(), server.cpu_us()
                client.sendall(b"LLEN other\r\n")
                client.recv(64)
                waits.append(((time.monotonic() - began) * 1000, (server.cpu_us() - cpu_us) / 1000))

    thread = threading.Thread(target=neighbour)
    thread.start()
    try:
        time.sleep(0.05)
        took = elapsed_ms(work)
        time.sleep(0.3)
    finally:
        done.set()
        thread.join()
    row(name, took, *map(max, zip(*waits, strict=True)), server.memory_mib("VmRSS"))


def neighbours() -> None:
    """Requests that go over 999,000 queues: each beside a client that asks for one queue's length."""
    table("Request", "Takes, ms", "Other's slowest, ms", "Server's CPU in one wait, ms", "Memory, MiB")
    with serve("--metrics-queues=10000") as server:

        def fill() -> None:
            for first in range(0, 999_000, 1000):
                server.redis(*(f"RPUSH q{number} x" for number in range(first, first + 1000)))

        def get(path: str) -> Callable[[], object]:
            return lambda: server.request("GET", path)

        def at_once(count: int, command: str) -> None:
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(server.redis, [command] * count))

        cases: dict[str, Callable[[], object]] = {
            "Creating them": fill,
            "`KEYS q1*9`": lambda: server.redis("KEYS q1*9"),
            "`DBSIZE`": lambda: server.redis("DBSIZE"),
            "20 of `SCAN 0 MATCH none*`": lambda: server.redis(*["SCAN 0 MATCH none*"] * 20),
            "The same from 20 clients": lambda: at_once(20, "SCAN 0 MATCH none*"),
            "`SCAN 0 COUNT 100000`": lambda: server.redis("SCAN 0 COUNT 100000"),
            "`stats`": lambda: server.exchange("memcache", b"stats\r\n", b"END\r\n"),
            "`/metrics`": get("/metrics"),
            "`/v1/queues`": get("/v1/queues"),
            "`ListQueues`": get("/?Action=ListQueues"),
            "`ListDeadLetterSourceQueues`": get("/?Action=ListDeadLetterSourceQueues&QueueUrl=q1"),
            "`reload`": lambda: server.exchange("memcache", b"reload\r\n", b"\r\n"),
            "`flush_all_expired`": lambda: server.exchange("memcache", b"flush_all_expired\r\n", b"\r\n"),
            "`FLUSHALL`": lambda: server.redis("FLUSHALL"),
        }
        for name, work in cases.items():
            beside_a_neighbour(server, name, work)


def search() -> None:
    """Search: each goes through 10,000,000 messages for the last one, beside a client that asks for another
    queue's length. The last row sends them all back."""
    table("Request", "Takes, ms", "Other's slowest, ms", "Server's CPU in one wait, ms", "Memory, MiB")
    with serve() as server:
        server.fill("dead", 10 * MILLION // SHRINK, "group=many&attribute=kind:usual")
        server.configure("jobs")
        last = {"body": "a needle", "group": "one", "source": "jobs", "attributes": {"kind": "odd"}}
        [put] = server.post("dead/batch", {"messages": [last]})["results"]

        def find(terms: str) -> None:
            found, after = [], 0
            while after is not None:
                page = json.loads(server.request("GET", f"/v1/queues/dead/messages?{terms}&after={after}"))
                found += [message["id"] for message in page["messages"]]
                after = page["next"]
            if found != [put["id"]]:
                raise SystemExit(f"{terms} found {found[:10]}")

        def redrive() -> None:
            server.post("dead/redrive?to=jobs&background=true")
            while b'"running"' in (tasks := server.request("GET", "/v1/queues/dead/redrives")):
                time.sleep(0.1)
            if b'"completed"' not in tasks:
                raise SystemExit(tasks.decode())

        beside_a_neighbour(server, "None, for comparison", lambda: time.sleep(3))
        for terms in (
            "contains=needle",
            "attribute=kind:odd",
            "group=one",
            "source=jobs",
            f"first_id={put['id']}",
        ):
            beside_a_neighbour(server, f"`{terms.partition('=')[0]}`", functools.partial(find, terms))
        beside_a_neighbour(server, "A redrive in the background", redrive)


def crowds() -> None:
    """One event that touches a crowd: each beside a client that asks for one queue's length."""
    table("Event", "Takes, ms", "Other's slowest, ms", "Server's CPU in one wait, ms", "Memory, MiB")
    with serve() as server, socket.create_connection(("127.0.0.1", server.ports["memcache"])) as holder:
        with holder.makefile("rb") as replies:
            for first in range(0, 200_000, 1000):
                names = [b"q%d" % number for number in range(first, first + 1000)]
                holder.sendall(b"".join(b"set %s 0 0 1\r\nx\r\nget %s/open\r\n" % (q, q) for q in names))
                for _ in range(4 * len(names)):
                    replies.readline()

        def hang_up() -> None:
            holder.shutdown(socket.SHUT_WR)
            holder.recv(1)

        beside_a_neighbour(server, "A client leaves open reads on 200,000 queues", hang_up)

    with serve() as server, contextlib.ExitStack() as stack:
        address = "127.0.0.1", server.ports["resp"]
        waiters = [stack.enter_context(socket.create_connection(address)) for _ in range(19_000)]
        for waiter in waiters:
            waiter.sendall(b"BLPOP jobs 0\r\n")
        while server.metric("waiters") < len(waiters):
            time.sleep(0.01)

        def wake() -> None:
            server.fill("jobs", len(waiters))
            waiters[-1].recv(1)

        beside_a_neighbour(server, "A put wakes 19,000 waiters", wake)


def relay() -> None:
    """Waiting consumers: each producer puts a message once its last one has been delivered. CPU includes
    making the connections."""
    table("Producers", "Consumers", "Queues", "Put to delivery, p50, ms", *LOAD_COLUMNS)
    for producers, consumers, count in ((1, 1, 1), (1, 10000, 1), (50, 50, 1), (50, 10000, 1), (1000,) * 3):
        with serve() as server:
            run = server.bench(
                "relay", connections=producers, consumers=consumers, queues=count, duration="3s"
            )
            row(producers, consumers, count, run.p50_ms, *run.cells)


def features() -> None:
    """What else is in the queue, or set on it: 50 SQS connections put, lease and confirm 10 at a time."""
    queue = BENCH_QUEUE

    def leased(server: Server) -> None:
        server.fill(queue, MILLION)
        for _ in range(MILLION // 10_000):
            server.request("POST", f"/v1/queues/{queue}/lease?count=10000&lease=1h")

    def stuck(server: Server) -> None:
        server.fill(queue, MILLION, "group=stuck")
        server.request("POST", f"/v1/queues/{queue}/lease?lease=1h")
        server.request("POST", f"/v1/queues/{queue}/lease")

    cases: dict[str, Callable[[Server], None]] = {
        "Nothing": lambda _: None,
        "A million delayed": lambda server: server.fill(queue, MILLION, "delay=1h"),
        "A million leased": leased,
        "A million behind a stuck group": stuck,
        "`max_age` and `max_items`": lambda server: server.configure(queue, max_age="1h", max_items=MILLION),
    }
    table("Queue", *LOAD_COLUMNS, "Stats, ms", "Peak memory, MiB")
    for name, prepare in cases.items():
        with serve() as server:
            prepare(server)
            run = server.bench("work", "sqs", depth=10)
            stats = min(elapsed_ms(server.request, "GET", f"/v1/queues/{queue}") for _ in range(5))
            row(name, *run.cells, stats, server.memory_mib())


def timers() -> None:
    """Delays that end together: the time until all are ready, and the slowest other put meanwhile."""
    table("Messages", "All ready after, ms", "Slowest put, ms")
    for count in (10_000, 100_000, MILLION):
        with serve() as server:
            server.fill("late", count, "delay=1s")
            due, slowest = time.monotonic() + 1, 0.0
            while json.loads(server.request("GET", "/v1/queues/late"))["delayed"]:
                slowest = max(slowest, elapsed_ms(server.fill, "other", 1))
            row(count, max(time.monotonic() - due, 0) * 1000, slowest)


def groups() -> None:
    """Groups: 100,000 messages, dealt to them in turn, are leased and confirmed 100 at a time."""
    table("Groups", "CPU, us a message")
    total = 100_000
    for count in (1, 100, 10_000, total):
        with serve() as server:
            for first in range(0, total, 10_000):
                batch = [{"body": "x", "group": str(n % count)} for n in range(first, first + 10_000)]
                server.post("jobs/batch", {"messages": batch})
            before = server.cpu_us()
            while messages := server.post("jobs/lease?count=100")["messages"]:
                server.post("jobs/confirm", {"receipts": [message["receipt"] for message in messages]})
            row(count, (server.cpu_us() - before) / total)


def fill_for_bench(server: Server, count: int, options: Callable[[int], dict[str, object]]) -> None:
    """Puts messages that `saker bench` can take. `options` gives each one's, by its number."""
    with serve() as other:
        other.bench("put", connections=1, messages=1)
        body = other.request("POST", f"/v1/queues/{BENCH_QUEUE}/take").decode()
    for first in range(0, count, 10_000):
        batch = [{"body": body} | options(n) for n in range(first, min(first + 10_000, count))]
        server.post(f"{BENCH_QUEUE}/batch", {"messages": batch})


@dataclass(frozen=True)
class Scheduled:
    """A queue for `scheduling`. Functions give the options of a message, by its number."""

    timed: Callable[[int], dict[str, object]] = lambda _: {}
    settings: dict[str, object] = field(default_factory=dict)
    held: str = ""  # The query that puts a backlog which is not to go out.
    busy_groups: int = 0  # Each has one message leased, and one waiting.

    def prepare(self, server: Server, backlog: int, timed: int) -> None:
        server.configure(BENCH_QUEUE, wait="1m", **self.settings)
        if self.held:
            server.fill(BENCH_QUEUE, backlog, self.held)
        if "group" in self.held:
            server.post(f"{BENCH_QUEUE}/lease?count=1&lease=1h")
        for copy in range(2 if self.busy_groups else 0):
            fill_for_bench(server, self.busy_groups, lambda n: {"group": f"busy-{n}"})
            left = 0 if copy else self.busy_groups
            while left:
                left -= len(server.post(f"{BENCH_QUEUE}/lease?count=10000&lease=1h")["messages"])
        fill_for_bench(server, timed, self.timed)


def scheduling() -> None:
    """Scheduling: 10 connections lease and confirm 1,000,000 messages through the native API, 20 requests
    at a time. The server's CPU for each may be twice a plain queue's. The first lease, which may have to pass
    what is held back, is timed apart."""
    backlog, timed, many, levels = 10 * MILLION // SHRINK, MILLION // SHRINK, 100_000 // SHRINK, 1000
    dice = random.Random(1)
    cases = {
        "Plain": Scheduled(),
        "A group for each message": Scheduled(lambda n: {"group": str(n)}),
        f"{many:,} groups, in order": Scheduled(lambda n: {"group": str(n % many)}),
        f"{many:,} groups, in fair turns": Scheduled(lambda n: {"group": str(n % many)}, {"fair": True}),
        "The same, each group's put together": Scheduled(
            lambda n: {"group": str(n * many // timed)}, {"fair": True}
        ),
        f"{levels:,} groups in fair turns, each put together": Scheduled(
            lambda n: {"group": str(n * levels // timed)}, {"fair": True}
        ),
        f"{many:,} busy groups waiting": Scheduled(busy_groups=many),
        f"{levels:,} priorities": Scheduled(lambda n: {"priority": n % levels}),
        "The same, at random": Scheduled(lambda _: {"priority": dice.randrange(levels)}),
        f"{backlog:,} behind a busy group": Scheduled(held="group=held"),
        f"{backlog:,} behind a group's rate": Scheduled(
            settings={"group_rate": "1/h", "group_concurrency": 0}, held="group=held"
        ),
        f"{backlog:,} at a low priority": Scheduled(held="priority=-1"),
    }
    table(
        "Queue",
        "Messages a second",
        "CPU, us a message",
        "Times plain",
        "Bound of 2",
        "First lease, ms",
        "Peak memory, MiB",
    )
    plain_us = 0.0
    for name, case in cases.items():
        with serve() as server:
            case.prepare(server, backlog, timed + 1)
            first = server.bench("lease", "native", connections=1, messages=1)
            run = server.bench("lease", "native", connections=10, depth=20, messages=timed // 200 * 200)
            plain_us = plain_us or run.cpu_us
            cost = run.cpu_us / plain_us
            row(
                name,
                run.rate,
                run.cpu_us,
                f"{cost:.2f}",
                verdict(cost <= 2),
                first.worst_ms,
                server.memory_mib(),
            )


def rates() -> None:
    """Rates: connections wait to take one message at a time, for 10 s, from a queue with `rate = 20000/s`.
    They should get that within 2%."""
    wanted = 20_000
    total = 10 * wanted // SHRINK
    table("Connections", "Messages a second", "Off by, %", "Bound of 2%", "CPU, us a message")
    for count in (50, 500):
        with serve() as server:
            server.configure(BENCH_QUEUE, rate=f"{wanted}/s", wait="10s")
            server.bench("put", depth=100, messages=total)
            run = server.bench("take", "native", connections=count, messages=total)
            off = 100 * (run.rate / wanted - 1)
            row(count, f"{run.rate:,.0f}", f"{off:+.1f}", verdict(abs(off) <= 2), run.cpu_us)


def fanout() -> None:
    """Fanout: 10 connections put 512 bytes, 10 at a time, and nobody takes."""
    table("Subscribers", *LOAD_COLUMNS, "CPU, us a copy")
    for count in (1, 10, 100, 1000):
        with serve() as server:
            for number in range(count):
                server.configure(f"copy-{number}", subscribe_to="bench-00000")
            run = server.bench("put", connections=10, depth=10, size=512)
            row(count, *run.cells, run.cpu_us / (count + 1))


def backlog() -> None:
    """A backlog: 50 connections put at its tail and take from its head, 32 at a time."""
    table("Queued", *LOAD_COLUMNS, "`LINDEX`, CPU us", "Peak memory, MiB")
    for count in (100_000, MILLION, 10 * MILLION):
        with serve() as server:
            server.bench("put", depth=100, messages=count)
            run = server.bench("cycle", depth=32)
            before, looks = server.cpu_us(), 2000
            with socket.create_connection(("127.0.0.1", server.ports["resp"])) as client:
                for look in range(looks):
                    client.sendall(b"LINDEX bench-00000 %d\r\n" % (look * 15_485_863 % count))
                    client.recv(4096)
            row(count, *run.cells, (server.cpu_us() - before) / looks, server.memory_mib())


@contextlib.contextmanager
def protections() -> Iterator[dict[str, list[str]]]:
    """The server's flags for each kind. The token is `secret`."""
    with scratch() as folder:
        pem, tokens = Path(folder, "tls.pem"), Path(folder, "tokens")
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(pem)]
        command = ["openssl", "req", "-x509", "-subj", "/CN=localhost", *key, "-out", str(pem)]
        subprocess.run(command, check=True, capture_output=True)
        others = "".join(f"user{n} other-{n} all queue{n}*\n" for n in range(999))
        tokens.write_text(others + "bench secret all bench-*\n")
        tokens.chmod(0o600)
        yield {"None": [], "1,000 tokens": [f"--token-file={tokens}"], "TLS": [f"--tls-cert={pem}"]}


def security() -> None:
    """Tokens and TLS: the server's CPU for a put, in us, from `redis-benchmark`'s 50 connections."""
    loads = {
        "64 bytes": (64, 1, 40_000),
        "64 at a time": (64, 64, MILLION),
        "60,000 bytes": (60_000, 1, 4000),
    }
    table("Protection", *loads)
    with protections() as kinds:
        for name, flags in kinds.items():
            login = {"TLS": "--tls --insecure", "None": ""}.get(name, "-a secret").split()
            cells = []
            for size, depth, count in loads.values():
                with serve(*flags) as server:
                    load = f"-h 127.0.0.1 -p {server.ports['resp']} -P {depth} -n {count}".split()
                    command = ["redis-benchmark", *load, *login, "RPUSH", "bench-00000", "x" * size]
                    before = server.cpu_us()
                    subprocess.run(command, check=True, capture_output=True)
                    cells.append((server.cpu_us() - before) / count)
            row(name, *cells)


def reconnects() -> None:
    """A new connection for each request: `ab -c 10` puts over HTTP."""
    table("Protection", "Connection", "Requests a second", "CPU, us a request")
    with protections() as kinds:
        for name, flags in kinds.items():
            for connection, keep_alive in (("Kept", "-k"), ("New", "")):
                count = 1000 if name == "TLS" and not keep_alive else 10_000
                with serve(*flags) as server:
                    scheme = "https" if name == "TLS" else "http"
                    url = f"{scheme}://127.0.0.1:{server.ports['http']}/put/bench-00000?msg=hello"
                    load = [*f"-c 10 -n {count} {keep_alive}".split(), "-H", "Authorization: Bearer secret"]
                    before = server.cpu_us()
                    report = subprocess.check_output(["ab", "-q", "-l", *load, url], text=True)
                    if "Non-2xx" in report or number_after("Failed requests:", report):
                        raise SystemExit(report)
                    rate = number_after("Requests per second:", report)
                    row(name, connection, rate, (server.cpu_us() - before) / count)


def minute() -> None:
    """A minute: 50 connections put and take 512 bytes, 8 at a time, beside a backlog of 2,000,000.
    A trickle of messages that nobody takes forces compaction."""
    table("Seconds", *LOAD_COLUMNS, "Worst, ms", "Checkpoints", "Compacted, MiB", "Memory, MiB", "Disk, MiB")
    with serve() as server:
        server.fill("backlog", 2 * MILLION)
        done = threading.Event()

        def trickle() -> None:
            while not done.wait(0.02):
                server.fill("survivors", 20, size=512)

        thread = threading.Thread(target=trickle)
        thread.start()
        try:
            for began in range(0, 60, 10):
                run = server.bench("cycle", depth=8, size=512, duration="10s")
                checkpoints = int(server.metric("disk_checkpoints_total"))
                compacted = server.metric("disk_compacted_bytes_total") / 2**20
                usage = server.memory_mib("VmRSS"), server.disk_mib()
                row(f"{began} to {began + 10}", *run.cells, run.worst_ms, checkpoints, compacted, *usage)
        finally:
            done.set()
            thread.join()


SECTIONS = {
    section.__name__: section
    for section in (
        *(sizes, connections, reconnects, security, relay, queues),
        *(neighbours, crowds, search, features, timers, groups, scheduling, rates, fanout, backlog, minute),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; or else all")
    names = parser.parse_args().sections or SECTIONS
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"unknown section '{unknown[0]}'")
    os.environ.pop("SAKER_TOKEN", None)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for name in names:
        title, _, method = " ".join(str(SECTIONS[name].__doc__).split()).partition(": ")
        print(f"### {title}\n\n{method[0].upper()}{method[1:]}\n")
        SECTIONS[name]()
        print()


if __name__ == "__main__":
    main()
