"""`POST /v1/events`."""

import asyncio
import codecs
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from starlette.requests import ClientDisconnect

from schemas.events import PostDeleted, actor_of
from schemas.limits import MAX_REQUEST_BYTES
from schemas.validation import InvalidEvent, parse_json
from serving.errors import BadRequest, TooLarge, TooSlow, Unprocessable, UnsupportedMediaType
from serving.http.admission import Admission
from serving.http.responses import Documentation, json_response
from serving.monitoring.traffic import Traffic
from serving.publishing import Prepared, prepare
from serving.service import Service
from serving.tokens import read_position

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from serving.monitoring.tracing import Tracer

_MEDIA_TYPE = "application/x-ndjson"
_ACCEPTED_TYPES = (_MEDIA_TYPE, "application/jsonl", "application/ndjson", "application/json", "")
_MAX_REPORTED_ERRORS = 100
_SAMPLED_WRITERS = 64
BODY_SECONDS = 60


class Accepted(Struct):
    accepted: int
    position: str


async def _body(request: Request, take_room: Callable[[int], None]) -> bytes:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in _ACCEPTED_TYPES:
        raise UnsupportedMediaType(f"send one JSON event a line, as Content-Type: {_MEDIA_TYPE}")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnsupportedMediaType("send the body without a Content-Encoding")
    too_large = TooLarge(f"a request body is limited to {MAX_REQUEST_BYTES >> 20} MiB")
    with suppress(ValueError):  # The header only makes the refusal quicker.
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                if len(body) + len(chunk) > MAX_REQUEST_BYTES:
                    raise too_large
                take_room(len(chunk))
                body += chunk
    except TimeoutError:
        raise TooSlow(f"a request body must arrive within {BODY_SECONDS} s") from None
    except ClientDisconnect:
        raise BadRequest("the connection closed before the body's end") from None
    return bytes(body)


def _parse(service: Service, body: bytes) -> list[Prepared]:
    batch: list[Prepared] = []
    errors: list[dict[str, object]] = []
    causes: list[str] = []
    for number, line in enumerate(BytesIO(body.removeprefix(codecs.BOM_UTF8)), 1):
        if line.isspace():
            continue
        try:
            batch.append(prepare(service.backend.codec, parse_json(line.rstrip(b"\r\n"))))
        except InvalidEvent as error:
            causes.append(f"line {number}: {error}")
            errors += [
                {"line": number, "field": it.field, "detail": it.message} for it in error.problems
            ]
            if len(errors) >= _MAX_REPORTED_ERRORS:
                break
    if errors:
        more = " (more under `errors`)" if len(causes) > 1 else ""
        raise Unprocessable(f"nothing was written; {causes[0]}{more}", errors=errors)
    return batch


def event_routes(
    service: Service,
    admission: Admission,
    traffic: Traffic,
    tracer: "Tracer | None",
    docs: Documentation,
) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["writes"])
    lines = {"required": True, "content": {_MEDIA_TYPE: {"schema": {"type": "string"}}}}

    tally = traffic.routes["publish"]

    def accept(body: bytes, span: "Span | None") -> tuple[Accepted, list[str]]:
        """Also gives a sample of who wrote."""
        batch = _parse(service, body)
        position = service.publish(batch)
        service.counters.add("published", count=len(batch))
        offsets = partial(read_position, service.backend.log.log_id, position)
        if any(isinstance(it.event, PostDeleted) for it in batch):
            traffic.deletes.add(offsets())
        if tracer is not None and span is not None:
            tracer.published(span, batch, offsets())
        sample = batch[:: len(batch) // _SAMPLED_WRITERS + 1]
        return Accepted(len(batch), position), [actor_of(it.event) for it in sample]

    async def publish(request: Request, span: "Span | None") -> Response:
        with admission.room_for_body() as take_room:
            with admission.parking("writes"):
                body = await _body(request, take_room)
            began_at = time.monotonic()
            accepted, writers = await admission.run("writes", partial(accept, body, span))
        tally.keys.extend((began_at, it) for it in writers)
        tally.succeeded(began_at)
        return json_response(accepted)

    @router.post("/events", responses=docs.returns(Accepted), openapi_extra={"requestBody": lines})
    async def post_events(request: Request) -> Response:
        """Appends one JSON event a line, all or nothing, and answers once they are durable."""
        try:
            with nullcontext() if tracer is None else tracer.publishing() as span:
                return await publish(request, span)
        except Exception as error:
            tally.raised(error)
            raise

    return router
