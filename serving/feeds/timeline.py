"""A page of a feed: its pinned posts, and then the rest in its order."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec import UNSET, Raw, Struct, UnsetType, msgpack

from serving.context import ReadContext
from serving.errors import BadRequest, ProvesCostly
from serving.feeds.document import FeedDocument, Order
from serving.feeds.loading import Feed, load_feed, refuse
from serving.feeds.selection import Keeps, Selection
from serving.feeds.sources import open_feed
from serving.feeds.top import TopOfFeed
from serving.for_you.page import Ranking, ranked_page
from serving.freshness.coverage import Coverage
from serving.paging.hydration import shown_posts
from serving.paging.items import VisiblePost, present, with_fields
from serving.paging.pages import DEFAULT_LIMIT, Page
from serving.reads.declaration import Cursor, Limit, Read
from serving.reads.search import top
from serving.timelines.home import HOME
from serving.timelines.page import read_cursor, timeline_page
from serving.timelines.sources import places_and_own_writes
from serving.tokens import Cursors

T = TypeVar("T")


class FeedChanged(BadRequest):
    """The cursor is of an earlier version of the feed."""


class FeedPage(Page, kw_only=True):
    # These three are as in other timelines, and only in the order `latest`.
    newer_cursor: str | None = None
    gap: bool = False
    coverage: Coverage | UnsetType = UNSET
    # Only in the order `for_you`.
    ranking: Ranking | UnsetType = UNSET

    def drop_diagnostics(self) -> None:
        self.coverage = UNSET


class _Versioned(Struct, array_like=True, frozen=True):
    version: bytes
    # The first of `pinned` that is yet to be given, while any is.
    next_pinned: int | None
    # What the order's own cursor holds, once it has begun.
    state: Raw = Raw(msgpack.encode(None))


class FeedCursors(Cursors):
    """Each holds the feed's version, as a place in one version says nothing of another."""

    def __init__(self, context: ReadContext, feed: Feed) -> None:
        self._plain, self._version = context.cursors("feed", feed.feed_id), feed.version

    def write(self, value: object) -> str:
        return self._plain.write(_Versioned(self._version, None, Raw(msgpack.encode(value))))

    def read(self, cursor: str, kind: type[T]) -> T:
        return msgpack.decode(self._opened(cursor).state, type=kind)

    def write_pinned(self, next_pinned: int) -> str:
        return self._plain.write(_Versioned(self._version, next_pinned))

    def read_pinned(self, cursor: str | None) -> int | None:
        return self._opened(cursor).next_pinned if cursor else 0

    def _opened(self, cursor: str) -> _Versioned:
        if (held := self._plain.read(cursor, _Versioned)).version != self._version:
            raise FeedChanged(
                "the feed has changed since this cursor was made: start again from the first page",
                feed_changed=True,
            )
        return held


def _latest(selection: Selection, cursors: Cursors, cursor: str | None, limit: int) -> FeedPage:
    timeline = open_feed(selection)
    source = partial(places_and_own_writes, timeline)
    page = timeline_page(timeline, source, cursors, read_cursor(cursors, cursor), limit)
    return FeedPage(
        page.items,
        page.next_cursor,
        page.freshness,
        newer_cursor=page.newer_cursor,
        gap=page.gap,
        coverage=page.coverage,
    )


def _top(selection: Selection, cursors: Cursors, cursor: str | None, limit: int) -> FeedPage:
    context = selection.context
    filled = top.ranked(TopOfFeed(selection, open_feed(selection)), cursors, cursor, limit)
    return FeedPage(
        present(context, filled.shown), filled.next_cursor(cursors), context.freshness()
    )


def _for_you(selection: Selection, cursors: Cursors, cursor: str | None, limit: int) -> FeedPage:
    page = ranked_page(selection.context, cursors, cursor, limit, within=open_feed(selection))
    return FeedPage(page.items, page.next_cursor, page.freshness, ranking=page.ranking)


_ORDERS: dict[Order, Callable[[Selection, Cursors, str | None, int], FeedPage]] = {
    "latest": _latest,
    "top": _top,
    "for_you": _for_you,
}


def _pinned(context: ReadContext, post_ids: tuple[str, ...], first: int) -> dict[int, VisiblePost]:
    """By their number in the document, those that the viewer is shown."""
    numbers = {post_id: post_ids.index(post_id) for post_id in post_ids}
    wanted = [post_id for post_id, number in numbers.items() if number >= first]
    rows = shown_posts(context, wanted) if wanted else []
    return {numbers[row.post_id]: VisiblePost(row) for row in rows}


def require_admission(context: ReadContext, document: FeedDocument) -> None:
    if document.is_costly and context.is_admitted_as_cheap:
        raise ProvesCostly


def feed_page(
    context: ReadContext, feed: Feed, limit: int, cursor: str | None, keeps: Keeps | None = None
) -> FeedPage:
    """Of a feed that the viewer may read. Pinned posts count towards the limit."""
    document, cursors = feed.document, FeedCursors(context, feed)
    require_admission(context, document)
    pinned: dict[int, VisiblePost] = {}
    if (first := cursors.read_pinned(cursor)) is not None:
        pinned, cursor = _pinned(context, document.pinned, first), None
    leading = list(pinned.values())[:limit]
    selection = Selection(context, document, keeps)
    # With no room left, one post still tells whether a page follows.
    page = _ORDERS[document.order](selection, cursors, cursor, max(limit - len(leading), 1))
    if len(leading) == limit:
        goes_on = len(pinned) > limit or page.items or page.next_cursor
        following = [*pinned, len(document.pinned)][limit]
        page.items, page.next_cursor = [], cursors.write_pinned(following) if goes_on else None
    if leading:
        page.items[:0] = [with_fields(item, pinned=True) for item in present(context, leading)]
    page.lossy = selection.is_lossy
    return page


def feed_timeline(
    context: ReadContext, feed_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> FeedPage:
    """The posts of a feed that the viewer may see, each once."""
    return feed_page(context, load_feed(context, feed_id), limit, cursor)


def preview_feed(
    context: ReadContext, document: FeedDocument, limit: int, cursor: str | None
) -> FeedPage:
    """What the document would give if it were saved."""
    owned = document.owned_by(document.owner_id or context.end_user_id)
    refuse(owned.ownerless_lists(), "it cannot be previewed")
    return feed_page(context, Feed("", owned), limit, cursor)


FEED_TIMELINE = Read(
    feed_timeline,
    "/feeds/{id}/timeline",
    route="feed",
    needs=(*HOME.needs, "search"),
    request_class="discovery",
    metrics=("freshness",),
)
