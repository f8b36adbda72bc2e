"""A simulated network volume: ext4, on a loop device, on the image that slow_disk.c serves."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from contenders import SAKER, Disk

PROGRAM = SAKER.parent / "bench_slow_disk"
GIB = 6
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Unavailable(Exception):
    """Says why this machine cannot have the slow disk."""


def check_requirements() -> None:
    if os.geteuid() != 0:
        raise Unavailable("it needs root, to mount a file system on a loop device")
    for device, feature in ("/dev/fuse", "FUSE"), ("/dev/loop-control", "loop devices"):
        try:
            os.close(os.open(device, os.O_RDWR))
        except OSError as error:
            raise Unavailable(f"it needs {feature} from the kernel ({device}: {error.strerror})") from None
    for tool in "losetup", "mkfs.ext4", "mount", "umount":
        if not shutil.which(tool):
            raise Unavailable(f"{tool} is not on the PATH")
    if not PROGRAM.exists():
        raise Unavailable(f"{PROGRAM} is not built: `make bench` builds it")


def run(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise Unavailable(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout.strip()


def end(server: subprocess.Popen[str]) -> None:
    """It ends by itself once its image is unmounted and detached."""
    try:
        server.wait(10)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


def set_up(write_ms: float, undo: contextlib.ExitStack) -> Path:
    top = Path(tempfile.mkdtemp(prefix="saker-slow-disk-"))
    undo.callback(top.rmdir)
    device, files = top / "device", top / "files"
    for folder in device, files:
        folder.mkdir()
        undo.callback(folder.rmdir)

    command = [str(PROGRAM), str(device), str(GIB), str(round(write_ms * 1000))]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    undo.callback(end, server)
    while not (device / "image").exists():
        if server.poll() is not None:
            raise Unavailable(f"FUSE could not be mounted ({server.communicate()[1].strip()})")
        time.sleep(0.01)
    undo.callback(run, "umount", "--lazy", device)

    loop = run("losetup", "--find", "--show", "--direct-io=on", device / "image")
    undo.callback(run, "losetup", "--detach", loop)
    # Otherwise the kernel would zero the inode tables during the first runs.
    run("mkfs.ext4", "-q", "-E", "nodiscard,assume_storage_prezeroed=1", loop)
    run("mount", loop, files)
    undo.callback(run, "umount", "--lazy", files)
    return files


@contextlib.contextmanager
def stop_signals(how: signal.Sigmasks) -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(how, STOP_SIGNALS)  # Raises, if it lets in one that waited.
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def slow_disk(write_ms: float) -> Iterator[Disk]:
    """Takes the disk down again however the block ends.

    Signals wait while it is set up and taken down, so no step is left half done. The image's server
    inherits that mask, so Ctrl-C cannot pull it from under the file system."""
    check_requirements()
    for number in STOP_SIGNALS - {signal.SIGINT}:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with stop_signals(signal.SIG_BLOCK), contextlib.ExitStack() as undo:
        folder = set_up(write_ms, undo)
        with stop_signals(signal.SIG_UNBLOCK):
            yield Disk(write_ms, folder)
