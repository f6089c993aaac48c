"""One worker process under a supervisor, through all its restarts."""

import logging
import time

from msgspec import json

from feedloom import process
from feedloom.processes.child import ChildProcess
from feedloom.processes.supervised_process import (
    FIRST_BACKOFF_SECONDS,
    SupervisedProcess,
    describe_exit,
)
from feedloom.settings import Settings
from flows.control.plans import Generation
from schemas import times
from schemas.errors import FeedloomError

WORKER_MODULE = "feedloom.processes.worker_process"
# With --once, it gives up after this many.
_MAX_CRASHES_ONCE = 5

logger = logging.getLogger(__name__)


class SupervisedWorker(SupervisedProcess):
    def __init__(self, name: str, generation: Generation, settings: Settings, once: bool) -> None:
        self.generation = generation
        self._once = once
        # None once it is up, or has crashed.
        self.starting_since: int | None = times.now()
        super().__init__(name, settings)

    def _spawn(self) -> ChildProcess:
        arguments = self.name, json.encode(self.generation).decode(), *["--once"] * self._once
        return ChildProcess(WORKER_MODULE, self._settings, *arguments, is_forked=True)

    def poll(self) -> None:
        super().poll()
        if self.is_up:
            self.starting_since = None

    def configure(self, settings: Settings) -> None:
        """Restarts the worker if its projection's settings have changed."""
        if settings.projection(self.name) != self._settings.projection(self.name):
            logger.info("restarting %s with its new settings", self.name)
            self.ask_to_stop()
            self.starting_since = times.now()
        self._settings = settings

    def _on_exit(self, code: int) -> None:
        was_asked = self._child.stdin.closed
        self._child.stop()
        if self._once and code == 0:
            self.is_done = True
        elif was_asked or code == process.EXIT_REJOIN:
            self._restart_at = time.monotonic() + (0 if was_asked else FIRST_BACKOFF_SECONDS)
        else:
            self.starting_since = None
            self._count_crash()
            if self._once and (code == process.EXIT_FAILED or self.crashes > _MAX_CRASHES_ONCE):
                raise FeedloomError(f"{self.name} could not catch up")
            self._back_off(describe_exit(code))
