"""The same night's work on each kind of setup: an engine, TLS, a proxy, a full disk, and Firefox."""

import contextlib
import re

import pytest

from harness import ROOT, free_port, issue_certificate
from harness.api import Api
from harness.browser import Firefox, program
from harness.dashboard import BODIES, MARKS, NAMES, bodies, confirm, kill, labelled, open_queue, tile
from harness.disks import small_disk
from harness.engines import admin, start_replica
from harness.nodes import describe, owner_among
from harness.process import Process

pytestmark = [*MARKS, pytest.mark.local_store]
NAME = "shop/../orders 100%"


class Nginx(Process):
    """Serves saker under /saker/, with the lines that the manual gives."""

    def start(self, saker):
        self.port = free_port()
        lines = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.DOTALL)[1]
        lines = lines.replace("http://127.0.0.1:8080", saker.url)
        folders = "".join(
            f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        server = f"server {{ listen 127.0.0.1:{self.port}; access_log off; {lines} }}"
        config = f"daemon off; master_process off; pid pid; events {{}} http {{ {folders} {server} }}"
        (self.folder / "nginx.conf").write_text(config)
        self.spawn([program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"], [self.port])
        return self

    def finish(self):
        self.stop()


def prepare_trouble(api):
    kill(api.queue(NAME), "order 1", "order 2", reason="card declined")
    api.queue("healthy").put("job")


def put_it_right(page, url):
    """Finds the queue and the dead letter, sends that back, changes a setting and puts a message."""
    page.open(url)
    page.expect(tile("Dead"), "2")
    page.find(".plot canvas")
    page.click("Needs attention")
    page.expect(NAMES, NAME)
    page.click("2")
    page.type(labelled("Search the messages"), "order 2\n")
    page.expect(BODIES, "order 2")
    page.click(selector=BODIES)
    page.expect("pre", "card declined", "order 2")
    confirm(page, "Send back")
    page.expect("h2", "Send back")
    confirm(page, "Send back")
    page.expect(tile("Dead"), "1")
    page.click("Settings")
    page.type("#setting-max_age", "1d\n")
    page.expect_words("form", "0 of the 1 message waiting")
    confirm(page, "Save")
    page.expect(".rules", "expires after 1d")
    page.click("Put a message")
    page.type("[name=body]", "order 3")
    confirm(page, "Put")
    page.expect(tile("Ready"), "2")


def expect_it_right(api):
    assert (bodies(api.queue(NAME)), bodies(api.queue(f"{NAME}-dead"))) == (
        ["order 2", "order 3"],
        ["order 1"],
    )


def test_on_an_engine_it_shows_the_owner_and_replicas_through_a_takeover(
    page, engine, start_redis, start_saker
):
    start_replica(start_redis, engine)
    nodes = [start_saker(store=engine.url) for _ in range(2)]
    owner = owner_among(nodes)
    [other] = [node for node in nodes if node is not owner]
    prepare_trouble(Api(other))
    put_it_right(page, other.url)
    page.click("Queues")
    page.expect_words(".heading", "another node is the owner · 1 replica")
    page.click("Nodes")
    page.expect("td.fill", describe(owner)["node"])
    owner.kill()
    page.expect("td.fill .badge", "this node")
    assert page.texts("td.number")[-1] == "1"
    expect_it_right(Api(other))


def test_over_tls(page, make_saker, tmp_path):
    saker, pem = make_saker().start(), tmp_path / "cert.pem"
    prepare_trouble(Api(saker))
    saker.stop()
    issue_certificate(pem, pem)
    saker.args = ["--tls-cert", pem]
    put_it_right(page, saker.start().url.replace("http:", "https:"))
    saker.args = []
    expect_it_right(Api(saker.restart()))


def test_behind_a_proxy_with_a_path_prefix(page, saker, api, launch):
    url = f"http://127.0.0.1:{launch(Nginx).start(saker).port}/saker/"
    page.open(url)
    page.expect_words(".welcome", f"SAKER_URL={url.rstrip('/')}")
    prepare_trouble(api)
    put_it_right(page, url)
    expect_it_right(api)
    saker.kill()
    page.expect_words("#trouble", "The server answered 502. Trying again.")


@pytest.mark.parametrize("store", ["engine", pytest.param("tmpfs", marks=pytest.mark.soak)])
def test_a_full_disk_is_announced_and_can_be_cleared(page, make_saker, request, store):
    with contextlib.ExitStack() as stack:
        if store == "engine":
            engine = request.getfixturevalue("engine")
            admin(engine).execute_command("CONFIG", "SET", "maxmemory", "16mb")
            saker = make_saker(store=engine.url).start()
        else:
            saker = make_saker()
            saker.start(stack.enter_context(small_disk(saker.data, store)))
        stack.callback(saker.stop)
        backlog, stored = Api(saker).queue("backlog"), 0
        while backlog.post("lines", ("x" * 100_000 + "\n") * 5).status == 200:
            stored += 5

        page.open(saker.url)
        page.expect_words(".notice", "The disk is full.")
        open_queue(page, saker, "backlog")
        page.find(BODIES)
        page.click("Put a message")
        page.run("arguments[0].value = 'x'.repeat(1_000_000)", page.find("[name=body]"))
        confirm(page, "Put")
        page.expect_words(".problem", "puts resume once messages are taken")
        page.click("Cancel")
        page.click("Discard")
        page.click("Flush")
        confirm(page, "Flush")
        page.expect("#toast", f"Dropped {stored:,} messages from backlog.")
        page.click("Queues")
        page.expect(tile("Ready"), "0")
        page.expect(".notice")


def test_a_mode_that_refuses_work_is_announced(page, saker, api):
    api("PATCH", "/v1/server", {"mode": "read_only"})
    page.open(saker.url)
    page.expect_words("#mode", "read-only")


@pytest.mark.current_clients
def test_in_firefox(saker, api, tmp_path):
    prepare_trouble(api)
    firefox = Firefox(tmp_path)
    try:
        put_it_right(firefox, saker.url)
        assert firefox.texts("#trouble") == []
    finally:
        firefox.driver.quit()
    expect_it_right(api)
