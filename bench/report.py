"""Puts the figures of a whole run of `compare.py --json` into docs/performance.md, and draws its chart.

It replaces what lies between each `<!-- report.py: NAME -->` and the next `<!-- end -->`.
"""

import argparse
import json
import re
from collections.abc import Iterable
from pathlib import Path

import chart
from compare import SLOW_MS, WORKLOADS
from contenders import Figures

Rows = dict[str, Figures]  # By contender.
Tables = dict[str, Rows]  # By workload.

PLAIN = {name: work for name, work in WORKLOADS.items() if work.priorities == 1}
DISKS = {"0": "Local disk", str(SLOW_MS): f"Simulated {SLOW_MS} ms disk"}
TITLES = {"valkey": "Valkey", "redis": "Redis", "saker, resp": "saker, RESP"}


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def rate(row: Figures) -> str:
    """To three digits, which is more than a run is good for."""
    return f"{float(f'{row.rate:.3g}'):,.0f}"


def against(row: Figures, other: Figures) -> str:
    return f"{rate(row)} ({row.rate / other.rate:.2f}x)"


def milliseconds(microseconds: float) -> str:
    return f"{microseconds / 1000:,.{2 if microseconds < 1000 else 1 if microseconds < 100_000 else 0}f}"


def fastest(rows: Rows, *starts: str) -> Figures:
    matches = [row for name, row in rows.items() if name.startswith(starts) and "no disk" not in name]
    return max(matches, key=lambda row: row.rate)


def fastest_peer(rows: Rows) -> Figures:
    return fastest(rows, "valkey", "redis", "beanstalkd")


def disk_table(tables: Tables, is_slow: bool) -> str:
    def line(name: str) -> list[str]:
        work, rows = PLAIN[name], tables[name]
        peer, ours = fastest_peer(rows), rows["saker, memcache"]
        return [
            name,
            f"{work.connections:,} x {work.depth}, {work.size:,}",
            rate(peer),
            against(ours, peer),
            against(rows["saker, resp"], peer),
            f"{work.slow_target if is_slow else work.target}x",
            f"{fastest(rows, 'limit').rate / peer.rate:.2f}x" if work.steps == "put" else "",
            f"{milliseconds(ours.p99_us)} / {milliseconds(peer.p99_us)}",
            f"{ours.cpu_us:.1f} / {peer.cpu_us:.1f}",
        ]

    head = ["Workload", "Connections x depth, bytes", "Fastest peer", "saker, memcache", "saker, RESP"]
    return table([*head, "Aim", "Limit", "p99, ms", "Server CPU, us a message"], map(line, PLAIN))


def no_disk_table(tables: Tables) -> str:
    def line(name: str) -> list[str]:
        rows = tables[name]
        redis = rows["redis, no disk"]
        return [
            name,
            rate(redis),
            against(rows["saker, memcache"], redis),
            against(rows["saker, resp"], redis),
            "2x",
        ]

    head = ["Workload", "Redis with no disk", "saker, memcache", "saker, RESP", "Aim"]
    return table(head, map(line, ["pipe64", "cyclepipe"]))


def http_table(tables: Tables) -> str:
    def line(name: str) -> list[str]:
        rows, aim = tables[name], PLAIN[name].http_target
        peer = rows["webdis"] if aim else fastest_peer(rows)
        title = "webdis" if aim else "The fastest, not over HTTP"
        return [name, title, rate(peer), against(rows["saker, http"], peer), f"{aim}x" if aim else ""]

    names = [name for name, work in PLAIN.items() if work.http_target]
    names += [name for name, work in PLAIN.items() if work.depth > 1 and work.steps != "work"]
    return table(["Workload", "Peer", "Its rate", "saker, HTTP", "Aim"], map(line, names))


def beanstalk_table(tables: Tables) -> str:
    def line(name: str) -> list[str]:
        rows = tables[name]
        ours, peer = rows["saker, beanstalk"], rows["beanstalkd"]
        return [name, rate(peer), against(ours, peer), f"{ours.rate / rows['saker, memcache'].rate:.2f}x"]

    head = ["Workload", "beanstalkd", "saker, beanstalk", "Times saker, memcache"]
    return table(head, map(line, ["single", "put10", "put50", "big", "work"]))


def sqs_table(rows: Rows) -> str:
    lines = ([name, rate(row), f"{row.cpu_us:.1f}"] for name, row in rows.items())
    return table(["Requests", "Messages a second", "Server CPU, us a message"], lines)


def priorities_table(rows: Rows) -> str:
    peer = fastest_peer(rows)
    line = [rate(peer), against(rows["saker, native"], peer), f"{WORKLOADS['priorities'].target}x"]
    return table(["Fastest sorted set", "saker, native HTTP", "Aim"], [line])


def latency_table(disks: dict[str, Tables]) -> str:
    lines = (
        [disk, TITLES.get(name, name), rate(row), *map(milliseconds, (row.p50_us, row.p99_us, row.p999_us))]
        for disk, tables in disks.items()
        for name, row in tables["latency"].items()
    )
    return table(["Disk", "Server", "Delivered a second", "p50, ms", "p99, ms", "p99.9, ms"], lines)


def sections(disks: dict[str, Tables]) -> dict[str, str]:
    local, slow = disks.values()
    return {
        "local disk": disk_table(local, is_slow=False),
        "slow disk": disk_table(slow, is_slow=True),
        "no disk": no_disk_table(local),
        "http": http_table(local),
        "beanstalk": beanstalk_table(local),
        "sqs": sqs_table(local["sqs"]),
        "priorities": priorities_table(local["priorities"]),
        "latency": latency_table(disks),
    }


def panel(tables: Tables) -> chart.Panel:
    return {
        name: {each: tables[name][each].rate / fastest_peer(tables[name]).rate for each in chart.BARS}
        for name in PLAIN
    }


def read_disks(path: Path) -> dict[str, Tables]:
    run = json.loads(path.read_text())
    return {
        title: {name: {each: Figures(**row) for each, row in rows.items()} for name, rows in run[key].items()}
        for key, title in DISKS.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs/performance.md")
    args = parser.parse_args()
    try:
        disks = read_disks(args.figures)
        parts = sections(disks)
    except KeyError as missing:
        raise SystemExit(
            f"{args.figures} lacks {missing}: the page needs every workload, on both disks"
        ) from None

    page = args.page.read_text()
    for name, part in parts.items():
        mark = f"<!-- report.py: {name} -->"
        page, count = re.subn(
            f"{re.escape(mark)}.*?(?=<!-- end -->)", f"{mark}\n\n{part}\n\n", page, flags=re.S
        )
        if count != 1:
            raise SystemExit(f"{args.page} must have {mark} once, and then <!-- end -->")
    args.page.write_text(page)
    args.page.with_suffix(".svg").write_text(
        chart.draw({title: panel(each) for title, each in disks.items()})
    )


if __name__ == "__main__":
    main()
