"""A supervised worker process. Its standard output carries heartbeats."""

import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from msgspec import json

from connectors.log import LogTruncated
from connectors.shard_store import put_compaction_last
from feedloom import process
from feedloom.data_directory import DataDirectory, open_backend
from feedloom.log_format import describe_error
from feedloom.periodic import PeriodicJob
from feedloom.processes.child import (
    HEARTBEAT_SECONDS,
    send_heartbeat,
    set_up_child,
    stop_with_parent,
)
from feedloom.processes.tasks.handlers import handlers
from feedloom.rebuild.throttle import Throttle
from feedloom.settings import Settings
from flows.control.plans import Generation
from flows.registry import PROJECTIONS
from flows.runtime.cluster.peers import PeerLost
from flows.runtime.worker import Worker

_EXPIRING_NICENESS = 10
_CAUGHT_UP_SECONDS = 1

logger = logging.getLogger(__name__)


def _send_heartbeats() -> None:
    with suppress(OSError):
        while True:
            send_heartbeat()
            time.sleep(HEARTBEAT_SECONDS)


def _catch_up_gently(worker: Worker, stopping: threading.Event) -> None:
    """With the CPU that reads and importers leave.

    It takes a thread, as Linux gives each its own priority and lets none be raised again.
    """

    def catch_up() -> None:
        os.nice(max(_EXPIRING_NICENESS - os.nice(0), 0))
        while not stopping.is_set():
            began = time.monotonic()
            worker.run(stopping, once=True)
            if time.monotonic() - began < _CAUGHT_UP_SECONDS or worker.own_rebuild is None:
                return

    with ThreadPoolExecutor(1) as thread:
        thread.submit(catch_up).result()


def _run_worker(
    name: str, generation: Generation, settings: Settings, stopping: threading.Event, once: bool
) -> None:
    directory, topology = DataDirectory(settings.data), settings.cluster.topology
    with (
        directory.generation_lock(name, generation.number),
        closing(open_backend(settings, needs_store=False)) as backend,
    ):
        own = settings.projection(name)
        location = directory.state, generation, topology
        with Worker(PROJECTIONS[name], own, backend, *location, handlers(settings)) as worker:
            threading.Thread(target=_send_heartbeats, daemon=True).start()
            is_deferred = PROJECTIONS[name].is_deferred and not once
            throttle = Throttle(worker, backend, settings.rebuild.yield_above_seconds, is_deferred)
            worker.holds.append(throttle.is_held)
            put_compaction_last()
            process.collect_garbage_seldom()
            with closing(PeriodicJob(throttle.refresh, HEARTBEAT_SECONDS)):
                # With peers, a process runs its dataflow only once.
                can_run_twice = topology.share.workers == 1 and sys.platform == "linux"
                if can_run_twice and (rebuild := worker.own_rebuild) and rebuild.is_expiring:
                    _catch_up_gently(worker, stopping)
                worker.run(stopping, once=once)
            worker.finish()


def main(name: str, generation: str, *flags: str) -> int:
    """`generation` is JSON. With the flag --once, it stops when it has caught up."""
    once = "--once" in flags
    try:
        # Such a run ends with its slowest worker, which would be left to finish on one core.
        settings = set_up_child(name, 0 if once else PROJECTIONS[name].niceness)
        with process.stop_signals() as stopping:
            stop_with_parent(stopping)
            decoded = json.decode(generation, type=Generation)
            _run_worker(name, decoded, settings, stopping, once)
    except PeerLost as loss:
        if not stopping.is_set():
            logger.warning("restarting with its peers: %s", loss)
        return process.EXIT_REJOIN
    except LogTruncated as truncation:
        logger.warning("restarting to check its offsets: %s", truncation)
        return process.EXIT_REJOIN
    except Exception as error:
        process.reraise_if_debugging(error)
        logger.error("stopped: %s", describe_error(error))
        return process.EXIT_FAILED
    return process.EXIT_INTERRUPTED if stopping.is_set() else 0
