"""What the dashboard's tests share: its places, and the states that they put a server in."""

from urllib.parse import urlencode

import pytest

from harness.api import Api, bodies_of
from harness.tokens import bearer, secret, write_tokens

# The group keeps these tests on one worker, and so in one browser.
MARKS = [pytest.mark.plain_build, pytest.mark.xdist_group("browser")]

NAMES = "td.fill a"
BODIES = "td.fill code"
FIGURES = ["Ready", "Delayed", "Leased", "Dead", "In/s", "Out/s", "Oldest", "Waiters", "Size"]


def tile(title):
    return f".tiles div:nth-child({FIGURES.index(title) + 1}) dd"


def column(title):
    """Of the list of queues."""
    return f"td:nth-child({FIGURES.index(title) + 3})"


def labelled(label):
    return f"[aria-label='{label}']"


def open_queue(page, saker, name, tab="ready", **params):
    page.open(f"{saker.url}/#/queue?{urlencode({'name': name, 'tab': tab} | params)}")


def confirm(page, verb):
    page.click(verb, "dialog footer button")


def bodies(queue):
    return bodies_of(queue.browse())


def kill(queue, *texts, reason="boom"):
    """Makes dead letters of new messages, and returns their first ids. The queue must have none ready."""
    ids = [queue.put(text) for text in texts]
    for message in queue.lease(len(texts)):
        queue.must("POST", "/fail", reason, receipt=message["receipt"], retry="false")
    return ids


def start_with_tokens(start_saker, folder, **rights):
    """Gives the server, and a client with every right."""
    saker = start_saker("--token-file", write_tokens(folder, **rights, root="all"))
    return saker, Api(saker, bearer("root"))


def sign_in(page, name):
    page.type("[name=token]", f"{secret(name)}\n")
    page.find("button", "Sign out")
