"""The follows of a shard's readers, one key each, and so each reader's sources."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from msgspec import Struct

from connectors.shard_store import ShardStore, Writes
from flows.home.accounts import Author, Reader
from flows.home.layout import EDGE, GRAPH, NO_TIME
from flows.state.edges import NEVER, is_present
from flows.state.lru_cache import BoundedCache
from flows.state.packs import Packs, Rows

_KEY = struct.Struct(">cII")
_EDGE = struct.Struct("<Qq")
_ROW = np.dtype([("_", "V5"), ("author", ">u4"), ("stamp", "<u8"), ("missed_at", "<i8")])

# Who follows or unfollows whom, and that event's stamp.
Offer = tuple[Reader, Author, int]


class Sources(Struct, gc=False):
    """Plain views, as a call of NumPy's costs more than most reads do with them."""

    # Rising.
    authors: memoryview
    # Each one's newest time when the follow came, and the newest of those.
    missed_at: memoryview
    newest_missed_at: int

    def __contains__(self, author: int) -> bool:
        place = bisect_left(self.authors, author)
        return place < len(self.authors) and self.authors[place] == author


def _prefix(reader: int) -> bytes:
    return EDGE + reader.to_bytes(4)


def _pack(_: bytes, stored: Rows) -> bytes:
    """The columns of `Sources`."""
    rows = np.frombuffer(b"".join(chain.from_iterable(stored)), _ROW)
    is_live = rows["stamp"] & 1 == 0
    return np.array([rows["author"][is_live], rows["missed_at"][is_live]], "<i8").tobytes()


class Follows:
    def __init__(self, store: ShardStore, cache_bytes: int) -> None:
        self._store = store.families[GRAPH]
        self._sources: BoundedCache[int, Sources] = BoundedCache(cache_bytes)
        self.packs = Packs(self._store, _pack)

    def take(self, offers: list[Offer], writes: Writes) -> Iterator[tuple[Reader, Author, int]]:
        """Yields 1 for each follow that begins, and -1 for each that ends."""
        keys = [_KEY.pack(EDGE, reader.number, author.number) for reader, author, _ in offers]
        stamps = {
            key: _EDGE.unpack(stored)[0]
            for key, stored in zip(keys, self._store.get_many(keys), strict=True)
            if stored
        }
        family = self._store.handle
        for key, (reader, author, stamp) in zip(keys, offers, strict=True):
            if stamp > (before := stamps.get(key, NEVER)):
                stamps[key] = stamp
                # No backfill: a read pulls this author if the page reaches back to what was missed.
                writes.put(key, _EDGE.pack(stamp, author.newest_at), family)
                if change := is_present(stamp) - is_present(before):
                    yield reader, author, change

    def outdate(self, readers: Iterable[int], writes: Writes) -> None:
        """Call once in each transaction that offers them follows."""
        self.packs.outdate(map(_prefix, readers), writes)

    def forget(self, reader: int) -> None:
        """Call when its follows have changed."""
        self._sources.discard(reader)

    def stamps(self, reader: int) -> Iterator[tuple[int, int]]:
        """Each author that it ever followed or unfollowed, with that edge's stamp."""
        for key, stored in self._store.scan(_prefix(reader)):
            yield _KEY.unpack(key)[2], _EDGE.unpack(stored)[0]

    def sources(self, reader: int) -> Sources:
        sources = self._sources.get(reader)
        if sources is None:
            columns = memoryview(self.packs.get(_prefix(reader))).cast("q")
            count = len(columns) // 2
            sources = Sources(
                columns[:count], columns[count:], max(columns[count:], default=NO_TIME)
            )
            self._sources.put(reader, sources, columns.nbytes)
        return sources
