"""Hosts as Linux network namespaces on one bridge. It needs root."""

import os
import subprocess
from contextlib import ExitStack

from infra.services import programs


class Network:
    """The test and the services stay outside, on the bridge's own address."""

    def __init__(self, hosts):
        self._ip = programs.install("ip")
        self._name = f"fl{os.getpid() % 100_000}"
        self._subnet = f"198.18.{os.getpid() % 250}"  # Set aside for tests by RFC 2544.
        self.gateway = f"{self._subnet}.1"
        self.hosts = [f"{self._subnet}.{10 + number}" for number in range(hosts)]
        self.launchers = [[self._ip, "netns", "exec", self._space(it)] for it in range(hosts)]
        with ExitStack() as undo:
            self._run(f"link add {self._name} type bridge")
            undo.callback(self._run, f"link delete {self._name}")
            self._run(f"address add {self.gateway}/24 dev {self._name}")
            self._run(f"link set {self._name} up")
            for number, host in enumerate(self.hosts):
                space = self._space(number)
                self._run(f"netns add {space}")
                undo.callback(self._run, f"netns delete {space}")
                self._run(f"link add {space} type veth peer name eth0 netns {space}")
                undo.callback(self._run, f"link delete {space}")
                self._run(f"link set {space} up")
                self._run(f"-netns {space} address add {host}/24 dev eth0")
                self._run(f"-netns {space} link set eth0 up")
                self._run(f"-netns {space} link set lo up")
                self.heal(number)
            self._undo = undo.pop_all()

    def _space(self, number):
        return f"{self._name}h{number}"

    def _run(self, words):
        subprocess.run([self._ip, *words.split()], check=True)

    def cut_off(self, number):
        """Its packets vanish, with no error at either end."""
        self._run(f"link set {self._space(number)} nomaster")

    def heal(self, number):
        self._run(f"link set {self._space(number)} master {self._name}")

    def slow_down(self, number, kilobits_per_second=None):
        """What is sent to it queues up, and then is dropped. With no rate, all is well again."""
        shape = f"tbf rate {kilobits_per_second}kbit burst 16kb latency 1s"
        words = f"qdisc replace dev {self._space(number)} root"
        words += f" {shape if kilobits_per_second else 'pfifo'}"
        subprocess.run([programs.find("tc"), *words.split()], check=True)

    def isolate(self, number):
        """Its packets to the other hosts vanish, but the test still reaches it."""
        for host in self.hosts[:number] + self.hosts[number + 1 :]:
            nowhere = "lladdr 02:00:00:00:00:01 dev eth0 nud permanent"
            self._run(f"-netns {self._space(number)} neighbour replace {host} {nowhere}")

    def rejoin(self, number):
        self._run(f"-netns {self._space(number)} neighbour flush dev eth0 nud permanent")

    def close(self):
        self._undo.close()
