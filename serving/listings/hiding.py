"""What an account hides from itself: its blocks, mutes and filters."""

from typing import Literal

from msgspec import Struct

from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from flows.state.edges import is_present, stamp_time
from schemas.json_objects import shown_object
from schemas.times import format_time
from serving.context import Freshness, ReadContext
from serving.listings.accounts import DatedAccount, DatedAccounts, dated_account
from serving.paging.listing import fill_listing
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Cursor, Limit, Read


class PhraseFilter(Struct):
    phrase: str
    at: str


class PhraseFilterPage(Struct):
    items: list[PhraseFilter]
    next_cursor: str | None
    freshness: Freshness


def blocks(
    context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> DatedAccounts:
    """The active accounts that an account blocks, in order of id."""
    return _targets(context, "block", limit, cursor)


def mutes(
    context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> DatedAccounts:
    """The active accounts that an account mutes, in order of id."""
    return _targets(context, "mute", limit, cursor)


def _targets(
    context: ReadContext, kind: Literal["block", "mute"], limit: int, cursor: str | None
) -> DatedAccounts:
    """A block in either direction leaves nobody out, or it could never be undone."""
    viewer, owner_id, cursors = context.viewer, context.reader_id(), context.cursors(kind)
    graph = context.shards("graph")

    def step(after: str, count: int) -> tuple[list[tuple[str, DatedAccount]], str | None]:
        edges, resume = graph.ask(owner_id, GraphShard.edges_after, owner_id, kind, after, count)
        viewer.load_accounts(others := [other for other, _ in edges])
        shown = []
        for (other, stamp), between in zip(edges, viewer.edges_with(others), strict=True):
            if viewer.accounts.loaded[other].status == "active":
                item = dated_account(context, other, stamp_time(stamp))
                # Or muting would be a way to read a profile that is kept from the viewer.
                is_blocked = is_present(between.blocked_by) or other in viewer.list_barred.blocking
                if is_blocked or other in viewer.withheld.accounts:
                    item.display_name, item.avatar, item.data = None, None, shown_object(None)
                shown.append((other, item))
        return shown, resume

    after = cursors.read(cursor, str) if cursor else ""
    return DatedAccounts(*fill_listing(context, step, after, limit, cursors), context.freshness())


def filters(
    context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> PhraseFilterPage:
    """The phrases that an account has muted, in order."""
    owner_id, cursors = context.reader_id(), context.cursors("filters")
    after = cursors.read(cursor, str) if cursor else ""
    graph = context.shards("graph")
    found = graph.ask(owner_id, GraphShard.filters_after, owner_id, after, limit + 1)
    items = [PhraseFilter(text, format_time(stamp_time(stamp))) for text, stamp in found[:limit]]
    following = cursors.write(items[-1].phrase) if len(found) > limit else None
    return PhraseFilterPage(items, following, context.freshness())


BLOCKS, MUTES, FILTERS = (
    Read(run, f"/users/{{id}}/{run.__name__}", route="listing", needs=AUTHORITIES, viewer="path")
    for run in (blocks, mutes, filters)
)
