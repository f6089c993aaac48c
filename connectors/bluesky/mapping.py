"""Jetstream's messages as events. Their order and repeats change nothing."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from connectors.bluesky import records
from connectors.bluesky.messages import Account, Commit, Message
from connectors.bluesky.record_index import IndexedRecord, RecordIndex
from connectors.bluesky.selection import EDGE_KINDS, LIST, POST, Selection
from connectors.read_summary import Skipped
from schemas.events import Event, check_id
from schemas.times import parse_time
from schemas.validation import make

RecordT = TypeVar("RecordT", bound=records.Dated)

_OF_POSTS = ("like", "repost")


class Mapper:
    def __init__(self, record_index: RecordIndex, selection: Selection) -> None:
        self._record_index = record_index
        self._selection = selection

    def events(self, message: Message) -> Iterator[Event]:
        did, seen_at = check_id(message.did), message.seen_at
        if reason := self._selection.leaves_out(message):
            raise Skipped(reason)
        if message.commit:
            yield from self._commit(message.commit, did, seen_at)
        elif message.account:
            status = _status(message.account)
            if status == "deleted":
                self._record_index.forget(did)
            yield make("account.updated", seen_at, account_id=did, status=status)
        elif message.identity:
            if message.identity.handle in (None, "handle.invalid"):
                raise Skipped("identity events with no handle")
            yield make("account.updated", seen_at, account_id=did, handle=message.identity.handle)
        else:
            raise Skipped(f"{message.kind} events")

    def _commit(self, commit: Commit, did: str, seen_at: int) -> Iterator[Event]:
        if commit.operation not in ("create", "update", "delete") or not commit.rkey:
            raise ValueError("a commit needs a record key, and to create, update or delete")
        is_delete, kind = commit.operation == "delete", EDGE_KINDS.get(commit.collection)
        if not (kind or commit.collection == POST or (commit.collection == LIST and is_delete)):
            raise Skipped(commit.collection)
        uri = check_id(f"at://{did}/{commit.collection}/{commit.rkey}")
        if kind and is_delete:
            yield self._edge_deleted(did, kind, commit.rkey, seen_at)
        elif kind:
            yield from self._edge_written(did, kind, commit, seen_at)
        elif commit.collection == LIST:
            self._record_index.put((did, "list", commit.rkey), IndexedRecord(deleted_at=seen_at))
            for member in self._record_index.members(did, "member", uri):
                yield _removal(did, "member", IndexedRecord(member, uri, seen_at), seen_at)
        elif is_delete:
            yield make("post.deleted", seen_at, post_id=uri, author_id=did)
        else:
            post = _record(commit, records.Post)
            yield published(post, uri, did, earlier(post, seen_at))
            if commit.operation == "update":
                yield make("post.edited", seen_at, post_id=uri, author_id=did, text=post.text)

    def _edge_written(self, did: str, kind: str, commit: Commit, seen_at: int) -> Iterator[Event]:
        record = _record(commit, records.Edge)
        subject = record.subject if isinstance(record.subject, str) else record.subject.uri
        if kind in _OF_POSTS and not _is_post(subject):
            raise Skipped(f"{kind}s of what is not a post")
        list_id = record.list if kind == "member" else None
        if kind == "member" and not (list_id or "").startswith(f"at://{did}/{LIST}/"):
            raise Skipped("members put in another account's list")
        # A client's clock may place a repost, but must not decide who follows or blocks whom.
        at = earlier(record, seen_at) if kind in _OF_POSTS else seen_at
        key = did, kind, commit.rkey
        known = self._record_index.get(key)
        written = IndexedRecord(subject, list_id, max(at, known.at), known.deleted_at)
        yield _edge(did, kind, written, at, is_created=True)
        if known.subject is not None and known[:2] != written[:2]:
            # The record was rewritten to name another, so the older of the two ends.
            older, written = (known, written) if at >= known.at else (written, known)
            yield _removal(did, kind, older, written.at)
        self._record_index.put(key, written)
        ends = [known.deleted_at]
        if list_id:
            list_key = did, "list", list_id.rpartition("/")[2]
            ends.append(self._record_index.get(list_key).deleted_at)
        for deleted_at in ends:
            if deleted_at is not None and deleted_at >= seen_at:  # The delete came first.
                yield _removal(did, kind, written, deleted_at)

    def _edge_deleted(self, did: str, kind: str, rkey: str, seen_at: int) -> Event:
        known = self._record_index.get((did, kind, rkey))
        deleted_at = max(seen_at, known.deleted_at or 0)
        self._record_index.put((did, kind, rkey), known._replace(deleted_at=deleted_at))
        if known.subject is None:
            raise Skipped("deletes of records that were never seen")
        return _removal(did, kind, known, seen_at)


def _removal(did: str, kind: str, known: IndexedRecord, seen_at: int) -> Event:
    # It ties with its own record, and so wins, but never ends a later record of the same edge.
    return _edge(did, kind, known, min(known.at, seen_at), is_created=False)


def _edge(did: str, kind: str, known: IndexedRecord, at: int, *, is_created: bool) -> Event:
    if kind == "member":
        type = "list.member_added" if is_created else "list.member_removed"
        return make(type, at, actor_id=did, list_id=known.list, target_id=known.subject)
    target = {"post_id" if kind in _OF_POSTS else "target_id": known.subject}
    return make(f"{kind}.{'created' if is_created else 'removed'}", at, actor_id=did, **target)


def _status(account: Account) -> str:
    if account.active:
        return "active"
    return "deleted" if account.status == "deleted" else "suspended"


def _record(commit: Commit, kind: type[RecordT]) -> RecordT:
    try:
        return msgspec.json.decode(commit.record, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a valid {commit.collection}: {error}"[:200]) from None


def earlier(record: records.Dated, seen_at: int) -> int:
    """`createdAt` is the client's claim, which must not pin a post to the top."""
    with suppress(ValueError):
        return min(parse_time(str(record.created_at)), seen_at)
    return seen_at


def _is_post(uri: str | None) -> bool:
    return uri is not None and uri.startswith("at://") and uri.split("/")[3:4] == [POST]


def published(post: records.Post, uri: str, did: str, at: int) -> Event:
    embed = post.embed or records.Embed()
    media = embed.media or embed
    quoted = (embed.record.record or embed.record).uri if embed.record else None
    parent = post.reply.parent.uri if post.reply else None
    features = [feature for facet in post.facets or () for feature in facet.features]
    links = [feature.uri for feature in features] + [media.external.uri if media.external else None]
    blobs = [image.image for image in media.images] + [media.video]
    return make(
        "post.published",
        at,
        post_id=uri,
        author_id=did,
        text=post.text,
        lang=post.langs[0] if post.langs else None,
        reply_to=parent,
        reply_to_author_id=parent.split("/")[2] if parent and _is_post(parent) else None,
        quote_of=quoted if _is_post(quoted) else None,
        mentions=[feature.did for feature in features],
        links=links,
        media=[_blob_id(blob) or f"{uri}#{n}" for n, blob in enumerate(blobs) if blob],
    )


def _blob_id(blob: records.Blob) -> Any:
    return blob.ref.get("$link") if isinstance(blob.ref, dict) else blob.cid
