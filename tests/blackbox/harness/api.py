"""A client for the HTTP port. Whatever it gets from the native API is checked against the OpenAPI file."""

import functools
import http.client
import json
import re
from urllib.parse import quote, urlencode

import jsonschema
import yaml

from harness.process import PATIENCE, ROOT, wait_until
from harness.wire import http_request

OPENAPI_FILE = ROOT / "src/protocol/http/openapi.yaml"
OPENAPI = yaml.load(OPENAPI_FILE.read_text(), yaml.CSafeLoader)


def resolve(node):
    """Follows a $ref, if the node is one."""
    if "$ref" not in node:
        return node
    return functools.reduce(dict.get, node["$ref"].split("/")[1:], OPENAPI)


def validate(value, schema):
    jsonschema.Draft202012Validator(schema | {"components": OPENAPI["components"]}).validate(value)


def find_operation(method, path):
    for template, item in OPENAPI["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]*", template), path):
            return item.get(method.lower())
    return None


class Response:
    def __init__(self, status, headers, body):
        self.status, self.headers, self.body = status, headers, body

    def __repr__(self):
        return f"<{self.status} {self.body[:300]}>"

    @functools.cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.status, self.json["error"]["code"]

    @property
    def cause(self):
        return self.json["error"]["message"]


def read_response(wire, head_only=False):
    """The next response on a raw connection."""
    status_line, *lines = wire.read_until("\r\n\r\n").decode().split("\r\n")[:-2]
    headers = dict(line.split(": ", 1) for line in lines)
    body = b"" if head_only else wire.read(int(headers.get("Content-Length", 0)))
    return Response(int(status_line.split()[1]), headers, body)


def read_success(wire):
    response = read_response(wire)
    assert response.status < 300, response
    return response


def call_over(wire, method, target, **document):
    """A request that must succeed, on a raw connection. It is not checked, which makes it quick."""
    body = json.dumps(document).encode() if document else b""
    return read_success(wire.send(http_request(method, target, body))).json


def check_against_openapi(operation, params, sent, response):
    described = operation["responses"].get(str(response.status))
    assert described or response.status >= 400, f"{response} is not described"
    described = resolve(described or operation["responses"]["default"])
    if response.status >= 400:
        status, code = response.error
        assert re.search(rf"\|[\d, ]*{status}[\d, ]*\|.*`{code}`", described["description"]), response
    else:
        assert set(params) <= {resolve(each)["name"] for each in operation.get("parameters", [])}
        if sent is not None:
            validate(sent, resolve(operation["requestBody"])["content"]["application/json"]["schema"])
    assert {name for name in response.headers if name.startswith("Saker-")} <= set(
        described.get("headers", {})
    )
    if response.status != 204:
        media = described["content"][response.headers["Content-Type"].split(";")[0]]
        if "schema" in media:
            validate(response.json, media["schema"])


class Api:
    """It keeps one connection, and opens another after the server has restarted."""

    def __init__(self, saker, headers=None):
        self.saker, self.headers = saker, headers or {}
        self.succeeded = set()  # The ids of the operations that have.
        self._connection = http.client.HTTPConnection("127.0.0.1", saker.ports["http"], timeout=PATIENCE)
        self._pid = None

    def request(self, method, target, body=None, headers=None):
        """Unchecked."""
        if self._pid != self.saker.pid:
            self._connection.close()
            self._pid = self.saker.pid
        self._connection.request(method, target, body, self.headers | (headers or {}))
        reply = self._connection.getresponse()
        return Response(reply.status, reply.headers, reply.read())

    def __call__(self, method, path, body=None, **params):
        """A dict is sent as JSON. A parameter may end in _, as `or_` must."""
        params = {name.rstrip("_"): value for name, value in params.items()}
        sent = body if isinstance(body, dict) else None
        body = json.dumps(body) if sent is not None else body
        query = "?" + urlencode(params, doseq=True) if params else ""
        response = self.request(method, path + query, body.encode() if isinstance(body, str) else body)
        operation = find_operation(method, path)
        assert operation, f"{method} {path} is not described"
        check_against_openapi(operation, params, sent, response)
        if response.status < 400:
            self.succeeded.add(operation["operationId"])
        return response

    def queue(self, name, **settings):
        queue = Queue(self, name)
        if settings:
            queue.configure(**settings)
        return queue


class Queue:
    """`post` and calling it give any response. The other methods insist on success."""

    def __init__(self, api, name):
        self.api, self.name = api, name
        self.path = "/v1/queues/" + quote(name, safe="")

    def __call__(self, method, tail="", body=None, **params):
        return self.api(method, self.path + tail, body, **params)

    def post(self, action, body=None, **params):
        return self("POST", "/" + action, body, **params)

    def must(self, *args, **params):
        response = self(*args, **params)
        assert response.status < 300, response
        return response.json if response.body else None

    def put(self, *bodies, **params):
        """Returns the last one's id."""
        return [self.must("POST", "/messages", body, **params)["id"] for body in bodies][-1]

    def lease(self, count=1, **params):
        return self.must("POST", "/lease", count=count, **params)["messages"]

    def take(self, count=100, **params):
        return bodies_of(self.must("POST", "/take", count=count, **params)["messages"])

    def confirm(self, message):
        self.must("POST", "/confirm", receipt=message["receipt"])

    def release(self, message, **params):
        self.must("POST", "/release", receipt=message["receipt"], **params)

    def fail(self, message, reason, **params):
        self.must("POST", "/fail", reason, receipt=message["receipt"], **params)

    def browse(self, **params):
        return self.must("GET", "/messages", **params)["messages"]

    def configure(self, **settings):
        return self.must("PATCH", "/settings", {"settings": settings})

    def stats(self):
        return self.must("GET")

    def depths(self):
        """Ready, delayed and leased."""
        stats = self.stats()
        return stats["ready"], stats["delayed"], stats["leased"]

    def waiters(self):
        response = self("GET")
        return response.json["waiters"] if response.status == 200 else 0

    def start_waiting(self, action="lease", wait="25s"):
        """A raw connection whose request is now waiting. The queue must exist."""
        before = self.waiters()
        wire = self.api.saker.connect("http")
        wire.send(f"POST {self.path}/{action}?wait={wait} HTTP/1.1\r\n\r\n")
        wait_until(lambda: self.waiters() > before, "the request to wait")
        return wire


def bodies_of(messages):
    return [message["body"] for message in messages]


def reasons_of(message):
    return [failure["reason"] for failure in message.get("failures", [])]
