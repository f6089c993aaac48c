"""Finds accounts by handle."""

import time
from collections.abc import Collection

from msgspec import Struct

from flows.graph.accounts import fold_handle
from flows.graph.accounts.handles import HOLDERS_PER_PAGE, Holder
from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from serving.context import ReadContext
from serving.errors import NotFound, Unavailable
from serving.reads.declaration import Read


class Named(Struct):
    account_id: str
    handle: str | None


def by_handle(context: ReadContext, handle: str) -> Named:
    """The account that has a handle now, whatever its case."""
    if (account_id := accounts_by_handle(context, [handle]).get(handle)) is not None:
        view = context.viewer.accounts[account_id]
        if not view.is_barred and view.account.handle is not None:
            return Named(account_id, view.account.handle)
    raise NotFound("no active account has that handle")


def accounts_by_handle(context: ReadContext, handles: Collection[str]) -> dict[str, str]:
    """Each known handle's account id. Of several that have one handle, the last to take it."""
    folded = {handle: fold_handle(handle) for handle in handles}
    claims: dict[str, tuple[int, str]] = {}
    unsettled = set(folded.values())
    after: dict[str, Holder] = {}
    while unsettled:
        if after and time.monotonic() > context.deadline:
            raise Unavailable("a handle has had too many holders to find the present one in time")
        pages = context.shards("graph").look_up(GraphShard.handle_holders, unsettled, after)
        context.viewer.load_accounts(
            holder.account_id for page in pages.values() for holder in page
        )
        after = {}
        for key, page in pages.items():
            for holder in page:
                account = context.viewer.accounts[holder.account_id].account
                if account.handle is not None and fold_handle(account.handle) == key:
                    claim = account.handle_at, holder.account_id
                    claims[key] = max(claim, claims.get(key, claim))
            # A later page can win only on a tie.
            if len(page) == HOLDERS_PER_PAGE and (
                key not in claims or claims[key][0] <= page[-1].taken_at
            ):
                after[key] = page[-1]
        unsettled = set(after)
    return {handle: claims[key][1] for handle, key in folded.items() if key in claims}


HANDLE = Read(by_handle, "/handles/{handle}", route="handle", needs=AUTHORITIES, viewer=None)
