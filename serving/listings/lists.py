"""An account's lists, and their members."""

from itertools import chain
from operator import itemgetter

from msgspec import Struct

from flows.graph.lists import ListRecord
from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from flows.state.edges import stamp_time
from serving.context import Freshness, ReadContext
from serving.listings.accounts import DatedAccount, DatedAccounts, dated_account
from serving.paging.listing import fill_listing
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Cursor, Limit, Read
from serving.reads.list_access import freshness_of_lists, is_shared, members_of, require_owners


class AccountList(Struct):
    list_id: str
    owner_id: str
    name: str | None
    public: bool


class AccountLists(Struct):
    items: list[AccountList]
    next_cursor: str | None
    freshness: Freshness


def _sees_private(context: ReadContext, owner_id: str) -> bool:
    """The owner does, and a key that names no other viewer."""
    viewer_id = context.viewer.account_id
    return viewer_id == owner_id or (viewer_id is None and context.end_user_id is None)


def lists_after(
    context: ReadContext, owner_id: str, after: str, count: int
) -> list[tuple[str, ListRecord]]:
    """Lists are placed by id, so any shard may hold some."""
    require_owners(context)
    graph = context.shards("graph")
    parts = graph.complete(graph.ask_all(GraphShard.lists_of, owner_id, after, count))
    return sorted(chain.from_iterable(parts), key=itemgetter(0))[:count]


def lists(
    context: ReadContext, owner_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> AccountLists:
    """An account's lists, in order of id. Other viewers get only the public ones."""
    cursors, sees_private = context.cursors("lists", owner_id), _sees_private(context, owner_id)

    def step(after: str, count: int) -> tuple[list[tuple[str, AccountList]], str | None]:
        found, shown = lists_after(context, owner_id, after, count), []
        for list_id, stored in found:
            record = context.viewer.with_pending_list_changes(list_id, owner_id, stored)
            is_deleted = record.deleted_at >= stored.changed_at
            if not is_deleted and (sees_private or is_shared(context, owner_id, record)):
                shown.append(
                    (list_id, AccountList(list_id, owner_id, record.name, record.is_public))
                )
        return shown, found[-1][0] if len(found) == count else None

    page = fill_listing(context, step, cursors.read(cursor, str) if cursor else "", limit, cursors)
    return AccountLists(*page, freshness_of_lists(context))


def list_members(
    context: ReadContext,
    owner_id: str,
    list_id: str,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> DatedAccounts:
    """A list's members, in order of id.

    To other viewers a private list is as empty as one that does not exist.
    """
    viewer, cursors = context.viewer, context.cursors("members", owner_id, list_id)
    sees_private = _sees_private(context, owner_id)

    def step(after: str, count: int) -> tuple[list[tuple[str, DatedAccount]], str | None]:
        found = members_of(context, list_id, owner_id, after, count, sees_private=sees_private)
        viewer.load_accounts(member for member, _ in found)
        return [
            (member, dated_account(context, member, stamp_time(stamp)))
            for member, stamp in found
            if not viewer.accounts[member].is_barred
        ], found[-1][0] if len(found) == count else None

    page = fill_listing(context, step, cursors.read(cursor, str) if cursor else "", limit, cursors)
    return DatedAccounts(*page, freshness_of_lists(context))


LISTS = Read(lists, "/users/{id}/lists", route="listing", needs=AUTHORITIES)
MEMBERS = Read(list_members, "/users/{id}/lists/{list}/members", route="listing", needs=AUTHORITIES)
