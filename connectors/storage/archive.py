"""The records that still count from the trimmed part of a log, at their own offsets and times."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256

from cramjam import zstd
from msgspec import Struct, msgpack
from msgspec.structs import replace

from connectors.log import Offsets, Origin, RecordBatch, covers
from connectors.storage.objects import (
    ObjectMissing,
    Objects,
    Stored,
    checked,
    read_manifest,
    remove_unfinished,
    upload,
    write_manifest,
)
from schemas import times
from schemas.horizon import Horizon

_CHUNK_BYTES = 4 * 1024 * 1024
_decode = msgpack.Decoder(list[tuple[int, list[int], list[int], list[bytes], Origin]]).decode


class Chunk(Struct, frozen=True):
    stored: Stored
    # Just past its last record, in the partitions that it has.
    reaches: Offsets
    records: int


class Archive(Struct, frozen=True):
    """It stands for everything before `through`. Its chunks are in the order of the log."""

    through: Offsets
    chunks: list[Chunk]
    # What has expired by this may be missing.
    horizon: Horizon | None = None

    @property
    def records(self) -> int:
        return sum(chunk.records for chunk in self.chunks)


def copy_chunks(archive: Archive, source: Objects, target: Objects, folder: str) -> Archive:
    def copied(stored: Stored) -> Stored:
        return upload(target, f"{folder}/{stored.name}", b"".join(checked(source, stored)))

    chunks = [replace(chunk, stored=copied(chunk.stored)) for chunk in archive.chunks]
    return replace(archive, chunks=chunks)


class Archives:
    """One log's archive. Each version replaces the last, and one process at a time writes."""

    def __init__(self, objects: Objects, log_id: str) -> None:
        self.objects = objects
        self._prefix = f"archives/{sha256(log_id.encode()).hexdigest()[:32]}"

    def current(self) -> Archive | None:
        versions: list[str] = []
        # A version may be replaced between the listing and the reading.
        while versions != (versions := self.objects.folders(self._prefix)):
            for version in reversed(versions):
                with suppress(ObjectMissing):
                    return read_manifest(self.objects, f"{self._prefix}/{version}", Archive)
        return None

    def batches(self, archive: Archive, start: Offsets) -> Iterator[RecordBatch]:
        """Of the chunks that have anything from `start` on."""
        for chunk in archive.chunks:
            if not covers(start, chunk.reaches):
                packed = zstd.decompress(b"".join(checked(self.objects, chunk.stored)))
                for partition, offsets, arrivals, values, origin in _decode(bytes(packed)):
                    yield RecordBatch(partition, offsets, arrivals, values, offsets[-1] + 1, origin)

    def write(
        self, batches: Iterable[RecordBatch], through: Offsets, horizon: Horizon | None = None
    ) -> Archive:
        """Without a horizon, it keeps that of the last version."""
        self.tidy()
        if horizon is None and (last := self.current()) is not None:
            horizon = last.horizon
        folder = self._new_folder()
        chunks = [
            self._store(f"{folder}/{n:08d}", group) for n, group in enumerate(_grouped(batches))
        ]
        return self._publish(folder, Archive(through, chunks, horizon))

    def adopt(self, archive: Archive, source: Objects) -> None:
        folder = self._new_folder()
        self._publish(folder, copy_chunks(archive, source, self.objects, folder))

    def remove(self) -> None:
        self.objects.remove(self._prefix)

    def tidy(self) -> None:
        """Removes what a writer that was killed left."""
        for version in self.objects.folders(self._prefix):
            remove_unfinished(self.objects, f"{self._prefix}/{version}")

    def _new_folder(self) -> str:
        taken = [int(name) for name in self.objects.folders(self._prefix) if name.isdecimal()]
        return f"{self._prefix}/{max([times.now(), *taken]) + 1:020d}"

    def _store(self, key: str, batches: list[RecordBatch]) -> Chunk:
        rows = [(b.partition, [*b.offsets], b.appended_at, b.values, b.origin) for b in batches]
        stored = upload(self.objects, key, bytes(zstd.compress(msgpack.encode(rows))))
        reaches = {batch.partition: batch.offsets[-1] + 1 for batch in batches}
        return Chunk(stored, reaches, sum(len(batch.values) for batch in batches))

    def _publish(self, folder: str, archive: Archive) -> Archive:
        for chunk in archive.chunks:  # Read back, as it is about to be the only copy.
            b"".join(checked(self.objects, chunk.stored))
        write_manifest(self.objects, folder, archive)
        for version in self.objects.folders(self._prefix):
            if (earlier := f"{self._prefix}/{version}") < folder:
                self.objects.remove(earlier)
        return archive


def _grouped(batches: Iterable[RecordBatch]) -> Iterator[list[RecordBatch]]:
    group: list[RecordBatch] = []
    size_bytes = 0
    for batch in batches:
        if batch.values:
            group.append(batch)
            size_bytes += sum(map(len, batch.values)) + 16 * len(batch.values)
        if size_bytes >= _CHUNK_BYTES:
            yield group
            group, size_bytes = [], 0
    if group:
        yield group
