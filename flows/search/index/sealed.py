"""An immutable segment. Its posts are numbered newest first, so every list is in page order."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple

from msgspec import Struct, msgpack
from pyroaring import BitMap

from connectors.shard_store import ShardStore, Writes, after_prefix
from flows.search.index.postings import HeldRows, Rows, TermTable, read_row
from flows.search.stems import OTHER_STEMMERS, STEMMER

# A `Place` as a plain tuple, which sorts the same and is cheaper to make.
SortKey = tuple[int, str]
# After every post.
LAST: SortKey = (1 << 62, "")

BLOCK_POSTS = 64
SUMMARIES = b"S"
_CONTENTS = b"I"
_OVERLAY = b"O"
# The family of contents. Their keys only rise, so compaction rewrites only the latest files.
SEGMENTS = "segments"

# A block has each post's rank between the two offsets of its id, and then the ids.
_POST = struct.Struct("<HqH")
_STRIDE = 10


def _pack(sort_keys: list[SortKey]) -> bytes:
    ids = [post_id.encode() for _, post_id in sort_keys]
    first, *ends = accumulate(map(len, ids), initial=len(ids) * _STRIDE + 2)
    pairs = chain.from_iterable(zip([rank for rank, _ in sort_keys], ends, strict=True))
    return struct.pack("<H" + "qH" * len(ids), first, *pairs) + b"".join(ids)


def _unpack(block: bytes) -> list[SortKey]:
    fields = struct.unpack_from("<H" + "qH" * (_POST.unpack_from(block)[0] // _STRIDE), block)
    posts = zip(fields[::2], fields[1::2], fields[2::2], strict=False)
    return [(rank, block[start:end].decode()) for start, rank, end in posts]


class Summary(Struct, array_like=True):
    """The part of a segment that stays in memory. A segment counts once this is stored."""

    size: int = 0
    sealed_at: int = 0
    last: SortKey = (0, "")
    # Of each block.
    first_sort_keys: list[SortKey] = []
    first_terms: list[str] = []


class Held(NamedTuple):
    """Blocks of posts, and terms with their lists: apart, so that neither pushes the other out."""

    posts: HeldRows
    terms: HeldRows

    @classmethod
    def within(cls, store: ShardStore, capacity_bytes: int) -> "Held":
        rows = store.families[SEGMENTS]
        return cls(HeldRows(rows, capacity_bytes // 2), HeldRows(rows, capacity_bytes // 2))


class SealedSegment:
    def __init__(self, store: ShardStore, held: Held, number: int, summary: Summary) -> None:
        self._held = held.posts
        self.number = number
        self.summary = summary
        self._rows = store.families[SEGMENTS]
        self._name = number.to_bytes(8)
        self._blocks_key = _CONTENTS + self._name + b"D"
        self.terms = TermTable(self._rows, held.terms, _CONTENTS + self._name, summary.first_terms)
        self.posts_with = self.terms.posts_with
        self.posts_with_prefix = self.terms.posts_with_prefix
        overlay = store.get(_OVERLAY + self._name)
        # Posts deleted or edited since. They stay in the lists until a merge drops them.
        self.dead = BitMap.deserialize(overlay) if overlay else BitMap()

    @property
    def size(self) -> int:
        return self.summary.size

    @property
    def first(self) -> SortKey:
        return self.summary.first_sort_keys[0]

    @cached_property
    def posts_by_stemmer(self) -> dict[str, BitMap]:
        listed = ((stemmer, self.posts_with(STEMMER + stemmer)) for stemmer in OTHER_STEMMERS)
        return {stemmer: posts for stemmer, posts in listed if posts}

    def _block_key(self, block: int) -> bytes:
        return self._blocks_key + block.to_bytes(4)

    def _block(self, block: int) -> list[SortKey]:
        return _unpack(read_row(self._rows, self._block_key(block)))

    def extend(self, sort_keys: list[SortKey]) -> Rows:
        """The rows that add these posts. Only the last call may leave a block partly filled."""
        summary, rows = self.summary, []
        for first in range(0, len(sort_keys), BLOCK_POSTS):
            block = sort_keys[first : first + BLOCK_POSTS]
            rows.append((self._block_key(len(summary.first_sort_keys)), _pack(block)))
            summary.first_sort_keys.append(block[0])
            summary.last = block[-1]
        summary.size += len(sort_keys)
        return rows

    def count_before(self, sort_key: SortKey) -> int:
        if sort_key <= self.first:
            return 0
        if sort_key > self.summary.last:
            return self.size
        block = bisect_right(self.summary.first_sort_keys, sort_key) - 1
        return block * BLOCK_POSTS + bisect_left(self._block(block), sort_key)

    def sort_keys_between(self, first: int, end: int) -> list[SortKey]:
        blocks = range(first // BLOCK_POSTS, -(-end // BLOCK_POSTS))
        sort_keys = [sort_key for block in blocks for sort_key in self._block(block)]
        return sort_keys[first % BLOCK_POSTS :][: end - first]

    def posts_since(self, at: int) -> BitMap:
        return BitMap(range(self.count_before((1 - at, ""))))

    def ends_before(self, sort_key: SortKey) -> bool:
        return self.summary.last < sort_key

    def walk(self, posts: BitMap, start: SortKey, size: int) -> Iterator[list[SortKey]]:
        """These posts in order from `start` on, so many at a time."""
        held, prefix = self._held, self._blocks_key
        sort_keys = []
        for number in posts.iter_equal_or_larger(self.count_before(start)):
            block = held[prefix + (number // BLOCK_POSTS).to_bytes(4)]
            begin, rank, end = _POST.unpack_from(block, number % BLOCK_POSTS * _STRIDE)
            sort_keys.append((rank, block[begin:end].decode()))
            if len(sort_keys) == size:
                yield sort_keys
                sort_keys = []
        if sort_keys:
            yield sort_keys

    def remove(self, sort_key: SortKey) -> bool:
        """Whether the post was live here. `save_overlay` makes it last."""
        if not self.first <= sort_key <= self.summary.last:
            return False
        number = self.count_before(sort_key)
        if number in self.dead or self.sort_keys_between(number, number + 1) != [sort_key]:
            return False
        self.dead.add(number)
        return True

    def save_rows(self, rows: Rows, writes: Writes) -> None:
        for key, value in rows:
            writes.put(key, value, self._rows.handle)

    def save_overlay(self, writes: Writes) -> None:
        writes.put(_OVERLAY + self._name, self.dead.serialize())

    def save_summary(self, writes: Writes) -> None:
        writes.put(SUMMARIES + self._name, msgpack.encode(self.summary))

    def mark_unfinished(self, writes: Writes) -> None:
        """An empty summary, by which a restart finds what a merge left behind."""
        writes.put(SUMMARIES + self._name, msgpack.encode(Summary()))

    def erase(self, writes: Writes) -> None:
        writes.delete(SUMMARIES + self._name)
        writes.delete(_OVERLAY + self._name)
        prefix = _CONTENTS + self._name
        writes.delete_range(prefix, after_prefix(prefix), self._rows.handle)


def stored_segments(store: ShardStore, held: Held) -> list[SealedSegment]:
    return [
        SealedSegment(store, held, int.from_bytes(key[1:]), msgpack.decode(value, type=Summary))
        for key, value in store.scan(SUMMARIES)
    ]
