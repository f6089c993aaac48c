"""One child process through all its restarts. Its standard output carries heartbeats."""

import logging
import os
import time
from abc import ABC, abstractmethod

from feedloom.processes.child import ChildProcess
from feedloom.settings import Settings

FIRST_BACKOFF_SECONDS = 0.2
_MAX_BACKOFF_SECONDS = 5.0
_HEALTHY_AFTER_SECONDS = 10
# A longer gap between two polls means that the supervisor was frozen too.
_MAX_POLL_GAP_SECONDS = 0.5

logger = logging.getLogger(__name__)


class SupervisedProcess(ABC):
    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self._settings = settings
        self.crashes = 0
        self.is_done = False
        self._restart_at: float | None = None
        self._start()

    @abstractmethod
    def _spawn(self) -> ChildProcess: ...

    @abstractmethod
    def _on_exit(self, code: int) -> None:
        """Releases the child, and decides when to restart it."""

    def _start(self) -> None:
        self._child = self._spawn()
        os.set_blocking(self._child.stdout.fileno(), False)
        self._started_at = self._checked_at = time.monotonic()
        self._restart_at = None
        self._silent_seconds: float | None = None

    @property
    def is_up(self) -> bool:
        """It has sent a heartbeat, and has not been asked to stop."""
        return self._silent_seconds is not None and not self._child.stdin.closed

    def poll(self) -> None:
        """Restarts the process if it has died, and kills it if its heartbeats have stopped."""
        if self._restart_at is not None:
            if time.monotonic() >= self._restart_at:
                self._start()
        elif not self.is_done:
            if (code := self._child.process.poll()) is None:
                self._kill_if_frozen()
            else:
                self._on_exit(code)

    def _kill_if_frozen(self) -> None:
        now, checked_at = time.monotonic(), self._checked_at
        self._checked_at = now
        if self._child.stdout.read(4_096):
            self._silent_seconds = 0.0
        elif self._silent_seconds is not None:  # Opening shards may take any time.
            self._silent_seconds += min(now - checked_at, _MAX_POLL_GAP_SECONDS)
            if self._silent_seconds > self._settings.cluster.watchdog_seconds:
                logger.warning("%s has been frozen for %.0f s", self.name, self._silent_seconds)
                self._silent_seconds = None
                self._child.process.kill()

    def _count_crash(self) -> None:
        if time.monotonic() - self._started_at > _HEALTHY_AFTER_SECONDS:
            self.crashes = 0
        self.crashes += 1

    def _back_off(self, cause: str) -> None:
        delay = min(FIRST_BACKOFF_SECONDS * 2 ** min(self.crashes - 1, 16), _MAX_BACKOFF_SECONDS)
        logger.warning("%s %s; restarting it in %.1f s", self.name, cause, delay)
        self._restart_at = time.monotonic() + delay

    def ask_to_stop(self) -> None:
        self._child.stdin.close()

    def has_stopped(self) -> bool:
        """After `ask_to_stop`. A child ends itself in time, unless it is frozen."""
        if self._child.process.poll() is None:
            self._kill_if_frozen()
            return False
        self._child.stop()
        return True

    def wait(self, deadline: float) -> None:
        self._child.stop(deadline - time.monotonic())


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
