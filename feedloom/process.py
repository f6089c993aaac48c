"""What every Feedloom process does alike: logging, signals, and errors without tracebacks."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from schemas.errors import FeedloomError

EXIT_REJECTS = 1
EXIT_FAILED = 2
# A worker's word to its supervisor: a peer was lost, so start again with no pause.
EXIT_REJOIN = 75
EXIT_INTERRUPTED = 130
# How long a worker has to stop cleanly.
STOP_SECONDS = 10

# A query waits this long for a busy thread to yield. Python's default makes a hop take 5 ms.
_SWITCH_SECONDS = 0.0002


def _is_debugging() -> bool:
    return bool(os.environ.get("FEEDLOOM_DEBUG"))


def describe(error: BaseException) -> str:
    if isinstance(error, FeedloomError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error} (FEEDLOOM_DEBUG=1 shows where)"


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return super().formatException(ei) if _is_debugging() else f"  {describe(ei[1])}"


def set_up(label: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(f"%(asctime)s {label}: %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    sys.setswitchinterval(_SWITCH_SECONDS)


@contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """Within this, Ctrl-C and SIGTERM only set the event."""
    stopping = threading.Event()

    def stop(*_: object) -> None:
        # On a thread, as the code that the signal interrupts may hold the event's lock.
        threading.Thread(target=stopping.set).start()

    previous = {it: signal.signal(it, stop) for it in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopping
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def reraise_if_debugging(error: Exception) -> None:
    if _is_debugging():
        raise error
