"""The read of notifications. What the index proposes is checked against the present state."""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from flows.notifications.groups import MAX_MENTIONS, Kind, anchors_of
from flows.notifications.shard import NotificationsShard, Proposal
from flows.post_rules import Post
from flows.posts.shard import PostsShard
from flows.registry import AUTHORITIES
from schemas.times import format_time
from serving.commands.accounts import read_until
from serving.context import Freshness, ReadContext
from serving.handles import Named, named
from serving.items import Item, Shown, present

NOTIFICATIONS_NEEDS = (*AUTHORITIES, "notifications")
# A traversal looks at no more groups than this.
MAX_GROUPS = 1_000
MAX_UNREAD = 100
_CHECKED_MEMBERS = 30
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
    looked_at: int = 0


class _Settled(Struct):
    position: _Position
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


def _settle(
    context: ReadContext, reader_id: str, found: list[Proposal], before: int
) -> Iterator[_Settled]:
    viewer = context.viewer
    posts = viewer.shown_posts(filter(None, map(_subject_id, found)))
    referred = {it for post in posts.values() for it in (post.reply_to, post.quote_of) if it}
    # Not through the viewer: a deleted post keeps its author.
    stored = context.shards("posts").look_up(PostsShard.posts, referred)
    authors = {post_id: it.post.author_id for post_id, it in stored.items()}
    viewer.meet(actor_id for it in found for _, actor_id in it.members)
    for looked_at, it in enumerate(found, before + 1):
        group, post = it.group, posts.get(_subject_id(it) or "")
        members = [m for m in it.members if m[1] != reader_id and not viewer.is_hidden(m[1])]
        count = it.count - len(it.members) + len(members)
        is_true = group.kind == "follow"
        if group.kind in ("like", "repost"):
            is_true = post is not None and post.author_id == reader_id
        elif post is not None and post.author_id != reader_id:
            # A publish that lost to a rival may have proposed the same post by another anchor.
            is_true = _reason(post, reader_id, authors) == group.kind and group in anchors_of(post)
            members, count = [(post.at, post.author_id)], 1
        if is_true and members:
            yield _Settled(_Position(it.place, looked_at), it, members, count, post)


def _walk(context: ReadContext, reader_id: str, position: _Position) -> Iterator[_Settled]:
    shards, after, looked_at = context.shards("notifications"), position.after, position.looked_at
    while batch := min(_BATCH, MAX_GROUPS - looked_at):
        asked = shards.ask_all(
            NotificationsShard.proposals, reader_id, after, batch, _CHECKED_MEMBERS
        )
        found = sorted(chain.from_iterable(shards.complete(asked)), key=lambda it: it.place)[:batch]
        yield from _settle(context, reader_id, found, looked_at)
        if len(found) < batch:
            return
        after, looked_at = found[-1].place, looked_at + batch


def notifications(context: ReadContext, cursor: str | None, limit: int) -> Notifications:
    viewer, cursors = context.viewer, context.cursors("notifications")
    assert viewer.account_id is not None
    walk = _walk(
        context, viewer.account_id, cursors.read(cursor, _Position) if cursor else _Position()
    )
    settled = list(islice(walk, limit + 1 if cursor else max(limit + 1, MAX_UNREAD)))
    mark, page = read_until(context.backend, viewer.account_id), settled[:limit]
    next_cursor = cursors.write(page[-1].position) if len(settled) > limit else None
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
