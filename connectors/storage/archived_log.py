"""A log that serves its trimmed offsets from the archive, so that no reader need know of them."""

from collections.abc import Iterator, Sequence

from connectors.log import (
    EventLog,
    LogDamaged,
    LogReader,
    LogUnavailable,
    Offsets,
    Origin,
    Record,
    RecordBatch,
    Share,
)
from connectors.storage.archive import Archive, Archives
from connectors.storage.objects import ObjectDamaged, ObjectMissing, Objects, StoreUnavailable
from connectors.truncation import LeaderEpochs


class ArchivedLog:
    def __init__(self, live: EventLog, objects: Objects) -> None:
        self.live = live
        self.log_id = live.log_id
        self.origin = live.origin
        self.truncations = live.truncations
        self.archives = Archives(objects, self.log_id)

    def append(self, records: Sequence[Record]) -> Offsets:
        return self.live.append(records)

    def version(self) -> int | None:
        return self.live.version()

    def head(self) -> Offsets:
        return self.live.head()

    def acknowledged_head(self) -> Offsets:
        return self.live.acknowledged_head()

    def earliest(self) -> Offsets:
        """Only of partitions that have lost more than the archive makes up for."""
        earliest = self.live.earliest()
        archive = self.archives.current() if earliest else None
        through = archive.through if archive else {}
        return {p: offset for p, offset in earliest.items() if offset > through.get(p, 0)}

    def offsets_at(self, time: int) -> Offsets:
        offsets, earliest = self.live.offsets_at(time), self.live.earliest()
        # For these the time may lie in the trimmed part.
        early = {p for p, offset in earliest.items() if offsets.get(p, 0) <= offset}
        if early and (archive := self.archives.current()):
            offsets |= dict.fromkeys(early, 0)
            for batch in self.archives.batches(archive, {}):
                if batch.partition in early:
                    for offset, arrived in zip(batch.offsets, batch.appended_at, strict=True):
                        if arrived < time:
                            offsets[batch.partition] = offset + 1
        return offsets

    def trim(self, before: Offsets) -> None:
        """Never past the archive."""
        archive = self.archives.current()
        through = archive.through if archive else {}
        self.live.trim({p: min(offset, through.get(p, 0)) for p, offset in before.items()})

    def appended_at(self, partition: int, offset: int) -> int | None:
        return self.live.appended_at(partition, offset)

    def reader(
        self, start: Offsets, share: Share, epochs: LeaderEpochs | None = None
    ) -> "ArchivedLogReader":
        return ArchivedLogReader(self.live, self.archives, start, share, epochs)

    def warnings(self) -> list[str]:
        return self.live.warnings()

    def problems(self) -> list[str]:
        return self.live.problems()

    def mirror_progress(self, name: str, offsets: Offsets) -> None:
        self.live.mirror_progress(name, offsets)

    def close(self) -> None:
        self.live.close()


class ArchivedLogReader:
    """Reads the archive only when the log lacks something, which may happen at any time."""

    def __init__(
        self,
        log: EventLog,
        archives: Archives,
        start: Offsets,
        share: Share,
        epochs: LeaderEpochs | None,
    ) -> None:
        self._log = log
        self._archives = archives
        self._offsets = dict(start)
        self._share = share
        self._epochs = epochs
        self._live: LogReader | None = log.reader(start, share, epochs)
        self._archived: Iterator[RecordBatch] = iter(())

    def read(self, max_records: int, max_bytes: int, wait_seconds: float) -> list[RecordBatch]:
        try:
            while not (batches := self._read_archived(max_records, max_bytes)):
                if self._live is None:
                    self._live = self._log.reader(self._offsets, self._share, self._epochs)
                try:
                    batches = self._live.read(max_records, max_bytes, wait_seconds)
                    break
                except LogDamaged:
                    if not self._switch_to_archive():
                        raise
        except StoreUnavailable as outage:
            raise LogUnavailable(f"the log's archive is out of reach: {outage}") from None
        except (ObjectDamaged, ObjectMissing) as damage:
            raise LogDamaged(f"the log's archive is damaged: {damage}") from None
        self._offsets.update((batch.partition, batch.next_offset) for batch in batches)
        return batches

    def _read_archived(self, records_left: int, bytes_left: int) -> list[RecordBatch]:
        # After an exception this is spent, and the next read starts over from `_offsets`.
        batches = []
        for batch in self._archived:
            batches.append(batch)
            records_left -= len(batch.values)
            bytes_left -= sum(map(len, batch.values))
            if records_left <= 0 or bytes_left <= 0:
                break
        return batches

    def _switch_to_archive(self) -> bool:
        archive = self._archives.current()
        if archive is None or not self._unread(archive, self._offsets):
            return False
        self.close()
        self._archived = self._walk(archive, dict(self._offsets))
        return True

    def _unread(self, archive: Archive, reached: Offsets) -> Offsets:
        ends = archive.through.items()
        return {p: end for p, end in ends if self._share.includes(p) and reached.get(p, 0) < end}

    def _walk(self, archive: Archive, reached: Offsets) -> Iterator[RecordBatch]:
        try:
            for batch in self._archives.batches(archive, reached):
                wanted = reached.get(batch.partition, 0)
                if self._share.includes(batch.partition) and batch.next_offset > wanted:
                    reached[batch.partition] = batch.next_offset
                    yield batch.between(wanted, batch.next_offset)
        except ObjectMissing:
            if (newer := self._archives.current()) is None or newer == archive:
                raise
            yield from self._walk(newer, reached)
            return
        for partition, end in self._unread(archive, reached).items():
            yield RecordBatch(partition, [], [], [], end, Origin())

    def close(self) -> None:
        if self._live is not None:
            self._live.close()
            self._live = None
