"""Watches the outbox's backlog, which counts into every projection's lag."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from connectors.background import repeat
from connectors.canonical.outbox import Backlog
from connectors.canonical.sql import CanonicalUnavailable
from connectors.greenlets import in_thread
from connectors.log import Offsets
from flows.backend import Backend

_POLL_SECONDS = 0.2


class _Seen(NamedTuple):
    # The store's, from just before it was asked.
    version: int | None
    backlog: Backlog
    # Offsets past every row, if none waited. Only of a store that has a version.
    relayed_to: Offsets | None = None


class OutboxWatch:
    """Asks a local store once it has changed, and a remote one each time until it is started.

    `on_poll` asks the store for whatever else reads need of it, at those same times.
    """

    def __init__(self, backend: Backend, on_poll: Callable[[], None] = lambda: None) -> None:
        self._on_poll = on_poll
        self._store = backend.canonical
        self._log = backend.log
        self._closed = threading.Event()
        self._seen = _Seen(None, Backlog())
        # Why the store does not answer, or takes no commits.
        self.store_trouble: str | None = None
        self.is_watched = False

    def poll(self) -> Backlog:
        assert self._store is not None
        store, backlog = self._store, self._seen.backlog
        try:
            version, backlog = store.sql.version(), store.outbox.backlog()
            self._on_poll()
            store.sql.require_writable()
            is_settled = version is not None and not backlog.rows
            relayed_to = store.outbox.relayed_to(self._log.log_id) if is_settled else None
            seen, self.store_trouble = _Seen(version, backlog, relayed_to), None
        except CanonicalUnavailable as trouble:
            self.store_trouble = str(trouble)
            # Or one row that waited then would in time refuse every read as lag.
            seen = _Seen(None, backlog._replace(oldest_at=None))
        self._seen = seen
        return seen.backlog

    def _current(self) -> _Seen | None:
        seen, store = self._seen, self._store
        if store is None or (seen.version is not None and seen.version == store.sql.version()):
            return seen
        return None

    def is_current(self) -> bool:
        return self._current() is not None

    @property
    def backlog(self) -> Backlog:
        """As last seen, if the store is down."""
        seen = self._seen if self.is_watched else self._current()
        return in_thread(self.poll) if seen is None else seen.backlog

    @property
    def relayed_to(self) -> Offsets | None:
        """Offsets past every acknowledged command's events, if that is known without asking."""
        seen = self._current()
        return None if seen is None else seen.relayed_to

    def start(self) -> None:
        self.is_watched = self._store is not None and self._store.sql.is_remote
        if self.is_watched:  # Apart, so that no read waits for PostgreSQL to tell its lag.
            repeat(self.poll, _POLL_SECONDS, self._closed)

    def close(self) -> None:
        self._closed.set()
