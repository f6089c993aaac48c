"""The trends that a server remembers."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from flows.trends.ranking.board import Trend

_KEPT_SECONDS = 30


class _Remembered(NamedTuple):
    trends: list[Trend]
    denied_terms: tuple[str, ...]
    good_until: float


class TrendingCache:
    """A server's list, the same for all readers.

    One read renews it, and the others wait for that only if the denied terms have changed.
    """

    def __init__(self) -> None:
        self._last: _Remembered | None = None
        self._renewing = threading.Lock()

    def _usable(self, denied_terms: tuple[str, ...]) -> _Remembered | None:
        last = self._last
        return last if last and last.denied_terms == denied_terms else None

    def get(self, find: Callable[[], list[Trend]], denied_terms: tuple[str, ...]) -> list[Trend]:
        last = self._usable(denied_terms)
        is_due = last is None or time.monotonic() >= last.good_until
        if is_due and self._renewing.acquire(last is None):
            try:
                last = self._usable(denied_terms)
                if last is None or time.monotonic() >= last.good_until:
                    last = _Remembered(find(), denied_terms, time.monotonic() + _KEPT_SECONDS)
                    self._last = last
            finally:
                self._renewing.release()
        return last.trends if last else []
