"""A list's timeline."""

from functools import partial
from typing import Annotated

from pydantic import Field

from flows.graph.shard import GraphShard
from flows.registry import AUTHORITIES
from serving.context import ReadContext
from serving.freshness.coverage import Coverage
from serving.paging.pages import DEFAULT_LIMIT
from serving.pipelines.timeline import Timeline
from serving.reads.declaration import Cursor, Limit, OptionalId, Read
from serving.reads.list_access import freshness_of_lists, members_of
from serving.timelines.page import TimelinePage, read_cursor, timeline_page
from serving.timelines.sources import AuthorIndex, hashes_of
from serving.visibility.accounts import Accounts
from serving.visibility.reply_targets import ReplyTargets

MAX_LIST_MEMBERS = 5_000
_OWNER = (
    "A token reads another account's list only if it is public. Without an owner, a token reads"
    " its own list, and a key every list with this id."
)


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
