"""What all of a client's calls share: its transport, and the positions of its latest writes."""

import time
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from feedloom.client.answers import Page, Receipt
from feedloom.client.paging import AsyncFeed
from feedloom.client.streaming import AsyncStream
from feedloom.client.transport import Transport

T = TypeVar("T")

# Twice the lag past which a server refuses to read at all.
_POSITION_SECONDS = 60
# The most that the API takes in `min_position`.
_MAX_POSITIONS = 16


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


class Session:
    def __init__(self, transport: Transport, read_your_writes: bool) -> None:
        self._transport = transport
        self._written: deque[tuple[float, str]] = deque(maxlen=_MAX_POSITIONS * read_your_writes)
        self._streams: WeakSet[AsyncStream[Any]] = WeakSet()

    async def _write(self, method: str, path: str, **options: Any) -> Receipt:
        receipt = await self._transport.request(Receipt, method, path, **options)
        self._written.append((time.monotonic(), receipt.position))
        return receipt

    def _query(self, parameters: dict[str, Any]) -> dict[str, Any]:
        since = time.monotonic() - _POSITION_SECONDS
        recent = {position for at, position in self._written.copy() if at > since}
        return given({"min_position": ",".join(recent) or None} | parameters)

    async def _read(self, kind: type[T], path: str, /, **parameters: Any) -> T:
        return await self._transport.request(kind, "GET", path, params=self._query(parameters))

    def _feed(self, kind: type[Page[T]], path: str, /, **parameters: Any) -> AsyncFeed[T]:
        read = partial(self._read, kind, path, **parameters)
        return AsyncFeed(lambda cursor, limit: read(cursor=cursor, limit=limit), self._transport)

    def _stream(
        self,
        kind: type[T],
        path: str,
        cursor: str | None,
        silence_seconds: float,
        **parameters: Any,
    ) -> AsyncStream[T]:
        query = partial(self._query, parameters)
        stream = AsyncStream(self._transport, kind, path, query, cursor, silence_seconds)
        self._streams.add(stream)
        return stream

    async def _close_streams(self) -> None:
        for stream in list(self._streams):
            await stream.close()
