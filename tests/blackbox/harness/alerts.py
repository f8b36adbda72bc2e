"""Scrapes a real server as Prometheus would, and has promtool judge the manual's alerts on what it got.

Each scrape stands for a minute, however soon it follows the last."""

import re
from collections import defaultdict

import requests
import yaml

from harness.process import ROOT, output_of

RULES = re.search("```yaml\n(groups:.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)[1]
TARGET = 'job="saker",instance="node"'
FIRING = 'count by (alertname, queue) (ALERTS{alertstate="firing"})'


class Watch:
    def __init__(self, server):
        self.server = server
        self.samples = defaultdict(dict)  # By series, and then by minute.
        self.expected = []  # For each minute.

    def _scrape(self):
        try:
            text = requests.get(f"{self.server.url}/metrics").text + "up 1\n"
        except requests.ConnectionError:
            text = "up 0\n"
        for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", text, re.MULTILINE):
            self.samples[f"{name}{{{TARGET},{labels}}}"][len(self.expected)] = value

    def minutes(self, count, *firing, each=lambda: None):
        """For that long only these alerts fire: `Name`, or `Name:queue`. `each` runs every minute."""
        for _ in range(count):
            each()
            self._scrape()
            self.expected.append(firing)

    def _values(self, by_minute):
        """Prometheus marks a series as stale at the first scrape that lacks it."""
        minutes = range(len(self.expected))
        return " ".join(by_minute.get(at, "stale" if at - 1 in by_minute else "_") for at in minutes)

    @staticmethod
    def _sample(alert):
        name, _, queue = alert.partition(":")
        return {"labels": f'{{alertname="{name}"' + (f',queue="{queue}"}}' if queue else "}"), "value": 1}

    def verify(self):
        rules, tests = self.server.folder / "alerts.yml", self.server.folder / "alerts_test.yml"
        used = [series for series in self.samples if re.search(rf"\b{series.split('{')[0]}\b", RULES)]
        test = {
            "interval": "1m",
            "input_series": [{"series": each, "values": self._values(self.samples[each])} for each in used],
            "promql_expr_test": [
                {"expr": FIRING, "eval_time": f"{minute}m", "exp_samples": list(map(self._sample, firing))}
                for minute, firing in enumerate(self.expected)
            ],
        }
        rules.write_text(RULES)
        tests.write_text(yaml.safe_dump({"rule_files": [rules.name], "tests": [test]}))
        output_of("promtool", "test", "rules", tests)
