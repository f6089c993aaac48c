"""Records that each make an edge, such as a block. It stands while any record of it does.

An edge's event follows from all the records that have ever named it, whatever their order. Of two
events of an edge the later wins, so each record that ends moves the time on by a microsecond.
"""

from collections.abc import Iterator
from typing import Any

from connectors.atproto.syntax import POST
from connectors.bluesky import records
from connectors.bluesky.record_index import IndexedRecord, Key, RecordIndex
from connectors.bluesky.selection import LIST
from connectors.read_summary import Skipped
from schemas.events import Event, check_id
from schemas.validation import validate

_OF_POSTS = ("like", "repost")


def version_of(did: str, kind: str, record: records.Edge, seen_at: int) -> IndexedRecord:
    subject = record.subject if isinstance(record.subject, str) else record.subject.uri
    if kind in _OF_POSTS and not records.owner_of(subject, POST):
        raise Skipped(f"{kind}s of what is not a post")
    list_id = record.list if kind == "member" else None
    if kind == "member" and records.owner_of(list_id, LIST) != did:
        raise Skipped("members put in another account's list")
    if kind == "list_block" and not records.owner_of(subject, LIST):
        raise Skipped("list blocks of what is not a list")
    # A client's clock may place a repost, but must not decide who follows or blocks whom.
    at = record.earlier(seen_at) if kind in _OF_POSTS else seen_at
    return IndexedRecord(check_id(subject), list_id and check_id(list_id), at, None, seen_at)


class Edges:
    def __init__(self, record_index: RecordIndex) -> None:
        self._index = record_index

    def written(self, key: Key, version: IndexedRecord) -> Iterator[Event]:
        did, kind, rkey = key
        known, row = self._index.get(key), version
        if version.list is not None:
            row = row.deleted(self._index.get(_list_key(did, version.list)).deleted_at)
        row = row.deleted(known.deleted_at)
        if known.subject is not None:
            older, row = sorted((known.deleted(row.deleted_at), row), key=_order_written)
            if older[:2] == row[:2] and older.is_live == row.is_live:
                row = row._replace(at=max(row.at, older.at))
            else:  # Its key was used again. The first use counts as a record that has ended.
                ended = did, kind, f"{rkey} {older.seen_at}"
                older = older._replace(at=max(older.at, self._index.get(ended).at))
                self._index.put(ended, older.deleted(row.seen_at))
        self._index.put(key, row)
        if known.subject is not None and known[:2] != version[:2]:
            yield self._settled(did, kind, known)
        yield (settled := self._settled(did, kind, version))
        if settled.at != version.at or settled.type.endswith("removed"):
            # It loses, but an edge's first time counts too: only that one notifies.
            yield _event(did, kind, version, version.at, is_created=True)

    def deleted(self, key: Key, at: int) -> Iterator[Event]:
        known = self._index.get(key)
        self._index.put(key, known.deleted(at))
        if known.subject is None:
            raise Skipped("deletes of records that were never seen")
        yield self._settled(key[0], key[1], known)

    def list_deleted(self, did: str, list_id: str, at: int) -> Iterator[Event]:
        key = _list_key(did, list_id)
        self._index.put(key, self._index.get(key).deleted(at))
        for rkey, known in self._index.of_kind(did, "member"):
            if known.list == list_id:
                yield from self.deleted((did, "member", rkey), at)

    def _settled(self, did: str, kind: str, edge: IndexedRecord) -> Event:
        assert edge.subject is not None
        live, ended = list[int](), list[int]()
        for known in self._index.naming(did, kind, edge.subject).values():
            if known.list == edge.list:
                (live if known.is_live else ended).append(known.at)
        if not ended:
            return _event(did, kind, edge, max(live), is_created=True)
        # A removal wins a tie, so that of a lone record has the record's own time.
        removed_at = max(ended) + len(ended) - 1
        at = max(removed_at + 1, *live) if live else removed_at
        return _event(did, kind, edge, at, is_created=bool(live))


def _order_written(version: IndexedRecord) -> tuple[int, str, str]:
    return version.seen_at, version.subject or "", version.list or ""


def _list_key(did: str, list_id: str) -> Key:
    return did, "list", list_id.rpartition("/")[2]


def _event(did: str, kind: str, edge: IndexedRecord, at: int, *, is_created: bool) -> Event:
    verb = "created" if is_created else "removed"
    fields: dict[str, Any] = {"type": f"{kind}.{verb}", "at": at, "actor_id": did}
    if kind == "member":
        type = "list.member_added" if is_created else "list.member_removed"
        fields |= {"type": type, "list_id": edge.list, "target_id": edge.subject}
    elif kind == "list_block":
        fields |= {"owner_id": records.owner_of(edge.subject, LIST), "list_id": edge.subject}
    else:
        fields["post_id" if kind in _OF_POSTS else "target_id"] = edge.subject
    return validate(fields)
