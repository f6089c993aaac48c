"""Finds the streams that a change concerns, without looking at the others."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from flows.search.language.matching import TokenizedPost
from flows.state.keys import id_hash
from serving.live.changes import Key
from serving.live.subjects.subject import Interests, Item

S = TypeVar("S", bound=Hashable)

# A larger block makes each look-up cheaper, and each new stream dearer.
_BLOCK_STREAMS = 128
MAX_WATCHED_ITEMS = 250_000


def _unlink(index: dict[Key, set[S]], keys: Iterable[Key], member: S) -> None:
    for key in keys:
        if (members := index.get(key)) is not None:
            members.discard(member)
            if not members:
                del index[key]


class _Block(Generic[S]):
    """Some streams' sources in one sorted array, as a set for each would take ten times as much."""

    def __init__(self) -> None:
        self.hashes: dict[S, bytes] = {}
        self.sorted: tuple[list[S], NDArray[np.uint64], NDArray[np.uint8]] | None = None

    def sort(self) -> tuple[list[S], NDArray[np.uint64], NDArray[np.uint8]]:
        if self.sorted is None:
            hashes = np.frombuffer(b"".join(self.hashes.values()), "<u8")
            counts = [len(each) // hashes.itemsize for each in self.hashes.values()]
            owners, order = np.arange(len(counts), dtype=np.uint8).repeat(counts), hashes.argsort()
            self.sorted = list(self.hashes), hashes[order], owners[order]
        return self.sorted


class InterestIndex(Generic[S]):
    def __init__(self) -> None:
        self.of: dict[S, Interests] = {}
        self.by_key: dict[Key, set[S]] = {}
        self.by_recipient: dict[Key, set[S]] = {}
        self.by_query: dict[Key, set[S]] = {}
        self._blocks: list[_Block[S]] = []
        self._block_of: dict[S, _Block[S]] = {}

    def put(self, stream: S, interests: Interests) -> None:
        self.remove(stream)
        self.of[stream] = interests
        for key in interests.keys:
            self.by_key.setdefault(key, set()).add(stream)
        if interests.recipient is not None:
            self.by_recipient.setdefault(interests.recipient, set()).add(stream)
        if interests.query is not None:
            self.by_query.setdefault(interests.query, set()).add(stream)
        if interests.hashes:
            block = next((b for b in self._blocks if len(b.hashes) < _BLOCK_STREAMS), None)
            if block is None:
                self._blocks.append(block := _Block())
            block.hashes[stream], block.sorted = interests.hashes, None
            self._block_of[stream] = block

    def remove(self, stream: S) -> None:
        if (interests := self.of.pop(stream, None)) is None:
            return
        _unlink(self.by_key, interests.keys, stream)
        _unlink(self.by_recipient, [interests.recipient], stream)
        _unlink(self.by_query, [interests.query], stream)
        if (block := self._block_of.pop(stream, None)) is not None:
            del block.hashes[stream]
            block.sorted = None
            if not block.hashes:
                self._blocks.remove(block)

    def tidy(self) -> None:
        """Does now what the next look-up would have to."""
        for block in self._blocks:
            block.sort()

    def following(self, account_ids: list[str]) -> Iterator[tuple[str, list[S]]]:
        """Each account with some of the streams that it is a source of."""
        wanted = np.fromiter(map(id_hash, account_ids), np.uint64)
        for block in self._blocks if account_ids else ():
            streams, hashes, owners = block.sort()
            starts, ends = hashes.searchsorted(wanted), hashes.searchsorted(wanted, "right")
            for number in (starts != ends).nonzero()[0].tolist():
                found = owners[starts[number] : ends[number]].tolist()
                yield account_ids[number], [streams[owner] for owner in found]

    def matching(self, reading: TokenizedPost) -> Iterator[S]:
        for streams in self.by_query.values():
            may_match = self.of[next(iter(streams))].may_match
            if may_match is not None and may_match(reading):
                yield from streams


class Watchlist(Generic[S]):
    """The items that streams were sent or have passed over, by what those depend on."""

    def __init__(self) -> None:
        # Oldest first.
        self._items: dict[Item, tuple[set[S], list[Key]]] = {}
        self._by_key: dict[Key, set[Item]] = {}

    def watch(self, stream: S, item: Item, keys: Collection[Key]) -> None:
        if (watched := self._items.get(item)) is None:
            if len(self._items) >= MAX_WATCHED_ITEMS:
                self._forget(next(iter(self._items)))
            watched = self._items[item] = set(), []
        streams, known = watched
        streams.add(stream)
        for key in keys:
            if item not in (items := self._by_key.setdefault(key, set())):
                items.add(item)
                known.append(key)

    def unwatch(self, stream: S, item: Item) -> None:
        if (watched := self._items.get(item)) is not None:
            watched[0].discard(stream)
            if not watched[0]:
                self._forget(item)

    def _forget(self, item: Item) -> None:
        _unlink(self._by_key, self._items.pop(item)[1], item)

    def depending_on(self, keys: set[Key]) -> Iterator[tuple[Item, set[S]]]:
        """A post depends on its own id."""
        items = self._items.keys() & keys
        items.update(*(self._by_key[key] for key in self._by_key.keys() & keys))
        return ((item, self._items[item][0]) for item in items)
