"""An account's followers, and whom it follows."""

from typing import Literal

from msgspec import Struct

from flows.counters.shard import CountersShard
from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from serving.context import Freshness, ReadContext
from serving.errors import NotFound
from serving.paging.items import Author, author_of
from serving.paging.listing import fill_listing
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Cursor, Limit, Read
from serving.visibility.accounts import AccountView

Relation = Literal["followers", "following"]


class AccountPage(Struct):
    items: list[Author]
    next_cursor: str | None
    freshness: Freshness


def visible_account(context: ReadContext, account_id: str) -> AccountView:
    context.viewer.load_accounts([account_id])
    if (view := context.viewer.accounts[account_id]).is_barred:
        raise NotFound("this viewer may not see that account")
    return view


def followers(
    context: ReadContext, account_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> AccountPage:
    """An account's followers, in order of id. A protected account's are only for its followers."""
    return _related(context, account_id, "followers", cursor, limit)


def following(
    context: ReadContext, account_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> AccountPage:
    """Whom an account follows, in order of id. A protected account's are only for its followers."""
    return _related(context, account_id, "following", cursor, limit)


def _related(
    context: ReadContext, account_id: str, relation: Relation, cursor: str | None, limit: int
) -> AccountPage:
    """It leaves out the accounts that are hidden from the viewer."""
    viewer, cursors = context.viewer, context.cursors(relation, account_id)
    after = cursors.read(cursor, str) if cursor else ""
    is_open = visible_account(context, account_id).is_open
    shards = context.shards("counters" if relation == "followers" else "graph")
    method = CountersShard.followers if relation == "followers" else GraphShard.following_after

    def step(after: str, count: int) -> tuple[list[tuple[str, Author]], str | None]:
        found, resume = shards.ask(account_id, method, account_id, after, count)
        # `counters` may lag, and only `graph` and the safety channel know of an unfollow at once.
        follows = {
            (other, account_id) if relation == "followers" else (account_id, other): other
            for other in found
        }
        found = [follows[follow] for follow in viewer.current_follows(list(follows))]
        viewer.load_accounts(found)
        shown = [
            (other, author_of(context, other)) for other in found if not viewer.is_hidden(other)
        ]
        return shown, resume

    items, following = fill_listing(context, step, after, limit, cursors) if is_open else ([], None)
    return AccountPage(items, following, context.freshness())


FOLLOWERS = Read(
    followers,
    "/users/{id}/followers",
    route="account",
    needs=(*AUTHORITIES, "counters"),
    operation="related",
)
FOLLOWING = Read(
    following, "/users/{id}/following", route="account", needs=AUTHORITIES, operation="related"
)
