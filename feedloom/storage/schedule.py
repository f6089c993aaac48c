"""Scheduled snapshots and trims. Each runs in a child of low priority, away from the API's threads.

The child is `python -m feedloom.storage.schedule JOB`. Its settings are the first line of standard
input, whose end means "stop".
"""

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress

from feedloom import process
from feedloom.configuration import dump_settings, restore_settings
from feedloom.data_directory import open_backend
from feedloom.settings import Settings
from feedloom.storage.retention import trim
from feedloom.storage.snapshots import prune, take_snapshot
from feedloom.upkeep import Chore
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from flows.runtime.orders import Order
from schemas import times
from serving.progress import Snapshot

_LOOK_SECONDS = 1.0
_RETRY_SECONDS = 300
_NICENESS = 10

logger = logging.getLogger(__name__)


def _time_of(job: str, what: str) -> Order[int]:
    return Order(f"storage/{job}/{what}", int)


def due_job(settings: Settings, backend: Backend, now: int) -> str | None:
    """The one that has waited longest. The times are in the control plane, to outlast restarts."""
    storage, documents = settings.storage, backend.documents()
    periods = {
        "snapshot": storage.snapshot_every_seconds,
        "trim": None if storage.retention_seconds is None else storage.trim_every_seconds,
    }
    due_at = {}
    for job, seconds in periods.items():
        if seconds is not None:
            done, tried = (_time_of(job, it).read(documents) or 0 for it in ("done", "tried"))
            pause = min(seconds, _RETRY_SECONDS)
            due_at[job] = max(done + seconds * times.SECOND, tried + pause * times.SECOND)
    return min((it for it in due_at if due_at[it] <= now), key=due_at.__getitem__, default=None)


def do_job(settings: Settings, backend: Backend, job: str) -> None:
    began_at = times.now()
    if job == "snapshot":
        now = Snapshot(backend)
        names = [name for name in PROJECTIONS if now.of(name).is_alive]
        taken = take_snapshot(settings, backend, names, with_directory=True, is_scheduled=True)
        prune(backend, settings.storage.snapshots_kept)
        logger.info("took snapshot %s", taken.id)
    elif behind := trim(settings, backend).held_back_by:
        logger.warning("the log keeps old events that %s must still apply", ", ".join(behind))
    _time_of(job, "done").write(backend.control, began_at)


class Schedule:
    """Every `up` and `run` has one, to watch its disk. The leader's also starts the jobs."""

    def __init__(self, settings: Settings, backend: Backend, names: list[str]) -> None:
        self._settings = settings
        self._backend = backend
        self._names = names
        self._child: subprocess.Popen[bytes] | None = None
        self._chore = Chore(self._look, _LOOK_SECONDS)

    def _look(self) -> None:
        settings, backend = self._settings, self._backend
        topology = settings.cluster.topology
        backend.room.tell_cluster(f"{topology.replica} worker {topology.process_id}")
        if not topology.is_leader or (self._child and self._child.poll() is None):
            return
        if (job := due_job(settings, backend, times.now())) is None:
            return
        now = Snapshot(backend)
        if job == "snapshot" and any(
            now.of(it).state in ("stopped", "joining") for it in self._names
        ):
            return  # They are starting.
        _time_of(job, "tried").write(backend.control, times.now())
        self._end_child()
        command = [sys.executable, "-P", "-m", __name__, job]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, process_group=0)
        assert self._child.stdin is not None
        with suppress(BrokenPipeError):
            self._child.stdin.write(dump_settings(settings).encode() + b"\n")

    def _end_child(self) -> None:
        if (child := self._child) is not None and child.stdin is not None:
            child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(process.STOP_SECONDS)
            child.kill()
            child.wait()

    def close(self) -> None:
        self._chore.close()
        self._end_child()


def _interrupt_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


def main() -> int:
    os.nice(_NICENESS)
    process.set_up(job := sys.argv[1])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        settings = restore_settings(sys.stdin.buffer.readline())
        process.use_log_format(settings.monitoring.log_format)
        threading.Thread(target=_interrupt_at_end_of_input, daemon=True).start()
        with closing(open_backend(settings)) as backend:
            do_job(settings, backend, job)
    except KeyboardInterrupt:
        return process.EXIT_INTERRUPTED
    except Exception as error:
        process.reraise_if_debugging(error)
        logger.error("the scheduled %s failed: %s", job, process.describe(error))
        return process.EXIT_FAILED
    return 0


if __name__ == "__main__":
    os._exit(main())
