"""The read of notifications. What the index proposes is checked against the present state."""

from collections.abc import Iterator
from heapq import nsmallest
from itertools import chain

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from flows.notifications.groups import MAX_MENTIONS, Kind, anchors_of
from flows.notifications.shard import NotificationsShard, Proposal
from flows.post_rules import Post
from flows.registry import AUTHORITIES
from schemas.times import format_time
from serving.commands.accounts import read_until
from serving.context import Freshness, ReadContext
from serving.handles import Named, named
from serving.items import Item, Shown, present

NOTIFICATIONS_NEEDS = (*AUTHORITIES, "notifications")
# A traversal shows no more groups than this, and a page looks at about as many at most.
MAX_GROUPS = 1_000
MAX_UNREAD = 100
# The second is for a group in which none of the first may be named.
_CHECKED_MEMBERS, _MOST_CHECKED_MEMBERS = 30, 500
_NAMED_ACTORS = 3
_BATCH = 110


class Notification(Struct):
    # The same for as long as the group lasts.
    id: str
    kind: Kind
    # Of its newest actor.
    at: str
    # The newest three, and how many there are in all.
    actors: list[Named]
    actor_count: int
    # What was liked or reposted, or the post that mentions, replies or quotes.
    post: Item | None
    unread: bool


class Notifications(Struct):
    items: list[Notification]
    next_cursor: str | None
    # Of groups, up to 100. On the first page only.
    unread_count: int | None
    freshness: Freshness


class _Position(Struct, array_like=True, frozen=True):
    after: bytes = b""
    shown: int = 0


class _Settled(Struct):
    proposal: Proposal
    members: list[tuple[int, str]]
    count: int
    post: Post | None


def _subject_id(it: Proposal) -> str | None:
    group = it.group
    return None if group.kind == "follow" else group.detail or group.anchor


def _reason(post: Post, reader_id: str, authors: dict[str, str]) -> Kind | None:
    """A post gives its recipient one notification, of the first kind that holds."""
    if (
        post.reply_to is not None
        and (post.reply_to_author_id or authors.get(post.reply_to)) == reader_id
    ):
        return "reply"
    if authors.get(post.quote_of or "") == reader_id:
        return "quote"
    return "mention" if reader_id in post.mentions[:MAX_MENTIONS] else None


def _settle(context: ReadContext, reader_id: str, found: list[Proposal]) -> Iterator[_Settled]:
    viewer = context.viewer
    posts = viewer.shown_posts(filter(None, map(_subject_id, found)))
    referred = {it for post in posts.values() for it in (post.reply_to, post.quote_of) if it}
    authors = viewer.authors_of(referred)
    viewer.meet(actor_id for it in found for _, actor_id in it.members)

    def nameable(it: Proposal) -> list[tuple[int, str]]:
        return [m for m in it.members if m[1] != reader_id and not viewer.is_hidden(m[1])]

    for it in found:
        group, post = it.group, posts.get(_subject_id(it) or "")
        if not (members := nameable(it)) and it.count > len(it.members):
            ask = context.shards("notifications").ask
            it.members = ask(group.anchor, NotificationsShard.members, group, _MOST_CHECKED_MEMBERS)
            viewer.meet(actor_id for _, actor_id in it.members)
            members = nameable(it)
        count = it.count - len(it.members) + len(members)
        is_true = group.kind == "follow"
        if group.kind in ("like", "repost"):
            is_true = post is not None and post.author_id == reader_id
        elif post is not None and post.author_id != reader_id:
            # A publish that lost to a rival may have proposed the same post by another anchor.
            is_true = _reason(post, reader_id, authors) == group.kind and group in anchors_of(post)
            members, count = [(post.at, post.author_id)], 1
        if is_true and members:
            yield _Settled(it, members, count, post)


def _walk(
    context: ReadContext, reader_id: str, after: bytes, wanted: int
) -> tuple[list[_Settled], bytes | None]:
    """At least so many if it can, and where the index goes on."""
    shards, settled = context.shards("notifications"), list[_Settled]()
    for _ in range(0, MAX_GROUPS, _BATCH):
        asked = shards.ask_all(
            NotificationsShard.proposals, reader_id, after, _BATCH, _CHECKED_MEMBERS
        )
        found = nsmallest(_BATCH, chain(*shards.complete(asked)), key=lambda it: it.place)
        settled += _settle(context, reader_id, found)
        if len(found) < _BATCH:
            return settled, None
        after = found[-1].place
        if len(settled) >= wanted:
            break
    return settled, after


def notifications(context: ReadContext, cursor: str | None, limit: int) -> Notifications:
    reader_id, cursors = context.viewer.account_id, context.cursors("notifications")
    assert reader_id is not None
    position = cursors.read(cursor, _Position) if cursor else _Position()
    limit = min(limit, MAX_GROUPS - position.shown)
    wanted = limit + 1 if cursor else max(limit + 1, MAX_UNREAD)
    settled, after = _walk(context, reader_id, position.after, wanted)
    mark, page = read_until(context.backend, reader_id), settled[:limit]
    after = page[-1].proposal.place if len(settled) > limit else after
    shown = position.shown + len(page)
    next_cursor = cursors.write(_Position(after, shown)) if after and shown < MAX_GROUPS else None
    # A hidden account may be the newest in a group, and so have moved it up.
    page.sort(key=lambda it: -it.members[0][0])
    items = iter(present(context, [Shown(it.post) for it in page if it.post]))
    return Notifications(
        [
            Notification(
                xxh3_64_hexdigest(it.proposal.group.key),
                it.proposal.group.kind,
                format_time(it.members[0][0]),
                [named(context, actor_id) for _, actor_id in it.members[:_NAMED_ACTORS]],
                it.count,
                next(items) if it.post else None,
                it.members[0][0] > mark,
            )
            for it in page
        ],
        next_cursor,
        None if cursor else min(sum(it.members[0][0] > mark for it in settled), MAX_UNREAD),
        context.freshness(),
    )
