"""A server's view of an embedded deployment, read again only once a store has changed."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Generic, TypeVar

from connectors.greenlets import in_thread
from flows.backend import Backend

T = TypeVar("T")

_MAX_ARRIVALS = 4_096


class _Copy(Generic[T]):
    def __init__(self, version: Callable[[], int | None], load: Callable[[], T]) -> None:
        self._version = version
        self._load = load
        self._loaded: tuple[int | None, T] | None = None

    def __call__(self) -> T:
        # First, so that a change during the load is not missed.
        version, loaded = self._version(), self._loaded
        if loaded is None or loaded[0] != version:
            loaded = self._loaded = version, self._load()
        return loaded[1]


class LocalWatch:
    """It has all that was acknowledged. Heads and reports come from shared memory."""

    def __init__(self, backend: Backend) -> None:
        control, log = backend.control, backend.log
        self.documents = _Copy(control.version, partial(in_thread, backend.documents))
        self.reports = _Copy(control.reports_version, backend.reports)
        self.head = _Copy(log.version, log.acknowledged_head)
        self._arrival = lru_cache(_MAX_ARRIVALS)(backend.appended_at)

    def appended_at(self, partition: int, offset: int) -> int | None:
        return self._arrival(partition, offset)
