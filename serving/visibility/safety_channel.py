"""The safety channel: acknowledged events that hide something, before projections have them.

`suppressions.subject_of` says which those are: deletes, edits, blocks, unfollows and the like.
It is a cache of the outbox and the log's tail, which are read when it is down or has lost entries.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from itertools import chain
from typing import NamedTuple

from connectors.control import ControlUnavailable
from connectors.log import LogUnavailable, Offsets, covers, highest
from flows.backend import Backend
from schemas import times
from schemas.events import Event
from serving.errors import Unavailable
from serving.settings import SafetySettings
from serving.visibility.suppressions import (
    REFILLING,
    LogTail,
    Subject,
    on_the_log,
    subject_of,
    suppressions_in_outbox,
)

_FETCH_ENTRIES = 10_000
# Reads wait meanwhile, and an entry may take a query.
_EXPIRING_SECONDS = 0.05
# Longer than any read lasts, so that none sees an entry go while it holds older state.
_GRACE = 60 * times.SECOND


class _Held(NamedTuple):
    subject: Subject
    event: Event
    position: Offsets
    held_at: int
    # The channel and its number there, unless it came from the log.
    entry: tuple[str, int] | None


def _needed_since(settings: SafetySettings) -> int:
    """A replica or generation that lacks an older entry lags too far to be served at all."""
    return times.now() - int(settings.max_lag_seconds * times.SECOND) - _GRACE


class SafetyMirror:
    """A server's copy of the channel."""

    def __init__(self, backend: Backend, is_store_down: Callable[[], bool] = bool) -> None:
        self._backend = backend
        self._is_store_down = is_store_down
        self._tail = LogTail(backend)
        self._in_order: deque[_Held] = deque()
        self._by_subject: dict[Subject, tuple[_Held, ...]] = {}
        # The positions of those that came from the log, which a later scan may give again.
        self._scanned: set[tuple[tuple[int, int], ...]] = set()
        self._log_trouble: str | None = None
        self._channel = ""
        self._sequence = 0
        # It has every acknowledged suppression past these offsets. None while it may lack some.
        self._complete_from: Offsets | None = None
        self._refreshed_at = 0.0
        # The control plane's, from just before the last refresh.
        self._version: int | None = None
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._by_subject)

    def is_current(self) -> bool:
        """Whether the channel is known, without asking it, to have nothing new."""
        return self._version is not None and self._version == self._backend.control.version()

    def needs_refresh(self, applied: Offsets, settings: SafetySettings) -> bool:
        """It never blocks."""
        is_whole = self.is_current() and self._is_complete_for(applied)
        return not is_whole or self._has_expired(settings)

    def refresh(self, applied: Offsets, settings: SafetySettings, deadline: float) -> None:
        """`applied` is what both `posts` and `graph` have. Raises if safety cannot be had."""
        asked_at = time.monotonic()
        # Reads that queued for a log that is down would take every thread of the server.
        trouble = self._log_trouble
        if not self._lock.acquire(timeout=0 if trouble else max(deadline - asked_at, 0)):
            raise Unavailable(trouble or REFILLING)
        try:
            # One that began after this read did has seen all that was acknowledged before it.
            if self._refreshed_at < asked_at or not self._is_complete_for(applied):
                began_at = time.monotonic()
                self._expire(applied, settings)
                version = self._backend.control.version()
                self._catch_up(applied, settings, deadline)
                self._refreshed_at, self._version, self._log_trouble = began_at, version, None
        except LogUnavailable as outage:
            self._log_trouble = str(outage)
            raise
        finally:
            self._lock.release()

    def _is_complete_for(self, applied: Offsets) -> bool:
        complete_from = self._complete_from  # Once, as another thread may be refreshing.
        return complete_from is not None and covers(applied, complete_from)

    def _catch_up(self, applied: Offsets, settings: SafetySettings, deadline: float) -> None:
        try:
            while not self._fetch_page():
                if time.monotonic() > deadline:
                    raise Unavailable(REFILLING)
        except ControlUnavailable:  # Other servers may still reach it, and acknowledge writes.
            self._complete_from = None
            self._scan(applied, settings, deadline)
            return
        if not self._is_complete_for(applied):
            self._scan(applied, settings, deadline)
            self._tail.close()
            self._complete_from = applied

    def _fetch_page(self) -> bool:
        """Whether it was the last."""
        page = self._backend.control.safety_after(self._sequence, _FETCH_ENTRIES)
        if page.channel != self._channel:
            self._channel, self._sequence, self._complete_from = page.channel, 0, None
            return False
        if page.first_sequence != self._sequence + 1:  # Trimmed before it was seen here.
            self._complete_from = None
        self._sequence = page.first_sequence - 1
        for entry in page.entries:
            event = self._backend.codec.decode(entry.message)
            self._sequence += 1
            self._hold(event, entry.position, entry.added_at, (page.channel, self._sequence))
        return len(page.entries) < _FETCH_ENTRIES

    def _scan(self, applied: Offsets, settings: SafetySettings, deadline: float) -> None:
        with closing(self._tail.scan(applied, deadline)) as found:
            # The outbox first: a row that has left it is below the head that the scan then takes.
            for event, position in chain(suppressions_in_outbox(self._backend), found):
                if subject_of(event) is None or tuple(position.items()) in self._scanned:
                    continue
                if len(self._in_order) >= 2 * settings.max_entries:
                    raise Unavailable(
                        "the log's tail holds more than safety.max_entries events that hide"
                        " something, which posts and graph have yet to apply"
                    )
                self._hold(event, position, times.now(), None)

    def _hold(
        self, event: Event, position: Offsets, at: int, entry: tuple[str, int] | None
    ) -> None:
        if (subject := subject_of(event)) is not None:
            self._in_order.append(held := _Held(subject, event, position, at, entry))
            self._by_subject[subject] = (*self._by_subject.get(subject, ()), held)
            if entry is None:
                self._scanned.add(tuple(position.items()))

    def _has_expired(self, settings: SafetySettings) -> bool:
        try:
            # Only once the oldest is well past its time, so that trims come in batches.
            return self._in_order[0].held_at <= _needed_since(settings) - times.SECOND
        except IndexError:
            return False

    def _expire(self, applied: Offsets, settings: SafetySettings) -> None:
        # While the store is down, each read would wait for it in turn.
        if not self._has_expired(settings) or self._is_store_down():
            return
        old = _needed_since(settings)
        gone: list[_Held] = []
        reached, until = [], time.monotonic() + _EXPIRING_SECONDS
        while self._in_order and self._in_order[0].held_at < old and time.monotonic() < until:
            position = on_the_log(self._backend, self._in_order[0].position)
            if position is None or not covers(applied, position):
                break
            reached.append(position)
            gone.append(held := self._in_order.popleft())
            if held.entry is None:
                self._scanned.discard(tuple(held.position.items()))
            if rest := self._by_subject[held.subject][1:]:
                self._by_subject[held.subject] = rest
            else:
                del self._by_subject[held.subject]
        self._tail.forget(through := highest(reached))
        if self._complete_from is not None:
            self._complete_from = highest([self._complete_from, through])
        if last := next((dropped.entry for dropped in reversed(gone) if dropped.entry), None):
            with suppress(ControlUnavailable):
                self._backend.control.trim_safety(*last)

    def subjects(self) -> Collection[Subject]:
        """A live view of those that `pending` may have events for."""
        return self._by_subject.keys()

    def pending(self, subject: Subject, applied: Offsets) -> list[Event]:
        """The subject's events that state at these offsets may not have."""
        if (held := self._by_subject.get(subject)) is None:
            return []
        return [entry.event for entry in held if not covers(applied, entry.position)]

    def close(self) -> None:
        with self._lock:
            self._tail.close()
