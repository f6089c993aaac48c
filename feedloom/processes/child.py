"""Starts and stops child processes: workers, API processes, scheduled jobs and verifications.

A child reads its settings from the first line of standard input. The parent then holds that pipe
open, so its end means "stop", even when the parent was killed.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from feedloom import process
from feedloom.processes.forking import client as forking
from feedloom.settings import Settings, dump_settings, restore_settings

HEARTBEAT_SECONDS = 0.25
# The system libraries of macOS do not survive a fork.
_CAN_FORK = sys.platform == "linux"


def preload(module: str) -> None:
    """Call it early, if children of the module are to be started with `is_forked`."""
    if _CAN_FORK:
        forking.preload(module)


class ChildProcess:
    """Runs `main(*arguments)` of the module, whose result is the exit status.

    `is_forked` is for the kinds that there are many of. Those take no `env`.
    """

    def __init__(
        self,
        module: str,
        settings: Settings,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        pass_fds: Collection[int] = (),
        is_forked: bool = False,
    ) -> None:
        self.process: subprocess.Popen[bytes] | forking.ForkedProcess
        if is_forked and _CAN_FORK:
            self.process = forking.ForkedProcess(module, arguments, pass_fds)
        else:
            self.process = subprocess.Popen(
                forking.command_for(module, *arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=env,
                pass_fds=pass_fds,
                bufsize=0,
                process_group=0,  # Ctrl-C is for the parent, which stops its children in order.
            )
        assert self.process.stdin is not None and self.process.stdout is not None
        self.stdin, self.stdout = self.process.stdin, self.process.stdout
        self.send_line(dump_settings(settings).encode())

    def send_line(self, line: bytes) -> None:
        with suppress(BrokenPipeError):  # Its exit status will say why.
            self.stdin.write(line + b"\n")

    def stop(self, grace_seconds: float = process.STOP_SECONDS) -> None:
        """Asks it to stop, and kills it if it has not done so in time."""
        self.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(grace_seconds, 0))
        self.process.kill()
        self.process.wait()
        self.stdout.close()


def set_up_child(label: str, niceness: int) -> Settings:
    """Call it before any thread starts, as each thread has a priority of its own."""
    os.nice(niceness)
    process.set_up(label)
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        sys.exit(process.EXIT_FAILED)  # The parent is already gone.
    settings = restore_settings(line)
    process.use_log_format(settings.monitoring.log_format)
    return settings


def send_heartbeat() -> None:
    """Call every `HEARTBEAT_SECONDS`. Raises `BrokenPipeError` once the parent is gone."""
    os.write(sys.stdout.fileno(), b".")


def when_asked_to_stop(stop: Callable[[], object]) -> threading.Thread:
    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop()

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    return thread


def stop_with_parent(stopping: threading.Event) -> None:
    """Sets the event when the parent asks or dies, and ends this process if it then lingers."""

    def stop() -> None:
        stopping.set()
        time.sleep(process.STOP_SECONDS)
        os._exit(process.EXIT_FAILED)  # No worse than a kill, which loses nothing.

    when_asked_to_stop(stop)
