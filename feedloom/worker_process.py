"""A supervised worker: `python -P -m feedloom.worker_process NAME [--once]`.

Its settings are the first line of standard input. The supervisor then holds that pipe open, so
its end means "stop", even when the supervisor was killed.
"""

import gc
import logging
import os
import sys
import threading
import time
from contextlib import closing

from feedloom import process
from feedloom.configuration import restore_settings
from feedloom.data_directory import DataDirectory, open_backend
from feedloom.settings import Settings
from flows.registry import PROJECTIONS
from flows.runtime.worker import Worker

# Batches are many short-lived objects with no cycles; the default of 700 scans them in vain.
_ALLOCATIONS_PER_COLLECTION = 100_000

logger = logging.getLogger(__name__)


def _stop_at_end_of_input(stopping: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stopping.set()
    time.sleep(process.STOP_SECONDS)
    os._exit(process.EXIT_FAILED)  # No worse than a kill, which loses nothing.


def _work(name: str, settings: Settings, once: bool, stopping: threading.Event) -> None:
    directory = DataDirectory(settings.data)
    with directory.tenancy(name), closing(open_backend(settings)) as backend:
        worker = Worker(PROJECTIONS[name], settings.projection(name), backend, directory.state)
        with worker:
            gc.freeze()
            gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
            worker.run(stopping, once=once)
            worker.finish()


def main() -> int:
    name, once = sys.argv[1], "--once" in sys.argv[2:]
    process.set_up(name)
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        return process.EXIT_FAILED
    try:
        with process.stop_signals() as stopping:
            threading.Thread(target=_stop_at_end_of_input, args=(stopping,), daemon=True).start()
            _work(name, restore_settings(line), once, stopping)
    except Exception as error:
        process.reraise_if_debugging(error)
        logger.error("stopped: %s", process.describe(error))
        return process.EXIT_FAILED
    return process.EXIT_INTERRUPTED if stopping.is_set() else 0


if __name__ == "__main__":
    sys.exit(main())
