"""The child process that takes a scheduled snapshot, trims the log or takes a step of expiry."""

import logging
import os
import signal
from contextlib import closing, suppress

from feedloom import process
from feedloom.data_directory import open_backend
from feedloom.log_format import describe_error
from feedloom.processes.child import set_up_child, when_asked_to_stop
from feedloom.settings import Settings
from feedloom.storage.expiry.rounds import take_step
from feedloom.storage.retention import trim
from feedloom.storage.schedule import time_of
from feedloom.storage.snapshots import prune, take_snapshot
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.storage_health import failure_of
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError

_NICENESS = 10

logger = logging.getLogger(__name__)


def do_job(settings: Settings, backend: Backend, job: str) -> None:
    """The status shows a failure until the job next succeeds."""
    began_at = times.now()
    try:
        _run(settings, backend, job)
    except Exception as error:
        with suppress(FeedloomError):
            failure_of(job).write(backend.control, describe_error(error))
        raise
    failure_of(job).write(backend.control, None)
    time_of(job, "done").write(backend.control, began_at)


def _run(settings: Settings, backend: Backend, job: str) -> None:
    if job == "snapshot":
        cluster = ClusterState(backend)
        names = [name for name in PROJECTIONS if cluster.of(name).is_alive]
        taken = take_snapshot(settings, backend, names, with_directory=True, is_scheduled=True)
        prune(backend, settings.storage.snapshots_kept, settings.data)
        logger.info("took snapshot %s", taken.id)
    elif job == "expiry":
        take_step(settings, backend)
    elif behind := trim(settings, backend).held_back_by:
        logger.warning("the log keeps old events that %s must still apply", ", ".join(behind))


def main(job: str) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        settings = set_up_child(job, _NICENESS)
        when_asked_to_stop(lambda: os.kill(os.getpid(), signal.SIGINT))
        with closing(open_backend(settings, needs_store=False)) as backend:
            do_job(settings, backend, job)  # Those that need the store ask for it.
    except KeyboardInterrupt:
        return process.EXIT_INTERRUPTED
    except Exception as error:
        process.reraise_if_debugging(error)
        logger.error("the scheduled %s failed: %s", job, describe_error(error))
        return process.EXIT_FAILED
    return 0
