"""The routes of Server-Sent Events, and their connections."""

import asyncio
import math
import resource
import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.types import Receive, Scope, Send

from connectors.log import Offsets
from connectors.siblings import Number
from schemas.errors import FeedloomError
from serving.access.callers import CALLER, ORIGIN
from serving.access.tickets import PROOF_SEPARATOR, StreamTicket, Tickets
from serving.context import ReadContext
from serving.errors import TooManyRequests, Unauthorized, Unavailable
from serving.http.parameters import MinPosition, PathId, ViewerId
from serving.http.problems import explain
from serving.http.protocol import TRANSPORT
from serving.http.quick_route import QuickRoute
from serving.http.reading import Reader
from serving.http.responses import PROBLEMS, Documentation, Responses, json_response
from serving.metrics import Metric
from serving.reads.declaration import MAX_TOKEN_CHARACTERS

if TYPE_CHECKING:
    from serving.live.hub import Hub
    from serving.live.scans import Found
    from serving.live.stream import Stream
    from serving.live.subjects.subject import Subject

MEDIA_TYPE = "text/event-stream"
_HEADERS = {
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",  # Or nginx would hold events back.
    "Connection": "close",
}
_EVENTS: Responses = {200: {"content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}, **PROBLEMS}
# Streams leave this share of a process's descriptors to other requests.
_SPARE_DESCRIPTORS = 0.1
# A transport with less than this in its buffer does not make its writer wait.
_UNSENT_BYTES = 16 << 10
# How long a client has to take the end of its stream.
_ENDING_SECONDS = 0.5

_Start = Annotated[
    str | None,
    Query(
        max_length=MAX_TOKEN_CHARACTERS,
        description="A page's `newer_cursor`, or an event's `id`. Without one it starts now.",
    ),
]
_Ticket = Annotated[
    str | None,
    Query(max_length=MAX_TOKEN_CHARACTERS, description="In place of `Authorization`."),
]
_LAST_EVENT_ID = {
    "name": "Last-Event-ID",
    "in": "header",
    "description": "An event's `id`. It wins over `cursor`.",
    "schema": {"type": "string"},
}


class Streams:
    """Opens streams within their bounds. What serves them is loaded for the first."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._siblings = reader.service.backend.siblings
        self._by_viewer = Counter[str | None]()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False

    @cached_property
    def _hub(self) -> "Hub":
        from serving.live.hub import Hub

        self._loop = asyncio.get_running_loop()
        return Hub(self._reader.service, self._reader.admission.run)

    async def open(
        self, subject: "Subject", viewer_id: str | None, start: str | None, min_position: str | None
    ) -> Response:
        caller = CALLER.get()
        if caller.expires_at <= time.time():  # Requests have some leeway, but this would end now.
            raise Unauthorized("the token has expired")
        stream = self._hub.new_stream(subject, caller, caller.viewer(viewer_id), ORIGIN.get())
        try:
            self._count_in(stream)
            try:
                await self._begin(stream, start, min_position)
            except BaseException:
                self._count_out(stream)
                raise
        except FeedloomError as error:
            refusal = explain(error)
            if not caller.ticket_proof or "retry-after" not in refusal.headers:
                raise
            # `EventSource` never tries again after an error status.
            seconds, reason = int(refusal.headers["retry-after"]), " ".join(str(error).split())
            body = f"retry: {1_000 * seconds}\n: {reason}\n\n"
            return Response(body, headers=_HEADERS, media_type=MEDIA_TYPE)
        return _Connection(stream, self._hub, partial(self._count_out, stream))

    async def _begin(self, stream: "Stream", start: str | None, min_position: str | None) -> None:
        from serving.live.scans import first_scan

        hub, read = self._hub, stream.subject.read
        scan = partial(first_scan, stream.subject, stream.ids, start)

        def begin(context: ReadContext) -> tuple[Offsets, "Found"]:
            return context.routing.applied_by_authorities(), scan(context)

        applied, found = await self._reader(
            read, begin, stream.viewer_id, stream.viewer_id, min_position
        )
        self._require_open()
        hub.follow_from(applied)
        hub.lane_of(stream.subject).settle(stream, found, is_first=True)

    def _require_open(self) -> None:
        if self._is_closed:
            raise Unavailable("the server is stopping")

    def _count_in(self, stream: "Stream") -> None:
        settings, own = self._reader.service.settings.streams, self._siblings.own(Number.STREAMS)
        route = stream.subject.read.route
        refusal: FeedloomError | None = None
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if stream.viewer_id and self._by_viewer[stream.viewer_id] >= settings.max_per_account:
            detail = "the account has too many streams open (streams.max_per_account)"
            refusal = TooManyRequests(detail, retry_after_seconds=5)
        elif sum(self._siblings.cells(Number.STREAMS)) >= settings.max_per_server:
            detail = "the server has too many streams open (streams.max_per_server)"
            refusal = Unavailable(detail, retry_after_seconds=5)
        elif own >= (math.inf if descriptors < 0 else descriptors * (1 - _SPARE_DESCRIPTORS)):
            detail = f"the server may have only {descriptors:,} files open (ulimit -n)"
            refusal = Unavailable(detail, retry_after_seconds=5)
        if refusal is not None:
            self._reader.requests.count_error(route, refusal)
            raise refusal
        self._by_viewer[stream.viewer_id] += 1
        self._siblings.set_own(Number.STREAMS, own + 1)

    def _count_out(self, stream: "Stream") -> None:
        self._by_viewer[stream.viewer_id] -= 1
        if not self._by_viewer[stream.viewer_id]:
            del self._by_viewer[stream.viewer_id]
        self._siblings.set_own(Number.STREAMS, self._siblings.own(Number.STREAMS) - 1)

    def close(self) -> None:
        """From any thread. It ends them all, as the server would wait for them."""
        self._is_closed = True
        if self._loop is not None and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._hub.close)


class _Connection(Response):
    def __init__(self, stream: "Stream", hub: "Hub", on_close: Callable[[], None]) -> None:
        self.status_code, self.media_type, self.background = 200, MEDIA_TYPE, None
        self.init_headers(_HEADERS)
        self._stream, self._hub, self._on_close = stream, hub, on_close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        stream, transport = self._stream, scope.get(TRANSPORT)
        listening = asyncio.create_task(self._end_at_disconnect(receive))
        if transport is not None:
            stream.on_end = partial(
                asyncio.get_running_loop().call_later, _ENDING_SECONDS, transport.abort
            )
        body = {"type": "http.response.body", "more_body": True}
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while output := await stream.output():
                await send(body | {"body": output})
                del output
                if transport and transport.get_write_buffer_size() > _UNSENT_BYTES:
                    await send(body)  # It returns once the client has taken most of that.
                if stream.note_written():
                    self._hub.schedule(stream)
            # A transport that is closed waits for its client without end, and cannot be aborted.
            while transport and not transport.is_closing() and transport.get_write_buffer_size():
                await asyncio.sleep(_ENDING_SECONDS / 20)
            await send(body | {"more_body": False})
        finally:
            listening.cancel()
            self._hub.end(stream)
            self._on_close()

    async def _end_at_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._hub.end(self._stream)


def _start(request: Request, cursor: str | None) -> str | None:
    given = request.headers.get("last-event-id") or cursor or ""
    return given.partition(PROOF_SEPARATOR)[0] or None


def _home() -> "Subject":
    from serving.live.subjects.home import Home

    return Home()


def _notifications() -> "Subject":
    from serving.live.subjects.notifications import Notifications

    return Notifications()


def stream_routes(
    streams: Streams, reader: Reader, tickets: Tickets, docs: Documentation
) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["streams"], route_class=QuickRoute)
    events = partial(
        router.get,
        response_class=Response,
        responses=_EVENTS,
        openapi_extra={"parameters": [_LAST_EVENT_ID]},
    )
    for route in ("home_stream", "notifications_stream", "feed_stream"):
        reader.requests.add_route(route)
        for event in ("item", "remove", "gap"):
            reader.service.metrics.count(Metric.STREAM_EVENTS, route, event, amount=0)
        for kind in ("scan", "judge"):
            reader.service.metrics.count(Metric.STREAM_READS, route, kind, amount=0)

    def add_route_of_account(name: str, subject: Callable[[], "Subject"]) -> None:
        async def endpoint(
            request: Request,
            id: PathId,
            cursor: _Start = None,
            ticket: _Ticket = None,
            min_position: MinPosition = None,
        ) -> Response:
            return await streams.open(subject(), id, _start(request, cursor), min_position)

        about = f"The reader's {name} as Server-Sent Events: `item`, `remove` and `gap`."
        events(f"/users/{{id}}/{name}/stream", name=f"{name}_stream", description=about)(endpoint)

    add_route_of_account("home", _home)
    add_route_of_account("notifications", _notifications)

    @events("/feeds/{id}/stream")
    async def feed_stream(
        request: Request,
        id: PathId,
        viewer: ViewerId = None,
        cursor: _Start = None,
        ticket: _Ticket = None,
        min_position: MinPosition = None,
    ) -> Response:
        """A feed's new posts as Server-Sent Events: `item`, `remove` and `gap`."""
        from serving.live.subjects.feeds import FeedPosts

        return await streams.open(FeedPosts(id), viewer, _start(request, cursor), min_position)

    @router.post("/users/{id}/stream-tickets", responses=docs.returns(StreamTicket))
    async def stream_ticket(id: PathId) -> Response:
        """A ticket that opens the account's streams, for a browser's `EventSource`."""
        caller = CALLER.get()
        admit = partial(reader.service.admit_reader, caller, id, 1, "stream_ticket")
        await reader.admission.run("timelines", admit, on_loop=True)
        return json_response(tickets.issue(caller, id))

    return router
