"""The routes for operators and their probes. They answer however far anything lags."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct

from feedloom.api.operations.exposition import MEDIA_TYPE
from feedloom.api.operations.overview import Question
from feedloom.monitoring.dead_letters import Rejected, rejected_records
from feedloom.monitoring.history import LagHistory
from feedloom.monitoring.status import Status
from feedloom.server import Server
from serving.errors import NotFound
from serving.http.quick_route import QuickRoute
from serving.http.request_metrics import HotKeys
from serving.http.responses import PROBLEMS, Documentation, json_response

_JSON = "application/json"
_CURSOR = "The `next_cursor` of the page before."


class Health(Struct):
    status: str


def operation_routes(
    server: Server, ask: Callable[[Question], bytes], docs: Documentation
) -> APIRouter:
    router = APIRouter(tags=["operations"])

    @router.get("/v1/status", responses=docs.returns(Status))
    def get_status() -> Response:
        """Each projection's state and lag."""
        return Response(ask(Question("status")), media_type=_JSON)

    @router.get("/v1/status/history", responses=docs.returns(LagHistory))
    def get_history(limit: Annotated[int, Query(ge=1, le=3_600)] = 300) -> Response:
        """The lag and verdicts that this server has seen, one sample a second."""
        return Response(ask(Question("history", limit)), media_type=_JSON)

    @router.get("/v1/status/hot-keys", responses=docs.returns(HotKeys))
    def get_hot_keys() -> Response:
        """The ids that this server's recent requests were most often about."""
        return Response(ask(Question("hot keys")), media_type=_JSON)

    @router.get("/v1/status/dead-letters", responses=docs.returns(Rejected))
    def get_dead_letters(
        limit: Annotated[int, Query(ge=1, le=200)] = 20,
        cursor: Annotated[str | None, Query(max_length=32, description=_CURSOR)] = None,
    ) -> Response:
        """The records that have dead letters: where each lies, who rejected it, and why."""
        return json_response(rejected_records(server.backend.dead_letters, limit, cursor))

    if server.region is None:

        @router.get("/v1/status/regions", include_in_schema=False)
        async def no_regions() -> Response:
            raise NotFound("this is the only region: set region.name and region.peers for more")

    @router.get("/metrics", response_class=PlainTextResponse, responses=PROBLEMS)
    def get_metrics() -> Response:
        """Every metric, in Prometheus's text format."""
        return Response(ask(Question("metrics")), media_type=MEDIA_TYPE)

    async def alive() -> Response:
        """Whether the server runs."""
        return json_response(Health("ok"))

    health = docs.returns(Health)
    router.add_api_route("/healthz", alive, responses=health, route_class_override=QuickRoute)

    @router.get("/readyz", responses=docs.returns(Health))
    def ready() -> Response:
        """Whether content can be served. If not, 503 with the reason."""
        region = server.settings.region
        # A witness serves no content, and its peers must reach it all the same.
        if region.name not in region.witnesses:
            server.reads.check_ready()
        return json_response(Health("ready"))

    return router
