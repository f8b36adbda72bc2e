"""beanstalkd's protocol: a plain client, a saker that serves it, and the real beanstalkd."""

import yaml

from harness.process import Process, free_port, wait_until
from harness.wire import Wire, to_bytes


def serve_beanstalk(saker):
    """Turns the listener on in a Saker that has not been started, and starts it."""
    saker.ports["beanstalk"] = free_port()
    return saker.start()


class Beanstalkd(Process):
    def __init__(self, folder):
        super().__init__(folder)
        self.ports = {"beanstalk": free_port()}

    def start(self):
        port = self.ports["beanstalk"]
        self.spawn(["beanstalkd", "-l", "127.0.0.1", "-p", port, "-z", 1 << 20], [port])
        return self

    def finish(self):
        if self.process:
            self.kill()


class Beanstalk(Wire):
    """A connection to either server."""

    def __init__(self, server):
        super().__init__(server.ports["beanstalk"])

    def reply(self):
        """The words of the next reply, and its data or None."""
        words = self.read_line().decode().split()
        if words[0] not in ("OK", "FOUND", "RESERVED"):
            return words, None
        data = self.read(int(words[-1]))
        self.expect("\r\n")
        return words, data

    def ask(self, line):
        """The reply's first line."""
        return " ".join(self.send(f"{line}\r\n").reply()[0])

    def put(self, body, priority=1024, delay=0, ttr=600):
        self.send(b"put %d %d %d %d\r\n%s\r\n" % (priority, delay, ttr, len(body), to_bytes(body)))
        return int(self.expect("INSERTED ").read_line())

    def read_job(self):
        """(id, body), or else the reply's word."""
        words, body = self.reply()
        return words[0] if body is None else (int(words[1]), body)

    def job(self, line="reserve-with-timeout 0"):
        return self.send(f"{line}\r\n").read_job()

    def yaml(self, line):
        """None for NOT_FOUND."""
        words, text = self.send(f"{line}\r\n").reply()
        return None if words == ["NOT_FOUND"] else yaml.load(text, yaml.CSafeLoader)

    def only(self, tube):
        """Uses and watches this tube alone, in place of `default`."""
        self.send(f"use {tube}\r\nwatch {tube}\r\nignore default\r\n")
        return self.expect(f"USING {tube}\r\nWATCHING 2\r\nWATCHING 1\r\n")

    def counts(self, tube="default"):
        """Ready, delayed, reserved and buried jobs."""
        stats = self.yaml(f"stats-tube {tube}")
        states = "ready", "delayed", "reserved", "buried"
        return tuple(stats[f"current-jobs-{state}"] if stats else 0 for state in states)

    def await_waiters(self, count, tube="default"):
        wait_until(lambda: self.yaml(f"stats-tube {tube}")["current-waiting"] == count, "workers to wait")
