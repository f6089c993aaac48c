"""What every route that reads does: admit it, wait for its position, and count the outcome."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from serving.access.callers import CALLER, ORIGIN
from serving.access.quotas import READ_COSTS, RequestClass
from serving.context import ReadContext
from serving.errors import Behind, ProvesCostly, Unavailable
from serving.freshness import polling
from serving.http.admission import Admission
from serving.http.request_metrics import RequestMetrics
from serving.paging.pages import Page
from serving.reads.declaration import Read
from serving.service import Service

POSITION_WAIT_SECONDS = 5

ReadFunction = Callable[[ReadContext], object]


class ReadTracer(Protocol):
    def reading(self, route: str, read: ReadFunction) -> AbstractContextManager[ReadFunction]:
        """Yields the function to call in place of `read`."""


@dataclass(frozen=True)
class Reader:
    service: Service
    admission: Admission
    requests: RequestMetrics
    tracer: ReadTracer | None

    async def __call__(
        self,
        read: Read[..., Any],
        run: ReadFunction,
        viewer_id: str | None,
        key: str | None,
        min_position: str | None,
    ) -> Any:
        """Gives what `run` does, which is `read` bound to the request's arguments."""
        service, route, began_at = self.service, read.route, time.monotonic()
        if key is not None:
            self.requests.record_key(route, key)
        caller, needs, paid = CALLER.get(), read.needs_under(service.settings), 0
        origin = ORIGIN.get()
        if caller.subject is not None:
            run = partial(ReadContext.read_as_end_user, read=run)

        def work(run: ReadFunction, admitted_as: RequestClass) -> object:
            nonlocal paid
            cost = READ_COSTS[admitted_as]
            if not paid:  # Charged once, however often it polls for its position.
                service.admit_reader(caller, viewer_id, cost, route, key)
            elif cost > paid:
                service.charge(caller, cost - paid)
            paid = cost
            return service.read(
                run,
                caller.viewer(viewer_id),
                min_position,
                needs,
                country=caller.country,
                origin=origin,
                is_admitted_as_cheap=admitted_as != "costly",
            )

        try:
            with self.tracer.reading(route, run) if self.tracer else nullcontext(run) as traced:
                return await self._answer(read, partial(work, traced), began_at)
        except Exception as error:
            self.requests.count_error(route, error)
            raise

    async def _answer(
        self, read: Read[..., Any], work: Callable[[RequestClass], object], began_at: float
    ) -> object:
        """Waits for a position on the event loop, so that a waiting read holds no thread."""
        give_up_at, pauses = began_at + POSITION_WAIT_SECONDS, polling.pauses()
        request_class = read.request_class
        while True:
            on_loop = read.runs_on_loop(request_class)
            try:
                admitted = partial(work, request_class)
                result = await self.admission.run(request_class, admitted, on_loop=on_loop)
            except ProvesCostly:
                request_class = "costly"
                continue
            except Behind as behind:
                if time.monotonic() >= give_up_at:
                    raise Unavailable(f"{behind} in {POSITION_WAIT_SECONDS} s") from None
            else:
                self.requests.count_result(read.route, read.metrics, result)
                if isinstance(result, Page) and CALLER.get().subject is not None:
                    result.drop_diagnostics()
                self.requests.count_success(read.route, began_at)
                return result
            with self.admission.parking(request_class):
                await asyncio.sleep(next(pauses))
            # That wait was for freshness, which has objectives of its own.
            began_at = time.monotonic()
