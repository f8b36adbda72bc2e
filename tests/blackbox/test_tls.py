"""TLS on each listener, with real clients."""

import ssl

import pymemcache
import pytest
import redis
import requests

from harness import issue_certificate, resp_command, run_saker, wait_until
from harness.probes import reload_and_wait


def issue(folder):
    """Writes a new self-signed certificate and its key, and returns the flags that use them."""
    folder.mkdir(exist_ok=True)
    issue_certificate(folder / "cert.pem", folder / "key.pem")
    return ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]


def trust(folder):
    return ssl.create_default_context(cafile=folder / "cert.pem")


def secure_wire(saker, context):
    wire = saker.connect("resp")
    wire.socket = context.wrap_socket(wire.socket, server_hostname="127.0.0.1")
    return wire


def test_a_message_passes_through_every_protocol(start_saker, tmp_path):
    saker, certificate = start_saker(*issue(tmp_path)), str(tmp_path / "cert.pem")
    body = bytes(range(256)) * 4000
    url = saker.url.replace("http:", "https:")
    requests.post(f"{url}/v1/queues/a/messages", data=body, verify=certificate).raise_for_status()
    with redis.Redis("127.0.0.1", saker.ports["resp"], ssl=True, ssl_ca_certs=certificate) as client:
        assert client.lmove("a", "b") == body
    client = pymemcache.Client(("127.0.0.1", saker.ports["memcache"]), tls_context=trust(tmp_path))
    assert client.get("b") == body
    client.close()


@pytest.mark.threads
def test_a_long_pipeline_survives_a_full_socket(start_saker, tmp_path):
    wire = secure_wire(start_saker(*issue(tmp_path)), trust(tmp_path))
    bodies = [b"%07d" % number * 5000 for number in range(400)]
    wire.send(b"".join(resp_command("ECHO", body) for body in bodies))
    for body in bodies:
        wire.expect(b"$35000\r\n" + body + b"\r\n")


def test_only_the_named_listeners_use_it_and_those_take_nothing_else(start_saker, tmp_path):
    saker = start_saker(*issue(tmp_path), "--tls", "resp", "--request-timeout", "2s")
    assert requests.get(f"{saker.url}/healthz").ok
    assert b":1" not in saker.connect("resp").send(resp_command("RPUSH", "q", "a")).read_to_end()
    wait_until(lambda: "TLS failed" in saker.log)
    secure_wire(saker, trust(tmp_path)).send(resp_command("LLEN", "q")).expect(":0\r\n")


def test_a_handshake_that_never_comes_is_given_up(start_saker, tmp_path):
    start_saker(*issue(tmp_path), "--request-timeout", "50ms").connect("http").expect_closed()


@pytest.mark.threads
def test_a_reload_changes_the_certificate_and_keeps_connections(start_saker, tmp_path):
    saker = start_saker(*issue(tmp_path))
    old = trust(tmp_path)
    wire = secure_wire(saker, old)
    issue(tmp_path)
    new = trust(tmp_path)
    assert reload_and_wait(saker)
    with pytest.raises(ssl.SSLCertVerificationError):
        secure_wire(saker, old)

    (tmp_path / "cert.pem").write_text("half written")
    assert not reload_and_wait(saker)
    for each in [wire, secure_wire(saker, new)]:
        each.send("PING\r\n").expect("+PONG\r\n")


def test_unusable_files_are_named(tmp_path):
    ours, theirs = issue(tmp_path / "ours"), issue(tmp_path / "theirs")
    for flags, cause in [
        (ours[:2] + theirs[2:], "theirs/key.pem"),
        (ours[:2], "PEM key"),
        (["--tls-cert", tmp_path / "missing"], "No such file"),
        ([*ours, "--tls", "sqs"], "memcache, http, resp or beanstalk"),
    ]:
        result = run_saker("serve", "--check", *flags)
        assert result.returncode == 2 and cause in result.stderr
