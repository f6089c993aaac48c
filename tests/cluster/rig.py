"""Workers and servers in processes of their own, on real Kafka and Redis."""

import random
import shutil
import socket
import uuid
from contextlib import ExitStack

import httpx2

from flows.runtime.cluster.topology import PORTS_PER_PROCESS
from tests.support.deployment import TIMELINES
from tests.support.processes import FEEDLOOM, Cli, wait_until


def free_addresses(count):
    """Loopback addresses with free ranges of ports, below those that the services take."""
    found = []
    for port in random.SystemRandom().sample(range(10_000, 20_000, PORTS_PER_PROCESS), 100):
        try:
            with ExitStack() as stack:
                for each in range(port, port + PORTS_PER_PROCESS):
                    stack.enter_context(socket.socket()).bind(("127.0.0.1", each))
        except OSError:
            continue
        found.append(f"127.0.0.1:{port}")
        if len(found) == count:
            return found
    raise AssertionError("no free ports")


def cluster_settings(kafka, redis):
    """Of a new, empty deployment on these servers."""
    topic = f"test-{uuid.uuid4().hex}"
    return {
        "kafka.bootstrap_servers": kafka.address,
        "kafka.topic": topic,
        "kafka.group_prefix": topic,
        "kafka.partitions": 4,
        "redis.url": redis.url,
        "redis.timeout_seconds": 5,
        "cluster.secret": "a secret for the tests",
    }


class Cluster:
    def __init__(self, directory, kafka, redis, settings=None, projections=TIMELINES):
        self.directory = directory
        self.projections = projections
        own = cluster_settings(kafka, redis)
        self.topic, self.settings = own["kafka.topic"], own | (settings or {})
        self._nodes = {}
        self._launches = {}
        self.workers = {}
        self.client = self.node("client")

    def node(self, name, launcher=(), **settings):
        if name not in self._nodes:
            self._nodes[name] = Cli(self.directory / name, program=[*launcher, *FEEDLOOM])
        self._nodes[name].settings = self.settings | settings
        return self._nodes[name]

    def start_workers(self, addresses, replica="main", launchers=None):
        for number in range(len(addresses)):
            name = f"{replica}-{number}"
            launcher = launchers[number] if launchers else ()
            self.node(name, launcher, **{"cluster.replica": replica})
            self._launches[name] = ["--process-id", number, "--addresses", ";".join(addresses)]
            self.start(name)

    def start(self, name):
        self.workers[name] = self._nodes[name].start(
            "run", *self.projections, *self._launches[name]
        )

    def stop(self, *names):
        stopped = [self.workers.pop(name) for name in names or list(self.workers)]
        for worker in stopped:
            worker.process.terminate()
        assert [worker.wait() for worker in stopped] == [0] * len(stopped)

    def wipe(self, name):
        shutil.rmtree(self._nodes[name].data)

    def serve(self, name="server"):
        return self.node(name).up("serve")

    def states(self, server, replica="main"):
        """(state, lag) of each projection that this cluster runs."""
        projections = server.get("/v1/status")["projections"]
        found = (projections[name]["replicas"].get(replica) for name in self.projections)
        return [(it["state"], it["lag_events"]) if it else ("unknown", 0) for it in found]

    def caught_up(self, server, replica="main"):
        def has_caught_up():
            try:
                is_whole = server.http.get("/readyz").status_code == 200
            except httpx2.TransportError:
                return False
            return is_whole and set(self.states(server, replica)) == {("running", 0)}

        try:
            wait_until(has_caught_up, f"replica {replica} to catch up")
        except AssertionError as error:
            logs = "".join(f"\n{name}:\n{it.log[-3000:]}" for name, it in self.workers.items())
            raise AssertionError(f"{error}: {server.get('/v1/status')}{logs}") from None

    def close(self):
        for node in self._nodes.values():
            node.close()
