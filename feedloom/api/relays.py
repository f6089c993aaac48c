"""Where `feedloom relay` reports. The path is under `/v1/events`, so it takes a write key."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from pydantic import Field

from feedloom.api.bodies import documented, parse_body
from feedloom.api.writing import Writer
from feedloom.monitoring.reports.relays import RelayReport, record_report
from feedloom.server import Server
from feedloom.writes.commands.bodies import Body
from schemas import times
from serving.access.callers import Caller
from serving.http.parameters import PathId
from serving.http.responses import Documentation, json_response

_Count = Annotated[int, Field(ge=0, le=10**12, strict=True)]


class OutboxReport(Body):
    waiting_rows: _Count
    age_seconds: float = Field(ge=0, le=10**12, strict=True)
    set_aside_rows: _Count
    trouble: str | None = Field(None, min_length=1, max_length=500)


class MonitoredRelays(Struct):
    names: list[str]


def relay_routes(server: Server, write: Writer, docs: Documentation) -> APIRouter:
    router = APIRouter(prefix="/v1/events/relays", tags=["operations"])
    gives_names = docs.returns(MonitoredRelays)

    def record(name: str, report: RelayReport | None) -> Response:
        return json_response(MonitoredRelays(record_report(server.backend.control, name, report)))

    @router.put("/{name}", responses=gives_names, openapi_extra=documented(OutboxReport))
    async def report_relay(request: Request, name: PathId) -> Response:
        """Report how an application's outbox stands. From then on, silence is a problem."""

        def work(_: Caller, content: bytes) -> Response:
            fields = parse_body(request, content, OutboxReport).model_dump()
            return record(name, RelayReport(**fields, reported_at=times.now()))

        return await write(request, work)

    @router.delete("/{name}", responses=gives_names)
    async def forget_relay(request: Request, name: PathId) -> Response:
        """Forget a relay. It leaves status and metrics, until it is reported again."""
        return await write(request, lambda *_: record(name, None))

    return router
