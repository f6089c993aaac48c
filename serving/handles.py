"""Finds accounts by handle."""

from collections.abc import Collection

from flows.graph.accounts import fold_handle
from flows.graph.shard import GraphShard
from serving.context import ReadContext


def accounts_by_handle(context: ReadContext, handles: Collection[str]) -> dict[str, str]:
    """Each known handle's account id. Of several that have one handle, the last to take it."""
    folded = {handle: fold_handle(handle) for handle in handles}
    holders = context.shards("graph").look_up(GraphShard.handle_holders, set(folded.values()))
    context.viewer.meet(account_id for each in holders.values() for account_id in each)
    found = {}
    for handle, key in folded.items():
        accounts = {it: context.viewer.met[it].account for it in holders[key]}
        claims = [
            (account.handle_at, account_id)
            for account_id, account in accounts.items()
            if account.handle is not None and fold_handle(account.handle) == key
        ]
        if claims:
            found[handle] = max(claims)[1]
    return found
