"""Times saker, its peers and the machine's limit on the same work, taking turns. Figures are medians.

Only ratios within one run mean anything. Every server syncs each change before it replies, unless its name
or --no-sync says otherwise. report.py turns the figures that --json writes into docs/performance.md.
"""

import argparse
import contextlib
import dataclasses
import json
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from contenders import (
    LOCAL_DISK,
    PEERS,
    SAKER,
    Contender,
    Disk,
    Figures,
    Workload,
    contenders,
    redis_programs,
    saker,
)
from slow_disk import Unavailable, check_requirements, slow_disk

# Steps, connections, depth, size and queues.
WORKLOADS = {
    "single": Workload("put", 1, 1, 512, 1, target=1.05, slow_target=2.7),
    "put10": Workload("put", 10, 1, 512, 1, target=1.7, slow_target=4.3, http_target=2),
    "put50": Workload("put", 50, 1, 512, 1, target=1.5, slow_target=3.2, http_target=2.5),
    "pipe64": Workload("put", 50, 64, 64, 1, target=4, slow_target=4.5),
    "pipe512": Workload("put", 50, 16, 512, 1, target=2.5, slow_target=3.5),
    "big": Workload("put", 8, 1, 60000, 1, target=2, slow_target=3.5),
    "cycle": Workload("cycle", 50, 1, 512, 1, target=1.5, slow_target=3.3, http_target=2.5),
    "cyclepipe": Workload("cycle", 50, 32, 128, 8, target=4, slow_target=4),
    "work": Workload("work", 50, 1, 512, 1, target=1.5, slow_target=4),
    "workpipe": Workload("work", 50, 32, 128, 8, target=4, slow_target=4),
    "queues": Workload("cycle", 1000, 1, 512, 1000, target=1.3, slow_target=1.5),
    "priorities": Workload("cycle", 50, 32, 128, 1, target=3, priorities=10),
}
RELAY = Workload("relay", 50, 1, 512, 1, target=0)
NAMES = [*WORKLOADS, "sqs", "latency"]
ABOUT_CPU = ("priorities", "sqs")  # Left out on a slow disk, unless asked for.
SLOW_MS = 1  # The disk that the slow targets are for.
Results = dict[Contender, Figures]


@dataclasses.dataclass(frozen=True)
class Plan:
    disk: Disk
    durable: bool
    rounds: int
    seconds: float
    peers: tuple[str, ...]
    thorough: bool

    @property
    def has_targets(self) -> bool:
        return self.durable and self.disk.write_ms in (0, SLOW_MS)


def is_wanted(contender: Contender, work: Workload, plan: Plan) -> bool:
    """Unless the run is thorough, this leaves out what docs/performance.md does not report."""
    if contender.role == "peer" and not contender.name.startswith(plan.peers):
        return False
    if plan.thorough:
        return True
    is_local = plan.disk is LOCAL_DISK
    if contender.protocol == "beanstalk":
        # beanstalkd syncs each message by itself, so a round of thousands would take it many seconds.
        has_few_at_once = work.connections * work.depth <= 50
        return has_few_at_once and (is_local or contender.role == "peer" or work.steps == "relay")
    if contender.protocol in ("http", "webdis"):
        return is_local and (work.http_target is not None or work.depth > 1)
    if contender.role == "limit":
        return contender.name != ("limit, overlapped" if is_local else "limit, buffered")
    return is_local or contender.role != "reference"


def medians(runs: list[Figures]) -> Figures:
    columns = zip(*map(dataclasses.astuple, runs), strict=True)
    return Figures(*(statistics.median(column) for column in columns))


def measure(entrants: list[Contender], work: Workload, plan: Plan) -> Results:
    """Unless the run is thorough, one round does for the limits, the reference, and any peer that it leaves
    at under half the rate of another."""
    runs = {each: [each.measure(work, plan.seconds, plan.disk)] for each in entrants}
    best = max((first.rate for each, (first,) in runs.items() if each.role == "peer"), default=0)
    repeated = [
        each
        for each, (first,) in runs.items()
        if plan.thorough
        or each.role == "saker"
        or each.protocol == "webdis"
        or (each.role == "peer" and first.rate >= best / 2)
    ]
    for _ in range(plan.rounds - 1):
        for each in repeated:
            runs[each].append(each.measure(work, plan.seconds, plan.disk))
    return {contender: medians(figures) for contender, figures in runs.items()}


def wanted_contenders(work: Workload, plan: Plan) -> list[Contender]:
    return [each for each in contenders(work, plan.durable) if is_wanted(each, work, plan)]


def beanstalk_verdict(contender: Contender, results: Results, work: Workload, plan: Plan) -> str:
    """Where nothing is pipelined it is held to saker's memcache, and with 50 clients to beanstalkd.

    The protocol has no take, so a cycle is three requests to memcache's two, and has no target."""
    rates = {each.name: row.rate for each, row in results.items()}
    is_held = plan.has_targets and work.depth == 1
    targets = {
        "saker, memcache": 0.9 * (is_held and work.steps != "cycle"),
        "beanstalkd": 5 * (is_held and work.connections == 50),
    }
    parts = []
    for name, target in targets.items():
        if name not in rates:
            continue
        ratio = rates[contender.name] / rates[name]
        outcome = f", target {target}x {'met' if ratio >= target else 'MISSED'}" if target else ""
        parts.append(f"{ratio:5.2f}x {name.removeprefix('saker, ')}{outcome}")
    return ";".join(parts)


def verdict(contender: Contender, results: Results, work: Workload, plan: Plan) -> str:
    """HTTP is held to webdis, the only peer that speaks it; the other protocols to the fastest peer."""
    if contender.role == "saker" and contender.protocol == "beanstalk":
        return beanstalk_verdict(contender, results, work, plan)
    peers = [each for each in results if each.role == "peer"]
    http_peers = [each for each in peers if contender.protocol == "http" and each.protocol == "webdis"]
    peer = max(http_peers or peers, key=lambda each: results[each].rate)
    ours, theirs = results[contender], results[peer]
    ratio = ours.rate / theirs.rate
    text = f"{ratio:5.2f}x {peer.name}"
    if contender.role != "saker" or not plan.has_targets:
        return text
    if contender.protocol == "http":
        target = work.http_target if http_peers else None
    else:
        target = work.slow_target if plan.disk.write_ms else work.target
    if target:
        text += f"; target {target}x {'met' if ratio >= target else 'MISSED'}"
    text += "; p99 HIGHER" if ours.p99_us > theirs.p99_us else ""
    return text + ("; CPU HIGHER" if ours.cpu_us > theirs.cpu_us else "")


def print_rows(title: str, rows: list[tuple[str, Figures, str]]) -> None:
    print(f"\n{title}")
    print(f"  {'':17} {'messages/s':>10} {'p50 us':>9} {'p99 us':>9} {'p99.9 us':>9} {'CPU us':>7}")
    for name, row, remark in rows:
        figures = (
            f"{row.rate:10,.0f} {row.p50_us:9,.0f} {row.p99_us:9,.0f} {row.p999_us:9,.0f} {row.cpu_us:7.2f}"
        )
        print(f"  {name:17} {figures} {remark}", flush=True)


def compare_workload(name: str, plan: Plan) -> dict[str, Figures]:
    work = WORKLOADS[name]
    results = measure(wanted_contenders(work, plan), work, plan)
    title = f"{name}: {work.steps}, {work.connections} connections x {work.depth} deep, {work.size} bytes"
    print_rows(title, [(each.name, row, verdict(each, results, work, plan)) for each, row in results.items()])
    return {each.name: row for each, row in results.items()}


def compare_latency(plan: Plan) -> dict[str, Figures]:
    """From put to delivery, while puts fall due at half the rate of the faster Redis at its best."""
    entrants = wanted_contenders(RELAY, plan)
    redises = [each for each in entrants if each.role == "peer" and each.protocol == "resp"]
    best = max(row.rate for row in measure(redises, RELAY, plan).values())
    work = dataclasses.replace(RELAY, rate=max(round(best / 2), 1))
    rows = {each.name: row for each, row in measure(entrants, work, plan).items()}
    print_rows(
        f"latency: from put to delivery at {work.rate:,} a second, {work.size} bytes",
        [(name, row, "FELL BEHIND" if row.rate < 0.9 * best / 2 else "") for name, row in rows.items()],
    )
    return rows


def compare_sqs(plan: Plan) -> dict[str, Figures]:
    """No peer speaks SQS, so it is held to saker's plain HTTP put. A depth of 10 is one batch."""
    cases = {
        "http put": ("http", "put", 1),
        "sqs send": ("sqs", "put", 1),
        "sqs send x10": ("sqs", "put", 10),
        "sqs work": ("sqs", "work", 1),
        "sqs work x10": ("sqs", "work", 10),
    }
    runs: dict[str, list[Figures]] = {name: [] for name in cases}
    for _ in range(plan.rounds):
        for name, (protocol, steps, depth) in cases.items():
            work = dataclasses.replace(WORKLOADS["put50"], steps=steps, depth=depth)
            contender = Contender(name, "saker", protocol, saker("http", plan.durable))
            runs[name].append(contender.measure(work, plan.seconds, plan.disk))
    rows = {name: medians(figures) for name, figures in runs.items()}

    cost = rows["sqs send"].cpu_us / rows["http put"].cpu_us
    gain = rows["sqs send x10"].rate / rows["sqs send"].rate
    verdicts = {
        "sqs send": f"{cost:5.2f}x the CPU of http put; target 2x at most {'met' if cost <= 2 else 'MISSED'}",
        "sqs send x10": f"{gain:5.2f}x sqs send; target 4x {'met' if gain >= 4 else 'MISSED'}",
    }
    print_rows(
        "sqs: 50 connections, 512 bytes", [(name, row, verdicts.get(name, "")) for name, row in rows.items()]
    )
    return rows


def compare(name: str, plan: Plan) -> dict[str, Figures]:
    if name == "sqs":
        return compare_sqs(plan)
    return compare_latency(plan) if name == "latency" else compare_workload(name, plan)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of each run")
    parser.add_argument(
        "--disk-ms",
        type=float,
        action="append",
        metavar="MS",
        help="run on a simulated disk whose writes take this long, which needs root; 0 is the machine's own "
        f"disk. It may be repeated. By default 0 and {SLOW_MS}",
    )
    parser.add_argument(
        "--peers",
        type=lambda names: tuple(names.split(",")),
        default=PEERS,
        metavar=",".join(PEERS),
        help="run only these peers",
    )
    parser.add_argument(
        "--thorough", action="store_true", help="run every server in every round and workload"
    )
    parser.add_argument("--no-sync", action="store_true", help="saker does not sync, and peers use no disk")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(NAMES):
        parser.error(f"unknown workload {unknown.pop()}: use {', '.join(NAMES)}")
    if unknown := set(args.peers) - set(PEERS):
        parser.error(f"unknown peer {unknown.pop()}: use {', '.join(PEERS)}")
    if not any(program.startswith(args.peers) for program in redis_programs()):
        parser.error("--peers must include redis, or valkey with valkey-server on the PATH")
    if not all(0 <= write_ms <= 100 for write_ms in args.disk_ms or []):
        parser.error("--disk-ms must be from 0 to 100")
    return args


def choose_disks(args: argparse.Namespace) -> list[float]:
    """A slow disk that cannot be had ends the run if it was asked for, and is otherwise left out."""
    disks: list[float] = args.disk_ms or ([0] if args.no_sync else [0, SLOW_MS])
    try:
        if any(disks):
            check_requirements()
    except Unavailable as reason:
        if args.disk_ms:
            raise
        print(f"Leaving out the slow disk: {reason}.", file=sys.stderr)
        return [0]
    return disks


def main() -> None:
    args = parse_arguments()
    disks = choose_disks(args)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for program in [str(SAKER), *redis_programs()]:
        subprocess.run([program, "--version"], check=True)
    if "beanstalkd" in args.peers:
        subprocess.run(["beanstalkd", "-v"], check=True)

    figures: dict[str, dict[str, object]] = {}
    for write_ms in disks:
        title = f"A simulated disk whose writes take {write_ms:g} ms" if write_ms else "The local disk"
        print(f"\n== {title}", flush=True)
        tables = figures[f"{write_ms:g}"] = {}
        usual = [name for name in NAMES if args.thorough or not write_ms or name not in ABOUT_CPU]
        with slow_disk(write_ms) if write_ms else contextlib.nullcontext(LOCAL_DISK) as disk:
            plan = Plan(disk, not args.no_sync, args.rounds, args.seconds, args.peers, args.thorough)
            for name in args.workloads or usual:
                tables[name] = {label: dataclasses.asdict(row) for label, row in compare(name, plan).items()}
                if args.json:  # Each time, so that a run cut short keeps what it has.
                    args.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except Unavailable as reason:
        sys.exit(f"Cannot use the slow disk: {reason}.")
    except KeyboardInterrupt:
        sys.exit(130)
