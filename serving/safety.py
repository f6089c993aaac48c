"""The safety channel: acknowledged deletes, blocks and suspensions, before projections have them.

It holds only events that hide, and they meet projected state under the usual precedence. So a
reader always sees the outcome of some set of real events that includes every acknowledged hiding.
"""

import threading
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from connectors.control import ControlUnavailable, SafetyEntry
from connectors.log import Offsets, covers
from flows.runtime.backend import Backend
from schemas import times
from schemas.events import AccountUpdated, Event, PostDeleted, Relationship
from serving.settings import SafetySettings

# A kind of event, and the ids that it is about.
Subject = tuple[str, ...]

_FETCH_ENTRIES = 10_000
# Longer than any read lasts, so that none sees an entry go while it holds older state.
_GRACE = 60 * times.SECOND


def subject_of(event: Event) -> Subject | None:
    """None for an event that hides nothing."""
    if isinstance(event, PostDeleted):
        return "delete", event.post_id, event.author_id
    if isinstance(event, Relationship) and event.type == "block.created":
        return "block", event.actor_id, event.target_id
    if isinstance(event, AccountUpdated) and (
        event.protected or event.status not in (None, "active")
    ):
        return "account", event.account_id
    return None


class _Held(NamedTuple):
    sequence: int
    subject: Subject
    event: Event
    position: Offsets
    added_at: int


class SafetyMirror:
    """A server's copy of the channel."""

    def __init__(self, backend: Backend, settings: SafetySettings) -> None:
        self._backend = backend
        # State that lacks an older entry lags too far to be served at all, even if a worker
        # loses its disk after reporting that it had the entry.
        self._keep_for = int(settings.max_lag_seconds * times.SECOND) + _GRACE
        self._in_order: deque[_Held] = deque()
        self._by_subject: dict[Subject, tuple[_Held, ...]] = {}
        self._sequence = 0
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._by_subject)

    def refresh(self, applied: Offsets) -> None:
        """`applied` is what both `posts` and `graph` have."""
        with self._lock:
            while True:
                fetched = self._backend.control.safety_after(self._sequence, _FETCH_ENTRIES)
                for self._sequence, entry in fetched:
                    self._hold(self._sequence, entry)
                if len(fetched) < _FETCH_ENTRIES:
                    break
            self._expire(applied)

    def _hold(self, sequence: int, entry: SafetyEntry) -> None:
        event = self._backend.codec.decode(entry.message)
        if (subject := subject_of(event)) is not None:
            held = _Held(sequence, subject, event, entry.position, entry.added_at)
            self._in_order.append(held)
            self._by_subject[subject] = (*self._by_subject.get(subject, ()), held)

    def _expire(self, applied: Offsets) -> None:
        old, last = times.now() - self._keep_for, None
        # Only once the oldest is well past its time, so that trims come in batches.
        if not self._in_order or self._in_order[0].added_at > old - times.SECOND:
            return
        while self._in_order and self._in_order[0].added_at < old:
            if not covers(applied, self._in_order[0].position):
                break
            last = self._in_order.popleft()
            if rest := self._by_subject[last.subject][1:]:
                self._by_subject[last.subject] = rest
            else:
                del self._by_subject[last.subject]
        if last is not None:
            with suppress(ControlUnavailable):
                self._backend.control.trim_safety(last.sequence)

    def pending(self, subject: Subject, applied: Offsets) -> list[Event]:
        """The subject's events that state at these offsets may not have."""
        held = self._by_subject.get(subject, ())
        return [it.event for it in held if not covers(applied, it.position)]
