"""The events that are in the log and that a projection has yet to apply, by what they are about.

With them, a command sees every acknowledged event without waiting for any projection. The log is
read only when a command asks, and only while the projection is behind.
"""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from connectors.canonical.store import Subject
from connectors.log import LogReader, Offsets, RecordBatch, Share, covers, distance, highest
from flows.backend import Backend
from flows.graph.accounts import fold_handle
from flows.graph.accounts.skeletons import skeletons
from flows.projection import BOOKMARK_EVENTS, LIKE_EVENTS
from flows.registry import AUTHORITIES, PROJECTIONS
from schemas.errors import FeedloomError
from schemas.events import (
    AccountUpdated,
    Bookmark,
    Engagement,
    Event,
    FeedEvent,
    FilterChange,
    ListBlock,
    ListChange,
    ListEvent,
    PostEvent,
    Relationship,
)
from schemas.validation import InvalidEvent
from serving.canonical_reader import skeleton_subject
from serving.errors import Unavailable
from serving.freshness.cluster_watch import ClusterWatch
from serving.visibility.suppressions import as_applied

# For each projection. One that lags by more is not known to be current.
MAX_RECORDS = 50_000
_MAX_BYTES = 32 * 1024 * 1024
_READ_RECORDS = 2_048
_READ_BYTES = 4 * 1024 * 1024
_READ_WAIT_SECONDS = 0.02
# How long one command waits for the log. The next goes on from where it stopped.
_TIMEOUT_SECONDS = 0.5
# Applied events stay for this long, for commands that began before they were applied.
_GRACE_SECONDS = 1.0


class NotCurrent(Unavailable):
    """An acknowledged event may be missing from what a command has seen."""


def subjects_of(event: Event) -> list[Subject]:
    if isinstance(event, AccountUpdated):
        subjects: list[Subject] = [("account", event.account_id)]
        if event.handle is not None:
            subjects.append(("holder", fold_handle(event.handle)))
            subjects += map(skeleton_subject, skeletons(event.handle))
        return subjects
    if isinstance(event, ListEvent):
        subjects = [("list", event.actor_id, event.list_id)]
        if isinstance(event, ListChange):
            subjects.append(("member", event.actor_id, event.list_id, event.target_id))
        return subjects
    if isinstance(event, ListBlock):
        return [("list_block", event.actor_id)]
    if isinstance(event, FeedEvent):
        return [("feed", event.feed_id)]
    if isinstance(event, FilterChange):
        return [("filter", event.actor_id, event.phrase)]
    kind = event.type.partition(".")[0]
    if isinstance(event, Relationship):
        return [(kind, event.actor_id, event.target_id)]
    if isinstance(event, Engagement | Bookmark):
        return [(kind, event.actor_id, event.post_id)]
    return [("post", event.post_id)] if isinstance(event, PostEvent) else []


class _Entry(NamedTuple):
    event: Event
    partition: int
    offset: int
    size_bytes: int


class _Index:
    """Holds every event of its types from the offsets `_start` up to `_reached`."""

    def __init__(self, backend: Backend, projection: str, event_types: frozenset[str]) -> None:
        self._backend = backend
        self._projection = projection
        self._event_types = event_types
        self._lock = threading.Lock()
        self._reader: LogReader | None = None
        self._start_at({})

    def _start_at(self, offsets: Offsets) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
        self._start, self._reached = dict(offsets), dict(offsets)
        self._by_partition: dict[int, deque[_Entry]] = {}
        self._by_subject: dict[Subject, list[_Entry]] = {}
        self._size_bytes = 0
        self._droppable, self._drop_at = offsets, 0.0
        # The offsets that it was last made to reach from and to. A group's commands all ask alike.
        self._span: tuple[Offsets, Offsets] | None = None

    def events(self, subject: Subject, applied: Offsets, head: Offsets) -> list[Event]:
        if applied == head or (self._span != (applied, head) and covers(applied, head)):
            return []
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        if not self._lock.acquire(timeout=_TIMEOUT_SECONDS):
            raise self._too_slow()
        try:
            if self._span != (applied, head):
                self._reach(applied, head, deadline)
            entries = self._by_subject.get(subject, ())
            return [
                entry.event for entry in entries if entry.offset >= applied.get(entry.partition, 0)
            ]
        finally:
            self._lock.release()

    def _reach(self, applied: Offsets, head: Offsets, deadline: float) -> None:
        if (lag := distance(applied, head)) > MAX_RECORDS:
            raise NotCurrent(f"{self._projection} is {lag:,} events behind the log")
        self._span = None
        self._forget(applied)
        while not covers(highest([self._reached, applied]), head):
            if self._size_bytes > _MAX_BYTES:
                raise NotCurrent(f"{self._projection} is too far behind the log")
            if time.monotonic() > deadline:
                raise self._too_slow()
            self._read_more()
        self._span = dict(applied), dict(head)

    def _too_slow(self) -> NotCurrent:
        return NotCurrent(f"the events that {self._projection} lacks were not read in time")

    def _forget(self, applied: Offsets) -> None:
        # A replica that is further behind may have taken over, or no command has asked for long.
        if not covers(applied, self._start) or distance(self._reached, applied) > _READ_RECORDS:
            self._start_at(applied)
        is_full = self._size_bytes > _MAX_BYTES
        if not is_full and time.monotonic() < self._drop_at:
            return
        for partition, offset in applied.items():
            end = offset if is_full else min(offset, self._droppable.get(partition, 0))
            entries = self._by_partition.get(partition)
            while entries and entries[0].offset < end:
                self._drop(entries.popleft())
            self._start[partition] = max(end, self._start.get(partition, 0))
        self._droppable, self._drop_at = applied, time.monotonic() + _GRACE_SECONDS

    def _drop(self, entry: _Entry) -> None:
        self._size_bytes -= entry.size_bytes
        for subject in subjects_of(entry.event):
            self._by_subject[subject].remove(entry)
            if not self._by_subject[subject]:
                del self._by_subject[subject]

    def _read_more(self) -> None:
        try:
            if self._reader is None:
                self._reader = self._backend.log.reader(self._reached, Share())
            for batch in self._reader.read(_READ_RECORDS, _READ_BYTES, _READ_WAIT_SECONDS):
                self._take(batch)
        except BaseException as error:
            self._start_at(self._start)  # The reader is past records that are not held.
            if isinstance(error, FeedloomError):
                raise NotCurrent(str(error)) from None
            raise

    def _take(self, batch: RecordBatch) -> None:
        entries = self._by_partition.setdefault(batch.partition, deque())
        columns = zip(batch.offsets, batch.appended_at, batch.values, strict=True)
        for offset, appended_at, message in columns:
            with suppress(InvalidEvent):  # No projection applies it either.
                reader = self._backend.codec.reader_for(message)
                if reader.event_type in self._event_types:
                    event = as_applied(reader.read(message), appended_at)
                    entries.append(entry := _Entry(event, batch.partition, offset, len(message)))
                    self._size_bytes += len(message)
                    for subject in subjects_of(event):
                        self._by_subject.setdefault(subject, []).append(entry)
        self._reached[batch.partition] = batch.next_offset

    def close(self) -> None:
        with self._lock:
            self._start_at({})


class UnappliedEvents:
    """One for a server. Its methods raise `NotCurrent` rather than give part of the truth."""

    def __init__(self, backend: Backend, watch: ClusterWatch | None) -> None:
        self._backend = backend
        self._watch = watch
        event_types = {name: PROJECTIONS[name].event_types for name in AUTHORITIES}
        self._indexes = {
            name: _Index(backend, name, types)
            for name, types in (event_types | {"counters": LIKE_EVENTS | BOOKMARK_EVENTS}).items()
        }
        self._head_executor = ThreadPoolExecutor(1)
        self._next_head: Future[Offsets] | None = None
        self._lock = threading.Lock()

    def head(self) -> Offsets:
        """As of this call. The watch's is a moment old, and may lack another server's write."""
        if self._watch is not None and (error := self._watch.log.trouble) is not None:
            raise NotCurrent(error)
        try:
            if self._watch is None:
                return self._backend.log.head()
            with self._lock:  # Commands share a request that has not been sent yet.
                asked = self._next_head
                if asked is None or asked.running() or asked.done():
                    asked = self._next_head = self._head_executor.submit(self._backend.log.head)
            return asked.result(_TIMEOUT_SECONDS)
        except (FeedloomError, TimeoutError) as error:
            raise NotCurrent(str(error) or "the log did not answer in time") from None

    def events(
        self, projection: str, subject: Subject, applied: Offsets, head: Offsets
    ) -> list[Event]:
        """The subject's, from the offsets that the projection has applied up to at least `head`."""
        return self._indexes[projection].events(subject, applied, head)

    def close(self) -> None:
        self._head_executor.shutdown(wait=False, cancel_futures=True)
        for index in self._indexes.values():
            index.close()
