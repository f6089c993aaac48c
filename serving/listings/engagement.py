"""Who likes or reposts a post, and the posts that quote it."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

from flows.counters.shard import CountersShard
from flows.notifications.groups import Group
from flows.notifications.shard import NotificationsShard
from flows.places import TOP, Place
from flows.registry import AUTHORITIES
from schemas.times import LATEST
from serving.context import ReadContext
from serving.listings.accounts import DatedAccount, DatedAccounts, dated_account
from serving.paging.hydration import shown_at
from serving.paging.items import VisiblePost, present
from serving.paging.listing import fill_listing
from serving.paging.pages import DEFAULT_LIMIT, Candidates, Page, fill
from serving.reads.declaration import Cursor, Limit, Read

# An act's time, and its actor.
_Member = tuple[int, str]


def likers(
    context: ReadContext, post_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> DatedAccounts:
    """The accounts that like a post, latest first."""
    return _actors(context, "like", post_id, limit, cursor)


def reposters(
    context: ReadContext, post_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> DatedAccounts:
    """The accounts that repost a post, latest first."""
    return _actors(context, "repost", post_id, limit, cursor)


def _actors(
    context: ReadContext,
    kind: Literal["like", "repost"],
    post_id: str,
    limit: int,
    cursor: str | None,
) -> DatedAccounts:
    """`notifications` keeps them by post and time already, so a like costs no other index."""
    viewer, shards = context.viewer, context.shards("notifications")
    cursors, group = context.cursors("actors", kind, post_id), Group(kind, post_id, True)
    after = cursors.read(cursor, tuple[int, str]) if cursor else (LATEST, "")
    # What a protected account does is for its followers, and for the author whom it notified.
    is_author = viewer.required_row(post_id).author_id == viewer.account_id

    def step(
        after: _Member, count: int
    ) -> tuple[list[tuple[_Member, DatedAccount]], _Member | None]:
        members = shards.ask(post_id, NotificationsShard.members_after, group, after, count)
        viewer.load_accounts(actor_id for _, actor_id in members)
        shown = [
            ((at, actor_id), dated_account(context, actor_id, at))
            for at, actor_id in members
            if not viewer.is_hidden(actor_id) and (is_author or viewer.accounts[actor_id].is_open)
        ]
        return shown, members[-1] if len(members) == count else None

    return DatedAccounts(*fill_listing(context, step, after, limit, cursors), context.freshness())


def quotes(
    context: ReadContext, post_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Page:
    """The posts that quote a post, newest first."""
    shards, cursors = context.shards("counters"), context.cursors("quotes", post_id)
    after = cursors.read(cursor, Place) if cursor else TOP
    context.viewer.required_row(post_id)

    def source(after: Place, count: int) -> Candidates[Place]:
        parts = shards.complete(shards.ask_all(CountersShard.quotes, post_id, after, count))
        places = sorted(chain.from_iterable(parts))[:count]
        return Candidates(places, places[-1] if len(places) == count else None)

    def admit(places: Sequence[Place]) -> list[VisiblePost | None]:
        rows = shown_at(context, places)
        return [VisiblePost(row) if row and row.quote_of == post_id else None for row in rows]

    filled = fill(context, source, admit, after, limit)
    page = Page(present(context, filled.shown), filled.next_cursor(cursors), context.freshness())
    # Version 1 has only the quotes that came since the upgrade, until a rebuild replaces it.
    if any(report.version == 1 for report in context.routing.of("counters").reports):
        page.freshness.partial = sorted({*page.freshness.partial, "counters"})
    return page


LIKERS = Read(likers, "/posts/{id}/likes", route="listing", needs=(*AUTHORITIES, "notifications"))
REPOSTERS = Read(reposters, "/posts/{id}/reposts", route="listing", needs=LIKERS.needs)
QUOTES = Read(quotes, "/posts/{id}/quotes", route="listing", needs=(*AUTHORITIES, "counters"))
