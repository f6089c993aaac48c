"""Bounds a server's retries, so that a failing shard does not multiply the load on the others."""

import threading
import time

from serving.settings import OverloadSettings

# What is not spent is saved for this long at most.
_SAVED_SECONDS = 10
_SAVED_READS = 1_000


class RetryBudget:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._balance = float("inf")
        self._settled_at = time.monotonic()

    def earn(self, settings: OverloadSettings) -> None:
        """Call once for each read."""
        with self._lock:
            self._balance += settings.retry_share

    def spend(self, settings: OverloadSettings) -> bool:
        """Whether one more try is allowed."""
        most = settings.retries_per_second * _SAVED_SECONDS + settings.retry_share * _SAVED_READS
        with self._lock:
            now = time.monotonic()
            accrued = (now - self._settled_at) * settings.retries_per_second
            self._balance, self._settled_at = min(self._balance + accrued, most), now
            if self._balance < 1:
                return False
            self._balance -= 1
            return True
