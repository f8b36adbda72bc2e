"""A real filesystem that is small enough to fill."""

import contextlib
import os
import shutil
import subprocess

import pytest


@contextlib.contextmanager
def small_disk(folder, kind):
    """Mounts one on the folder, in a mount namespace of its own. Gives the command that enters that."""
    folder.mkdir()
    script, unshare, enter = f"mount -t tmpfs -o size=150m none {folder}", ["-r"], ["--user"]
    if kind != "tmpfs":
        if os.geteuid() or not os.path.exists("/dev/loop-control") or not shutil.which(f"mkfs.{kind}"):
            pytest.skip(f"needs root, loop devices and mkfs.{kind}")
        image, unshare, enter = f"{folder}.img", [], []
        script = f"truncate -s 300M {image} && mkfs.{kind} -q {image} >&2 && mount -o loop {image} {folder}"
        script += f" && rm {image}"
    command = ["unshare", "-m", *unshare, "sh", "-c", f"{script} && echo mounted && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield ["nsenter", f"--target={holder.pid}", *enter, "--mount", "--preserve-credentials"]
