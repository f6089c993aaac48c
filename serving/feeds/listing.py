"""Feeds' documents, as each viewer may read them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from schemas.events import NO_OWNER
from schemas.times import format_time
from serving.context import Freshness, ReadContext
from serving.errors import Unprocessable
from serving.feeds.document import FeedDocument, Include, Order
from serving.feeds.loading import Feed, feed_of, load_feed, may_read, sees_private
from serving.listings.feeds import feeds_after
from serving.paging.listing import fill_listing
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Cursor, Limit, OptionalId, Read
from serving.reads.list_access import is_shared


class FeedEntry(Struct, omit_defaults=True):
    query: str | None = None
    accounts: tuple[str, ...] | None = None
    list: str | None = None
    owner: str | None = None
    home: bool | None = None


class SavedFeed(Struct):
    feed_id: str
    title: str | None
    description: str | None
    owner_id: str | None
    public: bool
    # Less the lists that the viewer may not read.
    include: list[FeedEntry]
    where: str | None
    min_likes: int
    order: Order
    pinned: tuple[str, ...]
    updated_at: str


class OneFeed(SavedFeed):
    freshness: Freshness


class SavedFeeds(Struct):
    items: list[SavedFeed]
    next_cursor: str | None
    freshness: Freshness


def _is_told(context: ReadContext, document: FeedDocument, entry: Include) -> bool:
    """Even the name of a private list is its owner's to know, or that of whoever wrote it here."""
    if entry.list is None or sees_private(context, document.owner_id or NO_OWNER):
        return True
    owner_id, list_id = document.list_of(entry)
    stored = context.shards("graph").ask(list_id, GraphShard.list_record, list_id, owner_id)
    record = context.viewer.with_pending_list_changes(list_id, owner_id, stored)
    return owner_id == context.viewer.account_id or is_shared(context, owner_id, record)


def _fields(context: ReadContext, feed: Feed) -> dict[str, object]:
    document = feed.document
    told = [FeedEntry(**dict(e)) for e in document.include if _is_told(context, document, e)]
    saved = {"feed_id": feed.feed_id, "include": told, "updated_at": format_time(feed.updated_at)}
    return {name: getattr(document, name) for name in FeedDocument.model_fields} | saved


def get_feed(context: ReadContext, feed_id: str) -> OneFeed:
    """A feed's document."""
    fields = _fields(context, load_feed(context, feed_id))
    return OneFeed(**fields, freshness=context.freshness())  # type: ignore[arg-type]


def _scopes(context: ReadContext, owner_id: str | None) -> Iterator[tuple[str | None, bool]]:
    """So that others' private feeds use up none of a page's budget."""
    viewer_id, is_key = context.viewer.account_id, context.end_user_id is None
    if owner_id is not None:
        yield owner_id, not sees_private(context, owner_id)
    elif is_key and viewer_id is None:
        yield None, False
    else:
        yield None, True
        yield from ((own, False) for own in (viewer_id, NO_OWNER if is_key else None) if own)


def list_feeds(
    context: ReadContext,
    owner: Annotated[OptionalId, Field(description="Only this account's.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> SavedFeeds:
    """The public feeds and the viewer's own, in order of id. A key with no viewer gets all."""
    cursors, scopes = context.cursors("feeds", owner), list(_scopes(context, owner))

    def step(after: str, count: int) -> tuple[list[tuple[str, Feed]], str | None]:
        (records, resume), shown = feeds_after(context, scopes, after, count), []
        context.viewer.load_accounts(filter(None, (each.owner_id for each in records.values())))
        for feed_id, record in records.items():
            if owner in (None, record.owner_id) and may_read(context, record):
                with suppress(Unprocessable):  # One bad event must not hide the others.
                    shown.append((feed_id, feed_of(feed_id, record)))
        return shown, resume

    start = cursors.read(cursor, str) if cursor else ""
    feeds, following = fill_listing(context, step, start, limit, cursors)
    items = [SavedFeed(**_fields(context, feed)) for feed in feeds]  # type: ignore[arg-type]
    return SavedFeeds(items, following, context.freshness())


FEED = Read(get_feed, "/feeds/{id}", route="listing", needs=AUTHORITIES)
FEEDS = Read(list_feeds, "/feeds", route="listing", needs=AUTHORITIES)
