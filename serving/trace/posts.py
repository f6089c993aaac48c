"""Why a viewer does or does not get a post, for `feedloom trace` and the dashboard."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from flows.posts.rendering import PostRow
from flows.registry import AUTHORITIES
from serving.context import ReadContext
from serving.errors import BadRequest
from serving.feeds.loading import load_feed
from serving.reads.declaration import OptionalId, Read
from serving.reads.search import Sort, open_search
from serving.trace.explanation import Explanation
from serving.trace.feeds import note_feed
from serving.trace.for_you import note_for_you
from serving.trace.home import note_home
from serving.trace.search import note_search
from serving.trace.visibility import note_mutes, note_visibility


def trace_post(
    context: ReadContext,
    post_id: str,
    q: Annotated[str | None, Field(description="Ask about this search.")] = None,
    sort: Sort = "latest",
    feed: Annotated[OptionalId, Field(description="Ask about this feed.")] = None,
    for_you: Annotated[bool, Field(description="Ask about the viewer's For You.")] = False,
) -> Explanation:
    """Why the viewer gets a post or not: in their home, or in a search, a feed or For You."""
    reader_id = context.viewer.account_id
    if (q is not None) + (feed is not None) + for_you > 1:
        raise BadRequest("ask about only one of a search, a feed and For You")
    if for_you and reader_id is None:
        raise BadRequest("only an account has a For You: name one")
    result = Explanation([], context.freshness())
    post = note_visibility(context, post_id, result)

    def is_in(
        note: Callable[[PostRow, Explanation], bool], *, even_if_hidden: bool = False
    ) -> bool:
        if post is None:
            return False
        note_mutes(context, post, result)
        is_shown = result.visible and context.viewer.is_shown(post)
        return (is_shown or even_if_hidden) and note(post, result)

    where = ""
    if q is not None:
        result.in_search = is_in(partial(note_search, open_search(context, q, sort)))
        where = "found by the search" if result.in_search else "not found by the search"
    elif feed is not None:
        result.in_feed = is_in(partial(note_feed, context, load_feed(context, feed).document))
        where = f"in the feed {feed}" if result.in_feed else f"not in the feed {feed}"
    elif for_you:
        result.in_for_you = is_in(partial(note_for_you, context))
        where = f"{'a' if result.in_for_you else 'no'} candidate for the first page of For You"
    elif reader_id is not None:
        result.in_home = is_in(partial(note_home, context), even_if_hidden=True)
        where = f"in their home at {result.home_at}" if result.in_home else "not in their home"
    seen = f"{'Visible' if result.visible else 'Not visible'} to {reader_id or 'the public'}"
    result.summary = f"{seen}; {where}." if where else f"{seen}."
    result.freshness = context.freshness()
    return result


def _also_needs(q: str | None, feed: str | None, for_you: bool, **_: object) -> tuple[str, ...]:
    if for_you:
        return "author", "home", "counters", "engagements", "trends"
    return ("search",) if q is not None else ("search", "counters") if feed is not None else ()


POST_TRACE = Read(
    trace_post,
    "/trace/posts/{id}",
    route="trace",
    needs=AUTHORITIES,
    also_needs=_also_needs,
    request_class="discovery",
)
