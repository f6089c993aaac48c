"""A sealed segment's terms and their posts, in RocksDB.

Most terms are rare, so a key for each would cost more than all else. Terms are stored in sorted
blocks with their short lists in line. Only a long list has its own key, as a Roaring bitmap.
"""

from array import array
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray
from pyroaring import BitMap

from connectors.shard_store import Family
from schemas.errors import FeedloomError

# A post's number within its segment.
Numbers = NDArray[np.uint32]
Rows = list[tuple[bytes, bytes]]

_BLOCK_TERMS = 128
_LONG_LIST = 64
_NUMBER_BYTES = 3
_HELD_OVERHEAD_BYTES = 150
# Past this a prefix is so common that reading posts finds it sooner than joining its lists.
_MAX_PREFIX_BLOCKS = 128
_LAST_CHARACTER = "\U0010ffff"


class Postings(NamedTuple):
    """Sorted terms, the length of each one's list, and those lists end to end."""

    terms: list[str]
    counts: NDArray[np.int64]
    numbers: Numbers


class _Block(Struct, array_like=True, gc=False):
    # Each between two newlines, so that one `find` looks a term up.
    terms: str
    # A byte a term. Zero marks a long list.
    counts: bytes
    numbers: bytes


_decode_block = msgpack.Decoder(_Block).decode


def bitmap_of(packed: bytes | bytearray) -> BitMap:
    """From the bytes of `Numbers`."""
    return BitMap(array("I", packed), optimize=False)


def numbers_of(bitmap: BitMap) -> Numbers:
    return np.frombuffer(bitmap.to_array(), np.uint32)


def _pack(numbers: Numbers) -> bytes:
    return numbers.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :_NUMBER_BYTES].tobytes()


def _unpack(packed: bytes) -> Numbers:
    # Each read takes one byte of the next number too, which the mask drops.
    count = len(packed) // _NUMBER_BYTES
    overlapping: Numbers = np.ndarray(count, "<u4", packed + b"\0", strides=_NUMBER_BYTES)
    return overlapping & np.uint32(0xFFFFFF)


def read_row(store: Family, key: bytes) -> bytes:
    if (value := store.get(key)) is None:
        raise FeedloomError("part of a search segment is lost: rebuild search")
    return value


class HeldRows(dict[bytes, bytes]):
    """Rows that queries have read, by key. None ever changes."""

    def __init__(self, rows: Family, capacity_bytes: int) -> None:
        self._rows = rows
        self._capacity_bytes = capacity_bytes
        self._size_bytes = 0

    def __missing__(self, key: bytes) -> bytes:
        if self._size_bytes > self._capacity_bytes:
            self.clear()
            self._size_bytes = 0
        row = self[key] = read_row(self._rows, key)
        self._size_bytes += len(row) + _HELD_OVERHEAD_BYTES
        return row


def prefix_end(prefix: str) -> str:
    return prefix + _LAST_CHARACTER


class TermTable:
    def __init__(
        self, store: Family, held: HeldRows, key_prefix: bytes, first_terms: list[str]
    ) -> None:
        self._store = store
        self._held = held
        self._key_prefix = key_prefix
        # Of each block.
        self.first_terms = first_terms

    def _block_key(self, block: int) -> bytes:
        return self._key_prefix + b"T" + block.to_bytes(4)

    def _list_key(self, term: str) -> bytes:
        return self._key_prefix + b"L" + term.encode()

    def extend(self, postings: Postings) -> Rows:
        """The rows that add these terms, which come after all that the table has."""
        terms, counts, numbers = postings
        is_long = counts >= _LONG_LIST
        ends = counts.cumsum()
        rows = []
        for index in np.flatnonzero(is_long).tolist():
            listed = bitmap_of(numbers[ends[index] - counts[index] : ends[index]].tobytes())
            listed.run_optimize()
            rows.append((self._list_key(terms[index]), listed.serialize()))

        short_counts = np.where(is_long, 0, counts).astype(np.uint8).tobytes()
        packed = _pack(numbers[np.repeat(~is_long, counts)])
        offset = 0
        for first in range(0, len(terms), _BLOCK_TERMS):
            own_counts = short_counts[first : first + _BLOCK_TERMS]
            end = offset + sum(own_counts) * _NUMBER_BYTES
            names = "\n".join(terms[first : first + _BLOCK_TERMS])
            block = _Block(f"\n{names}\n", own_counts, packed[offset:end])
            rows.append((self._block_key(len(self.first_terms)), msgpack.encode(block)))
            self.first_terms.append(terms[first])
            offset = end
        return rows

    def posts_with(self, term: str) -> BitMap:
        number = bisect_right(self.first_terms, term) - 1
        if number < 0:
            return BitMap()
        block = _decode_block(self._held[self._block_key(number)])
        found = block.terms.find(f"\n{term}\n")
        if found < 0:
            return BitMap()
        index = block.terms.count("\n", 0, found)
        if not block.counts[index]:
            return BitMap.deserialize(self._held[self._list_key(term)])
        start = sum(block.counts[:index]) * _NUMBER_BYTES
        end = start + block.counts[index] * _NUMBER_BYTES
        numbers = bytearray(4 * block.counts[index])  # For so few, NumPy would cost more.
        for byte in range(_NUMBER_BYTES):
            numbers[byte::4] = block.numbers[start + byte : end : _NUMBER_BYTES]
        return bitmap_of(numbers)

    def posts_with_prefix(self, prefix: str) -> BitMap | None:
        """None where that is too much work."""
        if len(self._blocks_between(prefix, prefix_end(prefix))) > _MAX_PREFIX_BLOCKS:
            return None
        short, long = self.between(prefix, prefix_end(prefix))
        return bitmap_of(short.numbers.tobytes()).union(*long.values(), BitMap())

    def _blocks_between(self, low: str, high: str | None) -> range:
        firsts = self.first_terms
        end = len(firsts) if high is None else bisect_left(firsts, high)
        return range(max(bisect_right(firsts, low) - 1, 0), end)

    def between(self, low: str, high: str | None) -> tuple[Postings, dict[str, BitMap]]:
        """The terms from `low` up to `high` with their short lists, and the long lists apart."""
        keys = map(self._block_key, self._blocks_between(low, high))
        blocks = [_decode_block(read_row(self._store, key)) for key in keys]
        terms = "".join([block.terms[1:] for block in blocks]).split("\n")[:-1]
        packed_counts = b"".join([block.counts for block in blocks])
        counts = np.frombuffer(packed_counts, np.uint8).astype(np.int64)
        numbers = _unpack(b"".join([block.numbers for block in blocks]))
        first = bisect_left(terms, low)
        end = len(terms) if high is None else bisect_left(terms, high)
        numbers = numbers[counts[:first].sum() : counts[:end].sum()]
        terms, counts = terms[first:end], counts[first:end]
        long = {
            terms[index]: BitMap.deserialize(read_row(self._store, self._list_key(terms[index])))
            for index in np.flatnonzero(counts == 0).tolist()
        }
        return Postings(terms, counts, numbers), long
