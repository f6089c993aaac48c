"""Who a name stands for. Other reads take any id, and answer for a typo as for a new account."""

from typing import Annotated, Literal

from msgspec import Struct
from pydantic import Field

from flows.counters.shard import CountersShard
from flows.graph.accounts import Account
from flows.graph.shard import GraphShard
from flows.places import TOP
from flows.registry import AUTHORITIES
from schemas.events import AccountStatus
from schemas.times import LATEST
from serving.context import Freshness, ReadContext
from serving.freshness.coverage import Coverage
from serving.paging.counts import ask_counters
from serving.reads.declaration import Read
from serving.reads.handles import accounts_by_handle
from serving.timelines.sources import AuthorIndex


class AccountTrace(Struct, kw_only=True):
    # Null for a handle that no account has.
    account_id: str | None
    # `unknown` if it has no profile, posts, follows, followers, likes, blocks or mutes.
    status: AccountStatus | Literal["unknown"]
    handle: str | None = None
    is_withheld: bool = False
    follows_anyone: bool = False
    # For an unknown name: the same with or without its @, if that is known.
    did_you_mean: str | None = None
    freshness: Freshness


def _account(context: ReadContext, account_id: str) -> Account:
    context.viewer.load_accounts([account_id])
    return context.viewer.accounts.loaded[account_id]


def _follows(context: ReadContext, account_id: str) -> bool:
    hashes, _ = context.shards("graph").ask(account_id, GraphShard.following_hashes, account_id)
    return bool(hashes)


def _is_known(context: ReadContext, account_id: str) -> bool:
    """No projection lists accounts, as any event may be the first to name one."""
    if _account(context, account_id) != Account() or _follows(context, account_id):
        return True
    graph = context.shards("graph")
    for kind in ("block", "mute"):
        if graph.ask(account_id, GraphShard.edges_after, account_id, kind, "", 1)[0]:
            return True
    return bool(
        AuthorIndex(context, Coverage(1)).pull([account_id], TOP, 1).places
        or any(map(any, ask_counters(context, CountersShard.follower_counts, [account_id]) or ()))
        or any(ask_counters(context, CountersShard.engaged, [account_id], LATEST, 1) or ())
    )


def _find(context: ReadContext, name: str, is_id: bool = False) -> str | None:
    if name.startswith("@") and not is_id and (found := accounts_by_handle(context, [name])):
        return found[name]
    # Ids are the user's own, and may start with @ too.
    return name if name and _is_known(context, name) else None


def trace_account(
    context: ReadContext,
    name: str,
    is_id: Annotated[bool, Field(description="It is no handle, even if it starts with @.")] = False,
) -> AccountTrace:
    """The account that an id or a @handle names, even if it is suspended or deleted."""
    if (account_id := _find(context, name, is_id)) is None:
        other = name[1:] if name.startswith("@") else f"@{name}"
        return AccountTrace(
            account_id=None if name.startswith("@") and not is_id else name,
            status="unknown",
            did_you_mean=_find(context, other) and other,
            freshness=context.freshness(),
        )
    account = _account(context, account_id)
    return AccountTrace(
        account_id=account_id,
        status=account.status,
        handle=account.handle,
        is_withheld=account_id in context.viewer.withheld.accounts,
        follows_anyone=_follows(context, account_id),
        freshness=context.freshness(),
    )


ACCOUNT_TRACE = Read(
    trace_account,
    "/trace/accounts/{name}",
    route="trace",
    needs=(*AUTHORITIES, "author"),
    viewer=None,
)
