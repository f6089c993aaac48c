"""A list's timeline."""

from functools import partial
from typing import Annotated

from pydantic import Field

from connectors.greenlets import in_thread
from flows.graph.lists import ListRecord
from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from serving.context import Freshness, ReadContext
from serving.errors import Behind, Unavailable
from serving.freshness.coverage import Coverage
from serving.paging.pages import DEFAULT_LIMIT
from serving.pipelines.timeline import Timeline
from serving.reads.declaration import Cursor, Limit, OptionalId, Read
from serving.timelines.page import TimelinePage, read_cursor, timeline_page
from serving.timelines.sources import AuthorIndex, hashes_of
from serving.visibility.accounts import Accounts
from serving.visibility.reply_targets import ReplyTargets

MAX_LIST_MEMBERS = 5_000
_OWNER = (
    "A token reads another account's list only if it is public. Without an owner, a token reads"
    " its own list, and a key every list with this id."
)


def knows_owners(context: ReadContext) -> bool:
    """See `flows.graph.version_2`."""
    return all(report.version > 2 for report in context.routing.of("graph").reports)


def require_owners(context: ReadContext) -> None:
    if not knows_owners(context):
        plan = context.routing.cluster.plan("graph")
        if plan is not None and plan.live.version > 2:  # The previous generation is standing in.
            raise Behind("the generation of graph that knows lists' owners did not catch up")
        # With history gone from the log, no rebuild will come, so what is known is served.
        if not in_thread(context.backend.log.earliest):
            raise Unavailable(
                "graph must be rebuilt to learn who owns each list: if `feedloom status` shows no"
                " rebuild, run `feedloom rebuild graph`"
            )


def freshness_of_lists(context: ReadContext) -> Freshness:
    freshness = context.freshness()
    if not knows_owners(context):
        freshness.partial = sorted({*freshness.partial, "graph"})
    return freshness


def is_shared(context: ReadContext, owner_id: str, record: ListRecord) -> bool:
    """Whether a viewer who is not its owner may read the list."""
    context.viewer.load_accounts([owner_id])
    return record.is_public and not context.viewer.accounts[owner_id].is_barred


def members_of(
    context: ReadContext, list_id: str, owner_id: str, after: str, limit: int, *, sees_private: bool
) -> list[tuple[str, int]]:
    """The next by id, each with its stamp. None of a list that the viewer may not read."""
    require_owners(context)
    with_pending = partial(context.viewer.with_pending_list_changes, list_id, owner_id)
    arguments = list_id, owner_id, after, limit, with_pending(ListRecord()).deletion_stamp
    record, members = context.shards("graph").ask(list_id, GraphShard.owned_members, *arguments)
    return members if sees_private or is_shared(context, owner_id, with_pending(record)) else []


def list_sources(members: set[str], accounts: Accounts) -> set[str]:
    """Those whose posts and reposts the viewer gets from a list."""
    return members & accounts.unhidden & (accounts.followed | accounts.unprotected)


def _members(context: ReadContext, list_id: str, owner_id: str | None) -> list[str]:
    limit = MAX_LIST_MEMBERS + 1
    if owner_id is None:
        return context.shards("graph").ask(list_id, GraphShard.members, list_id, limit)
    sees_private = context.end_user_id is None or owner_id == context.viewer.account_id
    found = members_of(context, list_id, owner_id, "", limit, sees_private=sees_private)
    return [member for member, _ in found]


def list_timeline(
    context: ReadContext,
    list_id: str,
    owner: Annotated[OptionalId, Field(description=_OWNER)] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> TimelinePage:
    """Posts and reposts of a list's members, newest first."""
    owner_id = owner or context.end_user_id
    cursors = context.cursors("list", list_id, *filter(None, [owner_id]))
    found = _members(context, list_id, owner_id)
    members = set(found[:MAX_LIST_MEMBERS])
    index, sources = AuthorIndex(context, Coverage(len(members))), partial(list_sources, members)
    places, targets = partial(index.pull, members), ReplyTargets(context.shards("posts"))
    timeline = Timeline(
        context, index.coverage, places, index.actors, sources, hashes_of(members), targets
    )
    result = timeline_page(timeline, places, cursors, read_cursor(cursors, cursor), limit)
    result.lossy = len(found) > MAX_LIST_MEMBERS
    if owner_id is not None:
        result.freshness = freshness_of_lists(context)
    return result


LIST = Read(
    list_timeline,
    "/lists/{id}/timeline",
    route="list",
    needs=(*AUTHORITIES, "author"),
    metrics=("freshness", "coverage"),
)
