"""Moving queues into saker from plain Redis lists, and between its two stores."""

import pytest
import requests

from harness import resp_command, run_saker
from harness.redis_server import DURABLE
from harness.resp import ask

BODIES = [b"", b"\xff\x00\r\n", b"x" * 500000, *(b"%d" % n for n in range(300))]


def test_lists_are_copied_oldest_first_and_left_in_place(saker, start_redis):
    source, wire = start_redis("--requirepass", "secret"), saker.connect("resp")
    with source.connect() as theirs:
        theirs.send("AUTH secret\r\nSELECT 3\r\nSET text x\r\n").expect("+OK\r\n" * 3)
        ask(theirs, "RPUSH", "jobs", *BODIES)
        ask(theirs, "LPUSH", "mail", *BODIES)
        ask(theirs, "RPUSH", "bad\nname", "x")

        def copy(options, **env):
            return run_saker("import", "--url", saker.url, "--redis", f"{source.url}/3?{options}", env=env)

        assert "REDISCLI_AUTH" in copy("").stderr
        assert "oldest=right" in copy("newest=left", REDISCLI_AUTH="secret").stderr
        assert copy("match=m*&oldest=right", REDISCLI_AUTH="secret").stdout == "imported 303 messages\n"
        partial = copy("match=[^m]*", REDISCLI_AUTH="secret")
        assert partial.returncode == 1 and "cannot be a queue's name" in partial.stderr
        assert ask(theirs, "LLEN", "jobs") == b":303\r\n"
    assert ask(wire, "DBSIZE") == b":2\r\n"
    assert ask(wire, "LPOP", "jobs", 999) == ask(wire, "LPOP", "mail", 999) == resp_command(*BODIES)


@pytest.mark.local_store
def test_queues_move_to_an_engine_and_back(start_saker, start_redis):
    first, shared, last = start_saker(), start_saker(store=start_redis(*DURABLE).url), start_saker()
    requests.put(f"{first.url}/v1/queues/q", json={"settings": {"lease": 5000}, "labels": {"team": "a"}})
    ask(first.connect("resp"), "RPUSH", "q", *BODIES)
    requests.post(f"{first.url}/v1/queues/q/messages?group=g&dedupe_key=k", "last").raise_for_status()
    exported = run_saker("export", "--url", first.url).stdout
    for server in shared, last:
        assert run_saker("import", "--url", server.url, input=exported).returncode == 0
        again = run_saker("export", "--url", server.url).stdout
        assert again == exported and '"group":"g"' in again and '"team":"a"' in again
