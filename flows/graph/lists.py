"""Lists, each known by its owner and its id. They are placed by id.

R owner, list            its `ListRecord`
O list, owner, member    the membership's edge
N list, member, owner    the same, of those not removed, to read every list of one id

A delete writes only its time, and reads leave out whatever is not later.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.graph.edges.list_blocks import OwnedList
from flows.shard import query
from flows.state.edges import NEVER, is_present, merge_edges, present_edges, removal_stamp
from flows.state.keys import id_part
from schemas.events import ListChange, ListDeleted, ListEvent, ListUpdated
from schemas.times import EARLIEST

_UNSET = EARLIEST - 1
# Ends a member's id, and keeps ids in order. No UTF-8 holds it.
MEMBER_END = b"\x00\xff"


class ListRecord(Struct, array_like=True, gc=False):
    # Each is a time and a value. At one time the greater wins, so private does.
    named: tuple[int, str] = (_UNSET, "")
    private: tuple[int, bool] = (_UNSET, True)
    deleted_at: int = _UNSET
    # Of its latest event of any type.
    changed_at: int = _UNSET

    def take(self, event: ListEvent) -> None:
        self.changed_at = max(self.changed_at, event.at)
        if isinstance(event, ListDeleted):
            self.deleted_at = max(self.deleted_at, event.at)
        elif isinstance(event, ListUpdated):
            if event.name is not None:
                self.named = max(self.named, (event.at, event.name))
            if event.public is not None:
                self.private = max(self.private, (event.at, not event.public))

    @property
    def name(self) -> str | None:
        return self.named[1] if self.named[0] > self.deleted_at else None

    @property
    def is_public(self) -> bool:
        return self.private[0] > self.deleted_at and not self.private[1]

    @property
    def is_declared(self) -> bool:
        """Otherwise the list exists only while it has members."""
        return max(self.named[0], self.private[0]) > self.deleted_at

    @property
    def deletion_stamp(self) -> int:
        """A delete counts as the removal of every member."""
        return NEVER if self.deleted_at == _UNSET else removal_stamp(self.deleted_at)


_decode_record = msgpack.Decoder(ListRecord).decode


def _record_key(owner_id: str, list_id: str) -> bytes:
    return b"R" + id_part(owner_id) + list_id.encode()


def _members_prefix(list_id: str, owner_id: str) -> bytes:
    return b"O" + id_part(list_id) + id_part(owner_id)


class ListTable:
    def __init__(self, store: ShardStore) -> None:
        self._store = store

    def apply(self, events: list[ListEvent], writes: Writes) -> None:
        keys = [_record_key(event.actor_id, event.list_id) for event in events]
        records = {
            key: _decode_record(stored) if stored else ListRecord()
            for key, stored in zip(keys, self._store.get_many(keys), strict=True)
        }
        for key, event in zip(keys, events, strict=True):
            records[key].take(event)
        for key, record in records.items():
            writes.put(key, msgpack.encode(record))

        changes = [event for event in events if isinstance(event, ListChange)]
        keys = [_members_prefix(c.list_id, c.actor_id) + c.target_id.encode() for c in changes]
        for change, _, stamp in merge_edges(self._store, keys, changes, writes):
            member = change.target_id.encode() + MEMBER_END + change.actor_id.encode()
            key = b"N" + id_part(change.list_id) + member
            if is_present(stamp):
                writes.put(key, stamp.to_bytes(8))
            else:
                writes.delete(key)

    def record(self, list_id: str, owner_id: str) -> ListRecord:
        stored = self._store.get(_record_key(owner_id, list_id))
        return _decode_record(stored) if stored else ListRecord()

    def owned_by(self, owner_id: str, after: str) -> Iterator[tuple[str, ListRecord]]:
        """Those that exist, in order of id."""
        prefix = _record_key(owner_id, "")
        for key, stored in self._store.scan(prefix, after.encode() + b"\x00"):
            list_id, record = key[len(prefix) :].decode(), _decode_record(stored)
            if record.is_declared or any(self.members(list_id, owner_id)):
                yield list_id, record

    def members(
        self, list_id: str, owner_id: str, after: str = "", since: int = NEVER
    ) -> Iterator[tuple[str, int]]:
        """In order of id, each with its stamp."""
        since = max(since, self.record(list_id, owner_id).deletion_stamp)
        edges = present_edges(self._store, _members_prefix(list_id, owner_id), after)
        return (edge for edge in edges if edge[1] > since)

    def member_stamps(self, list_id: str, owner_id: str, account_ids: list[str]) -> dict[str, int]:
        """Of each membership's own events, where it has any."""
        prefix = _members_prefix(list_id, owner_id)
        rows = self._store.get_many([prefix + each.encode() for each in account_ids])
        found = zip(account_ids, rows, strict=True)
        return {member: int.from_bytes(row) for member, row in found if row}

    def members_of_any_owner(self, list_id: str) -> Iterator[str]:
        """In order of id."""
        deletion = cache(lambda owner: self.record(list_id, owner.decode()).deletion_stamp)
        rows, last = self._store.scan(prefix := b"N" + id_part(list_id)), None
        while row := next(rows, None):
            member, _, owner = row[0][len(prefix) :].partition(MEMBER_END)
            if member == last:  # Any number of owners may have it.
                rows = self._store.scan(prefix, member + MEMBER_END + b"\xff")
            elif int.from_bytes(row[1]) > deletion(owner):
                yield (last := member).decode()


class ListQueries:
    _lists: ListTable

    @query
    def members(self, list_id: str, limit: int) -> list[str]:
        """The first by id, of every owner's list with that id."""
        return list(islice(self._lists.members_of_any_owner(list_id), limit))

    @query
    def owned_members(
        self, list_id: str, owner_id: str, after: str, limit: int, since: int
    ) -> tuple[ListRecord, list[tuple[str, int]]]:
        """The list, and the next members by id of those whose stamp is above `since`."""
        members = self._lists.members(list_id, owner_id, after, since)
        return self.list_record(list_id, owner_id), list(islice(members, limit))

    @query
    def list_record(self, list_id: str, owner_id: str) -> ListRecord:
        return self._lists.record(list_id, owner_id)

    @query
    def lists_of(self, owner_id: str, after: str, limit: int) -> list[tuple[str, ListRecord]]:
        """The next by id, of those on this shard."""
        return list(islice(self._lists.owned_by(owner_id, after), limit))

    @query
    def member_stamp(self, list_id: str, owner_id: str, member_id: str) -> int:
        return self._lists.member_stamps(list_id, owner_id, [member_id]).get(member_id, NEVER)

    @query
    def memberships(
        self, asked: list[tuple[list[OwnedList], list[str]]]
    ) -> list[tuple[int, dict[str, int]]]:
        """For each list in turn: its deletion's stamp, and those that the accounts have in it."""
        return [
            self._memberships(owned, account_ids) for lists, account_ids in asked for owned in lists
        ]

    def _memberships(self, owned: OwnedList, account_ids: list[str]) -> tuple[int, dict[str, int]]:
        owner_id, list_id = owned
        deletion = self._lists.record(list_id, owner_id).deletion_stamp
        return deletion, self._lists.member_stamps(list_id, owner_id, account_ids)
