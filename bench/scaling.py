#!/usr/bin/python3
"""Times saker with its journal in Valkey or Redis, beside the same engine used directly. All is synced.

The workloads are those of compare.py. Only ratios within one run mean anything.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess

from compare import WORKLOADS
from contenders import SAKER, Contender, Workload, redis, redis_programs, saker

# Through the owner, as multiples of the engine's own rate.
TARGETS = {"put50": 0.9, "pipe64": 2, "pipe512": 1, "cyclepipe": 1.8, "work": 1.3, "queues": 1}
# Through another node, as a multiple of the owner's rate.
FORWARDED_TARGET = 0.7


def median_rates(work: Workload, program: str, rounds: int, seconds: float) -> list[float]:
    """Of the engine itself, the owner and another node, which take turns."""
    engine = redis(program, durable=True)
    protocol = "memcache" if work.steps == "work" else "resp"  # RESP has no leases.
    node = saker(protocol, durable=True)
    contenders = [
        Contender("engine", "peer", "resp", engine),
        Contender("owner", "saker", protocol, node, engine),
        Contender("other node", "saker", protocol, node, engine, forwards=True),
    ]
    runs = [[each.measure(work, seconds).rate for each in contenders] for _ in range(rounds)]
    return [statistics.median(rates) for rates in zip(*runs, strict=True)]


def columns(rate: float, base: float, target: float) -> str:
    return (
        f"{rate:10,.0f} {rate / base:7.2f}x {target:5.1f}x {'met' if rate >= target * base else 'MISSED':6}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each run")
    parser.add_argument(
        "--engine", default=redis_programs()[0], metavar="PROGRAM", help="by default %(default)s"
    )
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(TARGETS):
        parser.error(f"unknown workload {unknown.pop()}: use {', '.join(TARGETS)}")
    if not (found := shutil.which(args.engine)):
        parser.error(f"cannot find the program {args.engine}")
    program = os.path.abspath(found)  # It runs in a scratch folder.

    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for each in SAKER, program:
        subprocess.run([each, "--version"], check=True)

    print(f"\nMessages a second, medians of {args.rounds}")
    heads = f"{'owner':>10} {'/ engine':>8} {'target':13} {'other node':>10} {'/ owner':>8} target"
    print(f"{'':10} {'engine':>10} {heads}", flush=True)
    for name in args.workloads or TARGETS:
        engine, owner, other = median_rates(WORKLOADS[name], program, args.rounds, args.seconds)
        both = columns(owner, engine, TARGETS[name]), columns(other, owner, FORWARDED_TARGET)
        print(f"{name:10} {engine:10,.0f} {' '.join(both)}".rstrip(), flush=True)


if __name__ == "__main__":
    main()
