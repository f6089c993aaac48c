"""The deployments of a fault campaign. Each fault returns once its cause is gone."""

import mmap
import signal
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import httpx2
import psutil

from flows.registry import PROJECTIONS
from infra.services import free_port
from tests.cluster import faults
from tests.cluster.writer import Writer
from tests.deployment import TIMELINES, Api
from tests.processes import Cli, wait_until
from tests.soak.clients import Clients
from tests.soak.inside import sitecustomize as inside

_DISK_MIB = 1_024


class Server(Api):
    """`up` or `serve`, which keeps its address when it is started again."""

    def __init__(self, cli, command):
        self._start = partial(cli.start, command, "--port", free_port(), "--json")
        self.running = self._start().listening()
        self.http = httpx2.Client(base_url=self.running.url, timeout=60, trust_env=False)

    def revive(self):
        if self.running.process.poll() is not None:
            self.running.close()
            self.running = self._start().listening()


class Site:
    def __init__(self, directory, monkeypatch, random):
        self.random, self._stack = random, ExitStack()
        (path := directory / "levers").write_bytes(bytes(inside.LEVERS.size))
        self._levers = mmap.mmap(self._stack.enter_context(path.open("r+b")).fileno(), 0)
        monkeypatch.setenv("SOAK_LEVERS", str(path))
        monkeypatch.setenv("PYTHONPATH", str(Path(inside.__file__).parent))

    def close(self):
        self._stack.close()

    def workers(self):
        found = []
        for it in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [it] if "feedloom.worker_process" in it.cmdline() else []
        return found

    def resident_mib(self):
        sizes = [0]
        for it in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                sizes += [it.memory_info().rss] if "feedloom" in " ".join(it.cmdline()) else []
        return max(sizes) >> 20

    def recover(self):
        """Until the workers run, and are not far behind."""

        def is_back():
            for it in self.servers:
                it.revive()
            with suppress(httpx2.TransportError):
                found = self.servers[0].http.get("/v1/status").json()["projections"]
                its = (found[name] for name in self.projections)
                return all(it["state"] == "running" and it["lag_seconds"] < 1 for it in its)
            return False

        wait_until(is_back, "the deployment to recover")

    def kill_a_worker(self):
        with suppress(psutil.NoSuchProcess):
            self.random.choice(wait_until(self.workers)).kill()

    def kill_a_server(self):
        (it := self.random.choice(self.servers)).running.kill()
        it.revive()

    def kill_at_a_commit_step(self):
        inside.LEVERS.pack_into(self._levers, 0, 0, self.random.randint(1, self.steps))

        def has_struck():
            for it in self.servers:
                it.revive()
            return not inside.LEVERS.unpack(self._levers)[1]

        wait_until(has_struck, "a process to reach the step")
        time.sleep(0.1)

    def step_the_clock(self):
        inside.LEVERS.pack_into(self._levers, 0, self.random.randint(-120, 120) * 10**9, 0)
        time.sleep(1.5)
        inside.LEVERS.pack_into(self._levers, 0, 0, 0)

    def slow_a_worker(self):
        with suppress(psutil.NoSuchProcess):
            (worker := self.random.choice(wait_until(self.workers))).send_signal(signal.SIGSTOP)
            time.sleep(self.random.uniform(0.5, 2))
            worker.send_signal(signal.SIGCONT)

    def overload(self):
        self.clients.overload()


class Embedded(Site):
    projections, steps = tuple(PROJECTIONS), len(inside.STEPS)

    def start(self, directory, seed):
        (disk := directory / "disk").mkdir()
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={_DISK_MIB}m", "soak", disk], check=True
        )
        self._stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        self._data = disk / "data"
        # With no guard against a low disk, and with blocks that are written all the time.
        settings = {"data": self._data, "storage.min_free_bytes": 0, "home.buffer_refs": 500}
        self.cli = self._stack.enter_context(closing(Cli(directory / "cli", settings)))
        self.servers = [Server(self.cli, "up")]
        self.clients = Clients(self.servers, Writer(self.servers, seed), seed, has_commands=True)

    def faults(self):
        """With their weights."""
        return {
            self.kill_a_worker: 30,
            self.kill_at_a_commit_step: 20,
            self.slow_a_worker: 15,
            self.step_the_clock: 10,
            self.overload: 5,
            self.fill_the_disk: 5,
            self.flip_a_byte_in_a_shard: 5,
            self.tear_the_logs_tail: 4,
            self.flip_a_byte_in_the_log: 3,
            self.kill_a_server: 3,
        }

    def fill_the_disk(self):
        ballast = self._data.with_name("ballast")
        with ballast.open("wb", buffering=0) as file:
            for _ in range(20):  # Feedloom frees some room as it goes.
                with suppress(OSError):
                    while file.write(bytes(1 << 20)):
                        pass
                time.sleep(0.1)
        ballast.unlink()

    def tear_the_logs_tail(self):
        """As a write that a crash cut short leaves it."""
        self.servers[0].running.kill()
        with (self._data / "log.sqlite-wal").open("ab") as file:
            file.write(self.random.randbytes(self.random.randrange(1, 9_000)))

    def flip_a_byte_in_a_shard(self):
        tables = sorted(self._data.glob("state/*/generation-*/*/*.sst"))
        for table in self.random.sample(tables, min(len(tables), 1)):
            with suppress(FileNotFoundError), table.open("r+b") as file:
                file.seek(place := self.random.randrange(table.stat().st_size or 1))
                byte = file.read(1) or b"\0"
                file.seek(place)
                file.write(bytes([byte[0] ^ 0xFF]))
            for it in self.servers[0].running.workers(table.parents[2].name):
                it.kill()  # Or its cache would hide the damage.

    def flip_a_byte_in_the_log(self):
        """No reader may pass over it. The operator then puts the log right."""
        first = "sequence = (SELECT min(sequence) FROM batches)"
        with closing(sqlite3.connect(self._data / "log.sqlite", 60, isolation_level=None)) as log:
            [(whole,)] = log.execute(f"SELECT records FROM batches WHERE {first}")
            flipped = bytearray(whole)
            flipped[self.random.randrange(len(whole))] ^= 1
            log.execute(f"UPDATE batches SET records = ? WHERE {first}", [flipped])
            said = self.cli.run(
                "log", "tail", "-n", 100_000, "--type", "list.member_added", status=2
            ).stderr
            log.execute(f"UPDATE batches SET records = ? WHERE {first}", [whole])
        assert "fails its checksum" in said, said


class Clustered(Site):
    projections, steps = TIMELINES, 6

    def start(self, directory, seed):
        self.hosts = hosts = self._stack.enter_context(closing(faults.Hosts(directory)))
        self.cli = hosts.cluster.client
        for it in hosts.servers:
            it.kill()
        self.servers = [Server(hosts.cluster.node(it), "serve") for it in "ab"]
        hosts.servers[:] = self.servers
        self.clients = Clients(self.servers, Writer(self.servers, seed=3), seed, has_commands=False)

    def faults(self):
        own = [self.kill_at_a_commit_step, self.slow_a_worker, self.step_the_clock]
        theirs = [getattr(self.hosts, it.__name__) for it in faults.FAULTS]
        return dict.fromkeys([*own, self.overload, self.kill_a_server], 2) | dict.fromkeys(
            theirs, 1
        )
