"""The memcache protocol, as Kestrel's clients and plain memcache clients use it."""

import random
import re
import struct
import time
from pathlib import Path

import pytest
from pymemcache.client.base import Client

from harness import load_transcripts, play, resp_command, wait_until
from harness.probes import stats

MIB = 1 << 20
TRANSCRIPTS = [
    pytest.param(case, id=case.name)
    for path in sorted(Path(__file__).parent.glob("transcripts/kestrel*.txt"))
    for case in load_transcripts(path)
]


def set_command(queue, body, expiry=0):
    return b"set %s 0 %d %d\r\n%s\r\n" % (queue.encode(), expiry, len(body), body)


def item(queue, body):
    return b"VALUE %s 0 %d\r\n%s\r\nEND\r\n" % (queue.encode(), len(body), body)


@pytest.fixture
def wire(saker):
    return saker.connect("memcache")


@pytest.mark.parametrize("transcript", TRANSCRIPTS)
def test_transcript(start_saker, transcript):
    play(transcript, start_saker(config=transcript.config or None), "memcache")


def test_flags_come_back_as_they_were_sent_even_after_a_crash(saker, wire):
    all_flags = [1, 0, 2**31, 2**32 - 1, -1, -(2**31)]
    for flags in all_flags:
        wire.send(f"set q {flags} 600 1\r\na\r\n").expect("STORED\r\n")
    for flags in 2**32, -(2**31) - 1, "":
        wire.send(f"set q {flags} 0 1\r\na\r\n").expect("CLIENT_ERROR\r\n")
    wire = saker.restart().connect("memcache")
    items = [f"VALUE q {flags} 1\r\na\r\nEND\r\n" for flags in all_flags]
    wire.send("get q/peek\r\nget q\r\nget q/open\r\n").expect(items[0] * 2 + items[1])
    wire.send("monitor q 10 4\r\n").expect("".join(items[2:]) + "END\r\n")


def test_flags_are_an_attribute_unless_they_are_zero(api, wire):
    wire.send("set q 0 0 1\r\na\r\nset q 016 0 1\r\nb\r\n").expect("STORED\r\n" * 2)
    queue = api.queue("q")
    assert [message.get("attributes") for message in queue.lease(2)] == [None, {"saker.flags": "16"}]
    for value, flags in ("7", 7), ("1 1\r\nforged", 0), (str(2**32), 0):
        message = {"body": "c", "attributes": {"other": "1", "saker.flags": value}}
        queue.must("POST", "/batch", {"messages": [message]})
        wire.send("get q\r\n").expect(f"VALUE q {flags} 1\r\nc\r\nEND\r\n")


def test_gets_gives_each_message_its_own_cas_value(saker):
    saker.connect("resp").send("RPUSH q a\r\nLPUSH q b\r\n").expect(":1\r\n:2\r\n")
    client = Client(("127.0.0.1", saker.ports["memcache"]), timeout=30)
    (first, one_cas), (second, other_cas) = client.gets("q"), client.gets("q")
    assert (first, second) == (b"b", b"a") and one_cas.isdigit() and other_cas.isdigit()
    assert one_cas != other_cas and client.gets("q") == (None, None)


@pytest.mark.parametrize("opaque", [b"abcd", b"\r\n\r\n"], ids=["no line end", "line ends"])
def test_the_binary_protocol_gets_its_own_error(saker, wire, opaque):
    header = struct.Struct(">BBHBBHI4sQ")
    request = header.pack(0x80, 0x0B, 0, 0, 0, 0, 0, opaque, 0)
    wire.send(request[:20]).expect_silence()
    reply = wire.send(request[20:]).read_to_end()
    cause = reply[header.size :]
    assert header.unpack_from(reply) == (0x81, 0x0B, 0, 0, 0, 0x81, len(cause), opaque, 0)
    assert b"only memcache's text protocol" in cause and cause.decode() in saker.log


def test_pymemcache(saker):
    client = Client(("127.0.0.1", saker.ports["memcache"]), timeout=30)
    client.set("jobs", b"sent with noreply, its default")
    assert client.set("jobs", b"\x00\r\nEND\r\n\xff", expire=600, noreply=False)
    assert client.set_many({"jobs": b"third", "other": b"x"}, noreply=False) == []
    assert client.stats()[b"queue_jobs_items"] == 3
    assert client.get("jobs") == b"sent with noreply, its default"
    assert client.get("jobs") == b"\x00\r\nEND\r\n\xff"
    client.delete("jobs")
    assert client.get("jobs") is None
    client.flush_all()
    assert client.get("other") is None
    assert re.fullmatch(rb"1\.4\.0-saker-\d+\.\d+\.\d+", client.version())
    client.quit()


@pytest.mark.parametrize(
    ("peek", "open_read", "abort", "next_read", "close"),
    [
        ("get q/peek/t=10", "get q/open/t=10", "get q/abort/t=10", "get q/open/close/t=10", "get q/close"),
        ("GET q/t=10/peek", "GET q/t=10/open", "GET q/abort", "GET q/t=10/open/close", "GET q/t=10/close"),
        ("get q/peek/t=10", "get q/close/t=10/open", "get q/abort", "get q/close/t=10/open", "get q/close"),
    ],
    ids=["kestrel-client", "kjess and kestrel.node", "pykestrel"],
)
def test_reliable_reads_as_clients_spell_them(wire, peek, open_read, abort, next_read, close):
    wire.send(set_command("q", b"a") + set_command("q", b"b")).expect("STORED\r\n" * 2)
    a, b, end = item("q", b"a"), item("q", b"b"), "END\r\n"
    for request, reply in [(peek, a), (open_read, a), (abort, end), (open_read, a), (next_read, b)]:
        wire.send(request + "\r\n").expect(reply)
    wire.send(f"{close}\r\n{abort}\r\nGET q/t=10\r\n").expect(end * 3)


def test_each_reply_arrives_in_one_piece(wire):
    """The Node.js clients take whatever one read gives for a whole reply."""
    for request, reply in [
        (b"SET q 0 0 2\r\nhi\r\n", rb"STORED\r\n"),
        (b"GET q/t=3000\r\n", rb"VALUE q 0 2\r\nhi\r\nEND\r\n"),
        (b"STATS\r\n", rb"(STAT \S+ \S+\r\n)+END\r\n"),
        (b"DUMP_STATS\r\n", rb"queue 'q' \{\r\n(  \w+=\d+\r\n)+\}\r\nEND\r\n"),
        (b"STATUS \r\n", rb"UP\r\n"),
        (b"RELOAD\r\n", rb"Reloaded config\.\r\n"),
        (b"DELETE q\r\n", rb"DELETED\r\n"),
        (b"QUIT\r\n", rb""),
    ]:
        assert re.fullmatch(reply, wire.send(request).socket.recv(65536)), request


@pytest.mark.parametrize(
    "line",
    [
        "set q 0 0",
        "set q 0 x 1",
        "set q 0 0 -1",
        "set q 0 0 2147483648",
        "set  q 0 0 1\r\na",
        "set q\x01 0 0 1\r\na",
        "set \xff 0 0 1\r\na",
        "cas q 0 0 1 7\r\na",
        "get q/t=soon",
        "get q/t=",
        pytest.param("get " + "q" * 201, id="long name"),
        pytest.param("get " + "q" * 100_000, id="long line"),
        "monitor",
        "monitor q",
        "monitor q 1 x",
        "confirm q x",
        "flush_expired",
        "delete a/b",
    ],
)
def test_malformed_request_is_refused_and_closes(saker, wire, line):
    wire.send(line + "\r\n").expect("CLIENT_ERROR\r\n").expect_closed()
    assert stats(saker.connect("memcache"))["curr_items"] == "0"


def test_cause_of_an_error_is_logged(saker, wire):
    wire.send("get q/opne\r\n").expect("CLIENT_ERROR\r\n")
    wait_until(lambda: "unknown get option" in saker.log)


def test_bodies_up_to_the_limit_come_back_and_larger_ones_are_skipped(wire):
    bodies = [random.Random(size).randbytes(size) for size in (1, 20_000, 65_536, MIB)]
    for body in bodies:
        wire.send(set_command("q", body)).expect("STORED\r\n")
    wire.send(set_command("q", b"flush_all\r\n".ljust(MIB + 1))).expect("NOT_STORED\r\n")
    for body in bodies:
        assert wire.send("get q\r\n").read(len(item("q", body))) == item("q", body)
    wire.send("get q\r\n").expect("END\r\n")


def test_requests_may_arrive_a_byte_at_a_time(wire):
    for byte in set_command("q", b"a\r\nb") + b"get q\r\n":
        wire.send(bytes([byte]))
        time.sleep(0.001)
    wire.expect(b"STORED\r\n" + item("q", b"a\r\nb"))


@pytest.mark.parametrize(("request_line", "seconds"), [("get q/t=300", 0.3), ("monitor q 1", 1)])
def test_wait_lasts_as_long_as_asked(wire, request_line, seconds):
    began = time.monotonic()
    wire.send(request_line + "\r\n").expect("END\r\n")
    assert time.monotonic() - began > seconds - 0.02


@pytest.mark.threads
def test_monitor_stops_at_a_hundred_open_reads(wire):
    bodies = [b"%d" % number for number in range(150)]
    wire.send(b"".join(set_command("q", body) for body in bodies)).expect("STORED\r\n" * 150)
    wire.send("monitor q 600\r\n").expect(b"".join(item("q", body) for body in bodies[:100]) + b"END\r\n")
    wire.send("confirm q 100\r\nget q\r\n").expect(b"END\r\n" + item("q", bodies[100]))


def test_reports_list_each_of_thousands_of_queues_once(wire):
    names = sorted(f"q{number}" for number in range(2500))
    wire.send("".join(f"get {name}\r\n" for name in names)).expect("END\r\n" * len(names))
    for command, pattern in [
        ("stats", r"STAT queue_(q\d+)_items "),
        ("dump_stats", r"queue '(q\d+)' \{\r\n  items="),
        ("dump_config", r"queue '(q\d+)' \{\r\n  max_items="),
    ]:
        report = wire.send(command + "\r\n").read_until("\r\nEND\r\n").decode()
        assert sorted(re.findall(pattern, report)) == names
        assert report.count("STAT uptime") == (command == "stats")


def test_names_that_memcache_cannot_spell_stay_out_of_stats(saker, wire):
    saker.connect("resp").send(resp_command("RPUSH", "two words", "a")).expect(":1\r\n")
    figures = stats(wire)
    assert figures["curr_items"] == "1"
    assert not any("two" in name for name in figures)


def test_only_memcache_subscribes_a_queue_by_its_name(saker, wire):
    resp = saker.connect("resp").send(resp_command("RPUSH", "p+a", "own")).expect(":1\r\n")
    wire.send(set_command("p", b"x")).expect("STORED\r\n")
    resp.send(resp_command("LLEN", "p+a")).expect(":1\r\n")


def test_idle_queue_expires_unless_it_has_an_open_read(start_saker):
    wire = start_saker(config="[defaults]\nmax_queue_age = 100ms\n").connect("memcache")
    wire.send(set_command("held", b"a") + b"get held/open\r\nget idle\r\n")
    wire.expect(b"STORED\r\n" + item("held", b"a") + b"END\r\n")
    wait_until(lambda: "queue_idle_items" not in stats(wire))
    figures = stats(wire)
    assert (figures["queue_expires"], figures["queue_held_open_transactions"]) == ("1", "1")


def test_reload_applies_a_good_file_and_names_the_fault_in_a_bad_one(start_saker):
    saker = start_saker(config="")
    wire = saker.connect("memcache").send(set_command("q", b"a")).expect("STORED\r\n")
    saker.config_file.write_text("[queue q]\nmax_items = 1\n")
    wire.send(b"reload\r\n" + set_command("q", b"b")).expect("Reloaded config.\r\nNOT_STORED\r\n")
    saker.config_file.write_text("[queue q]\nmax_itmes = 5\n")
    assert re.fullmatch(rb"SERVER_ERROR .*\b2\b.*max_itmes.*\r\n", wire.send("reload\r\n").read_line())
    wire.send(set_command("q", b"b")).expect("NOT_STORED\r\n")


def test_shutdown_answers_earlier_requests_and_exits_cleanly(saker, wire):
    wire.send(set_command("q", b"a") + b"SHUTDOWN\r\n").expect("STORED\r\n").expect_closed()
    assert saker.wait() == 0
    saker.start().connect("memcache").send("get q\r\n").expect(item("q", b"a"))


def test_text_authentication(start_saker):
    token = "a-token-for-this-test"
    saker = start_saker(env={"SAKER_TOKEN": token})
    for attempt in [b"worker wrong", token.encode(), b"x" * 5000]:
        wire = saker.connect("memcache").send(set_command("q", attempt))
        wire.expect("CLIENT_ERROR authentication failure\r\n").expect_closed()

    wire = saker.connect("memcache").send("get q\r\nshutdown\r\n")
    wire.expect("CLIENT_ERROR unauthenticated\r\n" * 2)
    wire = saker.connect("memcache")
    wire.send(set_command("q", f"worker {token}".encode()) + set_command("q", b"a") + b"get q\r\n" * 2)
    wire.expect(b"STORED\r\nSTORED\r\n" + item("q", b"a") + b"END\r\n")
    assert token not in saker.log
