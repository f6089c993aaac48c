"""The routes that read content."""

import asyncio
import time
from collections.abc import Callable, Collection

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from flows.registry import AUTHORITIES
from serving import timelines
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.http.parameters import Cursor, Limit, MinPosition, PathId, ViewerId
from serving.http.responses import Documentation, json_response
from serving.pages import DEFAULT_LIMIT, Page
from serving.service import Service

POSITION_WAIT_SECONDS = 5
_FIRST_POLL_SECONDS = 0.002
_LAST_POLL_SECONDS = 0.05


async def _wait_for(service: Service, position: str, projections: Collection[str]) -> None:
    """Waits on the event loop, so that waiting reads hold none of the threads."""
    give_up_at, pause = time.monotonic() + POSITION_WAIT_SECONDS, _FIRST_POLL_SECONDS
    while behind := await run_in_threadpool(service.behind, position, projections):
        if time.monotonic() >= give_up_at:
            raise Unavailable(
                f"{', '.join(behind)} did not reach min_position in {POSITION_WAIT_SECONDS} s"
            )
        await asyncio.sleep(pause)
        pause = min(pause * 1.3, _LAST_POLL_SECONDS)


def read_routes(service: Service, docs: Documentation) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["reads"])
    home_needs = timelines.home_needs(service.settings)

    async def serve(
        read: Callable[[ReadContext], object],
        viewer_id: str | None,
        min_position: str | None,
        needs: Collection[str],
    ) -> Response:
        if min_position:
            await _wait_for(service, min_position, needs)
        return json_response(await run_in_threadpool(lambda: read(service.read(viewer_id))))

    @router.get("/users/{id}/home", responses=docs.returns(Page))
    async def home(
        id: PathId,
        limit: Limit = DEFAULT_LIMIT,
        cursor: Cursor = None,
        min_position: MinPosition = None,
    ) -> Response:
        """Posts and reposts of the reader and those they follow, newest first."""
        return await serve(
            lambda it: timelines.home(it, cursor, limit), id, min_position, home_needs
        )

    @router.get("/users/{id}/posts", responses=docs.returns(Page))
    async def user_posts(
        id: PathId,
        viewer: ViewerId = None,
        include_reposts: bool = False,
        limit: Limit = DEFAULT_LIMIT,
        cursor: Cursor = None,
        min_position: MinPosition = None,
    ) -> Response:
        """What an account wrote, replies included, newest first."""
        return await serve(
            lambda it: timelines.user_posts(it, id, include_reposts, cursor, limit),
            viewer,
            min_position,
            timelines.USER_POSTS_NEEDS,
        )

    @router.get("/posts/{id}", responses=docs.returns(timelines.OnePost))
    async def one_post(
        id: PathId, viewer: ViewerId = None, min_position: MinPosition = None
    ) -> Response:
        """One post; 404 if the viewer may not see it."""
        return await serve(lambda it: timelines.one_post(it, id), viewer, min_position, AUTHORITIES)

    return router
