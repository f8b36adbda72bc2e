"""The rules of scheduling reach every protocol's clients, and the manual's recipes work."""

import collections
import contextlib
import http.server
import itertools
import json
import os
import re
import subprocess
import threading
import time
from datetime import datetime, timedelta, timezone

import pytest
import redis

from harness import BINARY, ROOT, run_saker, wait_until
from harness.api import bodies_of
from harness.process import PATIENCE
from harness.server import environment
from harness.sqs import Bridge, Sqs

PROTOCOLS = ["native", "memcache", "resp", "sqs", "nettyqueue", "httpsqs", "cli"]
TENANTS = ["a", "b", "c", "d", "e"]


@pytest.fixture(scope="module")
def bridge():
    bridge = Bridge("debian_boto3")
    with bridge.process:
        yield bridge


@pytest.fixture
def sqs(bridge, saker):
    return Sqs(bridge, saker.url)


@pytest.fixture
def cli(saker):
    def run(*args):
        result = run_saker(*args, env={"SAKER_URL": saker.url})
        assert result.returncode in (0, 3), result.stderr
        return result.stdout

    return run


class Consumers:
    """Each method takes one message from `jobs` for good, and gives its body or None."""

    def __init__(self, saker, api, sqs, cli):
        self.api, self.run, self.sqs_queue = api, cli, sqs.at("jobs")
        self.kestrel = saker.connect("memcache")
        self.redis = redis.Redis(
            "127.0.0.1", saker.ports["resp"], socket_timeout=PATIENCE, decode_responses=True
        )

    def close(self):
        self.kestrel.close()
        self.redis.close()

    def native(self, wait=0):
        return next(iter(self.api.queue("jobs").take(1, wait=f"{wait}s")), None)

    def memcache(self, wait=0):
        lines = (
            self.kestrel.send(f"get jobs/t={wait * 1000}\r\n").read_until("END\r\n").decode().split("\r\n")
        )
        return lines[1] if lines[0].startswith("VALUE") else None

    def resp(self, wait=0):
        return self.redis.blpop("jobs", wait)[1] if wait else self.redis.lpop("jobs")

    def sqs(self, wait=0):
        for message in self.sqs_queue.receive(1, WaitTimeSeconds=wait):
            self.sqs_queue.delete(message)
            return message["Body"]
        return None

    def nettyqueue(self):
        return self.api.request("GET", "/get/jobs").json["m"] or None

    def httpsqs(self):
        body = self.api.request("GET", "/?name=jobs&opt=get").body.decode()
        return None if body == "HTTPSQS_GET_END" else body

    def cli(self, wait=0):
        return self.run("get", "jobs", "--raw", "--wait", wait) or None


@pytest.fixture
def take(protocol, saker, api, sqs, cli):
    with contextlib.closing(Consumers(saker, api, sqs, cli)) as consumers:
        yield getattr(consumers, protocol)


every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
every_waiting_protocol = pytest.mark.parametrize("protocol", ["native", "memcache", "resp", "sqs", "cli"])


@every_protocol
def test_urgent_jobs_overtake(api, take):
    jobs = api.queue("jobs")
    jobs.put("last", priority=-1)
    jobs.put("first", "second")
    jobs.put("urgent", "urgent too", priority=10)
    assert [take() for _ in range(3)] == ["urgent", "urgent too", "first"]
    jobs.put("most urgent", priority=2**32)
    assert [take() for _ in range(4)] == ["most urgent", "second", "last", None]


@every_protocol
def test_five_tenants_do_not_wait_for_a_thousand_jobs_of_another(api, take):
    jobs = api.queue("jobs", fair=True)
    jobs.must("POST", "/lines", "\n".join(map(str, range(1000))), group="big")
    for tenant in TENANTS:
        jobs.put(tenant, group=tenant)
    assert [take() for _ in range(8)] == ["0", *TENANTS, "1", "2"]


@every_protocol
def test_a_capped_group_holds_up_no_other_and_a_capped_queue_holds_up_all(api, take):
    jobs = api.queue("jobs", group_concurrency=2, lease="1h")
    jobs.put("a1", "a2", "a3", group="a")
    jobs.put("b1", group="b")
    held = jobs.lease() + jobs.lease()
    assert [take(), take()] == ["b1", None]
    jobs.configure(max_leased=1)
    jobs.confirm(held[0])
    assert take() is None
    jobs.confirm(held[1])
    assert take() == "a3"


@every_protocol
def test_a_throttled_group_holds_up_no_other_and_a_throttled_queue_holds_up_all(api, take):
    jobs = api.queue("jobs", group_rate="1/h", burst=2)
    jobs.put("a1", "a2", "a3", group="a")
    jobs.put("b1", group="b")
    assert [take() for _ in range(4)] == ["a1", "a2", "b1", None]
    jobs.configure(group_rate=None, rate="1/h", burst=1)
    jobs.put("c1")
    assert [take(), take()] == ["a3", None]


@every_waiting_protocol
@pytest.mark.parametrize("setting", ["rate", "group_rate"])
def test_a_waiting_consumer_is_woken_when_the_rate_allows(api, take, setting):
    api.queue("jobs", **{setting: "10/s"}).put(*"1234", group="g")
    began = time.monotonic()
    assert [take(wait=20) for _ in range(4)] == [*"1234"]
    assert 0.29 < time.monotonic() - began < 20


def test_deliveries_are_evenly_spaced_by_the_servers_clock(api):
    jobs = api.queue("jobs", rate="20/s")
    jobs.must("POST", "/lines", "x\n" * 10)
    times = [message["first_delivered_at"] for _ in range(10) for message in jobs.lease(10, wait="20s")]
    assert len(times) == 10
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 50


def test_a_restart_keeps_priorities_and_gives_no_fresh_allowance(saker, api):
    jobs = api.queue("jobs", rate="1/h")
    for priority in range(3):
        jobs.put(str(priority), priority=priority)
    assert jobs.take() == ["2"]
    saker.restart()
    assert jobs.take() == []
    jobs.configure(rate=None)
    assert jobs.take() == ["1", "0"]


def test_a_priority_is_shown_wherever_a_message_is(api, cli):
    jobs = api.queue("jobs")
    cli("put", "jobs", "low", "--priority", -7)
    jobs.must("POST", "/batch", {"messages": [{"body": "plain"}, {"body": "high", "priority": 7}]})
    assert [message.get("priority") for message in jobs.browse()] == [-7, None, 7]
    assert bodies_of(jobs.must("GET", "/peek", count=3)["messages"]) == ["high", "plain", "low"]
    assert "priority=-7" in cli("peek", "jobs")
    assert json.loads(cli("peek", "jobs", "-n", 1, "--json"))["priority"] == -7
    assert [jobs.post("take").headers["Saker-Priority"] for _ in range(2)] == ["7", None]
    assert json.loads(cli("get", "jobs", "--json"))["priority"] == -7


def test_a_set_time_is_kept_in_any_zone_and_overrides_the_queues_delay(api, cli):
    jobs = api.queue("jobs", delay="5m")
    at = datetime.now(timezone(timedelta(hours=5, minutes=45))).replace(microsecond=0) + timedelta(hours=1)
    ms = int(at.timestamp()) * 1000
    cli("put", "jobs", "x", "--at", at.isoformat())
    jobs.must("POST", "/lines", "x", at=at.astimezone(timezone(timedelta(hours=-8))).isoformat())
    jobs.must("POST", "/batch", {"messages": [{"body": "x", "at": at.isoformat()}, {"body": "x", "at": ms}]})
    assert api.request("POST", f"{jobs.path}/messages?at={at.isoformat()}", b"x").status == 201  # A bare +.
    assert [message["until_at"] for message in jobs.browse()] == [pytest.approx(ms, abs=50)] * 5

    jobs.put("past", at="1970-01-01T00:00:00Z")
    assert jobs.take() == ["past"]
    soon = datetime.now().astimezone() + timedelta(seconds=0.3)
    jobs.put("soon", at=soon.isoformat())
    assert jobs.take(wait="20s") == ["soon"] and time.time() > soon.timestamp() - 0.01
    assert "366 days" in jobs.post("messages", "x", at=(at + timedelta(days=366)).isoformat()).cause


def test_sqs_tenants_take_turns_with_no_order_or_cap(api, sqs):
    jobs = sqs.create("jobs")
    for first in range(0, 100, 10):
        entries = [
            {"Id": str(n), "MessageBody": str(n), "MessageGroupId": "big"} for n in range(first, first + 10)
        ]
        jobs("SendMessageBatch", Entries=entries)
    for tenant in TENANTS:
        jobs.send(tenant, MessageGroupId=tenant)
    messages = [jobs.receive(1, AttributeNames=["All"])[0] for _ in range(8)]
    assert [message["Body"] for message in messages] == ["0", *TENANTS, "1", "2"]
    assert [message["Attributes"]["MessageGroupId"] for message in messages] == [
        "big",
        *TENANTS,
        "big",
        "big",
    ]
    jobs.hide(messages[0], 0)
    assert jobs.bodies(3) == ["0", "3", "4"]
    [message] = api.queue("jobs").lease()
    assert (message["group"], message["tenant"], message.get("attributes")) == ("big", True, None)


def test_sqs_shows_a_group_that_was_stored_as_an_attribute(api, sqs):
    api.queue("jobs").put("old", attribute="AWS.MessageGroupId:acme")
    [message] = sqs.at("jobs").receive(AttributeNames=["All"], MessageAttributeNames=["All"])
    assert message["Attributes"]["MessageGroupId"] == "acme" and "MessageAttributes" not in message


class Endpoint(http.server.ThreadingHTTPServer):
    """Allows each path 5 requests a second, and answers 429 to the rest.

    It is a token bucket that holds one second's worth, and it goes by its own clock as each request arrives.
    So a request that a busy machine makes up to 0.8 s late draws no refusal, while any sender that is faster
    than 5 a second soon does. A strict window would refuse perfect pacing for a millisecond of jitter; the
    exact spacing is tested above, by the server's clock.
    """

    RATE = CAPACITY = 5
    request_queue_size = 64

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204 if self.server.admit(self.path, body) else 429)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.buckets, self.accepted, self.refusals = {}, collections.defaultdict(list), 0

    def admit(self, path, body):
        with self.lock:
            now = time.monotonic()
            tokens, then = self.buckets.get(path, (self.CAPACITY, now))
            tokens = min(tokens + (now - then) * self.RATE, self.CAPACITY)
            admitted = tokens >= 1
            self.buckets[path] = tokens - admitted, now
            if admitted:
                self.accepted[path].append(int(body))
            else:
                self.refusals += 1
            return admitted


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def example(heading):
    page = (ROOT / "docs/scheduling.md").read_text()
    return re.search(rf"^#+ {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]


@pytest.fixture
def shell(saker, endpoint, tmp_path):
    variables = {"SAKER_URL": saker.url, "Q": f"{saker.url}/v1/queues", "ENDPOINT": endpoint.url}
    variables |= {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "no_proxy": "*"}
    options = {"cwd": tmp_path, "env": environment(variables), "timeout": 2 * PATIENCE, "text": True}
    return lambda script: subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], **options)


def changed(script, old, new):
    assert old in script
    return script.replace(old, new)


@pytest.mark.parametrize("workers", [8, 1])
def test_sixty_webhooks_draw_no_refusal(shell, endpoint, workers):
    shell(changed(example("Webhooks"), "-j 8", f"-j {workers}"))
    assert (endpoint.refusals, sorted(endpoint.accepted["/"])) == (0, list(range(1, 61)))


def test_the_endpoint_refuses_webhooks_that_come_twice_as_fast(saker, api, endpoint):
    """This shows that the test above can fail."""
    api.queue("hooks", rate="10/s").must("POST", "/lines", "1\n" * 200)
    command = [BINARY, "work", "hooks", "-j8", "--", "curl", "-fs", "--data-binary", "@-", endpoint.url]
    with subprocess.Popen(command, env=environment({"SAKER_URL": saker.url, "no_proxy": "*"})) as worker:
        try:
            wait_until(lambda: endpoint.refusals, "a refusal")
        finally:
            worker.terminate()


def test_each_customers_webhooks_keep_to_their_own_rate(shell, endpoint):
    shell(example("Webhooks for many customers"))
    accepted = {path: sorted(numbers) for path, numbers in endpoint.accepted.items()}
    assert (endpoint.refusals, accepted) == (0, dict.fromkeys(["/acme", "/globex"], list(range(1, 11))))


@pytest.mark.parametrize("heading", ["Priorities", "Tenants"])
def test_an_example_prints_what_its_comment_says(shell, heading):
    script = example(heading)
    promised = script.rpartition("# ")[2].strip().split(", ")
    assert [line for line in shell(script).splitlines() if not line.startswith('{"id":')] == promised


def test_the_example_of_a_set_time_waits_for_tomorrow(shell, api):
    shell(example("Set times"))
    [message] = api.queue("reminders").browse(state="delayed")
    assert datetime.fromtimestamp(round(message["until_at"] / 1000)).strftime("%T") == "09:00:00"
