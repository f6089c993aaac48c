"""Why a search finds a post or not."""

from flows.places import Place
from flows.posts.rendering import PostRow
from flows.search.language.matching import is_searchable
from serving.reads.search.matches import Search
from serving.trace.explanation import Explanation

_ANY_POST = "since:0001-01-02"


def note_search(search: Search, post: PostRow, result: Explanation) -> bool:
    """Of a post that the viewer is shown."""
    if not is_searchable(post.post):
        return result.note("searchable", False, f"its audience is {post.audience}")
    is_match = any(search.admit([Place(-post.at, post.post_id)], with_counts=False))
    if not result.note("matches", is_match, f"the query is {search.text}"):
        return False
    # Not by the same query, which the shard would read strictly even for `relevance`.
    is_indexed = bool(Search(search.context, _ANY_POST).hits_among([post.post_id], {}))
    return result.note("indexed", is_indexed, "" if is_indexed else "`search` lacks it so far")
