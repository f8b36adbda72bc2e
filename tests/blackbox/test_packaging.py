"""What is installed works away from the checkout."""

import os
import re
import shlex
import socket

import pytest

from harness import BINARY, ROOT, output_of, run_saker, wait_until

pytestmark = [pytest.mark.plain_build, pytest.mark.local_store]


def put_and_get(saker):
    wire = saker.connect("memcache").send("set q 0 0 2\r\nhi\r\nget q\r\n")
    wire.expect("STORED\r\nVALUE q 0 2\r\nhi\r\nEND\r\n")


def test_install_keeps_to_its_prefix(make_saker, tmp_path):
    stage = tmp_path / "stage"
    output_of("env", f"DESTDIR={stage}", "cmake", "--install", BINARY.parent, "--prefix", "/opt/saker")
    assert [path.name for path in stage.iterdir()] == ["opt"]
    assert (stage / "opt/saker/share/doc/saker/CHANGELOG.md").exists(), "the upgrade steps are in it"
    saker = make_saker()
    saker.program = stage / "opt/saker/bin/saker"
    put_and_get(saker.start())


def test_debian_package(make_saker, tmp_path):
    output_of("cpack", "-B", tmp_path, cwd=BINARY.parent)
    [package] = tmp_path.glob("saker_*.deb")
    root = tmp_path / "root"
    output_of("dpkg-deb", "--raw-extract", package, root)
    control = (root / "DEBIAN/control").read_text()
    assert "Package: saker\n" in control and "libuv1" in control
    assert f"Version: {run_saker('--version').stdout.split()[1]}\n" in control

    unit = root / "lib/systemd/system/saker.service"
    for program in set(re.findall(r"(?m)^Exec\w+=(\S+)", unit.read_text())) - {"/usr/bin/saker"}:
        owner = output_of("dpkg-query", "--search", program).splitlines()[-1].split(":")[0]
        is_essential = output_of("dpkg-query", "--show", "--showformat=${Essential}", owner) == "yes"
        assert is_essential or re.search(rf"(?m)^Depends:.* {owner}\b", control), f"{program} is in {owner}"
    unit.write_text(unit.read_text().replace("=/usr/bin/saker", f"={root}/usr/bin/saker"))
    assert "saker" not in output_of("systemd-analyze", "verify", "--man=no", unit, with_stderr=True)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{tmp_path}")
        manager.settimeout(30)
        settings = (root / "etc/saker/saker.conf").read_text()
        saker = make_saker(config=settings, env={"NOTIFY_SOCKET": f"@{tmp_path}"})
        saker.program = root / "usr/bin/saker"
        saker.start()
        assert b"READY=1" in manager.recv(100)
        put_and_get(saker)

    reload = re.search(r"(?m)^ExecReload=(.*)", unit.read_text())[1].replace("$$", "$")
    output_of(*shlex.split(reload), env={"MAINPID": str(saker.pid), "PATH": "/nonexistent"})
    wait_until(lambda: "reloaded the settings" in saker.log)


def test_every_commented_setting_is_valid(start_saker):
    """Those that name a file aside."""
    text = (ROOT / "packaging/saker.conf").read_text()
    saker = start_saker(config=re.sub(r"(?m)^#(?=\S)(?!.*/etc/)", "", text))
    wire = saker.connect("memcache").send("get emails\r\ndump_config\r\n")
    assert b"  max_deliveries=5\r\n" in wire.read_until("}\r\n")


def test_trying_a_cluster_installs_none_of_the_tests_packages():
    planned = output_of("make", "--dry-run", "-C", ROOT, "cluster")
    assert re.findall(r"scripts/deps (\w+)", planned) == ["build", "cluster"]


def test_installing_what_the_benchmarks_need_leaves_no_service_behind(tmp_path):
    """With stand-ins for the system's tools, on a machine that has every package but two."""
    stand_ins = {
        "dpkg-query": 'case "$*" in *" webdis" | *" openssl") ;; *) echo installed ;; esac',
        "sudo": 'exec "$@"',
        "apt-get": f'echo "apt-get $*" >>{tmp_path}/calls',
        "systemctl": f'echo "systemctl $*" >>{tmp_path}/calls',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    output_of(ROOT / "scripts/deps", "bench", env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    calls = [re.sub(r" -\S+( DPkg\S+)?", "", call) for call in (tmp_path / "calls").read_text().splitlines()]
    assert calls[1:] == [
        "systemctl mask webdis.service",
        "apt-get update",
        "apt-get install openssl webdis",
        "systemctl unmask webdis.service",
        "systemctl disable webdis.service",
    ]
