"""Feeds, each as its latest event left it. They are placed by id.

F feed           its `FeedRecord`
G owner, feed    it exists, and is that account's
P feed           it exists, and is public
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.shard import query
from flows.state.keys import id_part
from flows.state.rows import rows_by_id
from schemas.events import FeedDeleted, FeedEvent
from schemas.times import EARLIEST


class FeedRecord(Struct, array_like=True, frozen=True, order=True, gc=False):
    """The greater wins: the later, and at one time a delete, and then the private one."""

    at: int = EARLIEST - 1
    is_deleted: bool = True
    is_private: bool = True
    owner_id: str = ""
    # As JSON.
    document: str = ""


_decode_record = msgpack.Decoder(FeedRecord).decode


def record_of(event: FeedEvent) -> FeedRecord:
    if isinstance(event, FeedDeleted):
        return FeedRecord(event.at, owner_id=event.actor_id)
    return FeedRecord(event.at, False, not event.public, event.actor_id, event.document)


def _owner_prefix(owner_id: str) -> bytes:
    return b"G" + id_part(owner_id)


def _index_keys(feed_id: str, record: FeedRecord) -> set[bytes]:
    prefixes = [_owner_prefix(record.owner_id)] + [b"P"] * (not record.is_private)
    return set() if record.is_deleted else {prefix + feed_id.encode() for prefix in prefixes}


class FeedTable:
    def __init__(self, store: ShardStore) -> None:
        self._store = store

    def apply(self, events: list[FeedEvent], writes: Writes) -> None:
        stored = self.records([event.feed_id for event in events])
        winners: dict[str, FeedRecord] = {}
        for event in events:
            held = winners.get(event.feed_id) or stored[event.feed_id]
            winners[event.feed_id] = max(held, record_of(event))
        for feed_id, record in winners.items():
            before, after = _index_keys(feed_id, stored[feed_id]), _index_keys(feed_id, record)
            writes.put(b"F" + feed_id.encode(), msgpack.encode(record))
            for key in before - after:
                writes.delete(key)
            for key in after - before:
                writes.put(key, b"")

    def records(self, feed_ids: list[str]) -> dict[str, FeedRecord]:
        found = rows_by_id(self._store, b"F", feed_ids, _decode_record)
        return {feed_id: found.get(feed_id) or FeedRecord() for feed_id in feed_ids}

    def ids(self, owner_id: str | None, only_public: bool, after: str) -> Iterator[str]:
        """Of those that exist, in order. With no owner, anyone's."""
        prefix = _owner_prefix(owner_id) if owner_id else b"P" if only_public else b"F"
        for key, stored in self._store.scan(prefix, after.encode() + b"\x00"):
            encoded_id = key[len(prefix) :]
            if owner_id and only_public and self._store.get(b"P" + encoded_id) is None:
                continue
            if not (stored and _decode_record(stored).is_deleted):
                yield encoded_id.decode()


class FeedQueries:
    _feeds: FeedTable

    @query
    def feeds(self, feed_ids: list[str]) -> dict[str, FeedRecord]:
        return self._feeds.records(feed_ids)

    @query
    def feed_ids(self, scopes: list[tuple[str | None, bool]], after: str, limit: int) -> list[str]:
        """The next in each scope: an owner or None for any, and whether only the public ones."""
        return [each for scope in scopes for each in islice(self._feeds.ids(*scope, after), limit)]
