"""The pages of notifications: groups in the order of their newest member that may be named."""

import time
from heapq import nsmallest
from itertools import chain

from msgspec import Struct

from flows.notifications.shard import NotificationsShard, Proposal
from flows.registry import AUTHORITIES
from serving.context import Freshness, ReadContext
from serving.paging.pages import DEFAULT_LIMIT
from serving.paging.seen import LATE, NEVER, Seen, write_id
from serving.reads.declaration import Cursor, Limit, Read
from serving.reads.notifications.checking import (
    CHECKED_MEMBERS,
    CheckedGroup,
    Notification,
    check_groups,
    count_exactly,
    from_store,
    last_read_of,
    place_of,
    present_groups,
)

# A traversal shows no more groups than this.
MAX_GROUPS = 1_000
MAX_UNREAD = 100
_BATCH = 110
STREAM_SCOPE = ("notifications", "stream")


class Notifications(Struct):
    items: list[Notification]
    next_cursor: str | None
    # Among the newest 100 groups. On the first page only.
    unread_count: int | None
    freshness: Freshness
    # Starts their stream just after this page. On the first page only.
    newer_cursor: str | None


class _Position(Struct, array_like=True, frozen=True):
    """Where the groups that are done with end, by their own places and by those in the index."""

    after: bytes = b""
    shown: int = 0
    # Only a page that its budget cuts short moves this.
    index_after: bytes = b""


def _may_sort_after(after: bytes, proposal: Proposal) -> bool:
    is_known_whole = proposal.count == len(proposal.members)
    return not is_known_whole or place_of(proposal.group, proposal.members[-1].at) > after


def _walk(
    context: ReadContext, reader_id: str, position: _Position, wanted: int
) -> tuple[list[CheckedGroup], bytes | None]:
    """The groups that are left, in order, and how far it read the index unless that was to the end.

    It reads until the first `wanted` are certain, or its budget is spent. It starts above the
    cursor, as a group whose newest member is hidden sorts higher in the index than on a page.
    """
    shards, checked = context.shards("notifications"), list[CheckedGroup]()
    reads, read_to = context.settings.reads, position.index_after
    stop_at = context.deadline - reads.deadline_seconds / 2
    stored = from_store(context, reader_id)
    for _ in range(0, reads.max_candidates, _BATCH):
        asked = shards.ask_all(
            NotificationsShard.proposals, reader_id, read_to, _BATCH, CHECKED_MEMBERS
        )
        stored = [proposal for proposal in stored if proposal.place > read_to]
        proposals = chain(stored, *shards.complete(asked))
        found = nsmallest(_BATCH, proposals, key=lambda proposal: proposal.place)
        unchecked = [proposal for proposal in found if _may_sort_after(position.after, proposal)]
        groups = check_groups(context, reader_id, unchecked)
        checked += (group for group in groups if group.place > position.after)
        checked.sort(key=lambda group: group.place)
        if len(found) < _BATCH:
            return checked, None
        read_to = found[-1].place
        if _is_certain(checked, wanted, read_to) or time.monotonic() > stop_at:
            break
    return checked, read_to


def _is_certain(checked: list[CheckedGroup], count: int, read_to: bytes) -> bool:
    """Whether nothing further down the index can come among the first so many."""
    return len(checked) >= count and checked[count - 1].place <= read_to


def _paginate(
    position: _Position, checked: list[CheckedGroup], read_to: bytes | None, limit: int
) -> tuple[list[CheckedGroup], _Position | None]:
    """A page, and where the next begins."""
    if read_to is None and len(checked) <= limit:
        return checked, None
    if read_to is None or _is_certain(checked, limit, read_to):
        page = checked[:limit]
        return page, _Position(page[-1].place, position.shown + limit, position.index_after)
    # The budget is spent. Only the index's own order can then go on without skipping a group.
    page = nsmallest(limit, checked, key=lambda group: group.proposal.place)
    index_after = page[-1].proposal.place if len(checked) > limit else read_to
    page.sort(key=lambda group: group.place)
    return page, _Position(position.after, position.shown + len(page), index_after)


def newest_groups(context: ReadContext) -> list[CheckedGroup]:
    return _walk(context, context.reader_id(), _Position(), MAX_UNREAD)[0]


def seen_by(
    context: ReadContext, checked: list[CheckedGroup], given: int = 0, *, is_all: bool = False
) -> Seen:
    """What a client has that was given the first of these. A first page checks `MAX_UNREAD`."""
    newest, recent = checked[:MAX_UNREAD], NEVER
    if newest:
        recent = min(newest[0].at, context.applied_until()) - LATE
    if len(newest) == MAX_UNREAD:
        recent = max(recent, newest[-1].at)
    page, floor = newest[:given], recent
    if page:
        floor = NEVER if is_all and len(page) == given else min(recent, page[-1].at)
    passed = [group for group in newest[given:] if group.at > floor]
    return Seen(floor, recent, [group.mark for group in reversed(page + passed)], len(page))


def notifications(
    context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Notifications:
    """Mentions, replies, quotes, likes, reposts, follows and requests, grouped and newest first."""
    reader_id, cursors = context.reader_id(), context.cursors("notifications")
    position = cursors.read(cursor, _Position) if cursor else _Position()
    limit = min(limit, MAX_GROUPS - position.shown)
    wanted = limit + 1 if cursor else max(limit + 1, MAX_UNREAD)
    checked, read_to = _walk(context, reader_id, position, wanted)
    page, following = _paginate(position, checked, read_to, limit)
    next_cursor = cursors.write(following) if following and following.shown < MAX_GROUPS else None
    count_exactly(context, page)
    mark = last_read_of(context)
    shown = present_groups(context, page, mark)
    unread = sum(group.is_unread(mark) for group in checked[:MAX_UNREAD])
    newer = None
    if not cursor:
        seen = seen_by(context, checked, len(page), is_all=following is None)
        newer = write_id(context.cursors(*STREAM_SCOPE), seen)
    return Notifications(shown, next_cursor, None if cursor else unread, context.freshness(), newer)


NOTIFICATIONS = Read(
    notifications,
    "/users/{id}/notifications",
    route="notifications",
    needs=(*AUTHORITIES, "notifications"),
    viewer="path",
    request_class="discovery",
    operation="get_notifications",
)
