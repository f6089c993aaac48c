"""This shard's part of each post's likes, reposts, replies and quotes.

N post          the four counts, then their latest hour, and how many of them have a time in it
V post, hour    the same for an earlier hour
L size, post    posts with some likes and reposts, by the power of two of their number, falling

So while a post is busy, it costs one row a batch. In version 1, `V` has the latest hour too, and
there is no `L`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from msgspec import msgpack

from connectors.shard_store import ShardStore, Writes
from flows.counters.sums import Sums
from flows.state.keys import id_part, read_signed, signed_part
from schemas.times import EARLIEST, HOUR

LIKES, REPOSTS, REPLIES, QUOTES = range(4)
_WIDTH = 4
_HOUR, _IN_HOUR = _WIDTH, _WIDTH + 1
_VELOCITY_HOURS = 3
# Most posts have fewer likes and reposts on a shard, and cost `L` nothing.
_FEWEST_RANKED = 2

# By post, column and hour: what a transaction adds.
Gains = Counter[tuple[str, int, int]]

_ZEROS = [0] * _WIDTH
_decode = msgpack.Decoder(list[int]).decode
_encode = msgpack.Encoder().encode


def _hour_key(post_id: str, hour: int) -> bytes:
    return id_part(post_id) + signed_part(hour)


def _size_key(post_id: str, engagement: int) -> bytes:
    return b"L%c%b" % (255 - engagement.bit_length(), post_id.encode())


def _rank(rows: dict[str, list[int]], before: list[int], writes: Writes) -> None:
    for (post_id, row), old in zip(rows.items(), before, strict=True):
        new = row[LIKES] + row[REPOSTS]
        if new.bit_length() != old.bit_length():
            if old >= _FEWEST_RANKED:
                writes.delete(_size_key(post_id, old))
            if new >= _FEWEST_RANKED:
                writes.put(_size_key(post_id, new), b"")


class PostCounts:
    def __init__(self, store: ShardStore, version: int) -> None:
        self._store = store
        self._by_hour = Sums(store, b"V", 1)
        self._is_ranked = version > 1
        self._new_row = _ZEROS if version == 1 else [*_ZEROS, EARLIEST // HOUR, 0]

    def _rows(self, post_ids: list[str]) -> list[bytes | None]:
        return self._store.get_many([b"N" + post_id.encode() for post_id in post_ids])

    def get_many(self, post_ids: list[str]) -> list[list[int]]:
        return [_decode(row)[:_WIDTH] if row else _ZEROS for row in self._rows(post_ids)]

    def likes_and_reposts(self, post_ids: list[str]) -> list[int]:
        return [row[LIKES] + row[REPOSTS] for row in self.get_many(post_ids)]

    def most_engaged(self, limit: int) -> dict[str, int]:
        """Each with its likes and reposts, rounded down to a power of two."""
        rows = islice(self._store.scan(b"L"), limit)
        return {key[2:].decode(): 1 << (254 - key[1]) for key, _ in rows}

    def add(self, gains: Gains, writes: Writes) -> list[str]:
        """At most one call a transaction. Gives the posts that it changed."""
        post_ids = sorted({post_id for post_id, _, _ in gains})
        keys = [b"N" + post_id.encode() for post_id in post_ids]
        new_row = self._new_row.copy
        stored = [_decode(row) if row else new_row() for row in self._store.get_many(keys)]
        rows = dict(zip(post_ids, stored, strict=True))
        before = [row[LIKES] + row[REPOSTS] for row in stored]
        earlier: defaultdict[bytes, list[int]] = defaultdict(self._by_hour.zeros.copy)
        for (post_id, column, hour), gain in gains.items():
            row = rows[post_id]
            row[column] += gain
            if len(row) == _WIDTH or hour < row[_HOUR]:
                earlier[_hour_key(post_id, hour)][0] += gain
            elif hour == row[_HOUR]:
                row[_IN_HOUR] += gain
            else:
                if row[_IN_HOUR]:
                    earlier[_hour_key(post_id, row[_HOUR])][0] += row[_IN_HOUR]
                row[_HOUR], row[_IN_HOUR] = hour, gain
        put = writes.put
        for key, row in zip(keys, stored, strict=True):
            put(key, _encode(row)) if row[LIKES] or any(row[:_WIDTH]) else writes.delete(key)
        self._by_hour.add(earlier, writes)
        if self._is_ranked:
            _rank(rows, before, writes)
        return post_ids

    def velocities(self, post_ids: list[str], at: int) -> list[float]:
        found = [0.0] * len(post_ids)
        rows = [(n, _decode(row)) for n, row in enumerate(self._rows(post_ids)) if row]
        for age in range(_VELOCITY_HOURS):
            hour, earlier = at // HOUR - age, []
            for n, row in rows:
                if len(row) == _WIDTH or hour < row[_HOUR]:
                    earlier.append(n)
                elif hour == row[_HOUR]:
                    found[n] += row[_IN_HOUR] / 2**age
            keys = [_hour_key(post_ids[n], hour) for n in earlier]
            for n, (count,) in zip(earlier, self._by_hour.get_many(keys), strict=True):
                found[n] += count / 2**age
        return found


def stored_totals(row: bytes) -> list[int]:
    return _decode(row)[:_WIDTH]


def stored_hours(store: ShardStore) -> Iterator[tuple[tuple[str, int], int]]:
    """Each post and hour with its count. Which row has it depends on the order of events."""
    for key, stored in store.scan(b"V"):
        yield (key[3:-8].decode(), read_signed(key[-8:])), _decode(stored)[0]
    for key, stored in store.scan(b"N"):
        if len(row := _decode(stored)) > _WIDTH and row[_IN_HOUR]:
            yield (key[1:].decode(), row[_HOUR]), row[_IN_HOUR]
