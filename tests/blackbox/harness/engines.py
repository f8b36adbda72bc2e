"""Redis in the shapes that saker can use as a store, and a network in between that can be made to fail."""

import contextlib
import socket
import threading
import time

import redis

from harness.process import PATIENCE, free_port, wait_until
from harness.redis_server import DURABLE, RedisServer

SLOTS = 16384
QUICK_SYNC = ("--repl-diskless-sync-delay", "0")


def admin(server):
    client = redis.Redis("127.0.0.1", server.port, decode_responses=True, socket_timeout=PATIENCE)
    client.response_callbacks = {"INFO": client.response_callbacks["INFO"]}
    return client


def replicas_of(server):
    """The ports of those that are online."""
    role = admin(server).execute_command("ROLE")
    return [int(replica[1]) for replica in role[2]] if role[0] == "master" else []


def is_primary(server):
    try:
        return admin(server).execute_command("ROLE")[0] == "master"
    except redis.ConnectionError:  # Sentinel cuts a server's clients off when it changes its role.
        return admin(server).execute_command("ROLE")[0] == "master"


def calls_of(server, command):
    """How often clients have run it."""
    return admin(server).info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


def tls_options(pem):
    """One file is the server's certificate, its key, and all that it trusts."""
    return [word for kind in ("cert", "key", "ca-cert") for word in (f"--tls-{kind}-file", pem)]


def start_replica(start_redis, primary, via=None):
    """`via` is a proxy in front of the primary."""
    replica = start_redis(*DURABLE, *QUICK_SYNC, "--replicaof", "127.0.0.1", (via or primary).port)
    wait_until(lambda: replica.port in replicas_of(primary), "the replica to be online")
    return replica


class Sentinel(RedisServer):
    def __init__(self, folder, primary):
        super().__init__(folder)
        (folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\nsentinel monitor jobs 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds jobs 2500\nsentinel failover-timeout jobs 6000\n"
        )

    def start(self):
        self.spawn([self.program, "sentinel.conf", "--sentinel"], [self.port])
        return self

    def ask(self, subcommand):
        return admin(self).execute_command("SENTINEL", subcommand, "jobs")

    def knows(self, replicas, sentinels):
        linked = sum("ok" in replica for replica in self.ask("REPLICAS"))
        return (linked, len(self.ask("SENTINELS"))) == (replicas, sentinels)


def start_sentinels(launch, primary, count):
    """Returns once each knows the others, and the primary's replicas."""
    sentinels, replicas = [launch(Sentinel, primary).start() for _ in range(count)], len(replicas_of(primary))
    wait_until(lambda: all(each.knows(replicas, count - 1) for each in sentinels), "Sentinels to find all")
    return sentinels


def sentinel_url(sentinels):
    return "redis://" + ",".join(f"127.0.0.1:{each.port}" for each in sentinels) + "?sentinel=jobs"


class Cluster:
    """Three primaries, each with a replica if asked for. With `pem` they speak TLS too, on `tls_ports`."""

    def __init__(self, start_redis, replicas, pem=None):
        options = *DURABLE, *QUICK_SYNC, "--cluster-enabled", "yes", "--cluster-node-timeout", "3000"
        buses = [free_port() for _ in range(6 if replicas else 3)]
        self.tls_ports = [free_port() for _ in buses]
        self.servers = []
        for bus, port in zip(buses, self.tls_ports, strict=True):
            tls = ["--tls-port", port, "--tls-cluster", "yes", *tls_options(pem)] if pem else []
            self.servers.append(start_redis(*options, "--cluster-port", bus, *tls))
        self.primaries = self.servers[:3]
        self.url = "redis://" + ",".join(f"127.0.0.1:{server.port}" for server in self.primaries[:2])
        self.ids = {server: self.ask(server, "MYID") for server in self.servers}
        for n, server in enumerate(self.servers):
            self.ask(server, "SET-CONFIG-EPOCH", n + 1)
            if n < 3:
                self.ask(server, "ADDSLOTSRANGE", n * SLOTS // 3, (n + 1) * SLOTS // 3 - 1)
        for n, server in enumerate(self.servers):
            for other, bus in zip(self.servers[:n], buses, strict=False):
                self.ask(server, "MEET", "127.0.0.1", other.port, bus)
        self._wait_until_all_see(lambda nodes: all(name in nodes for name in self.ids.values()))
        for primary, replica in zip(self.primaries, self.servers[3:], strict=False):
            self.ask(replica, "REPLICATE", self.ids[primary])
        self._wait_until_all_see(lambda nodes: nodes.count("slave") == len(self.servers) - 3)
        wait_until(lambda: not replicas or all(map(replicas_of, self.primaries)), "the replicas")
        wait_until(
            lambda: all("cluster_state:ok" in self.ask(each, "INFO") for each in self.servers), "slots"
        )

    @staticmethod
    def ask(server, *words):
        return admin(server).execute_command("CLUSTER", *words)

    def _wait_until_all_see(self, condition):
        wait_until(lambda: all(condition(self.ask(each, "NODES")) for each in self.servers), "gossip")

    def used_slots(self, server):
        return sorted(
            {self.ask(server, "KEYSLOT", key) for key in admin(server).execute_command("KEYS", "*")}
        )

    def replica_of(self, primary):
        return self.servers[3 + self.primaries.index(primary)]

    def find(self, pattern):
        """The primary that has the one key that matches, and its slot."""
        [(server, key)] = [
            (each, key) for each in self.primaries for key in admin(each).execute_command("KEYS", pattern)
        ]
        return server, self.ask(server, "KEYSLOT", key)

    def move_slot(self, slot, source, target):
        """A key at a time, which is as awkward as resharding gets. It yields after each."""
        self.ask(target, "SETSLOT", slot, "IMPORTING", self.ids[source])
        self.ask(source, "SETSLOT", slot, "MIGRATING", self.ids[target])
        while keys := self.ask(source, "GETKEYSINSLOT", slot, 1):
            admin(source).execute_command("MIGRATE", "127.0.0.1", target.port, *keys, 0, PATIENCE * 1000)
            yield
        for server in target, source:
            self.ask(server, "SETSLOT", slot, "NODE", self.ids[target])


class LossyProxy:
    """Passes connections on to a server, and fails in the ways that its attributes say."""

    def __init__(self, server):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.server = server  # Where new connections go.
        self.loses = lambda reply: False  # If true, the connection is cut in place of passing that on.
        self.loses_reply_to = lambda request: False  # The same, for whatever follows that request.
        self.lost = 0
        self.is_silent = False  # Everything vanishes, and connections stay open.
        self.splits = False  # The last bytes of each request arrive a little later.
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self.server.port))
                except ConnectionError:
                    near.close()
                    continue
                self._sockets += [near, far]
                doomed = threading.Event()
                for ends in (near, far, False, doomed), (far, near, True, doomed):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, is_reply, doomed):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if is_reply and (doomed.is_set() or self.loses(data)):
                    self.lost += 1
                    break
                if not is_reply and self.loses_reply_to(data):
                    doomed.set()
                if self.splits and not is_reply:
                    sink.sendall(data[:-4])
                    time.sleep(0.01)
                    data = data[-4:]
                if not self.is_silent:
                    sink.sendall(data)
        if not self.is_silent:
            self._shut_down(source, sink)

    @staticmethod
    def _shut_down(*sockets):
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def cut(self):
        """Ends the connections that are open."""
        self._shut_down(*self._sockets)

    def close(self):
        """Ends them, and refuses new ones."""
        self._shut_down(self._listener, *self._sockets)
        for each in self._listener, *self._sockets:
            each.close()
