"""Uvicorn's HTTP protocol, with a bound on a request's head and one write for a response."""

import asyncio
from typing import cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from schemas.limits import MAX_HEAD_BYTES
from serving.http.problems import problem

# The key of the connection's transport in a request's scope.
TRANSPORT = "feedloom.transport"


class _JoinedWrites:
    """Uvicorn writes a response's head by itself, which would wake the client twice."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._head: bytes | None = None
        self._has_begun = False
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._has_begun:
            self._head, self._has_begun = data, True
            self._loop.call_soon(self._flush)  # A stream's first part may be long in coming.
        else:
            head, self._head = self._head or b"", None
            self._transport.write(head + data)

    def _flush(self) -> None:
        if self._head is not None and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self._flush()
        self._transport.close()


class HttpProtocol(HttpToolsProtocol):
    """Uvicorn's own would hold any amount of a request's line and headers."""

    # Since the last end of headers or piece of a body, so that trailers are bounded too.
    _held = 0

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if not (bytes_left := MAX_HEAD_BYTES - self._held):
                self._refuse()
                return
            piece, data = data[:bytes_left], data[bytes_left:]
            self._held += len(piece)
            super().data_received(piece)

    def on_headers_complete(self) -> None:
        self._held = 0
        cast(dict[str, object], self.scope)[TRANSPORT] = self.transport
        super().on_headers_complete()
        if self.cycle is not None and self.cycle.transport is self.transport:
            self.cycle.transport = cast(asyncio.Transport, _JoinedWrites(self.transport, self.loop))

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def _refuse(self) -> None:
        detail = f"a request's address and headers are limited to {MAX_HEAD_BYTES >> 10} KiB"
        answer = problem(431, detail, headers={"Connection": "close"})
        headers = b"".join(b"%s: %s\r\n" % header for header in answer.raw_headers)
        self.transport.write(STATUS_LINE[431] + headers + b"\r\n" + answer.body)
        self.transport.close()
