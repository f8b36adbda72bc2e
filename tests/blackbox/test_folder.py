"""The data folder's locks, and the folder on NFS."""

import fcntl
import os

import pytest

from harness import resp_command, run_saker, wait_until
from harness.probes import preload

pytestmark = pytest.mark.local_store
SEGMENT = 256 << 10


@pytest.fixture(params=[{}, {"NFS_STRICT_DIRECTORIES": "1"}], ids=["linux", "strict"])
def nfs(request, tmp_path):
    """The environment of a process whose folder is on NFS."""
    return preload("nfs", tmp_path) | request.param


def assert_in_use(saker, env=None):
    result = run_saker(*saker.serve_args(), "--http=0", "--resp=off", "--memcache=off", env=env)
    assert result.returncode == 1 and "in use by another saker" in result.stderr


def test_it_excludes_and_is_excluded_by_a_server_that_locks_only_the_folder(make_saker, cleanup):
    """As version 0.1.0 does."""
    saker = make_saker().start()
    folder = os.open(saker.data, os.O_RDONLY)
    cleanup.callback(os.close, folder)
    with pytest.raises(BlockingIOError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    saker.stop()
    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert_in_use(saker)


@pytest.mark.plain_build
def test_on_nfs_a_server_on_another_machine_is_locked_out(start_saker, nfs):
    saker = start_saker(env=nfs)
    assert_in_use(saker, nfs)
    saker.restart().connect("resp").send(resp_command("RPUSH", "q", "a")).expect(":1\r\n")
    assert run_saker("check", saker.data, env=nfs).returncode == 0


@pytest.mark.plain_build
def test_on_nfs_segments_are_freed(start_saker, nfs):
    saker, body = start_saker("--segment-size", str(SEGMENT), env=nfs), b"x" * (SEGMENT // 4)
    wire = saker.connect("resp")
    for _ in range(200):
        wire.send(resp_command("RPUSH", "q", body)).expect(":1\r\n")
        wire.send(resp_command("DEL", "q")).expect(":1\r\n")
    wait_until(lambda: saker.disk_bytes() <= 16 * SEGMENT, "disk use to fall")


@pytest.mark.plain_build
def test_on_nfs_a_message_larger_than_a_segment_is_stored(start_saker, nfs):
    saker, body = start_saker("--segment-size", str(SEGMENT), env=nfs), b"x" * (3 * SEGMENT)
    saker.connect("resp").send(resp_command("RPUSH", "q", body)).expect(":1\r\n")
    saker.restart().connect("resp").send(resp_command("LRANGE", "q", 0, -1)).expect(resp_command(body))
