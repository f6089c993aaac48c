"""The posts that an account has liked or bookmarked."""

from collections.abc import Sequence

from flows.counters.acts import Act
from flows.counters.shard import CountersShard
from flows.places import TOP, Place
from flows.registry import AUTHORITIES
from serving.context import ReadContext
from serving.paging.hydration import visible_posts
from serving.paging.items import VisiblePost, present
from serving.paging.pages import DEFAULT_LIMIT, Candidates, Page, fill
from serving.reads.declaration import Cursor, Limit, Read


def liked_posts(context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Page:
    """The posts that an account likes and may still see, latest like first."""
    return _acted_on(context, "like", limit, cursor)


def bookmarks(context: ReadContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Page:
    """The posts that an account has saved and may still see, latest bookmark first."""
    return _acted_on(context, "bookmark", limit, cursor)


def _acted_on(context: ReadContext, act: Act, limit: int, cursor: str | None) -> Page:
    """Mutes and filters do not apply: the account chose each of these posts."""
    actor_id, cursors = context.reader_id(), context.cursors(act)
    shards = context.shards("counters")

    def source(after: Place, count: int) -> Candidates[Place]:
        query = CountersShard.latest_acts
        return Candidates(*shards.ask(actor_id, query, act, actor_id, after, count))

    def admit(places: Sequence[Place]) -> list[VisiblePost | None]:
        rows = visible_posts(context, [place.post_id for place in places])
        return [None if row is None else VisiblePost(row) for row in rows]

    filled = fill(context, source, admit, cursors.read(cursor, Place) if cursor else TOP, limit)
    return Page(present(context, filled.shown), filled.next_cursor(cursors), context.freshness())


LIKES, BOOKMARKS = (
    Read(run, path, route="listing", needs=(*AUTHORITIES, "counters"), viewer="path")
    for run, path in ((liked_posts, "/users/{id}/likes"), (bookmarks, "/users/{id}/bookmarks"))
)
