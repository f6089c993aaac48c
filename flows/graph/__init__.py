"""`graph`: accounts, handles, and the follows, blocks and mutes between them.

Also filters, lists and feeds. Placed by account, or by list or feed.
"""

from dataclasses import replace

from flows.graph.accounts import fold_handle
from flows.graph.shard import GraphShard
from flows.graph.verification import VERIFICATION, VERIFICATION_V2
from flows.graph.version_2 import GraphShardV2
from flows.projection import Projection
from schemas.events import (
    AccountUpdated,
    FeedEvent,
    FilterChange,
    ListBlock,
    ListEvent,
    Relationship,
)


def _owners(
    event: Relationship | AccountUpdated | FilterChange | ListBlock | ListEvent | FeedEvent,
) -> tuple[str, ...]:
    if isinstance(event, FeedEvent):
        return (event.feed_id,)
    if isinstance(event, ListEvent):
        return (event.list_id,)
    if isinstance(event, AccountUpdated):
        if event.handle is None:
            return (event.account_id,)
        return event.account_id, fold_handle(event.handle)
    # A block binds both sides, so that one shard knows everything about a viewer.
    if isinstance(event, Relationship) and event.type.startswith("block."):
        return event.actor_id, event.target_id
    return (event.actor_id,)


_LATEST = Projection(
    name="graph",
    description="Follows, blocks, lists and accounts",
    version=3,
    event_types=frozenset(
        f"{kind}.{verb}"
        for kind in ("follow", "block", "mute", "filter", "list_block")
        for verb in ("created", "removed")
    )
    | {
        "account.updated",
        "list.member_added",
        "list.member_removed",
        "list.updated",
        "list.deleted",
        "feed.updated",
        "feed.deleted",
    },
    owners=_owners,
    shard_class=GraphShard,
    contents=VERIFICATION,
    posts_per_second=570_000,
)
_V2 = replace(_LATEST, version=2, shard_class=GraphShardV2, contents=VERIFICATION_V2)
PROJECTION = replace(_LATEST, earlier={2: _V2})
