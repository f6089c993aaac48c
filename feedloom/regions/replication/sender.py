"""The sending half of replication: a peer asks for the log past its cursor.

Records from third regions are passed on too, so one broken link separates no two regions.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from connectors.log import LogReader, Offsets, Origin, RecordBatch, Share, covers
from feedloom.regions.ownership.partition_map import Cut
from feedloom.regions.replication.replay_point import Cursor, short_log_id
from flows.backend import Backend
from flows.control.expiry import expiry_of
from schemas import times
from schemas.events import actor_of
from schemas.horizon import Horizon
from schemas.validation import InvalidEvent
from serving.canonical_reader import store_of
from serving.visibility.suppressions import as_applied

# The `log` of the copy of a suppression that came ahead by the safety queue.
EXPRESS = "express"
_MAX_RECORDS = 2_000
_MAX_BYTES = 4 * 1024 * 1024
_IDLE_SECONDS = 0.25
_POLL_SECONDS = 0.025
_MARKS, _MARK_EVERY = 1_000, times.SECOND // 10


class PullRequest(Struct):
    cursor: Cursor
    # The asker's own log, and what it has of others'.
    log: str
    points: dict[str, Offsets]
    cuts: tuple[Cut, ...]


class RecordRun(Struct, array_like=True):
    """Records in order. The offsets are those in the origin's log."""

    origin: Origin
    offsets: list[int]
    messages: list[bytes]


class PullResponse(Struct):
    cursor: Cursor
    runs: list[RecordRun]


class Sender:
    def __init__(self, backend: Backend, name: str) -> None:
        self._backend = backend
        self._name = name
        self._log = short_log_id(backend.log.log_id)
        # Each peer's reader and its offsets, kept as Kafka's are slow to open.
        self._readers: dict[str, tuple[LogReader, Offsets]] = {}
        # Some recent times, each with a head that is past every write acknowledged before it.
        self._marks: deque[tuple[int, Offsets]] = deque(maxlen=_MARKS)
        self._lock = threading.Lock()

    def pull(self, peer: str, asked: PullRequest) -> PullResponse:
        cursor = asked.cursor
        if cursor.log != self._log:
            cursor = Cursor(self._log, self._backend.log.earliest())
        now, head = self._wait_for_records(cursor.offsets)
        batches = [] if covers(cursor.offsets, head) else self._read(peer, cursor.offsets)
        reached = cursor.offsets | {batch.partition: batch.next_offset for batch in batches}
        # Under a steady backlog the head is never reached, but time still moves on.
        through = now if covers(reached, head) else self._last_mark_passed(reached, head, now)
        if batches and (horizon := expiry_of(self._backend.documents()).reached):
            batches = [self._unexpired(batch, horizon) for batch in batches]
        runs = [run for batch in batches for run in self._runs(batch, asked) if run.offsets]
        return PullResponse(Cursor(self._log, reached, through), runs)

    def _unexpired(self, batch: RecordBatch, horizon: Horizon) -> RecordBatch:
        """A new peer would get a late repeat of a post without its delete, which has expired."""
        posts, _ = self._backend.codec.decode_many(batch.values, {"post.published"})
        pairs = zip(batch.offsets, posts, strict=True)
        expired = {offset for offset, post in pairs if post and post.at < horizon.before}
        return batch.revised(lambda _, offset, value: None if offset in expired else value)

    def _wait_for_records(self, offsets: Offsets) -> tuple[int, Offsets]:
        """A time, and a head that is past every write acknowledged before it."""
        give_up_at = time.monotonic() + _IDLE_SECONDS
        while True:
            now = times.now()
            oldest_at = store_of(self._backend).outbox.backlog().oldest_at
            head = self._backend.log.head()
            if not covers(offsets, head) or time.monotonic() > give_up_at:
                return min(now, oldest_at or now), head
            time.sleep(_POLL_SECONDS)

    def _last_mark_passed(self, reached: Offsets, head: Offsets, now: int) -> int | None:
        with self._lock:
            if not self._marks or now - self._marks[-1][0] > _MARK_EVERY:
                self._marks.append((now, head))
            passed = (at for at, marked in reversed(self._marks) if covers(reached, marked))
            return next(passed, None)

    def _read(self, peer: str, start: Offsets) -> list[RecordBatch]:
        with self._lock:
            reader, at = self._readers.pop(peer, (None, None))
        if reader is not None and at != start:
            reader.close()
            reader = None
        reader = reader or self._backend.log.reader(start, Share())
        try:
            batches = reader.read(_MAX_RECORDS, _MAX_BYTES, _IDLE_SECONDS)
        except BaseException:
            reader.close()
            raise
        reached = start | {batch.partition: batch.next_offset for batch in batches}
        with self._lock:
            other = self._readers.get(peer)
            self._readers[peer] = reader, reached
        if other is not None:
            other[0].close()
        return batches

    def _runs(self, batch: RecordBatch, asked: PullRequest) -> Iterator[RecordRun]:
        if not batch.origin.log:
            yield self._own_run(batch, asked)
        elif batch.origin.log not in (EXPRESS, asked.log):
            origin = batch.origin
            has = asked.points.get(origin.log, {}).get(origin.partition, 0)
            rest = batch.between(has - origin.shift, batch.next_offset)
            offsets = [offset + origin.shift for offset in rest.offsets]
            yield RecordRun(origin, offsets, list(rest.values))

    def _own_run(self, batch: RecordBatch, asked: PullRequest) -> RecordRun:
        codec, epoch = self._backend.codec, batch.origin.epoch
        run = RecordRun(Origin(self._name, epoch, self._log, batch.partition), [], [])
        has = asked.points.get(self._log, {}).get(batch.partition, 0)
        rest = batch.between(has, batch.next_offset)
        cuts = [cut for cut in asked.cuts if cut.region == self._name]
        for offset, at, message in zip(rest.offsets, rest.appended_at, rest.values, strict=True):
            try:
                # Afresh, as a registry's ids and the time of an append mean nothing elsewhere.
                message = codec.encode(event := as_applied(codec.decode(message), at))
            except InvalidEvent:
                continue  # It is a dead letter here.
            place = self._log, batch.partition, offset
            if not any(cut.strands(*place, actor_of(event), epoch) for cut in cuts):
                run.offsets.append(offset)
                run.messages.append(message)
        return run

    def close(self) -> None:
        with self._lock:
            while self._readers:
                self._readers.popitem()[1][0].close()
