"""The reads that streams make. Each is admitted as a request is, and only while it runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, Protocol, TypeVar

from connectors.log import Offsets
from serving.access.quotas import RequestClass
from serving.context import ReadContext
from serving.errors import Behind
from serving.freshness import polling
from serving.live.stream import Stream
from serving.reads.declaration import Read
from serving.service import Service
from serving.tokens import write_position

T = TypeVar("T")

# A projection that takes longer than this no longer holds up removals.
PATIENCE_SECONDS = 0.5


class Admit(Protocol):
    def __call__(
        self, request_class: RequestClass, work: Callable[[], T], *, on_loop: bool
    ) -> Awaitable[T]: ...


class StreamReads:
    def __init__(self, service: Service, admit: Admit) -> None:
        self.service = service
        self._admit = admit
        # Streams were told of all events up to here, and `posts` and `graph` have those.
        self.position: Offsets = {}

    async def run(
        self,
        like: Read[..., Any],
        read: Callable[[ReadContext], T],
        position: Offsets,
        needs: Collection[str] | None = None,
        stream: Stream | None = None,
    ) -> T:
        """In the class of that read, and by default with its needs. It may raise `Behind`."""
        service = self.service
        work = partial(
            service.read,
            read,
            stream.viewer_id if stream else None,
            write_position(service.backend.log.log_id, position) if position else None,
            like.needs_under(service.settings) if needs is None else needs,
            country=stream.caller.country if stream else None,
            origin=stream.origin if stream else "",
        )
        on_loop = like.runs_on_loop(like.request_class)
        give_up_at, pauses = time.monotonic() + PATIENCE_SECONDS, polling.pauses()
        while True:
            try:
                return await self._admit(like.request_class, work, on_loop=on_loop)
            except Behind:
                if time.monotonic() >= give_up_at:
                    raise
            await asyncio.sleep(next(pauses))
