"""The routes that read content."""

import asyncio
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, Query, Response

from flows.registry import AUTHORITIES
from flows.trends.windows import WindowName
from serving import timelines
from serving.access.callers import CALLER
from serving.access.quotas import COSTLY_SEARCH_COST, DISCOVERY_COST
from serving.commands.images import Size
from serving.commands.media import read_file
from serving.context import ReadContext
from serving.errors import Behind, Unavailable
from serving.handles import Named, account_with_handle
from serving.http.admission import Admission, Lane
from serving.http.parameters import Cursor, Limit, Locale, MinPosition, PathId, ViewerId, WindowEnd
from serving.http.quick_route import QuickRoute
from serving.http.responses import Documentation, json_response
from serving.monitoring.traffic import Route, Tally, Traffic
from serving.pages import DEFAULT_LIMIT, Page
from serving.search import SEARCH_NEEDS, Sort, is_costly, search
from serving.service import Service
from serving.trend_answers import TrendDetail, Trends, Volume
from serving.trends import TRENDS_NEEDS, trend_detail, trends, volume

if TYPE_CHECKING:
    from serving.monitoring.tracing import Tracer

POSITION_WAIT_SECONDS = 5
_FIRST_POLL_SECONDS = 0.005
_LAST_POLL_SECONDS = 0.04
_COSTS = {"timelines": 1, "discovery": DISCOVERY_COST, "costly": COSTLY_SEARCH_COST}
# Who may see it can change at any moment, and it must never run as a page.
_MEDIA_HEADERS = {
    "Cache-Control": "private, no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


def read_routes(
    service: Service,
    admission: Admission,
    traffic: Traffic,
    tracer: "Tracer | None",
    docs: Documentation,
) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["reads"], route_class=QuickRoute)

    async def serve(
        route: Route,
        subject_id: str | None,
        read: Callable[[ReadContext], object],
        viewer_id: str | None,
        min_position: str | None,
        needs: Collection[str],
        lane: Lane = "timelines",
    ) -> Response:
        tally, began_at = traffic.routes[route], time.monotonic()
        if subject_id is not None:
            tally.keys.append((began_at, subject_id))
        caller, is_admitted = CALLER.get(), False

        def work(read: Callable[[ReadContext], object]) -> object:
            nonlocal is_admitted
            if not is_admitted:  # Once, however often it looks for its position.
                service.admit_reader(caller, viewer_id, _COSTS[lane], route, subject_id)
                is_admitted = True
            viewer = caller.viewer(viewer_id)
            return service.read(read, viewer, min_position, needs, country=caller.country)

        try:
            if tracer is None:
                return await answer(partial(work, read), lane, tally, began_at)
            with tracer.reading(route, read) as traced:
                return await answer(partial(work, traced), lane, tally, began_at)
        except Exception as error:
            tally.raised(error)
            raise

    async def answer(
        work: Callable[[], object], lane: Lane, tally: Tally, began_at: float
    ) -> Response:
        """Waits for a position on the event loop, so that a waiting read holds no thread."""
        give_up_at, pause = began_at + POSITION_WAIT_SECONDS, _FIRST_POLL_SECONDS
        while True:
            try:
                result = await admission.run(lane, work)
            except Behind as behind:
                if time.monotonic() >= give_up_at:
                    raise Unavailable(f"{behind} in {POSITION_WAIT_SECONDS} s") from None
            else:
                response = result if isinstance(result, Response) else json_response(result)
                tally.gave(result)
                tally.succeeded(began_at)
                return response
            with admission.parking(lane):
                await asyncio.sleep(pause)
            # That wait was for freshness, which has objectives of its own.
            began_at, pause = time.monotonic(), min(pause * 1.5, _LAST_POLL_SECONDS)

    @router.get("/users/{id}/home", responses=docs.returns(timelines.TimelinePage))
    async def home(
        id: PathId,
        limit: Limit = DEFAULT_LIMIT,
        cursor: Cursor = None,
        min_position: MinPosition = None,
    ) -> Response:
        """Posts and reposts of the reader and those they follow, newest first."""
        return await serve(
            "home",
            id,
            lambda it: timelines.home(it, cursor, limit),
            id,
            min_position,
            timelines.home_needs(service.settings),
        )

    @router.get("/users/{id}/posts", responses=docs.returns(timelines.TimelinePage))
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
            "user_posts",
            id,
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
        return await serve(
            "post", id, lambda it: timelines.one_post(it, id), viewer, min_position, AUTHORITIES
        )

    @router.get("/search", responses=docs.returns(Page))
    async def search_posts(
        q: Annotated[str, Query(description="Words, phrases, tags and filters.")],
        sort: Sort = "latest",
        viewer: ViewerId = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: Cursor = None,
        min_position: MinPosition = None,
    ) -> Response:
        """Posts that match a query and that the viewer may see."""
        return await serve(
            "search",
            viewer,
            lambda it: search(it, q, sort, cursor, limit),
            viewer,
            min_position,
            SEARCH_NEEDS,
            "costly" if is_costly(q, sort) else "discovery",
        )

    @router.get("/trends", responses=docs.returns(Trends))
    async def list_trends(
        locale: Locale = "all",
        window: WindowName = "1h",
        at: WindowEnd = "now",
        kind: Literal["all", "hashtag"] = "all",
        viewer: ViewerId = None,
        limit: Limit = DEFAULT_LIMIT,
        min_position: MinPosition = None,
    ) -> Response:
        """Terms that have far more authors than usual in the window that ends at `at`."""
        return await serve(
            "trends",
            viewer,
            lambda it: trends(it, locale, window, at, kind, limit),
            viewer,
            min_position,
            TRENDS_NEEDS,
            "discovery",
        )

    @router.get("/trends/{term}", responses=docs.returns(TrendDetail))
    async def one_trend(
        term: PathId,
        locale: Locale = "all",
        window: WindowName = "1h",
        at: WindowEnd = "now",
        viewer: ViewerId = None,
        min_position: MinPosition = None,
    ) -> Response:
        """A term's uses beside its baseline, the terms of its story, and posts that have it."""
        read = partial(trend_detail, text=term, locale=locale, window=window, at=at)
        return await serve("trends", viewer, read, viewer, min_position, TRENDS_NEEDS, "discovery")

    @router.get("/volume", responses=docs.returns(Volume))
    async def get_volume(locale: Locale = "all", min_position: MinPosition = None) -> Response:
        """Public posts and reposts over time: where `at` can find trends."""
        read = partial(volume, locale=locale)
        return await serve("trends", None, read, None, min_position, TRENDS_NEEDS, "discovery")

    @router.get("/handles/{handle}", responses=docs.returns(Named))
    async def by_handle(handle: PathId, min_position: MinPosition = None) -> Response:
        """The account that has a handle now, whatever its case."""
        read = partial(account_with_handle, handle=handle)
        return await serve("handle", handle, read, None, min_position, AUTHORITIES)

    @router.get("/media/{id}", response_class=Response)
    async def get_media(
        id: PathId, size: Size = "full", viewer: ViewerId = None, min_position: MinPosition = None
    ) -> Response:
        """The image that a post names, if the viewer may see that post."""

        def read(context: ReadContext) -> Response:
            content, media_type = read_file(service.backend, context, id, size)
            return Response(content, headers=_MEDIA_HEADERS, media_type=media_type)

        return await serve("media", id, read, viewer, min_position, AUTHORITIES)

    return router
