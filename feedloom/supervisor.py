"""Keeps one worker process running for each projection."""

import logging
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from connectors.locks import FileLock
from feedloom import process
from feedloom.configuration import dump_settings
from feedloom.data_directory import DataDirectory
from feedloom.settings import Settings
from schemas.errors import FeedloomError

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 30.0
_HEALTHY_AFTER_SECONDS = 10
_MAX_CRASHES_ONCE = 5

logger = logging.getLogger(__name__)


class _Child:
    def __init__(self, name: str, settings: Settings, once: bool) -> None:
        self.name = name
        self._settings = settings
        self._once = once
        self.crashes = 0
        self.is_done = False
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        # -P keeps a `schemas/` in the user's working directory from shadowing ours.
        command = [sys.executable, "-P", "-m", "feedloom.worker_process", self.name]
        self._process = subprocess.Popen(
            command + ["--once"] * self._once,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            process_group=0,  # Ctrl-C is for the supervisor, which then stops its workers in order.
        )
        self._started_at, self._restart_at = time.monotonic(), None
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(dump_settings(self._settings).encode() + b"\n")

    def tend(self) -> None:
        if self._restart_at is not None:
            if time.monotonic() >= self._restart_at:
                self._start()
        elif not self.is_done and (code := self._process.poll()) is not None:
            self.ask_to_stop()
            self._on_exit(code)

    def _on_exit(self, code: int) -> None:
        if self._once and code == 0:
            self.is_done = True
            return
        if time.monotonic() - self._started_at > _HEALTHY_AFTER_SECONDS:
            self.crashes = 0
        self.crashes += 1
        if self._once and (code == process.EXIT_FAILED or self.crashes > _MAX_CRASHES_ONCE):
            raise FeedloomError(f"{self.name} could not catch up")
        pause = min(_FIRST_PAUSE_SECONDS * 2 ** min(self.crashes - 1, 16), _LONGEST_PAUSE_SECONDS)
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        logger.warning("%s %s; restarting it in %.1f s", self.name, how, pause)
        self._restart_at = time.monotonic() + pause

    def ask_to_stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def wait(self, deadline: float) -> None:
        try:
            self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class Supervisor:
    def __init__(self, settings: Settings, names: Sequence[str], *, once: bool = False) -> None:
        self._settings = settings
        self._names = names
        self._once = once
        self._children: list[_Child] = []
        self._closing = ExitStack()

    def claim(self) -> None:
        """Refuses if another `up` or `run` looks after any of the projections."""
        directory = DataDirectory(self._settings.data)
        for name in self._names:
            lock = self._closing.enter_context(closing(directory.claim(name)))
            if not _acquire_soon(lock):
                raise FeedloomError(
                    f"{name} is already running on {directory.path}, under another"
                    " `feedloom up` or `feedloom run`: stop that first"
                )

    def start(self) -> None:
        for name in self._names:
            self._children.append(_Child(name, self._settings, self._once))

    def tend(self) -> None:
        """Call often: restarts workers that have died."""
        for child in self._children:
            child.tend()

    @property
    def is_done(self) -> bool:
        return all(child.is_done for child in self._children)

    @property
    def crashed(self) -> set[str]:
        return {child.name for child in self._children if child.crashes}

    def close(self) -> None:
        for child in self._children:
            child.ask_to_stop()
        deadline = time.monotonic() + process.STOP_SECONDS
        for child in self._children:
            child.wait(deadline)
        self._closing.close()


def _acquire_soon(lock: FileLock) -> bool:
    """Read commands hold a claim for an instant, to see whether anyone else does."""
    for _ in range(20):
        if lock.try_acquire():
            return True
        time.sleep(0.01)
    return False
