"""A post with those above it, and a page of the replies to it."""

from collections.abc import Sequence
from itertools import chain

from flows.counters.shard import CountersShard
from flows.places import Place
from flows.posts.rendering import PostRow
from flows.registry import AUTHORITIES
from schemas.times import EARLIEST
from serving.context import ReadContext
from serving.paging.hydration import shown_at
from serving.paging.items import ItemJson, VisiblePost, present
from serving.paging.pages import DEFAULT_LIMIT, Candidates, Page, fill
from serving.reads.declaration import Cursor, Limit, Read

MAX_ANCESTORS = 50

# A reply's time and id.
_ReplyKey = tuple[int, str]


class Thread(Page, kw_only=True):
    """`items` are the direct replies, oldest first."""

    post: ItemJson
    # Oldest first, on the first page only. They pass over deleted posts, and stop below any other
    # that the viewer may not see.
    ancestors: list[ItemJson]


def _ancestors(context: ReadContext, post: PostRow) -> list[VisiblePost]:
    viewer, walked, found = context.viewer, {post.post_id}, list[VisiblePost]()
    while (parent_id := post.reply_to) and parent_id not in walked and len(walked) <= MAX_ANCESTORS:
        walked.add(parent_id)
        if (parent := viewer.only_shown(viewer.posts([parent_id])).get(parent_id)) is not None:
            found.append(VisiblePost(parent))
        elif (parent := viewer.deleted_row(parent_id)) is None:
            break
        post = parent
    return found[::-1]


def thread(
    context: ReadContext, post_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Thread:
    """A post, those above it, and its direct replies."""
    viewer, shards = context.viewer, context.shards("counters")
    cursors = context.cursors("thread", post_id)
    after = cursors.read(cursor, tuple[int, str]) if cursor else (EARLIEST - 1, "")
    post = viewer.required_row(post_id)

    def source(after: _ReplyKey, count: int) -> Candidates[_ReplyKey]:
        parts = shards.complete(shards.ask_all(CountersShard.replies, post_id, after, count))
        keys = sorted(chain.from_iterable(parts))[:count]
        return Candidates(keys, keys[-1] if len(keys) == count else None)

    def admit(keys: Sequence[_ReplyKey]) -> list[VisiblePost | None]:
        replies = shown_at(context, [Place(-at, reply_id) for at, reply_id in keys])
        return [VisiblePost(row) if row and row.reply_to == post_id else None for row in replies]

    filled = fill(context, source, admit, after, limit)
    above = [] if cursor else _ancestors(context, post)
    others = present(context, [*above, *filled.shown])
    [own] = present(context, [VisiblePost(post)], looked_at=post.author_id)
    return Thread(
        others[len(above) :],
        filled.next_cursor(cursors),
        context.freshness(),
        post=own,
        ancestors=others[: len(above)],
    )


THREAD = Read(
    thread,
    "/posts/{id}/thread",
    route="post",
    needs=(*AUTHORITIES, "counters"),
    metrics=("freshness",),
    operation="get_thread",
)
