"""The event log as the rest of Feedloom sees it, whether embedded or Kafka."""

import re
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple, Protocol

from connectors.truncation import LeaderEpochs, Truncations
from schemas.errors import FeedloomError

# For each partition, the offset of the next record. A partition that is absent is at 0.
Offsets = dict[int, int]

_READ_RECORDS = 2_048
_READ_BYTES = 16 * 1024 * 1024
_READ_WAIT_SECONDS = 0.1
_COPIED = re.compile(r"([^/]+)/(\w+)/(\d{1,9})/(-?\d{1,18})", re.ASCII)


def covers(reached: Mapping[int, int], wanted: Mapping[int, int]) -> bool:
    return all(reached.get(partition, 0) >= offset for partition, offset in wanted.items())


def lowest(positions: Sequence[Mapping[int, int]]) -> Offsets:
    partitions = {partition for offsets in positions for partition in offsets}
    return {p: min(offsets.get(p, 0) for offsets in positions) for p in partitions}


def highest(positions: Iterable[Mapping[int, int]]) -> Offsets:
    merged: Offsets = {}
    for offsets in positions:
        for partition, offset in offsets.items():
            merged[partition] = max(offset, merged.get(partition, 0))
    return merged


def distance(start: Mapping[int, int], end: Mapping[int, int]) -> int:
    return sum(max(0, offset - start.get(partition, 0)) for partition, offset in end.items())


class LogUnavailable(FeedloomError):
    """The log cannot be reached just now. Trying again may work."""


class LogDamaged(FeedloomError):
    """Records that a reader needs are corrupt or gone. Skipping them could undo a delete."""


class LogTruncated(LogDamaged):
    """The log may have lost records that were read, so the reader's offsets must be checked."""


class Origin(NamedTuple):
    """The region that first accepted a record, and its epoch as write authority."""

    region: str = "local"
    # 0 claims no authority, as for an import.
    epoch: int = 0
    # For a replicated record: its first log and partition, and its offset there minus that here.
    log: str = ""
    partition: int = 0
    shift: int = 0

    def as_text(self) -> str:
        """All but the epoch."""
        return (
            f"{self.region}/{self.log}/{self.partition}/{self.shift}" if self.log else self.region
        )

    @classmethod
    def from_text(cls, text: str, epoch: int) -> "Origin":
        if found := _COPIED.fullmatch(text):
            return cls(found[1], epoch, found[2], int(found[3]), int(found[4]))
        return cls(text, epoch)


class Record(NamedTuple):
    key: bytes
    value: bytes
    # None is the log's own. A copy keeps its partition, and so its order, whatever its key.
    origin: Origin | None = None
    # A replicated record's offset in its first log.
    source_offset: int = 0


@dataclass(slots=True)
class RecordBatch:
    """Records of one partition and origin, in order, as columns."""

    partition: int
    offsets: Sequence[int]
    appended_at: Sequence[int]
    values: Sequence[bytes]
    # Where reading resumes. It can lie past the last record, as offsets may have gaps.
    next_offset: int
    origin: Origin
    # Shared by all its records. None in a log that has no leaders.
    leader_epoch: int | None = None

    def between(self, start: int, end: int) -> "RecordBatch":
        part = slice(bisect_left(self.offsets, start), bisect_left(self.offsets, end))
        columns = self.offsets[part], self.appended_at[part], self.values[part]
        return RecordBatch(self.partition, *columns, min(self.next_offset, end), self.origin)

    def revised(self, revise: "Revision") -> "RecordBatch":
        values = list(map(partial(revise, self.partition), self.offsets, self.values))
        is_kept = [value is not None for value in values]
        offsets = list(compress(self.offsets, is_kept))
        arrivals = list(compress(self.appended_at, is_kept))
        kept = [value for value in values if value is not None]
        return RecordBatch(self.partition, offsets, arrivals, kept, self.next_offset, self.origin)


# Takes a record's partition, offset and value. Returns the value to keep, or None to leave a gap.
Revision = Callable[[int, int, bytes], bytes | None]


class Share(NamedTuple):
    """A static assignment: the partitions that one of several workers reads."""

    worker: int = 0
    workers: int = 1

    def includes(self, partition: int) -> bool:
        return partition % self.workers == self.worker


class LogReader(Protocol):
    def read(self, max_records: int, max_bytes: int, wait_seconds: float) -> list[RecordBatch]:
        """The next records, or none after the wait. The last batch may overshoot the limits."""

    def close(self) -> None: ...


class EventLog(Protocol):
    @property
    def log_id(self) -> str:
        """Differs between any two logs, even one made again under the same name."""

    @property
    def origin(self) -> Origin:
        """The origin of the records that it appends."""

    @property
    def truncations(self) -> Truncations | None:
        """None for a log with one copy and no leader, which never reuses an offset."""

    def append(self, records: Sequence[Record]) -> Offsets:
        """Store all the records durably or none. Returns the offsets just past them."""

    def version(self) -> int | None:
        """Changes before any append returns, and never blocks. None if the log is remote."""

    def head(self) -> Offsets:
        """The offsets that a reader has once it is caught up."""

    def acknowledged_head(self) -> Offsets:
        """Cheaper, if the log is local. A reader may be past it by an append yet to return."""

    def earliest(self) -> Offsets:
        """The first offsets that can still be read."""

    def offsets_at(self, time: int) -> Offsets:
        """The offsets of the first records appended at that time or later, else the head."""

    def trim(self, before: Offsets) -> None:
        """Delete earlier records. A few may stay."""

    def appended_at(self, partition: int, offset: int) -> int | None:
        """When the first record at or after the offset arrived, if that is known."""

    def reader(self, start: Offsets, share: Share, epochs: LeaderEpochs | None = None) -> LogReader:
        """`epochs` are those of the leaders under which `start` was checked."""

    def warnings(self) -> list[str]:
        """What an operator should put right about how the log is set up."""

    def problems(self) -> list[str]:
        """The same, for what can lose acknowledged records."""

    def mirror_progress(self, name: str, offsets: Offsets) -> None:
        """Show a reader's progress to the log's own tools. Never blocks, and never raises."""

    def close(self) -> None: ...


def reads_between(
    log: EventLog, start: Offsets, end: Offsets
) -> Generator[list[RecordBatch], None, None]:
    """The records from `start` up to `end`, a read at a time. One that finds none is empty."""
    unread = {p: start.get(p, 0) for p, offset in end.items() if start.get(p, 0) < offset}
    # The other partitions are read from their end, which costs nothing.
    with closing(log.reader(log.head() | unread, Share())) as reader:
        while unread:
            batches = []
            for batch in reader.read(_READ_RECORDS, _READ_BYTES, _READ_WAIT_SECONDS):
                if batch.partition in unread:
                    batches.append(batch.between(0, end[batch.partition]))
                    if batch.next_offset >= end[batch.partition]:
                        del unread[batch.partition]
            yield batches


def read_through(
    log: EventLog, end: Offsets, start: Offsets | None = None
) -> Iterator[RecordBatch]:
    """Every record before `end`, from `start` if one is given."""
    for batches in reads_between(log, start or {}, end):
        yield from batches
