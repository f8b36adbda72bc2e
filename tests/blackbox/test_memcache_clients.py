"""Real memcache clients and tools with their defaults."""

import json

import pytest

from harness import output_of
from harness.sqs import CLIENTS

pytestmark = pytest.mark.local_store


def test_php_memcached_gets_back_what_it_has_compressed_or_serialised(saker):
    report = json.loads(output_of("php", CLIENTS / "php_memcached.php", saker.ports["memcache"]))
    assert report == {"waiting": 7, "intact": [True] * 7, "version": "1.4.0", "binary": False}
    assert "only memcache's text protocol" in saker.log


def test_libmemcached_tools(saker):
    server = f"--servers=127.0.0.1:{saker.ports['memcache']}"
    output_of("memcping", server)
    assert "curr_items: 0" in output_of("memcstat", server)
