"""Pushed posts and reposts, numbered in order of arrival. An inbox holds only the numbers."""

import struct
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice

from msgspec import Struct, msgpack
from xxhash import xxh3_128_digest

from connectors.shard_store import MIB, ShardStore, Writes
from flows.home.accounts import Author
from flows.home.layout import ADDRESSEE, ENTRY, SEEN, Meta
from flows.places import Place
from flows.state.keys import signed_part
from flows.state.query_cache import ReadThrough

_HEAD = struct.Struct("<qqI")
_CACHE_BYTES = 48 * MIB
_NEWEST_BYTES = 16 * MIB
_REMEMBERED_AT_START = 1 << 16
_SCANNED_AT_ONCE = 1_024
# Roughly what Python adds to each.
_OVERHEAD_BYTES = 41

# Time, post id, actor id, and the other account that a reply addresses, or nothing.
Arrival = tuple[int, str, str, str]
# Time, author number, post id, actor id and the addressee's number.
Pushed = tuple[int, int, str, str, int | None]


class Entry(Struct, array_like=True, gc=False):
    """In memory it is kept as MessagePack: one object is quicker to fetch from RAM than six."""

    place: Place
    # No entry with this number or a lower one is newer. It tells a read when it can stop.
    ceiling: int
    author: int
    actor_id: str
    # For a reply to another author, if the shard knew that one when it came.
    addressee: int | None

    @property
    def at(self) -> int:
        return self.place.at

    @property
    def post_id(self) -> str:
        return self.place.post_id


_encode = msgpack.Encoder().encode
_decode_list = msgpack.Decoder(list[Entry]).decode


def _decode(encoded: list[bytes]) -> list[Entry]:
    """In one call, as the items of an array."""
    return _decode_list(b"\xdd" + len(encoded).to_bytes(4) + b"".join(encoded))


def _size_bytes(stored: list[bytes]) -> int:
    return sum(map(len, stored)) + len(stored) * _OVERHEAD_BYTES


class Entries:
    def __init__(
        self, store: ShardStore, meta: Meta, author_ids: Callable[[list[int]], list[str]]
    ) -> None:
        self._store = store
        self._author_ids = author_ids
        self._meta = meta
        # An entry never changes, and many inboxes hold it.
        self._older = ReadThrough(_CACHE_BYTES, self._load)
        # The last entries. In the store, each of a page's would be in another block.
        self._newest: list[bytes] = []
        self._newest_bytes = 0

    def unseen(
        self, arrivals: list[Arrival], authors: Mapping[str, Author], writes: Writes
    ) -> list[Arrival]:
        """Oldest first, less repeats and what is too old for any inbox to cover."""
        horizon, put = self._meta.horizon, writes.put
        fresh = []
        for arrival in sorted(dict.fromkeys(arrivals)):
            at, post, actor, addressee = arrival
            if at > horizon:
                # Led by the time, so that keys arrive nearly in order and expire as one range.
                name = f"{len(post)}:{post}{actor}".encode()
                if addressee:  # Of two rival publishes, either may be the one that a reader gets.
                    name += b"\xff" + addressee.encode()
                key = SEEN + signed_part(at) + xxh3_128_digest(name)
                if at > authors[actor].newest_at or self._store.get(key) is None:
                    put(key, b"")
                    fresh.append(arrival)
        return fresh

    def save(self, pushed: list[Pushed], writes: Writes) -> list[bytes]:
        """Gives them for `publish`."""
        meta, ceiling, put, added = self._meta, self._meta.ceiling, writes.put, []
        for number, each in enumerate(pushed, meta.next_entry):
            at, author, post_id, actor_id, addressee = each
            if at > ceiling:
                ceiling = at
            put(ENTRY + number.to_bytes(8), _HEAD.pack(at, ceiling, author) + post_id.encode())
            if addressee is not None:
                put(ADDRESSEE + number.to_bytes(8), addressee.to_bytes(4))
            added.append(_encode(((-at, post_id), ceiling, author, actor_id, addressee)))
        return added

    def publish(self, added: list[bytes]) -> None:
        if added:
            self._meta.ceiling = _decode(added[-1:])[0].ceiling
        self._meta.next_entry += len(added)
        self._remember(added)

    def remember_newest(self) -> None:
        """At a start, so that first pages cost no more than they did before it."""
        meta = self._meta
        first = max(meta.first_kept, meta.next_entry - _REMEMBERED_AT_START)
        newest = list(chain.from_iterable(self._encoded_since(first)))
        if len(newest) == meta.next_entry - first:  # Else it is damaged, which reads will find.
            self._remember(newest)

    def _remember(self, added: list[bytes]) -> None:
        self._newest += added
        self._newest_bytes += _size_bytes(added)
        if self._newest_bytes > _NEWEST_BYTES:
            del self._newest[: len(self._newest) // 3 + 1]
            self._newest_bytes = _size_bytes(self._newest)

    def get_many(self, numbers: list[int]) -> list[Entry]:
        """They must be committed, and not expired."""
        newest, first = self._newest, self._meta.next_entry - len(self._newest)
        if numbers and min(numbers) >= first:
            return _decode([newest[number - first] for number in numbers])
        older = iter(self._older.get_many([number for number in numbers if number < first]))
        return _decode([next(older) if n < first else newest[n - first] for n in numbers])

    def _load(self, numbers: list[int]) -> Iterator[tuple[bytes, int]]:
        found = self._store.get_many([ENTRY + number.to_bytes(8) for number in numbers])
        if len(stored := list(filter(None, found))) < len(numbers):
            raise LookupError("an inbox refers to an entry that is not stored")
        encoded = self._encoded(numbers, stored)
        return zip(encoded, map(len, encoded), strict=True)

    def _encoded(self, numbers: list[int], stored: list[bytes]) -> list[bytes]:
        heads = list(map(_HEAD.unpack_from, stored))
        post_ids = [row[_HEAD.size :].decode() for row in stored]
        actor_ids = self._author_ids([head[2] for head in heads])
        addressees = self._store.get_many([ADDRESSEE + number.to_bytes(8) for number in numbers])
        columns = zip(heads, post_ids, actor_ids, addressees, strict=True)
        return [
            _encode(((-at, post_id), ceiling, author, actor_id, other and int.from_bytes(other)))
            for (at, ceiling, author), post_id, actor_id, other in columns
        ]

    def _encoded_since(self, number: int) -> Iterator[list[bytes]]:
        rows = self._store.scan(ENTRY, number.to_bytes(8))
        while part := list(islice(rows, _SCANNED_AT_ONCE)):
            numbers = [int.from_bytes(key[len(ENTRY) :]) for key, _ in part]
            yield self._encoded(numbers, [row for _, row in part])

    def since(self, number: int) -> Iterator[Entry]:
        return chain.from_iterable(map(_decode, self._encoded_since(number)))

    def expirable_to(self, max_entries: int) -> int | None:
        """Expiry goes in steps of a sixteenth, as each leaves a range tombstone."""
        meta = self._meta
        end = min(meta.next_entry - max_entries, meta.written_to)
        return end if end - meta.first_kept > max_entries // 16 else None

    def expire(self, end: int, writes: Writes) -> None:
        [last] = self.get_many([end - 1])
        self._meta.first_kept = end
        self._meta.horizon = max(self._meta.horizon, last.ceiling)
        for prefix in (ENTRY, ADDRESSEE):
            writes.delete_range(prefix, prefix + end.to_bytes(8))
        writes.delete_range(SEEN, SEEN + signed_part(self._meta.horizon + 1))
