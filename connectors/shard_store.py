"""One shard's RocksDB, as plain bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

from rocksdict import (
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
)

from schemas.errors import FeedloomError

MIB = 1024 * 1024


class Writes(Protocol):
    """Changes that commit together. Reads do not see them until then."""

    def put(self, key: bytes, value: bytes, /) -> None: ...

    def delete(self, key: bytes, /) -> None: ...

    def delete_range(self, begin: bytes, end: bytes, /) -> None: ...

    def size_in_bytes(self) -> int: ...


@dataclass(frozen=True)
class StoreTuning:
    cache_bytes: int = 64 * MIB
    write_buffer_bytes: int = 32 * MIB
    # Values of this size or more go to blob files, where compaction need not rewrite them.
    blob_bytes: int | None = None


def _options(tuning: StoreTuning) -> Options:
    table = BlockBasedOptions()
    table.set_bloom_filter(10, False)
    table.set_block_cache(Cache(tuning.cache_bytes))
    # Otherwise indexes and filters would grow outside the cache's bound.
    table.set_cache_index_and_filter_blocks(True)
    table.set_pin_l0_filter_and_index_blocks_in_cache(True)
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_write_buffer_size(tuning.write_buffer_bytes)
    options.set_max_write_buffer_number(3)
    # Most lookups while applying events are for keys that are not there yet.
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_max_open_files(256)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(4 * MIB)
    if tuning.blob_bytes is not None:
        options.set_enable_blob_files(True)
        options.set_min_blob_size(tuning.blob_bytes)
        options.set_enable_blob_gc(True)
    return options


def after_prefix(prefix: bytes) -> bytes:
    """The first key past all that start with the prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])


class ShardStore:
    def __init__(self, path: Path, tuning: StoreTuning) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        options = _options(tuning)
        try:
            # On reopening, rocksdict ignores options that are not also given for the family.
            self._db: Any = Rdict(str(path), options, column_families={"default": options})
        except Exception as error:  # rocksdict raises nothing more specific.
            raise FeedloomError(f"cannot open the shard at {path}: {error}") from error
        self._db.set_read_options(self._read_options())

    @staticmethod
    def _read_options() -> ReadOptions:
        options = ReadOptions()
        options.set_verify_checksums(True)  # rocksdict turns off RocksDB's default.
        return options

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._db.get(key)
        return value

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        values: list[bytes | None] = self._db.get(keys)
        return values

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Keys and values under the prefix, in order, from `prefix + start`."""
        options = self._read_options()
        options.set_iterate_upper_bound(after_prefix(prefix))
        cursor = self._db.iter(options)
        cursor.seek(prefix + start)
        while cursor.valid():
            yield cursor.key(), cursor.value()
            cursor.next()
        cursor.status()  # A damaged block ends the walk quietly unless asked about.

    def new_writes(self) -> Writes:
        return cast(Writes, WriteBatch(raw_mode=True))

    def commit(self, writes: Writes) -> None:
        """Atomic, and safe from a kill once it returns. After a power cut the log replays it."""
        self._db.write(writes)

    def close(self) -> None:
        self._db.close()
