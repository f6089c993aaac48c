"""Jetstream's messages as events. Their order and repeats change nothing."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from connectors.bluesky import records
from connectors.bluesky.edges import Edges, version_of
from connectors.bluesky.messages import Account, Commit, Message
from connectors.bluesky.record_index import RecordIndex
from connectors.bluesky.selection import EDGE_KINDS, LIST, POST, Selection
from connectors.read_summary import Skipped
from schemas.events import Event, check_id
from schemas.validation import make

RecordT = TypeVar("RecordT", bound=records.Dated)


class Mapper:
    def __init__(self, record_index: RecordIndex, selection: Selection) -> None:
        self._record_index = record_index
        self._selection = selection
        self._edges = Edges(record_index)

    def events(self, message: Message) -> Iterator[Event]:
        self._record_index.begin_message()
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
            yield from self._edges.deleted((did, kind, commit.rkey), seen_at)
        elif kind:
            version = version_of(did, kind, _record(commit, records.Edge), seen_at)
            yield from self._edges.written((did, kind, commit.rkey), version)
        elif commit.collection == LIST:
            yield from self._edges.list_deleted(did, uri, seen_at)
        elif is_delete:
            yield make("post.deleted", seen_at, post_id=uri, author_id=did)
        else:
            post = _record(commit, records.Post)
            yield published(post, uri, did, post.earlier(seen_at))
            if commit.operation == "update":
                yield make("post.edited", seen_at, post_id=uri, author_id=did, text=post.text)


def _status(account: Account) -> str:
    if account.active:
        return "active"
    return "deleted" if account.status == "deleted" else "suspended"


def _record(commit: Commit, kind: type[RecordT]) -> RecordT:
    try:
        return msgspec.json.decode(commit.record, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a valid {commit.collection}: {error}"[:200]) from None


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
