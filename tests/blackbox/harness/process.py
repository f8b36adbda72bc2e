"""A server process on loopback, in a folder of its own."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
# Has newer client libraries than Debian's. `scripts/deps current` installs it.
CURRENT_PYTHON = os.environ.get("CURRENT_PYTHON", ROOT / "build/tools/bin/python")
# Only a failing test waits this long, so it can suit a loaded machine under sanitizers.
PATIENCE = 30

_reservations = []


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value that condition() gives."""
    deadline, pause = time.monotonic() + timeout, 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def output_of(*command, with_stderr=False, timeout=120, **run):
    """Runs a tool, which must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **run)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr * with_stderr


def issue_certificate(certificate, key, name="IP:127.0.0.1"):
    """A new self-signed one. The two files may be the same."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    output_of(*request.split(), "-addext", f"subjectAltName={name}", "-keyout", key, "-out", certificate)


def free_port():
    """A port that the kernel gives to nobody else for the rest of the test, even while its server is down.

    It stays bound but not listening, which lets a server that sets SO_REUSEADDR bind it too."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reservations.append(holder)
    return holder.getsockname()[1]


def release_ports():
    while _reservations:
        _reservations.pop().close()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        process = self.process  # Another thread may be ending it.
        return process is not None and process.poll() is None

    @property
    def log(self):
        """Standard output and error, of every run so far."""
        return (self.folder / "log").read_text(errors="replace")

    def spawn(self, command, ports, **popen):
        """Returns once every one of the ports accepts connections."""
        assert not self.running
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **popen,
            )

        def listening():
            assert self.running, f"exited with {self.wait()} while starting:\n{self.log}"
            return all(map(is_listening, ports))

        wait_until(listening, "the server to listen")

    def signal(self, number):
        self.process.send_signal(number)
        if number == signal.SIGSTOP:  # Threads stop one by one, and until then may still answer.
            wait_until(self.is_stopped, "the server to stop")

    def is_stopped(self):
        threads = Path(f"/proc/{self.pid}/task").glob("*/stat")
        return all(each.read_text().rpartition(")")[2].split()[0] == "T" for each in threads)

    def wait(self):
        """Waits for an exit that the test expects, and returns its status."""
        process, self.process = self.process, None
        try:
            return process.wait(PATIENCE)
        finally:
            process.kill()

    def kill(self):
        """As kill -9."""
        self.signal(signal.SIGKILL)
        status = self.wait()
        assert status == -signal.SIGKILL, f"had already exited with {status}:\n{self.log}"

    def stop(self):
        """Sends SIGTERM, which must end the server with status 0."""
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        status = self.wait()
        assert status == 0, f"exited with {status}:\n{self.log}"

    def resident_bytes(self):
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def peak_resident_bytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))
