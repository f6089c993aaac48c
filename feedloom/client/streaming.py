"""A stream of Server-Sent Events, through all its reconnections."""

import random
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import httpx2
import msgspec

from feedloom.client.transport import ApiError, Transport, finish

T = TypeVar("T")

# Two of the server's heartbeats, and some slack.
SILENCE_SECONDS = 65
_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.5, 30
# A connection that ends sooner, with no event, counts as a failure.
_STEADY_SECONDS = 10
_POLL_SECONDS = 0.1
_MAX_EVENT_BYTES = 16 * 1024 * 1024


class ItemEvent(msgspec.Struct, Generic[T], frozen=True):
    item: T


class RemoveEvent(msgspec.Struct, frozen=True):
    """What the stream or its page gave earlier is now deleted or hidden."""

    post_id: str | None
    notification_id: str | None = msgspec.field(default=None, name="id")


class GapEvent(msgspec.Struct, frozen=True):
    """Too much was missed, or something went meanwhile: read the first page again."""


class _Connection:
    def __init__(self, response: httpx2.Response, is_blocking: bool) -> None:
        self._response = response
        source = httpx2.EventSource(response, _MAX_EVENT_BYTES)
        self._events = iter(source) if is_blocking else aiter(source)

    async def next(self) -> httpx2.ServerSentEvent | None:
        """None once it has ended, broken or been silent for too long."""
        try:
            if isinstance(events := self._events, Iterator):
                return next(events, None)
            return await anext(events, None)
        except httpx2.SSEError as error:
            raise ApiError(200, f"not a stream of Feedloom's: {error}", {}) from None
        except httpx2.TransportError:
            return None

    def interrupt(self) -> None:
        """Ends another thread's or task's wait, which closing would not."""
        response = self._response
        if response.http_version == "HTTP/1.1" and not response.is_closed:  # It is not shared.
            with suppress(KeyError, OSError):
                own = response.extensions["network_stream"].get_extra_info("socket")
                with socket.fromfd(own.fileno(), own.family, own.type) as copy:
                    copy.shutdown(socket.SHUT_RDWR)

    async def close(self) -> None:
        if isinstance(self._events, AsyncIterator):
            await self._response.aclose()
        else:
            self._response.close()


class AsyncStream(Generic[T]):
    """Iterate over it for each event. It opens in `async with`, or else at the first."""

    def __init__(
        self,
        transport: Transport,
        kind: type[T],
        path: str,
        query: Callable[[], dict[str, Any]],
        cursor: str | None,
        silence_seconds: float,
    ) -> None:
        self._transport, self._kind, self._path, self._query = transport, kind, path, query
        self._silence_seconds = silence_seconds
        # Just past the last event that it gave. As `cursor`, it starts another stream there.
        self.cursor = cursor
        self._has_id = self._has_opened = self._is_waiting = self._is_closed = False
        self._connection: _Connection | None = None
        self._opened_at = 0.0
        self._pause = _FIRST_PAUSE_SECONDS

    async def __aenter__(self) -> Self:
        await self._advance(until_open=True)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ItemEvent[T] | RemoveEvent | GapEvent:
        if (event := await self._advance()) is None:
            raise StopAsyncIteration
        return event

    async def close(self) -> None:
        """Whoever iterates over it, on any thread or task, comes to its end."""
        self._is_closed = True
        if not self._is_waiting:
            await self._disconnect()
        elif (connection := self._connection) is not None:
            connection.interrupt()

    async def _advance(
        self, *, until_open: bool = False
    ) -> ItemEvent[T] | RemoveEvent | GapEvent | None:
        self._is_waiting, is_intact = True, False
        try:
            event = None
            while not self._is_closed and event is None:
                if until_open and self._connection is not None:
                    break
                event = await self._step()
            is_intact = True
            return event
        finally:
            self._is_waiting = False
            if self._is_closed or not is_intact:  # A cancelled read may have lost some bytes.
                await self._disconnect()

    async def _step(self) -> ItemEvent[T] | RemoveEvent | GapEvent | None:
        if self._connection is None:
            await self._connect()
        # After connecting, this is the block that has no event, and says where the stream starts.
        if (connection := self._connection) is None or self._is_closed:
            return None
        if (sent := await connection.next()) is None:
            await self._disconnect()
            if time.monotonic() - self._opened_at > _STEADY_SECONDS:
                self._pause = _FIRST_PAUSE_SECONDS
            await self._back_off()
            return None
        event = self._decoded(sent)
        if sent.id:
            self.cursor, self._has_id = sent.id, True
        if event is not None:
            self._pause = _FIRST_PAUSE_SECONDS
        return event

    async def _connect(self) -> None:
        """The first time, it gives up as any request does."""
        transport = replace(self._transport, retries=0) if self._has_opened else self._transport
        query, headers = self._query(), {"Accept": "text/event-stream"}
        if self.cursor is not None and self._has_id:
            headers["Last-Event-ID"] = self.cursor
        elif self.cursor is not None:
            query["cursor"] = self.cursor
        options = {"params": query, "headers": headers, "timeout": self._silence_seconds}
        try:
            response = await transport.request(
                httpx2.Response, "GET", self._path, is_streamed=True, **options
            )
        except ApiError as error:
            if not (self._has_opened and error.may_pass):
                raise
            await self._back_off(error.retry_after_seconds)
        else:
            self._connection = _Connection(response, transport.is_blocking)
            self._has_opened, self._opened_at = True, time.monotonic()

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.close()

    async def _back_off(self, asked_seconds: float = 0) -> None:
        left = min(asked_seconds, _MAX_PAUSE_SECONDS) + self._pause * random.uniform(0.5, 1)
        self._pause = min(2 * self._pause, _MAX_PAUSE_SECONDS)
        while left > 0 and not self._is_closed:
            await self._transport.sleep(min(left, _POLL_SECONDS))
            left -= _POLL_SECONDS

    def _decoded(
        self, sent: httpx2.ServerSentEvent
    ) -> ItemEvent[T] | RemoveEvent | GapEvent | None:
        """Events that a later server adds are ignored."""
        try:
            match sent.event:
                case "item":
                    return ItemEvent(msgspec.json.decode(sent.data, type=self._kind))
                case "remove":
                    return msgspec.json.decode(sent.data, type=RemoveEvent)
        except msgspec.DecodeError as error:
            raise ApiError(200, f"not an event of Feedloom's: {error}", {}) from None
        return GapEvent() if sent.event == "gap" else None


class Stream(Generic[T]):
    """An `AsyncStream` that blocks."""

    def __init__(self, stream: AsyncStream[T]) -> None:
        self._stream = stream

    @property
    def cursor(self) -> str | None:
        return self._stream.cursor

    def __enter__(self) -> Self:
        finish(self._stream.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ItemEvent[T] | RemoveEvent | GapEvent:
        if (event := finish(self._stream._advance())) is None:
            raise StopIteration
        return event

    def close(self) -> None:
        finish(self._stream.close())
