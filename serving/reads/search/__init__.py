"""Search. The index only proposes: a post is shown if it matches as `posts` has it now."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from flows.registry import AUTHORITIES
from flows.search.language.parser import QueryError, parse
from flows.search.language.query import may_scan
from serving.context import ReadContext
from serving.errors import BadRequest
from serving.paging.items import present, with_fields
from serving.paging.pages import DEFAULT_LIMIT, Filled, Page
from serving.reads.declaration import Cursor, Limit, Read
from serving.reads.search import latest, relevance, top
from serving.reads.search.matches import Search
from serving.tokens import Cursors

Sort = Literal["latest", "top", "relevance"]
_ORDERS: dict[Sort, Callable[[Search, Cursors, str | None, int], Filled[Any]]] = {
    "latest": latest.page,
    "top": top.page,
    "relevance": relevance.page,
}


def _is_costly(q: str, sort: Sort, **_: object) -> bool:
    try:
        return sort == "top" or may_scan(parse(q, sort == "relevance"))
    except QueryError:
        return False


def open_search(context: ReadContext, q: str, sort: Sort) -> Search:
    try:
        return Search(context, q, is_loose=sort == "relevance")
    except QueryError as error:
        raise BadRequest(str(error), position=error.position) from None


def search(
    context: ReadContext,
    q: Annotated[str, Field(description="Words, phrases, tags and filters.")],
    sort: Sort = "latest",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Page:
    """Posts that match a query and that the viewer may see."""
    read = open_search(context, q, sort)
    cursors = context.cursors("search", q, sort)
    filled = _ORDERS[sort](read, cursors, cursor, limit)
    items = [
        with_fields(item, highlights=read.highlights(match.row.post_id))
        for item, match in zip(present(context, filled.shown), filled.shown, strict=True)
    ]
    return Page(items, filled.next_cursor(cursors), context.freshness())


SEARCH = Read(
    search,
    "/search",
    route="search",
    needs=(*AUTHORITIES, "search"),
    request_class="discovery",
    is_costly=_is_costly,
    metrics=("freshness",),
    operation="search_posts",
)
