"""The embedded log: checksummed batches of records as rows of one SQLite table."""

import struct
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import msgpack
from xxhash import xxh3_64, xxh3_64_intdigest

from connectors.embedded.database import Database
from connectors.greenlets import in_thread
from connectors.log import (
    LogDamaged,
    LogUnavailable,
    Offsets,
    Origin,
    Record,
    RecordBatch,
    Revision,
    Share,
)
from connectors.truncation import LeaderEpochs
from schemas import times

FORMAT_VERSION = 1
_TABLES = """
    CREATE TABLE identity (log_id TEXT NOT NULL);
    INSERT INTO identity VALUES (lower(hex(randomblob(16))));
    CREATE TABLE heads (partition INTEGER PRIMARY KEY, next_offset INTEGER NOT NULL);
    CREATE TABLE batches (
        sequence INTEGER PRIMARY KEY,
        partition INTEGER NOT NULL,
        first_offset INTEGER NOT NULL,
        next_offset INTEGER NOT NULL,
        appended_at INTEGER NOT NULL,
        region TEXT NOT NULL,
        epoch INTEGER NOT NULL,
        checksum BLOB NOT NULL,
        records BLOB NOT NULL
    );
    CREATE UNIQUE INDEX batches_by_offset ON batches (partition, next_offset);
"""
_HEADS = "SELECT partition, next_offset FROM heads"
_LATEST_BATCHES = """
    SELECT partition, first_offset, next_offset, appended_at FROM batches
    ORDER BY sequence DESC LIMIT 64
"""
_BATCH_RECORDS = 2_048
# To finish an append, a read may go this many times its limit of records past that.
_MAX_OVERSHOOT = 3
_NUMBERS = struct.Struct("<qqqqq")
_ROWS_PER_TRANSACTION = 256
# A purged record is None, so that the others keep their offsets.
_decode_records = msgpack.Decoder(list[bytes | None]).decode


def _checksum(header: Sequence[Any], records: bytes) -> bytes:
    partition, first, end, appended_at, region, epoch = header
    digest = xxh3_64(_NUMBERS.pack(partition, first, end, appended_at, epoch) + region.encode())
    digest.update(records)
    return digest.digest()


def checked_records(row: Sequence[Any], where: str) -> list[Any]:
    _, *header, checksum, records = row
    try:
        found = _checksum(header, records)
    except (TypeError, AttributeError, struct.error):  # The damage changed a column's type.
        found = b""
    if not found or found != checksum:
        raise LogDamaged(f"{where} fails its checksum: restore the log from a backup")
    return _decode_records(records)


class EmbeddedLog:
    truncations = None

    def __init__(self, path: Path, partitions: int = 4, origin: Origin | None = None) -> None:
        self._partitions = partitions
        self.origin = origin or Origin()
        self._database = Database(
            path, _TABLES, FORMAT_VERSION, LogUnavailable, mirrored=[_HEADS, _LATEST_BATCHES]
        )
        self.log_id: str = self._database.select("SELECT log_id FROM identity")[0][0]

    def append(self, records: Sequence[Record]) -> Offsets:
        # Copies that lie together here and in their first log have one origin, and make one run.
        runs: defaultdict[int, list[tuple[Origin, int, list[bytes]]]] = defaultdict(list)
        for key, value, origin, offset in records:
            origin = origin or self.origin
            route = origin.partition if origin.log else xxh3_64_intdigest(key)
            partition_runs = runs[route % self._partitions]
            last, start, values = partition_runs[-1] if partition_runs else (None, 0, [])
            follows_on = last == origin and (not origin.log or offset == start + len(values))
            if follows_on and len(values) < _BATCH_RECORDS:
                values.append(value)
            else:
                partition_runs.append((origin, offset, [value]))
        reached: Offsets = {}
        with self._database.transaction() as connection:
            heads = dict(connection.execute(_HEADS))
            appended_at = times.now()
            for partition, partition_runs in runs.items():
                end = heads.get(partition, 0)
                for origin, offset, values in partition_runs:
                    first, end = end, end + len(values)
                    region = origin._replace(shift=offset - first).as_text()
                    row = (partition, first, end, appended_at, region, origin.epoch)
                    packed = msgpack.encode(values)
                    connection.execute(
                        "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                        (*row, _checksum(row, packed), packed),
                    )
                reached[partition] = end
            connection.executemany("REPLACE INTO heads VALUES (?, ?)", reached.items())
        return reached

    def version(self) -> int:
        return self._database.version()

    def head(self) -> Offsets:
        return dict(self._database.select(_HEADS))

    def acknowledged_head(self) -> Offsets:
        return dict(self._database.select_mirrored(_HEADS))

    def earliest(self) -> Offsets:
        firsts = {p: self._column_at("first_offset", p, 0) for p in self.head()}
        return {partition: offset for partition, offset in firsts.items() if offset}

    def offsets_at(self, time: int) -> Offsets:
        # Not a bisection, as the clock may have been set back.
        later = self._database.select(
            "SELECT partition, min(first_offset) FROM batches WHERE appended_at >= ?1 GROUP BY 1"
            " UNION ALL SELECT partition, next_offset FROM heads",
            (time,),
        )
        return dict(sorted(later, reverse=True))

    def trim(self, before: Offsets) -> None:
        """A partition's last batch stays, to show slow readers the gap and keep the sequence."""
        for partition, head in self.head().items():
            deleted = _ROWS_PER_TRANSACTION
            while deleted == _ROWS_PER_TRANSACTION:
                deleted = self._database.execute(
                    "DELETE FROM batches WHERE sequence IN (SELECT sequence FROM batches"
                    " WHERE partition = ? AND next_offset <= ? ORDER BY next_offset LIMIT ?)",
                    (partition, min(before.get(partition, 0), head - 1), _ROWS_PER_TRANSACTION),
                )

    def revise(self, revise: Revision) -> None:
        """Rewrites records in place. Their old bytes stay in the file until it is scrubbed."""
        [(last,)] = self._database.select("SELECT coalesce(max(sequence), 0) FROM batches")
        update = "UPDATE batches SET checksum = ?, records = ? WHERE sequence = ?"
        sequence, changes = 0, []
        while sequence < last:
            [row] = self._database.select(
                "SELECT * FROM batches WHERE sequence > ? ORDER BY sequence LIMIT 1", (sequence,)
            )
            sequence, partition, first = row[:3]
            where = f"{self._database.path}: partition {partition}, offset {first}"
            old = checked_records(row, where)
            new = [
                None if value is None else revise(partition, offset, value)
                for offset, value in enumerate(old, first)
            ]
            if new != old:
                packed = msgpack.encode(new)
                changes.append((_checksum(row[1:7], packed), packed, sequence))
            if len(changes) >= _ROWS_PER_TRANSACTION // 8 or sequence >= last:
                self._database.execute_many(update, changes)
                changes = []

    def renew_identity(self) -> None:
        """For a restored copy, whose next offsets will hold other events than the original's."""
        with self._database.transaction() as connection:
            connection.execute("UPDATE identity SET log_id = lower(hex(randomblob(16)))")
            (self.log_id,) = connection.execute("SELECT log_id FROM identity").fetchone()

    def appended_at(self, partition: int, offset: int) -> int | None:
        for of_partition, first, end, at in self._database.select_mirrored(_LATEST_BATCHES):
            if of_partition == partition and first <= offset < end:
                return int(at)
        return in_thread(self._column_at, "appended_at", partition, offset)

    def _column_at(self, column: str, partition: int, offset: int) -> int | None:
        rows = self._database.select(
            f"SELECT {column} FROM batches WHERE partition = ? AND next_offset > ?"
            " ORDER BY next_offset LIMIT 1",
            (partition, offset),
        )
        return rows[0][0] if rows else None

    def reader(
        self, start: Offsets, share: Share, epochs: LeaderEpochs | None = None
    ) -> "EmbeddedLogReader":
        # The end is read first: whatever is appended during the search lies past it.
        [(last,)] = self._database.select("SELECT coalesce(max(sequence), 0) FROM batches")
        unread = (self._column_at("sequence", p, start.get(p, 0)) for p in self.head())
        after = min([last, *(sequence - 1 for sequence in unread if sequence is not None)])
        return EmbeddedLogReader(self._database, after, start, share)

    def warnings(self) -> list[str]:
        """It has no settings to get wrong."""
        return []

    def problems(self) -> list[str]:
        return []

    def mirror_progress(self, name: str, offsets: Offsets) -> None:
        """It has no tools of its own to show progress to."""

    def close(self) -> None:
        self._database.close()


class EmbeddedLogReader:
    """Reads batches in the order of their commits, which keeps partitions level in time."""

    def __init__(self, database: Database, after: int, start: Offsets, share: Share) -> None:
        self._database = database
        self._sequence = after
        self._offsets = dict(start)
        self._share = share
        self._exhausted_version: int | None = None

    def read(self, max_records: int, max_bytes: int, wait_seconds: float) -> list[RecordBatch]:
        give_up_at = time.monotonic() + wait_seconds
        while True:
            if (version := self._database.version()) != self._exhausted_version:
                if batches := self._read_stored(max_records, max_bytes):
                    return batches
                self._exhausted_version = version
            if (seconds_left := give_up_at - time.monotonic()) <= 0:
                return []
            self._database.wait_for_change(version, seconds_left)

    def _read_stored(self, max_records: int, max_bytes: int) -> list[RecordBatch]:
        """It ends with an append, if it can. An append is stored a partition at a time, so a part
        of one would bring events far out of their order."""
        batches: list[RecordBatch] = []
        records_left, bytes_left, last_appended_at = max_records, max_bytes, None
        while sizes := self._database.select(
            "SELECT sequence, partition, next_offset, appended_at, length(records) FROM batches"
            " WHERE sequence > ? ORDER BY sequence LIMIT 256",
            (self._sequence,),
        ):
            for sequence, partition, end, appended_at, size_bytes in sizes:
                if records_left <= 0 and appended_at != last_appended_at:
                    return batches
                if self._share.includes(partition) and end > self._offsets.get(partition, 0):
                    sql = "SELECT * FROM batches WHERE sequence = ?"
                    if not (rows := self._database.select(sql, (sequence,))):
                        continue  # Just trimmed. The partition's next batch shows the gap.
                    batches.append(self._unpack(rows[0]))
                    records_left -= len(batches[-1].values)
                    bytes_left -= size_bytes
                self._sequence, last_appended_at = sequence, appended_at
                if records_left <= -max_records * _MAX_OVERSHOOT or bytes_left <= 0:
                    return batches
        return batches

    def _unpack(self, row: tuple[Any, ...]) -> RecordBatch:
        _, partition, first, end, appended_at, region, epoch, _, _ = row
        wanted = self._offsets.get(partition, 0)
        where = f"{self._database.path}: partition {partition}, offset {wanted}"
        records = checked_records(row, where)
        if first > wanted:
            raise LogDamaged(f"{where} is missing: restore the log from a backup")
        self._offsets[partition] = end
        values = records[wanted - first :]
        times_appended = [appended_at] * len(values)
        origin = Origin.from_text(region, epoch)
        batch = RecordBatch(partition, range(wanted, end), times_appended, values, end, origin)
        return batch if all(values) else batch.revised(lambda _partition, _offset, value: value)

    def close(self) -> None:
        """The connection belongs to the log."""
