"""The route that streams an account's events."""

from collections.abc import Iterator
from functools import partial

from fastapi import Response
from fastapi.responses import StreamingResponse

from flows.registry import AUTHORITIES
from schemas.validation import to_json_line
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.listings.export import exported
from serving.reads.declaration import Read
from serving.reads.list_access import require_owners
from serving.service import Service

_NDJSON = "application/x-ndjson"
_SOURCES = (*AUTHORITIES, "author", "counters")


def export_read(service: Service) -> Read[[], Response]:
    def lines(account_id: str) -> Iterator[bytes]:
        """A step that fails breaks the connection, so a part is never taken for the whole."""
        for events in filter(None, exported(partial(service.read, viewer_id=account_id))):
            yield b"".join(map(to_json_line, events))

    def export_account(context: ReadContext) -> Response:
        """All that an account has made, one event a line, which `feedloom ingest` reads."""
        account_id = context.reader_id()
        require_owners(context)
        for name in _SOURCES:
            if not (progress := context.routing.of(name)).is_alive:
                raise Unavailable(f"{name} is {progress.state}, and an export needs it")
            if context.routing.is_partial(name):
                raise Unavailable(f"{name} was rebuilt without its history, which an export needs")
        headers = {"Cache-Control": "no-store"}
        return StreamingResponse(lines(account_id), headers=headers, media_type=_NDJSON)

    return Read(
        export_account,
        "/users/{id}/export",
        route="export",
        needs=_SOURCES,
        viewer="path",
        request_class="costly",
        media_type=_NDJSON,
    )
