"""Posts as Bluesky's API shows them: pages of a feed or a search, or their items."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from connectors.bluesky import records
from connectors.bluesky.mapping import published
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

    def seen(self, at: int) -> tuple[Event, ...]:
        handle = None if self.handle == "handle.invalid" else self.handle
        return profile(self.did, at, handle, self.display_name, avatar=self.avatar)


class _Post(msgspec.Struct, rename="camel"):
    uri: str
    author: _Account
    record: records.Post
    indexed_at: str


class _Reason(msgspec.Struct, rename="camel"):
    """Why a feed has the post. A repost has these fields, and a pin has none."""

    by: _Account | None = None
    indexed_at: str = ""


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


def _events(fields: Any) -> Iterator[Event]:
    try:
        item = msgspec.convert(fields, _Item)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)[:200]) from None
    post, seen_at = item.post, parse_time(item.post.indexed_at)
    yield published(post.record, post.uri, post.author.did, post.record.earlier(seen_at))
    yield from post.author.seen(seen_at)
    if item.reason and (reposter := item.reason.by):
        at = parse_time(item.reason.indexed_at)
        yield make("repost.created", at, actor_id=reposter.did, post_id=post.uri)
        yield from reposter.seen(at)


def _read(content: Content) -> Outcomes:
    def parse(record: bytes) -> Iterable[Event | Rejected]:
        items = _items(msgspec.json.decode(record, type=dict[str, Any]))
        return list(content.summary.rows_in("posts", items, _events))

    return without_repeats(content.outcomes(parse, "a page of Bluesky's posts"))


FORMAT = Format("bluesky", _read, recognises_object=_is_page)
