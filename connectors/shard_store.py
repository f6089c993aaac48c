"""One shard's RocksDB, as plain bytes."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, cast

from rocksdict import (
    AccessType,
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    Checkpoint,
    DBCompactionStyle,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
)

from schemas.errors import FeedloomError

MIB = 1024 * 1024
_MAX_GARBAGE_RATIO = 0.4
# If it falls behind, RocksDB slows the writer, and that frees a core for it.
_COMPACTION_NICENESS = 10
# A read looks into about as many sorted runs as it would with levels.
_MAX_TIERS = 6
_ROWS_PER_CALLBACK = 10_000
# No other thread runs during one call into C.
_ROWS_PER_TURN = 256
# RocksDB sorts a call's keys, each with a large context. More would not fit the CPU's cache.
_KEYS_PER_GET = 512
# Up to here, setting up a call for many keys costs more than it saves.
_KEYS_ONE_BY_ONE = 4


class Writes(Protocol):
    """Changes that commit together. Reads do not see them until then.

    `family` is a `Family.handle`, for a key outside the default one.
    """

    def put(self, key: bytes, value: bytes, family: Any = None, /) -> None: ...

    def delete(self, key: bytes, family: Any = None, /) -> None: ...

    def delete_range(self, begin: bytes, end: bytes, family: Any = None, /) -> None: ...

    def size_in_bytes(self) -> int: ...


@dataclass(frozen=True)
class FamilyLayout:
    """A column family. Keys that change at another pace than the rest are compacted apart."""

    name: str
    # Values of this size or more go to blob files, where compaction need not rewrite them.
    blob_bytes: int | None = None
    # Its rows are large, and a key that is asked for is there: filters would only cost time.
    is_always_found: bool = False
    # It takes many small rows, all over its keys. Levels would rewrite each some dozens of times.
    is_tiered: bool = False
    # Large ranges of it are deleted. Each flush is compacted at once, which frees their space.
    drops_ranges: bool = False


@dataclass(frozen=True)
class StoreTuning:
    cache_bytes: int = 64 * MIB
    write_buffer_bytes: int = 32 * MIB
    # These two are of the default family.
    blob_bytes: int | None = None
    is_tiered: bool = False
    families: tuple[FamilyLayout, ...] = ()


def _table_options(cache: Cache, layout: FamilyLayout) -> BlockBasedOptions:
    table = BlockBasedOptions()
    table.set_block_cache(cache)
    # Otherwise indexes and filters would grow outside the cache's bound.
    table.set_cache_index_and_filter_blocks(True)
    table.set_pin_l0_filter_and_index_blocks_in_cache(True)
    # A large file's index or filter in one piece would not fit its part of the cache, and be read
    # for every lookup.
    table.set_index_type(BlockBasedIndexType.two_level_index_search())
    table.set_pin_top_level_index_and_filter(True)
    if not layout.is_always_found:
        table.set_bloom_filter(10, False)
        table.set_partition_filters(True)
    return table


def _options(tuning: StoreTuning, cache: Cache, layout: FamilyLayout) -> Options:
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    # Or a quiet family would keep the write-ahead log of the busy ones.
    options.set_max_total_wal_size(4 * tuning.write_buffer_bytes)
    options.set_block_based_table_factory(_table_options(cache, layout))
    options.set_compression_type(DBCompressionType.lz4())
    options.set_write_buffer_size(tuning.write_buffer_bytes)
    options.set_max_write_buffer_number(3)
    # Most lookups while applying events are for keys that are not there yet.
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_max_open_files(256)
    options.set_max_file_opening_threads(1)  # Or 16 start for each family, to open a few files.
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(4 * MIB)
    if layout.blob_bytes is not None:
        options.set_enable_blob_files(True)
        options.set_min_blob_size(layout.blob_bytes)
        options.set_enable_blob_gc(True)
        # Only a compaction finds dead blobs, and one of keys alone is cheap.
        options.set_level_zero_file_num_compaction_trigger(2)
    if layout.drops_ranges:
        options.set_level_zero_file_num_compaction_trigger(1)
    if layout.is_tiered:
        options.set_compaction_style(DBCompactionStyle.universal())
        options.set_level_zero_file_num_compaction_trigger(_MAX_TIERS)
        # Two compactions at once, or a long merge of the oldest tiers would stall the writer.
        options.set_max_background_jobs(3)
    return options


def after_prefix(prefix: bytes) -> bytes:
    """The first key past all that start with the prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])


def _read_options() -> ReadOptions:
    options = ReadOptions()
    options.set_verify_checksums(True)  # rocksdict turns off RocksDB's default.
    return options


class Family:
    def __init__(self, database: Any, name: str) -> None:
        self._db: Any = database if name == "default" else database.get_column_family(name)
        self._db.set_read_options(_read_options())
        self.handle = None if name == "default" else database.get_column_family_handle(name)
        self._collects_garbage = True

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._db.get(key)
        return value

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        if len(keys) <= _KEYS_ONE_BY_ONE:
            return list(map(self._db.get, keys))
        values: list[bytes | None] = []
        for start in range(0, len(keys), _KEYS_PER_GET):
            values += self._db.get(keys[start : start + _KEYS_PER_GET])
        return values

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Keys and values under the prefix, in order, from `prefix + start`."""
        options = _read_options()
        options.set_iterate_upper_bound(after_prefix(prefix))
        cursor = self._db.iter(options)
        cursor.seek(prefix + start)
        while cursor.valid():
            yield cursor.key(), cursor.value()
            cursor.next()
        cursor.status()  # A damaged block ends the walk quietly unless asked about.

    def scan_all(self, prefix: bytes, limit: int = sys.maxsize) -> list[tuple[bytes, bytes]]:
        """`scan` as a list, with no Python for each row. Nothing may be committed meanwhile."""
        options = _read_options()
        options.set_iterate_upper_bound(after_prefix(prefix))
        items = islice(self._db.items(from_key=prefix, read_opt=options), limit)
        rows: list[tuple[bytes, bytes]] = []
        while part := list(islice(items, _ROWS_PER_TURN)):
            rows += part
        # `items` ends quietly at a damaged block. `scan` goes on from there, and raises.
        rest = self.scan(prefix, rows[-1][0][len(prefix) :] + b"\x00" if rows else b"")
        rows += islice(rest, limit - len(rows))
        return rows

    def keep_only(self, prefixes: Iterable[bytes]) -> None:
        """Removes all other rows from its files. Not atomic. No key may start with 0xff."""
        begin = b""
        for prefix in sorted(prefixes):
            if begin < prefix:
                self._db.delete_range(begin, prefix)
            begin = after_prefix(prefix)
        self._db.delete_range(begin, b"\xff")
        self._db.compact_range(None, None)

    def start_flush(self) -> None:
        self._db.flush(wait=False)

    def review_garbage(self) -> None:
        """Most blob files die whole, so live blobs are moved only while much else is dead."""
        total = self._db.property_int_value("rocksdb.live-blob-file-size")
        dead = self._db.property_int_value("rocksdb.live-blob-file-garbage-size")
        if (should_collect := dead > total * _MAX_GARBAGE_RATIO) != self._collects_garbage:
            self._db.set_options({"enable_blob_garbage_collection": str(should_collect).lower()})
            self._collects_garbage = should_collect

    def close(self) -> None:
        self.handle = None  # It would keep the database open.
        self._db.close()


class ShardStore(Family):
    """A shard's database, which also stands for its default column family."""

    def __init__(self, path: Path, tuning: StoreTuning) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        cache = Cache(tuning.cache_bytes)
        default = FamilyLayout("default", tuning.blob_bytes, is_tiered=tuning.is_tiered)
        layouts = (default, *tuning.families)
        options = {layout.name: _options(tuning, cache, layout) for layout in layouts}
        try:
            # On reopening, rocksdict ignores options that are not also given for the family.
            database = Rdict(str(path), options["default"], column_families=options)
        except Exception as error:  # rocksdict raises nothing more specific.
            raise FeedloomError(f"cannot open the shard at {path}: {error}") from error
        super().__init__(database, "default")
        self.families = {layout.name: Family(database, layout.name) for layout in tuning.families}

    def new_writes(self) -> Writes:
        return cast(Writes, WriteBatch(raw_mode=True))

    def commit(self, writes: Writes) -> None:
        """Atomic, and safe from a kill once it returns. After a power cut the log replays it."""
        try:
            self._db.write(writes)
        except Exception as error:
            # RocksDB would only say that its writer has a previous error.
            if shutil.disk_usage(self.path).free < MIB:
                raise FeedloomError(f"No space left on the disk that holds {self.path}") from error
            raise

    def checkpoint(self, path: Path) -> None:
        """Makes a database there that is this one as it now stands, mostly of hard links."""
        Checkpoint(self._db).create_checkpoint(str(path))

    def close(self) -> None:
        for family in self.families.values():
            family.close()
        super().close()


def read_every_block(path: Path, on_progress: Callable[[], None] = lambda: None) -> None:
    """Reads a shard that nobody writes. RocksDB raises if a block fails its checksum."""
    options = Options(raw_mode=True)
    options.set_max_open_files(256)
    names = Rdict.list_cf(str(path), options)
    families = dict.fromkeys(names, options)
    database = Rdict(str(path), options, families, AccessType.read_only())  # Closed when dropped.
    for name in names:
        _read_family(database.get_column_family(name), on_progress)


def _read_family(family: Rdict, on_progress: Callable[[], None]) -> None:
    options = _read_options()
    options.fill_cache(False)  # type: ignore[call-arg]  # The stub lacks the argument.
    cursor, rows = family.iter(options), 0
    cursor.seek_to_first()
    while cursor.valid():
        cursor.next()
        if (rows := rows + 1) % _ROWS_PER_CALLBACK == 0:
            on_progress()
    cursor.status()


def put_compaction_last() -> None:
    """Call once a store is open. Only Linux names threads, and gives each a priority."""
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            if name.read_text().startswith("rocksdb:low"):
                os.setpriority(os.PRIO_PROCESS, int(name.parent.name), _COMPACTION_NICENESS)
