"""Times saker, its peers and the machine's limit on the same work, taking turns. Figures are medians.

Only ratios within one run mean anything. Every server syncs each change before it replies, unless its name
or --no-sync says otherwise.
"""

import argparse
import dataclasses
import json
import resource
import statistics
import subprocess
from pathlib import Path

from contenders import SAKER, Contender, Figures, Workload, contenders, redis_programs, saker

WORKLOADS = {
    "single": Workload("put", connections=1, depth=1, size=512, queues=1, target=1.05),
    "put10": Workload("put", connections=10, depth=1, size=512, queues=1, target=1.7, http_target=2),
    "put50": Workload("put", connections=50, depth=1, size=512, queues=1, target=1.5, http_target=2.5),
    "pipe64": Workload("put", connections=50, depth=64, size=64, queues=1, target=4),
    "pipe512": Workload("put", connections=50, depth=16, size=512, queues=1, target=2.5),
    "big": Workload("put", connections=8, depth=1, size=60000, queues=1, target=2),
    "cycle": Workload("cycle", connections=50, depth=1, size=512, queues=1, target=1.5, http_target=2.5),
    "cyclepipe": Workload("cycle", connections=50, depth=32, size=128, queues=8, target=4),
    "work": Workload("work", connections=50, depth=1, size=512, queues=1, target=1.5),
    "workpipe": Workload("work", connections=50, depth=32, size=128, queues=8, target=4),
    "queues": Workload("cycle", connections=1000, depth=1, size=512, queues=1000, target=1.3),
    "priorities": Workload("cycle", connections=50, depth=32, size=128, queues=1, target=3, priorities=10),
}
NAMES = [*WORKLOADS, "sqs"]
Results = dict[Contender, Figures]


def medians(runs: list[Figures]) -> Figures:
    columns = zip(*map(dataclasses.astuple, runs), strict=True)
    return Figures(*(statistics.median(column) for column in columns))


def measure(work: Workload, durable: bool, rounds: int, seconds: float) -> Results:
    runs: dict[Contender, list[Figures]] = {each: [] for each in contenders(work, durable)}
    for _ in range(rounds):
        for contender, figures in runs.items():
            figures.append(contender.measure(work, seconds))
    return {contender: medians(figures) for contender, figures in runs.items()}


def beanstalk_verdict(contender: Contender, results: Results, work: Workload, durable: bool) -> str:
    """Where nothing is pipelined it is held to saker's memcache, and with 50 clients to beanstalkd.

    The protocol has no take, so a cycle is three requests to memcache's two, and has no target."""
    rates = {each.name: row.rate for each, row in results.items()}
    is_held = durable and work.depth == 1
    targets = {
        "saker, memcache": 0.9 * (is_held and work.steps != "cycle"),
        "beanstalkd": 5 * (is_held and work.connections == 50),
    }
    parts = []
    for name, target in targets.items():
        ratio = rates[contender.name] / rates[name]
        outcome = f", target {target}x {'met' if ratio >= target else 'MISSED'}" if target else ""
        parts.append(f"{ratio:5.2f}x {name.removeprefix('saker, ')}{outcome}")
    return ";".join(parts)


def verdict(contender: Contender, results: Results, work: Workload, durable: bool) -> str:
    """HTTP is held to webdis, the only peer that speaks it; the other protocols to the fastest peer."""
    if contender.role == "saker" and contender.protocol == "beanstalk":
        return beanstalk_verdict(contender, results, work, durable)
    peers = [each for each in results if each.role == "peer"]
    http_peers = [each for each in peers if contender.protocol == "http" and each.protocol == "webdis"]
    peer = max(http_peers or peers, key=lambda each: results[each].rate)
    ours, theirs = results[contender], results[peer]
    ratio = ours.rate / theirs.rate
    text = f"{ratio:5.2f}x {peer.name}"
    if contender.role != "saker" or not durable:
        return text
    if target := work.http_target if contender.protocol == "http" else work.target:
        text += f"; target {target}x {'met' if ratio >= target else 'MISSED'}"
    text += "; p99 HIGHER" if ours.p99_us > theirs.p99_us else ""
    return text + ("; CPU HIGHER" if ours.cpu_us > theirs.cpu_us else "")


def print_rows(title: str, rows: list[tuple[str, Figures, str]]) -> None:
    print(f"\n{title}")
    print(f"  {'':16} {'messages/s':>10} {'p50 us':>8} {'p99 us':>8} {'CPU us':>7}")
    for name, row, remark in rows:
        figures = f"{row.rate:10,.0f} {row.p50_us:8,.0f} {row.p99_us:8,.0f} {row.cpu_us:7.2f}"
        print(f"  {name:16} {figures} {remark}", flush=True)


def print_table(name: str, results: Results, durable: bool) -> None:
    work = WORKLOADS[name]
    title = f"{name}: {work.steps}, {work.connections} connections x {work.depth} deep, {work.size} bytes"
    print_rows(
        title, [(each.name, row, verdict(each, results, work, durable)) for each, row in results.items()]
    )


def compare_sqs(durable: bool, rounds: int, seconds: float) -> dict[str, Figures]:
    """No peer speaks SQS, so it is held to saker's plain HTTP put. A depth of 10 is one batch."""
    cases = {
        "http put": ("http", "put", 1),
        "sqs send": ("sqs", "put", 1),
        "sqs send x10": ("sqs", "put", 10),
        "sqs work": ("sqs", "work", 1),
        "sqs work x10": ("sqs", "work", 10),
    }
    runs: dict[str, list[Figures]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, (protocol, steps, depth) in cases.items():
            work = dataclasses.replace(WORKLOADS["put50"], steps=steps, depth=depth)
            runs[name].append(
                Contender(name, "saker", protocol, saker("http", durable)).measure(work, seconds)
            )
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each run")
    parser.add_argument("--no-sync", action="store_true", help="saker does not sync, and peers use no disk")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(NAMES):
        parser.error(f"unknown workload {unknown.pop()}: use {', '.join(NAMES)}")

    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for program in [str(SAKER), *redis_programs()]:
        subprocess.run([program, "--version"], check=True)
    subprocess.run(["beanstalkd", "-v"], check=True)

    tables = {}
    for name in args.workloads or NAMES:
        if name == "sqs":
            rows = compare_sqs(not args.no_sync, args.rounds, args.seconds)
        else:
            results = measure(WORKLOADS[name], not args.no_sync, args.rounds, args.seconds)
            print_table(name, results, not args.no_sync)
            rows = {each.name: row for each, row in results.items()}
        tables[name] = {label: dataclasses.asdict(row) for label, row in rows.items()}
    if args.json:
        args.json.write_text(json.dumps(tables, indent=2) + "\n")


if __name__ == "__main__":
    main()
