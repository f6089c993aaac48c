"""The one read that takes a body."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from feedloom.api.bodies import documented, parse_body, read_body
from serving.feeds.document import FeedDocument
from serving.feeds.timeline import FEED_TIMELINE, FeedPage, preview_feed
from serving.http.guard import PREVIEW_PATH
from serving.http.parameters import MinPosition, ViewerId
from serving.http.reading import Reader
from serving.http.responses import Documentation, json_response
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Cursor, Limit


def preview_routes(serve: Reader, docs: Documentation) -> APIRouter:
    router = APIRouter(tags=["reads"])

    @router.post(
        PREVIEW_PATH,
        name="preview_feed",
        responses=docs.returns(FeedPage),
        openapi_extra=documented(FeedDocument),
    )
    async def preview(
        request: Request,
        viewer: ViewerId = None,
        limit: Annotated[Limit, Query()] = DEFAULT_LIMIT,
        cursor: Annotated[Cursor, Query()] = None,
        min_position: MinPosition = None,
    ) -> Response:
        """Try a feed's document without saving it."""
        with serve.admission.body_reservation() as reserve, serve.admission.parking("discovery"):
            document = parse_body(request, await read_body(request, reserve), FeedDocument)
        run = partial(preview_feed, document=document, limit=limit, cursor=cursor)
        return json_response(await serve(FEED_TIMELINE, run, viewer, None, min_position))

    return router
