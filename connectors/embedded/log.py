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
from connectors.log import (
    LogDamaged,
    LogUnavailable,
    Offsets,
    Origin,
    Record,
    RecordBatch,
    Share,
)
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
_BATCH_RECORDS = 2_048
_POLL_SECONDS = 0.005
_NUMBERS = struct.Struct("<qqqqq")
_decode_records = msgpack.Decoder(list[bytes]).decode


def _checksum(
    partition: int, first: int, end: int, appended_at: int, region: str, epoch: int, records: bytes
) -> bytes:
    digest = xxh3_64(_NUMBERS.pack(partition, first, end, appended_at, epoch) + region.encode())
    digest.update(records)
    return digest.digest()


class EmbeddedLog:
    def __init__(self, path: Path, partitions: int = 4, origin: Origin | None = None) -> None:
        self._partitions = partitions
        self._origin = origin or Origin()
        self._database = Database(
            path,
            tables=_TABLES,
            format_version=FORMAT_VERSION,
            unavailable=LogUnavailable,
            survive_power_loss=True,
        )
        self.log_id: str = self._database.select("SELECT log_id FROM identity")[0][0]

    def append(self, records: Sequence[Record]) -> Offsets:
        by_partition = defaultdict(list)
        for key, value in records:
            by_partition[xxh3_64_intdigest(key) % self._partitions].append(value)
        reached: Offsets = {}
        with self._database.transaction() as connection:
            heads = dict(connection.execute("SELECT partition, next_offset FROM heads"))
            appended_at = times.now()
            for partition, values in by_partition.items():
                end = heads.get(partition, 0)
                for start in range(0, len(values), _BATCH_RECORDS):
                    batch = values[start : start + _BATCH_RECORDS]
                    first, end = end, end + len(batch)
                    place = (partition, first, end, appended_at, *self._origin)
                    packed = msgpack.encode(batch)
                    connection.execute(
                        "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                        (*place, _checksum(*place, packed), packed),
                    )
                reached[partition] = end
            connection.executemany("REPLACE INTO heads VALUES (?, ?)", reached.items())
        return reached

    def head(self) -> Offsets:
        return dict(self._database.select("SELECT partition, next_offset FROM heads"))

    def appended_at(self, partition: int, offset: int) -> int | None:
        return self._of_batch_holding("appended_at", partition, offset)

    def _of_batch_holding(self, column: str, partition: int, offset: int) -> int | None:
        rows = self._database.select(
            f"SELECT {column} FROM batches WHERE partition = ? AND next_offset > ?"
            " ORDER BY next_offset LIMIT 1",
            (partition, offset),
        )
        return rows[0][0] if rows else None

    def reader(self, start: Offsets, share: Share) -> "EmbeddedLogReader":
        # The end is read first: whatever is appended during the search lies past it.
        [(last,)] = self._database.select("SELECT coalesce(max(sequence), 0) FROM batches")
        unread = (self._of_batch_holding("sequence", p, start.get(p, 0)) for p in self.head())
        after = min([last, *(sequence - 1 for sequence in unread if sequence is not None)])
        return EmbeddedLogReader(self._database, after, start, share)

    def warnings(self) -> list[str]:
        """It has no settings to get wrong."""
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

    def read(self, max_records: int, max_bytes: int, wait_seconds: float) -> list[RecordBatch]:
        give_up_at = time.monotonic() + wait_seconds
        while not (batches := self._read_stored(max_records, max_bytes)):
            if time.monotonic() >= give_up_at:
                break
            time.sleep(_POLL_SECONDS)
        return batches

    def _read_stored(self, records_left: int, bytes_left: int) -> list[RecordBatch]:
        batches: list[RecordBatch] = []
        while sizes := self._database.select(
            "SELECT sequence, partition, next_offset, length(records) FROM batches"
            " WHERE sequence > ? ORDER BY sequence LIMIT 256",
            (self._sequence,),
        ):
            for sequence, partition, end, size_bytes in sizes:
                if self._share.includes(partition) and end > self._offsets.get(partition, 0):
                    [row] = self._database.select(
                        "SELECT * FROM batches WHERE sequence = ?", (sequence,)
                    )
                    batches.append(self._unpack(row))
                    records_left -= len(batches[-1].values)
                    bytes_left -= size_bytes
                self._sequence = sequence
                if records_left <= 0 or bytes_left <= 0:
                    return batches
        return batches

    def _unpack(self, row: tuple[Any, ...]) -> RecordBatch:
        _, partition, first, end, appended_at, region, epoch, checksum, records = row
        wanted = self._offsets.get(partition, 0)
        where = f"{self._database.path}: partition {partition}, offset {wanted}"
        try:
            found = _checksum(partition, first, end, appended_at, region, epoch, records)
        except (TypeError, AttributeError, struct.error):  # The damage changed a column's type.
            found = b""
        if not found or found != checksum:
            raise LogDamaged(f"{where} fails its checksum: restore the log from a backup")
        if first > wanted:
            raise LogDamaged(f"{where} is missing: restore the log from a backup")
        self._offsets[partition] = end
        values = _decode_records(records)[wanted - first :]
        times_appended = [appended_at] * len(values)
        origin = Origin(region, epoch)
        return RecordBatch(partition, range(wanted, end), times_appended, values, end, origin)

    def close(self) -> None:
        """The connection belongs to the log."""
