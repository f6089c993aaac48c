"""What every Feedloom process does alike: logging, signals, and errors without tracebacks."""

import gc
import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from feedloom.log_format import LineFormatter, is_debugging

EXIT_REJECTS = 1
EXIT_FAILED = 2
# Tells a worker's supervisor that a peer was lost, so start again with no pause.
EXIT_REJOIN = 75
EXIT_INTERRUPTED = 130
# How long a worker has to stop cleanly.
STOP_SECONDS = 10

# A query waits this long for a busy thread to yield. Python's default makes a hop take 5 ms.
_SWITCH_SECONDS = 0.0002
# Batches and pages are many short-lived objects with no cycles. The default scans them in vain.
_ALLOCATIONS_PER_COLLECTION = 100_000
# A collection of 100,000 cold objects takes over 0.1 s. Full ones are as rare as with the above.
_BRIEF_COLLECTIONS = 10_000, 1, 500


def set_up(label: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every locale can show every post.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # It would log each call to a region.
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(label))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    sys.setswitchinterval(_SWITCH_SECONDS)


def collect_garbage_seldom() -> None:
    gc.freeze()  # Or each full collection would walk all the imports, while requests wait.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


def collect_garbage_briefly() -> None:
    """For a server, whose requests all wait while it collects."""
    gc.freeze()
    gc.set_threshold(*_BRIEF_COLLECTIONS)


def _formatters() -> list[LineFormatter]:
    formatters = (handler.formatter for handler in logging.getLogger().handlers)
    return [formatter for formatter in formatters if isinstance(formatter, LineFormatter)]


def use_log_format(log_format: str) -> None:
    """Called once the settings are known. Until then, lines are text."""
    for formatter in _formatters():
        formatter.is_json = log_format == "json"


def logs_are_json() -> bool:
    return any(formatter.is_json for formatter in _formatters())


@contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """Within this, Ctrl-C and SIGTERM only set the event."""
    stopping = threading.Event()

    def stop(*_: object) -> None:
        # On a thread, as the code that the signal interrupts may hold the event's lock.
        threading.Thread(target=stopping.set).start()

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopping
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def reraise_if_debugging(error: Exception) -> None:
    if is_debugging():
        raise error
