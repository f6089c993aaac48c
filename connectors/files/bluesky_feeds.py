"""Posts as Bluesky's API shows them: pages of a feed or a search, or their items."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from connectors.atproto.syntax import REPOST
from connectors.bluesky import records
from connectors.bluesky.edges import Edges, version_of
from connectors.bluesky.posts import Posts, key_of, published, switched
from connectors.bluesky.record_index import RecordIndex
from connectors.bluesky.syncs import Syncs
from connectors.files.content import Content
from connectors.files.format import Format
from connectors.files.mapping.deduplication import without_repeats
from connectors.files.mapping.fields import profile
from connectors.read_summary import Outcomes, Rejected
from schemas.events import Event
from schemas.times import parse_time
from schemas.validation import make


class _Account(msgspec.Struct, rename="camel"):
    did: str
    handle: str | None = None
    display_name: str | None = None
    avatar: str | None = None
    labels: Any = None

    def labelled(self, at: int) -> Iterator[Event]:
        """A page also has moderators' labels, which are not the account's choice."""
        if isinstance(self.labels, list):
            given = (label for label in self.labels if isinstance(label, dict))
            own = [
                each.get("val")
                for each in given
                if each.get("src") == self.did and not each.get("neg")
            ]
            yield make("account.updated", at, account_id=self.did, labels=records.names(own))

    def seen(self, at: int) -> tuple[Event, ...]:
        handle = None if self.handle == "handle.invalid" else self.handle
        return profile(self.did, at, handle, self.display_name, avatar=self.avatar)


class _Post(msgspec.Struct, rename="camel"):
    uri: str
    author: _Account
    record: records.Post
    indexed_at: str
    embed: Any = None

    @property
    def is_detached(self) -> bool:
        match self.embed:
            case {"record": {"detached": True} | {"record": {"detached": True}}}:
                return True
        return False


class _Reason(msgspec.Struct, rename="camel"):
    """Why a feed has the post. A repost has these fields, and a pin has none."""

    by: _Account | None = None
    indexed_at: str = ""
    # Of the repost. Older pages lack it.
    uri: str | None = None


class _Item(msgspec.Struct):
    post: _Post
    reason: _Reason | None = None


def _items(fields: dict[str, Any]) -> list[Any]:
    listed = fields.get("feed", fields.get("posts"))
    return [
        item if isinstance(item, dict) and "post" in item else {"post": item}
        for item in (listed if isinstance(listed, list) else [fields])
    ]


def _is_page(fields: dict[str, Any]) -> bool:
    match _items(fields):
        case [{"post": {"author": {"did": _}, "record": dict(), "indexedAt": _}}, *_]:
            return True
    return False


def _events(record_index: RecordIndex, fields: Any) -> Iterator[Event]:
    try:
        item = msgspec.convert(fields, _Item)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)[:200]) from None
    post, seen_at = item.post, parse_time(item.post.indexed_at)
    event = published(post.record, post.uri, did := post.author.did, seen_at)
    yield from post.author.labelled(seen_at)
    if (key := key_of(post.uri)) is None or key[0] != did:
        yield event
    else:
        if post.is_detached:
            yield switched(key, seen_at, quote_detached=True)
        void_until = Syncs(record_index, did).void_until("post")
        yield from Posts(record_index).written(key, event, seen_at, void_until)
    yield from post.author.seen(seen_at)
    if item.reason and (reposter := item.reason.by):
        at = parse_time(item.reason.indexed_at)
        yield from reposter.labelled(at)
        yield from _reposted(record_index, reposter.did, post.uri, item.reason.uri, at)
        yield from reposter.seen(at)


def _reposted(
    record_index: RecordIndex, did: str, post_uri: str, uri: str | None, at: int
) -> Iterable[Event]:
    """With its record's key, a later delete in the stream can end it."""
    if uri is None or records.owner_of(uri, REPOST) != did:
        return [make("repost.created", at, actor_id=did, post_id=post_uri)]
    version = version_of(did, "repost", records.Edge(post_uri), at)
    void_until = Syncs(record_index, did).void_until("repost")
    key = did, "repost", uri.rpartition("/")[2]
    return Edges(record_index).written(key, version.deleted(void_until))


def _read(content: Content) -> Outcomes:
    def parse(record: bytes) -> Iterable[Event | Rejected]:
        content.record_index.begin_message()
        items = _items(msgspec.json.decode(record, type=dict[str, Any]))
        return list(content.summary.rows_in("posts", items, partial(_events, content.record_index)))

    return without_repeats(content.outcomes(parse, "a page of Bluesky's posts"))


FORMAT = Format("bluesky", _read, recognises_object=_is_page)
