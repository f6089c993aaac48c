"""The items that streams hold or have passed over, by what those depend on."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple

import numpy as np

from serving.live.changes import Key
from serving.live.hash_index import HashIndex, S
from serving.live.interests import unlink
from serving.live.subjects.subject import Item

MAX_WATCHED_ITEMS = 250_000


def _hash(key: Key) -> int:
    return hash(key) % 2**64


class _Pack(NamedTuple):
    """One stream's items. A whole page each in sets would be more than all else that it costs."""

    # The hash of each key, and the item that depends on it.
    hashes: bytes = b""
    items: tuple[Item, ...] = ()
    # Of each item together with its keys.
    digests: bytes = b""


def _digest(item: Item, keys: Collection[Key]) -> bytes:
    return _hash((item, *keys)).to_bytes(8)


class Watchlist(Generic[S]):
    def __init__(self) -> None:
        # Oldest first.
        self._items: dict[Item, tuple[set[S], list[Key]]] = {}
        self._by_key: dict[Key, set[Item]] = {}
        self._packs: dict[S, _Pack] = {}
        self.packed = HashIndex[S]()

    def watch(self, stream: S, item: Item, keys: Collection[Key]) -> None:
        if stream in self._packs and _digest(item, keys) in self._packs[stream].digests:
            return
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

    def watch_packed(self, stream: S, keys_of: Mapping[Item, Collection[Key]]) -> None:
        """For many at once, and for as long as the stream lasts."""
        pairs = [(key, item) for item, keys in keys_of.items() for key in (item, *keys)]
        old = self._packs.get(stream, _Pack())
        self._packs[stream] = pack = _Pack(
            old.hashes + array("Q", [_hash(key) for key, _ in pairs]).tobytes(),
            old.items + tuple(item for _, item in pairs),
            old.digests + b"".join(map(_digest, keys_of, keys_of.values())),
        )
        self.packed.put(stream, pack.hashes)

    def unwatch(self, stream: S, item: Item) -> None:
        if (watched := self._items.get(item)) is not None:
            watched[0].discard(stream)
            if not watched[0]:
                self._forget(item)

    def drop(self, stream: S, items: Iterable[Item]) -> None:
        """At its end."""
        for item in items:
            self.unwatch(stream, item)
        self._packs.pop(stream, None)
        self.packed.remove(stream)

    def _forget(self, item: Item) -> None:
        unlink(self._by_key, self._items.pop(item)[1], item)

    def depending_on(self, keys: set[Key]) -> Iterator[tuple[Item, Collection[S]]]:
        """A post depends on its own id."""
        items = self._items.keys() & keys
        items.update(*(self._by_key[key] for key in self._by_key.keys() & keys))
        for item in items:
            yield item, self._items[item][0]
        hashes = list(map(_hash, keys)) if self._packs else []
        for number, streams in self.packed.find(hashes):
            for stream in set(streams):
                pack = self._packs[stream]
                for index in np.flatnonzero(np.frombuffer(pack.hashes, "<u8") == hashes[number]):
                    yield pack.items[index], (stream,)
