"""Asking saker nodes that share an engine who owns, and what they hold."""

import requests

from harness.probes import metric
from harness.process import PATIENCE, wait_until
from harness.resp import ask
from harness.server import run_saker

ONE_LISTENER = "--memcache", "off", "--http", "off", "--resp", "127.0.0.1:0"


def refusal(url, *args):
    """Why a node will not start on that store."""
    result = run_saker("serve", *ONE_LISTENER, *args, env={"SAKER_STORE": url})
    assert result.returncode != 0 and "listening" not in result.stdout
    return result.stderr


def is_ready(node):
    return requests.get(f"{node.url}/readyz", timeout=PATIENCE).status_code == 200


def wait_until_ready(node):
    wait_until(lambda: is_ready(node), "the node to be ready")


def describe(node):
    response = requests.get(f"{node.url}/v1/server", timeout=PATIENCE)
    return response.json() if response.ok else {"node": None, "owners": []}


def owners_among(nodes):
    """The node that owns each partition, once all agree that one of them does."""

    def agreed():
        views = [describe(node) for node in nodes]
        by_id = {view["node"]: node for view, node in zip(views, nodes, strict=True)}
        first, *others = ([owner["node"] for owner in view["owners"]] for view in views)
        if all(other == first for other in others) and all(name and name in by_id for name in first):
            return [by_id[name] for name in first]

    return wait_until(agreed, "the nodes to agree on their owners")


def owner_among(nodes):
    [owner] = owners_among(nodes)
    return owner


def bodies_in(reply):
    """Those of a RESP array. They must hold no line end."""
    assert reply.startswith(b"*"), reply
    return reply.split(b"\r\n")[2:-1:2]


def contents(node, queue):
    wait_until_ready(node)
    with node.connect("resp") as wire:
        return bodies_in(ask(wire, "LRANGE", queue, 0, -1))


def wait_for_waiters(node, count):
    """On all queues, through all nodes."""
    wait_until(lambda: metric(node, "waiters") == count, f"{count} to be waiting")
