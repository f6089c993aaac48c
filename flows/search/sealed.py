"""An immutable segment. Its posts are numbered newest first, so every list is in page order."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from msgspec import Struct, msgpack
from pyroaring import BitMap

from connectors.shard_store import ShardStore, Writes, after_prefix
from flows.search.postings import Rows, TermTable, read_row

# A `Place` as a plain tuple, which sorts the same and is cheaper to make.
Spot = tuple[int, str]

BLOCK_POSTS = 64
SUMMARIES = b"S"
_CONTENTS = b"I"
_OVERLAY = b"O"

_decode_spots = msgpack.Decoder(list[Spot]).decode


class Summary(Struct, array_like=True):
    """The part of a segment that stays in memory. A segment counts once this is stored."""

    size: int = 0
    sealed_at: int = 0
    last: Spot = (0, "")
    # Of each block.
    first_spots: list[Spot] = []
    first_terms: list[str] = []


class SealedSegment:
    def __init__(self, store: ShardStore, number: int, summary: Summary) -> None:
        self.number = number
        self.summary = summary
        self._store = store
        self._name = number.to_bytes(8)
        self.terms = TermTable(store, _CONTENTS + self._name, summary.first_terms)
        self.posts_with = self.terms.posts_with
        self.posts_with_prefix = self.terms.posts_with_prefix
        overlay = store.get(_OVERLAY + self._name)
        # Posts deleted or edited since. They stay in the lists until a merge drops them.
        self.dead = BitMap.deserialize(overlay) if overlay else BitMap()

    @property
    def size(self) -> int:
        return self.summary.size

    @property
    def first(self) -> Spot:
        return self.summary.first_spots[0]

    def _block_key(self, block: int) -> bytes:
        return _CONTENTS + self._name + b"D" + block.to_bytes(4)

    def _block(self, block: int) -> list[Spot]:
        return _decode_spots(read_row(self._store, self._block_key(block)))

    def extend(self, spots: list[Spot]) -> Rows:
        """The rows that add these posts. Only the last call may leave a block partly filled."""
        summary, rows = self.summary, []
        for first in range(0, len(spots), BLOCK_POSTS):
            block = spots[first : first + BLOCK_POSTS]
            rows.append((self._block_key(len(summary.first_spots)), msgpack.encode(block)))
            summary.first_spots.append(block[0])
            summary.last = block[-1]
        summary.size += len(spots)
        return rows

    def count_before(self, spot: Spot) -> int:
        if spot <= self.first:
            return 0
        if spot > self.summary.last:
            return self.size
        block = bisect_right(self.summary.first_spots, spot) - 1
        return block * BLOCK_POSTS + bisect_left(self._block(block), spot)

    def spots_between(self, first: int, end: int) -> list[Spot]:
        blocks = range(first // BLOCK_POSTS, -(-end // BLOCK_POSTS))
        spots = [spot for block in blocks for spot in self._block(block)]
        return spots[first % BLOCK_POSTS :][: end - first]

    def posts_since(self, at: int) -> BitMap:
        return BitMap(range(self.count_before((1 - at, ""))))

    def ends_before(self, spot: Spot) -> bool:
        return self.summary.last < spot

    def walk(self, posts: BitMap, start: Spot) -> Iterator[Spot]:
        """These posts in order, from `start` on."""
        held, spots = -1, []
        for number in posts.iter_equal_or_larger(self.count_before(start)):
            block, index = divmod(number, BLOCK_POSTS)
            if block != held:
                held, spots = block, self._block(block)
            yield spots[index]

    def remove(self, spot: Spot) -> bool:
        """Whether the post was live here. `save_overlay` makes it last."""
        if not self.first <= spot <= self.summary.last:
            return False
        number = self.count_before(spot)
        if number in self.dead or self.spots_between(number, number + 1) != [spot]:
            return False
        self.dead.add(number)
        return True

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
        writes.delete_range(_CONTENTS + self._name, after_prefix(_CONTENTS + self._name))


def stored_segments(store: ShardStore) -> list[SealedSegment]:
    return [
        SealedSegment(store, int.from_bytes(key[1:]), msgpack.decode(value, type=Summary))
        for key, value in store.scan(SUMMARIES)
    ]
