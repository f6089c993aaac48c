"""Why a feed has a post or not. The feed's own judge is asked about each part of its document."""

from typing import Any

from flows.places import Place
from flows.posts.rendering import PostRow
from schemas.times import LATEST
from serving.context import ReadContext
from serving.feeds.document import FeedDocument, Include
from serving.feeds.selection import Selection
from serving.feeds.sources import open_feed
from serving.pipelines.timeline import load_facts
from serving.trace.explanation import Explanation


def note_feed(
    context: ReadContext, document: FeedDocument, post: PostRow, result: Explanation
) -> bool:
    """Of a post that the viewer is shown."""
    if post.post_id in document.pinned:
        return result.note("pinned", True, "so no other part of the document applies")

    def has(entry: Include, **conditions: Any) -> bool:
        whose: dict[str, Any] = {"owner_id": document.owner_id, "public": document.public}
        part = FeedDocument.model_construct(None, include=(entry,), **whose, **conditions)
        return _has(context, part, post)

    for number, entry in enumerate(document.include):
        result.note(f"include.{number}", has(entry), _described(entry))
    its_author = Include(accounts=(post.author_id,))
    if document.where is not None:
        result.note("where", has(its_author, where=document.where), document.where)
    if least := document.min_likes:
        result.note("min_likes", has(its_author, min_likes=least), f"it needs {least:,}")
    if document.order == "for_you":
        result.note("order", True, "For You's filters may yet leave it out")
    return _has(context, document, post)


def _has(context: ReadContext, document: FeedDocument, post: PostRow) -> bool:
    timeline = open_feed(Selection(context, document))
    # At the latest time, it finds every repost by a source.
    facts = load_facts(timeline, [Place(-LATEST, post.post_id)])
    times = [post.at, *(at for at, _ in facts.reposts.get(post.post_id, ()))]
    return any(timeline.judge(facts, [Place(-at, post.post_id) for at in times])[0])


def _described(entry: Include) -> str:
    if entry.accounts is not None:
        more = len(entry.accounts[3:])
        return f"the posts of {', '.join(entry.accounts[:3])}" + f" and {more} more" * bool(more)
    if entry.list is not None:
        return f"the list {entry.list}"
    return "the viewer's home" if entry.home else f"the query {entry.query}"
