"""The `feedloom` command in processes of its own, as a user runs it."""

import json
import os
import select
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import httpx2
import psutil

from infra.services import free_port
from tests.support.deployment import Api
from tests.support.forked import ForkedCommand, can_fork, run_forked
from tests.support.in_process import run_main

PATIENCE_SECONDS = 120
FEEDLOOM = (sys.executable, "-P", "-m", "feedloom")
FORK_SERVER = "feedloom.processes.forking.server"


def wait_until(condition, what="the condition", seconds=PATIENCE_SECONDS):
    """Gives the condition's first true value."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def variables(settings):
    return {f"FEEDLOOM_{k.upper().replace('.', '__')}": str(v) for k, v in settings.items()}


def wait_for_workers(api, names):
    """Until those projections are running and have caught up."""

    def states():
        projections = api.get("/v1/status")["projections"]
        return {(projections[name]["state"], projections[name]["lag_events"]) for name in names}

    wait_until(lambda: states() == {("running", 0)}, "the workers to start")


class Running(Api):
    """A command in the background. After `listening`, it is also a client of its API."""

    def __init__(self, command, environment, log_path, is_forked=False):
        self._log_path = log_path
        with log_path.open("wb") as log:
            if is_forked:
                arguments = command[len(FEEDLOOM) :]
                self.process = ForkedCommand(arguments, environment, log_path.parent, log)
            else:
                self.process = subprocess.Popen(
                    command,
                    env=environment,
                    cwd=log_path.parent,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                )
        self.http = None

    @property
    def log(self):
        return self._log_path.read_text()

    def listening(self, **client_options):
        assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], self.log
        line = self.process.stdout.readline()
        assert line, self.log
        self.url = json.loads(line)["url"]
        self.http = httpx2.Client(base_url=self.url, timeout=60, trust_env=False, **client_options)
        return self

    def caught_up(self):
        wait_until(lambda: self.get("/v1/status")["caught_up"], "the projections to catch up")
        return self

    def running(self, names):
        wait_for_workers(self, names)

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def children(self):
        """All that it has started, but for the fork server."""
        servers = self.workers(FORK_SERVER)
        return [child for child in self.descendants() if child not in servers]

    def workers(self, projection):
        found = []
        for child in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if projection in " ".join(child.cmdline()).split() and not is_gone(child):
                    found.append(child)
        return found

    def wait(self):
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        """SIGKILL for it and all that it started."""
        children = self.descendants() if self.process.poll() is None else []
        self.process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.wait()
        wait_until(lambda: all(map(is_gone, children)), "killed workers to go")

    def close(self):
        self.kill()
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()
        if self.http is not None:
            self.http.close()


class Cli:
    """Commands on one data directory. `settings` is by dotted name, and may be changed."""

    def __init__(self, directory, settings=None, program=FEEDLOOM):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.data = directory / "data"
        self.settings = dict(settings or {})
        self.program = list(map(str, program))
        self._started = []

    def environment(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("FEEDLOOM_")}
        return inherited | variables({"data": self.data, **self.settings})

    def _is_forked(self):
        return tuple(self.program) == FEEDLOOM and can_fork(os.environ)

    def _execute(self, arguments, input):
        if self._is_forked():
            return run_forked(arguments, self.environment(), self.directory, input)
        return subprocess.run(
            [*self.program, *arguments],
            env=self.environment(),
            cwd=self.directory,
            input=input,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE_SECONDS,
        )

    def run(self, *arguments, status=0, input=None):
        done = self._execute(list(map(str, arguments)), input or "")
        allowed = status if isinstance(status, tuple) else (status,)
        assert done.returncode in allowed, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def start(self, *arguments):
        log_path = self.directory / f"{arguments[0]}-{len(self._started)}.log"
        command = [*self.program, *map(str, arguments)]
        self._started.append(Running(command, self.environment(), log_path, self._is_forked()))
        return self._started[-1]

    def up(self, command="up", *arguments):
        return self.start(command, "--port", 0, "--json", *arguments).listening()

    def close(self):
        for each in self._started:
            each.close()


class FreshCli(Cli):
    """Every command has a new interpreter, and makes its own imports."""

    def _is_forked(self):
        return False


class InProcessCli(Cli):
    """`run` and `json` work in the test's process. `start` and `up` still make real ones."""

    def _execute(self, arguments, input):
        return run_main(arguments, self.environment(), self.directory, input)


class Revivable(Api):
    """`up` or `serve`, which keeps its address when it is started again."""

    def __init__(self, cli, command):
        self._start = partial(cli.start, command, "--port", free_port(), "--json")
        self.running = self._start().listening()
        self.http = httpx2.Client(base_url=self.running.url, timeout=60, trust_env=False)

    def revive(self):
        if self.running.process.poll() is not None:
            self.running.close()
            self.running = self._start().listening()
