"""The follows of a shard's readers, listed both by author and by reader."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectors.shard_store import ShardStore, Writes
from flows.bounded_cache import BoundedCache
from flows.edges import NEVER, is_present
from flows.home.accounts import Author, Reader
from flows.home.layout import EDGE, FOLLOWERS, FOLLOWING
from flows.home.paged_lists import PagedLists

_NUMBER = struct.Struct("<I")
_SOURCE = struct.Struct("<Iq")
_SOURCE_TYPE = np.dtype([("author", "<u4"), ("missed_at", "<i8")])
_EDGE = struct.Struct("<QII")
_STAMP, _FOLLOWER_SLOT, _SOURCE_SLOT = range(3)


class Follows:
    def __init__(self, store: ShardStore, cache_bytes: int) -> None:
        self._store = store
        self._followers = PagedLists(store, FOLLOWERS, _NUMBER.size)
        self._following = PagedLists(store, FOLLOWING, _SOURCE.size)
        self._cache: BoundedCache[int, bytes] = BoundedCache(cache_bytes)
        self._changed: dict[bytes, list[int]] = {}

    def _edge(self, reader: int, author: int) -> list[int]:
        key = EDGE + (reader << 32 | author).to_bytes(8)
        edge = self._changed.get(key)
        if edge is None:
            stored = self._store.get(key)
            edge = self._changed[key] = list(_EDGE.unpack(stored)) if stored else [NEVER, 0, 0]
        return edge

    def take(self, reader: Reader, author: Author, stamp: int) -> int:
        """Gives 1 if the reader began to follow, -1 if it ceased to, else 0."""
        edge = self._edge(reader.number, author.number)
        if stamp <= edge[_STAMP]:
            return 0
        change = is_present(stamp) - is_present(edge[_STAMP])
        edge[_STAMP] = stamp
        if change > 0:
            self._link(reader, author, edge)
        elif change < 0:
            self._unlink(reader, author, edge)
        if change:
            author.followers += change
            reader.sources += change
            self._cache.discard(author.number)
        return change

    def _link(self, reader: Reader, author: Author, edge: list[int]) -> None:
        edge[_FOLLOWER_SLOT], edge[_SOURCE_SLOT] = author.followers, reader.sources
        self._followers.append(author.number, author.followers, _NUMBER.pack(reader.number))
        # No backfill: a read pulls this author if the page reaches back to what was missed.
        source = _SOURCE.pack(author.number, author.newest_at)
        self._following.append(reader.number, reader.sources, source)

    def _unlink(self, reader: Reader, author: Author, edge: list[int]) -> None:
        if moved := self._followers.remove(author.number, author.followers, edge[_FOLLOWER_SLOT]):
            other = self._edge(_NUMBER.unpack(moved)[0], author.number)
            other[_FOLLOWER_SLOT] = edge[_FOLLOWER_SLOT]
        if moved := self._following.remove(reader.number, reader.sources, edge[_SOURCE_SLOT]):
            other = self._edge(reader.number, _SOURCE.unpack(moved)[0])
            other[_SOURCE_SLOT] = edge[_SOURCE_SLOT]

    def followers(self, author: Author) -> bytes:
        """Reader numbers, four bytes each."""
        numbers = self._cache.get(author.number)
        if numbers is None:
            numbers = self._followers.read(author.number, author.followers)
            self._cache.put(author.number, numbers, len(numbers))
        return numbers

    def sources(self, reader: Reader) -> NDArray[Any]:
        """Each followed `author`, and `missed_at`: its newest time when the follow came."""
        return np.frombuffer(self._following.read(reader.number, reader.sources), _SOURCE_TYPE)

    def save(self, writes: Writes) -> None:
        for key, edge in self._changed.items():
            writes.put(key, _EDGE.pack(*edge))
        self._changed.clear()
        self._followers.save(writes)
        self._following.save(writes)
