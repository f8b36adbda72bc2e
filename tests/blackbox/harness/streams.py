"""Traffic that must stay in order.

A stream is one queue with one producer and one consumer, as a rule on different protocols. Its messages are
numbered, and a body follows from its number, so a lost, altered, reordered or repeated one shows at once.
"""

import contextlib
import hashlib
import random
import time

from harness.api import call_over, read_response, read_success
from harness.process import wait_until
from harness.wire import Wire, http_request, resp_command, sqs_request


class Stream:
    def __init__(self, producer, consumer, least=0, most=2000, batch=16):
        """Until it is drained, the consumer leaves `least` messages, and the producer stops at `most`."""
        self.producer, self.consumer, self.least, self.most = producer, consumer, least, most
        self.queue = f"{producer.__name__}-{consumer.__name__}-{least}"
        self.largest_batch = batch
        self.random = random.Random(self.queue)
        self.sent = 0  # Messages are numbered from 0.
        self.acknowledged = 0
        self.maybe_put = set()  # Their puts got no reply.
        self.head = 0  # All before this one are known to be gone.
        self.expected = 0  # The next delivery; ahead of `head` while some are unconfirmed.
        self.maybe_removed = 0  # So many at the head may be gone, as a removal got no reply.

    def body(self, number):
        """Mostly small, and now and then large where the protocol can carry that."""
        noise = hashlib.sha1(f"{self.queue}{number}".encode()).hexdigest()
        large = number % 97 == 0 and self.producer is not put_by_url
        return f"{number}-{noise * (int(noise[:3], 16) if large else number % 20)}".encode()

    @contextlib.contextmanager
    def putting(self, count):
        numbers = range(self.sent, self.sent + count)
        self.sent += count
        try:
            yield [self.body(number) for number in numbers]
        except ConnectionError:
            self.maybe_put.update(numbers)
            raise
        self.acknowledged += count

    def check_none_lost_before(self, number):
        missing = [each for each in range(self.expected, number) if each not in self.maybe_put]
        assert len(missing) <= self.maybe_removed, f"{self.queue} lost {missing}"

    def deliver(self, body):
        number = int(body.partition(b"-")[0])
        assert body == self.body(number) and number < self.sent, f"{self.queue} altered {number}"
        assert number >= self.expected, f"{self.queue} brought back {number}, with {self.expected} next"
        self.check_none_lost_before(number)
        if self.head == self.expected:
            self.head = number
        self.expected, self.maybe_removed = number + 1, 0

    @contextlib.contextmanager
    def removing(self, count):
        """Around requests that take or confirm; if they are answered, all that was delivered is gone."""
        try:
            yield
        except ConnectionError:
            self.maybe_removed += count
            raise
        self.head = self.expected

    def prepare(self, wire):
        call_over(wire, "PUT", f"/v1/queues/{self.queue}")

    def steps(self):
        self.expected = self.head
        return [(self.producer.protocol, self._produce), (self.consumer.protocol, self._consume)]

    def _produce(self, wire):
        if self.sent - self.head > self.most:
            return time.sleep(0.02)
        with self.putting(self.random.randint(1, self.largest_batch)) as bodies:
            self.producer(wire, self.queue, bodies)

    def _consume(self, wire):
        if self.sent - self.head < self.least:
            time.sleep(0.02)
        elif not self.consumer(wire, self, self.random.randint(1, self.largest_batch)):
            time.sleep(0.001)

    def drain(self, server):
        self.expected = self.head
        with Wire(server.ports[self.consumer.protocol]) as wire:
            while self.consumer(wire, self, self.largest_batch):
                pass
        self.check_none_lost_before(self.sent)


def read_item(wire):
    if (line := wire.read_line()) == b"END\r\n":
        return None
    body = wire.read(int(line.split()[3]))
    wire.expect("\r\nEND\r\n")
    return body


def read_bulk(wire):
    size = int(wire.read_line()[1:])
    return None if size < 0 else wire.read(size + 2)[:-2]


def speaks(protocol):
    def mark(function):
        function.protocol = protocol
        return function

    return mark


# A producer returns once every body is acknowledged.


@speaks("memcache")
def put_by_set(wire, queue, bodies):
    wire.send(b"".join(b"set %s 0 0 %d\r\n%s\r\n" % (queue.encode(), len(body), body) for body in bodies))
    wire.expect("STORED\r\n" * len(bodies))


@speaks("resp")
def put_by_rpush(wire, queue, bodies):
    wire.send(b"".join(resp_command("RPUSH", queue, body) for body in bodies))
    assert all(wire.read_line().startswith(b":") for _ in bodies)


@speaks("http")
def put_by_url(wire, queue, bodies):
    wire.send(b"".join(http_request("GET", f"/put/{queue}?msg={body.decode()}") for body in bodies))
    assert all(read_success(wire).json["s"] == 1 for _ in bodies)


@speaks("http")
def put_by_post(wire, queue, bodies):
    wire.send(b"".join(http_request("POST", f"/v1/queues/{queue}/messages", body) for body in bodies))
    assert all(read_success(wire).json["id"] for _ in bodies)


@speaks("http")
def put_by_httpsqs(wire, queue, bodies):
    wire.send(b"".join(http_request("POST", f"/?name={queue}&opt=put", body) for body in bodies))
    assert all(read_response(wire).body == b"HTTPSQS_PUT_OK" for _ in bodies)


def run_sqs_batch(wire, action, queue, member, values):
    entries = [{"Id": str(number), member: value} for number, value in enumerate(values)]
    result = read_success(wire.send(sqs_request(action, QueueUrl=queue, Entries=entries))).json
    assert len(result["Successful"]) == len(entries), result


@speaks("http")
def put_by_sqs(wire, queue, bodies):
    for first in range(0, len(bodies), 10):
        texts = [body.decode() for body in bodies[first : first + 10]]
        run_sqs_batch(wire, "SendMessageBatch", queue, "MessageBody", texts)


# A consumer handles up to `count` messages, and returns how many there were.


def fetch(wire, stream, request, count, read):
    wire.send(request * count)
    bodies = [body for _ in range(count) if (body := read(wire))]
    for body in bodies:
        stream.deliver(body)
    return bodies


def take(wire, stream, request, count, read):
    with stream.removing(count):
        return len(fetch(wire, stream, request, count, read))


@speaks("memcache")
def take_by_get(wire, stream, count):
    return take(wire, stream, f"get {stream.queue}\r\n", count, read_item)


@speaks("resp")
def take_by_lpop(wire, stream, count):
    return take(wire, stream, resp_command("LPOP", stream.queue), count, read_bulk)


@speaks("http")
def take_by_url(wire, stream, count):
    request = http_request("GET", f"/get/{stream.queue}")
    return take(wire, stream, request, count, lambda wire: read_success(wire).json["m"].encode())


@speaks("http")
def take_by_httpsqs(wire, stream, count):
    request = http_request("GET", f"/?name={stream.queue}&opt=get")
    return take(
        wire, stream, request, count, lambda wire: read_success(wire).body.removeprefix(b"HTTPSQS_GET_END")
    )


@speaks("memcache")
def open_and_confirm(wire, stream, count):
    if bodies := fetch(wire, stream, f"get {stream.queue}/open/t=2\r\n", count, read_item):
        with stream.removing(len(bodies)):
            wire.send(f"confirm {stream.queue} {len(bodies)}\r\n").expect("END\r\n")
    return len(bodies)


@speaks("resp")
def move_and_remove(wire, stream, count):
    """Redis's reliable-queue pattern. What a kill left in the worker's own list is done first."""
    held = f"{stream.queue}-held"
    left = int(wire.send(resp_command("LLEN", held)).read_line()[1:])
    if not left:
        wire.send(resp_command("LMOVE", stream.queue, held, "LEFT", "RIGHT") * count)
        left = sum(read_bulk(wire) is not None for _ in range(count))
    wire.send(resp_command("LRANGE", held, 0, -1)).expect(f"*{left}\r\n")
    bodies = fetch(wire, stream, b"", left, read_bulk)
    with stream.removing(left):
        wire.send(b"".join(resp_command("LREM", held, 1, body) for body in bodies)).expect(":1\r\n" * left)
    return left


def wait_for_leases_to_end(wire, stream):
    """A lease outlives a kill. Waiting for it keeps the stream in order."""
    wait_until(lambda: call_over(wire, "GET", f"/v1/queues/{stream.queue}")["leased"] == 0, "leases to end")


@speaks("http")
def lease_and_confirm(wire, stream, count):
    wait_for_leases_to_end(wire, stream)
    path = f"/v1/queues/{stream.queue}"
    if messages := call_over(wire, "POST", f"{path}/lease?count={count}&lease=100ms&wait=5ms")["messages"]:
        for message in messages:
            stream.deliver(message["body"].encode())
        receipts = [message["receipt"] for message in messages]
        with stream.removing(len(messages)):
            results = call_over(wire, "POST", f"{path}/confirm", receipts=receipts)["results"]
            assert results == [{"ok": True}] * len(messages)
    return len(messages)


@speaks("http")
def receive_and_delete(wire, stream, count):
    wait_for_leases_to_end(wire, stream)
    asked = {"QueueUrl": stream.queue, "MaxNumberOfMessages": min(count, 10), "VisibilityTimeout": 1}
    if messages := read_success(wire.send(sqs_request("ReceiveMessage", **asked))).json.get("Messages", []):
        for message in messages:
            stream.deliver(message["Body"].encode())
        handles = [message["ReceiptHandle"] for message in messages]
        with stream.removing(len(messages)):
            run_sqs_batch(wire, "DeleteMessageBatch", stream.queue, "ReceiptHandle", handles)
    return len(messages)


def streams_on_every_protocol():
    return [
        Stream(put_by_set, take_by_lpop),
        Stream(put_by_rpush, take_by_url),
        Stream(put_by_url, take_by_get),
        Stream(put_by_post, open_and_confirm),
        Stream(put_by_set, lease_and_confirm),
        Stream(put_by_rpush, move_and_remove),
        Stream(put_by_sqs, take_by_httpsqs),
        Stream(put_by_httpsqs, receive_and_delete),
    ]
