"""Jobs that a long-running command repeats on a thread, where an outage delays nothing else."""

import threading
from collections.abc import Callable
from contextlib import suppress

from connectors.background import repeat
from schemas.errors import FeedloomError


class PeriodicJob:
    """Repeats until closed. A run that fails in an outage is skipped."""

    def __init__(self, do: Callable[[], object], every_seconds: float) -> None:
        self._closed = threading.Event()

        def run_once() -> None:
            with suppress(FeedloomError):
                do()

        self._thread = repeat(run_once, every_seconds, self._closed, "a periodic job")

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1)
