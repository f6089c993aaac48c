"""Inboxes, stored 64 readers to a bucket as runs of 4-byte entry numbers.

A run is 65 byte offsets, then each reader's references, oldest first. Slot 0 is the bucket's
trimmed base; each block write adds a run in the next slot. Many small runs are joined into one, and
all are merged into the base once they are as large as it, so a reference is rewritten about twice.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectors.shard_store import MIB, ShardStore, Writes
from flows.home.layout import DIRECTORY, INBOXES, RUN, Meta
from flows.state.lru_cache import BoundedCache

BUCKET_READERS = 64
REF_BYTES = 4
_RUNS_PER_JOIN = 24
_MAX_JOINED = 16
_SLICE_CACHE_BYTES = 16 * MIB
_RUN_CACHE_BYTES = 32 * MIB
_OFFSETS = struct.Struct(f"<{BUCKET_READERS + 1}I")
_SPAN = struct.Struct("<II")
# Runs since the last merge, how many of them come from joins, their bytes, how many 256ths of a
# full base make the next merge due, and a bit for each reader whose inbox was ever trimmed.
_DIRECTORY = struct.Struct("<BBQBQ")

# Bucket, slot, and how often the bucket has been rewritten.
_RunName = tuple[int, int, int]


@dataclass(slots=True)
class Addition:
    """Puts a run in a slot of a bucket, in place of that and all later slots."""

    bucket: int
    slot: int
    run: bytes
    directory: bytes


def _run_key(bucket: int, slot: int) -> bytes:
    return RUN + (bucket << 8 | slot).to_bytes(5)


def _part_of(run: bytes, slot: int) -> bytes:
    start, end = _SPAN.unpack_from(run, slot * REF_BYTES) if run else (0, 0)
    return run[start:end]


def cut_into_runs(
    readers: NDArray[np.uint32], counts: NDArray[np.int64], first_entry: int
) -> Iterator[tuple[int, bytes]]:
    """Each bucket's run. `readers` has `counts[0]` readers of the first entry, and so on."""
    if not len(readers):
        return
    buckets = int(readers.max()) // BUCKET_READERS + 1
    packed, entry_bits = _packed(readers, counts, buckets * BUCKET_READERS)
    packed.sort()

    firsts = np.arange(buckets * BUCKET_READERS + 1, dtype=packed.dtype) << entry_bits
    starts = packed.searchsorted(firsts)
    packed &= (1 << entry_bits) - 1
    packed += first_entry & 0xFFFFFFFF  # Numbers wrap; a read restores the high bits.

    spans = np.lib.stride_tricks.sliding_window_view(starts, BUCKET_READERS + 1)[::BUCKET_READERS]
    offsets = ((spans - spans[:, :1]) * REF_BYTES + _OFFSETS.size).astype("<u4")
    for bucket, (start, end) in enumerate(spans[:, ::BUCKET_READERS].tolist()):
        if start < end:
            refs = packed[start:end].astype("<u4", copy=False)
            yield bucket, offsets[bucket].tobytes() + refs.tobytes()


def _packed(
    readers: NDArray[np.uint32], counts: NDArray[np.int64], reader_count: int
) -> tuple[NDArray[Any], int]:
    """Each reader above its entry's place, for one plain sort, and the bits that a place takes."""
    entry_bits = (len(counts) - 1).bit_length()
    if reader_count << entry_bits < 1 << 32:
        narrow = np.arange(len(counts), dtype=np.uint32).repeat(counts)
        narrow |= readers << entry_bits
        return narrow, entry_bits
    # Filled in place: at this size, fresh memory for a second array costs more than the sort.
    wide = np.arange(len(counts), dtype="<u8").repeat(counts)
    wide.view("<u4")[1::2] = readers
    return wide, 32


class Inboxes:
    def __init__(self, store: ShardStore, meta: Meta, inbox_size: int) -> None:
        self._store = store.families[INBOXES]
        self._meta = meta
        self._inbox_bytes = inbox_size * REF_BYTES
        self._directories = {
            int.from_bytes(key[len(DIRECTORY) :]): directory
            for key, directory in self._store.scan(DIRECTORY)
        }
        # Whole runs, or each of a bucket's readers would cost a read of the blob.
        self._runs: BoundedCache[_RunName, bytes] = BoundedCache(_RUN_CACHE_BYTES)
        # The part of each reader who did cost one. It outlasts the run.
        self._slices: BoundedCache[tuple[_RunName, int], bytes] = BoundedCache(_SLICE_CACHE_BYTES)
        self._rewrites: Counter[int] = Counter()

    def _directory(self, bucket: int) -> tuple[int, int, int, int, int]:
        stored = self._directories.get(bucket)
        # Buckets start at different points of the cycle, so their merges never come all at once.
        return _DIRECTORY.unpack(stored) if stored else (0, 0, 0, bucket * 159 % 256, 0)

    def prepare(self, bucket: int, run: bytes) -> Addition:
        """It changes nothing, so reads need not wait for it."""
        runs, joined, size, due, trimmed = self._directory(bucket)
        size += len(run) - _OFFSETS.size
        readers = min(self._meta.readers - bucket * BUCKET_READERS, BUCKET_READERS)
        is_merge = size * 256 > self._inbox_bytes * readers * (due + 1) or joined >= _MAX_JOINED
        if not is_merge and runs - joined < _RUNS_PER_JOIN + bucket % 8:
            directory = _DIRECTORY.pack(runs + 1, joined, size, due, trimmed)
            return Addition(bucket, runs + 1, run, directory)
        first = 0 if is_merge else joined + 1
        keys = [_run_key(bucket, slot) for slot in range(first, runs + 1)]
        stored = filter(None, self._store.get_many(keys))
        merged, newly_trimmed = self._merge([*stored, run], is_merge)
        if is_merge:
            directory = _DIRECTORY.pack(0, 0, 0, 255, trimmed | newly_trimmed)
        else:
            directory = _DIRECTORY.pack(joined + 1, joined + 1, size, due, trimmed)
        return Addition(bucket, first, merged, directory)

    def add(self, additions: list[Addition], writes: Writes) -> None:
        family = self._store.handle
        for addition in additions:
            writes.put(_run_key(addition.bucket, addition.slot), addition.run, family)
            runs = self._directory(addition.bucket)[0]
            self._rewrites[addition.bucket] += addition.slot <= runs
            for slot in range(addition.slot + 1, runs + 1):
                writes.delete(_run_key(addition.bucket, slot), family)
            writes.put(DIRECTORY + addition.bucket.to_bytes(4), addition.directory, family)
            self._directories[addition.bucket] = addition.directory
        self._store.review_garbage()

    def _merge(self, runs: list[bytes], is_base: bool) -> tuple[bytes, int]:
        # Slicing bytes beats sorting: the runs are in order already.
        pieces = [
            [run[start:end] for start, end in pairwise(_OFFSETS.unpack_from(run))] for run in runs
        ]
        inboxes = list(map(b"".join, zip(*pieces, strict=True)))
        # Only the base is trimmed, or an inbox would have a hole in its middle.
        bound = self._inbox_bytes if is_base else 1 << 62
        trimmed = sum(1 << slot for slot, inbox in enumerate(inboxes) if len(inbox) > bound)
        kept = [inbox[-bound:] for inbox in inboxes]
        offsets = _OFFSETS.pack(*accumulate(map(len, kept), initial=_OFFSETS.size))
        return b"".join([offsets, *kept]), trimmed

    def read(self, reader: int) -> tuple[bool, Iterator[Sequence[int]]]:
        """Whether the inbox was ever trimmed, and its references, newest first, a run at a time."""
        bucket, slot = divmod(reader, BUCKET_READERS)
        runs, _, _, _, trimmed = self._directory(bucket)
        return bool(trimmed >> slot & 1), self._newest_first(bucket, slot, runs)

    def _newest_first(self, bucket: int, slot: int, runs: int) -> Iterator[Sequence[int]]:
        rewrites = self._rewrites.get(bucket, 0)
        for number in range(runs, -1, -1):
            key = bucket, number, rewrites
            if (run := self._runs.get(key)) is not None:
                refs = _part_of(run, slot)
            elif (kept := self._slices.get((key, slot))) is not None:
                refs = kept
            else:
                run = self._store.get(_run_key(bucket, number)) or b""
                self._runs.put(key, run, len(run))
                self._slices.put((key, slot), refs := _part_of(run, slot), len(refs))
            if refs:
                yield memoryview(refs).cast("I")[::-1]
