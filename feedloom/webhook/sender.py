"""Sends the webhook while it holds the lease, and otherwise stands by."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from connectors.greenlets import run_on_loop
from connectors.log import LogReader, Offsets, Share, covers, highest
from feedloom.log_format import describe_error
from feedloom.webhook.acts import acts_in, addressed, without_history
from feedloom.webhook.backlog import Backlog, Fresh
from feedloom.webhook.checkpoint import Act, Checkpoint
from feedloom.webhook.endpoint import Endpoint
from feedloom.webhook.follow_requests import queued_requests
from feedloom.webhook.lease import LEASE_SECONDS, Lease, TakenOver
from feedloom.webhook.messages import body_of
from feedloom.webhook.settings import WebhookSettings
from flows.notifications.origins import PROMPT
from flows.state.lru_cache import BoundedCache
from schemas import times
from schemas.errors import FeedloomError
from serving.context import ReadContext
from serving.errors import Behind
from serving.reads.notifications import NOTIFICATIONS
from serving.service import Service
from serving.tokens import write_position

T = TypeVar("T")

TICK_SECONDS = 0.25
# The checkpoint is saved at most every so many ticks, as each server then reads it again.
_TICKS_PER_SAVE = 4
_BEHIND_SECONDS = 0.02
_STOP_SECONDS = 3
_READ_RECORDS, _READ_BYTES = 2_048, 8 * 1024 * 1024
_MAX_FRESH = 20_000
_MAX_EARLY = 1_000
_ADDRESSED_AT_ONCE = 1_000
_SEEN_BYTES = 16 * 1024 * 1024

logger = logging.getLogger(__name__)


async def send_webhook(
    service: Service, settings: WebhookSettings, stopping: threading.Event
) -> None:
    lease = Lease(service.backend)
    with ThreadPoolExecutor(thread_name_prefix="webhook") as threads:
        async with aclosing(Endpoint(settings)) as endpoint:
            sender = partial(_Sender, service, settings, lease, endpoint, threads)
            while not stopping.is_set():
                checkpoint = None
                with suppress(FeedloomError):  # `status` shows that nobody reports.
                    checkpoint = await asyncio.to_thread(lease.take)
                if checkpoint is None:
                    await asyncio.to_thread(stopping.wait, TICK_SECONDS * _TICKS_PER_SAVE)
                else:
                    await sender(checkpoint).run(stopping)


class _Sender:
    """Lives from taking the lease to losing it. All its state is changed on the event loop."""

    def __init__(
        self,
        service: Service,
        settings: WebhookSettings,
        lease: Lease,
        endpoint: Endpoint,
        threads: Executor,
        checkpoint: Checkpoint,
    ) -> None:
        self._service, self._backend = service, service.backend
        self._lease, self._endpoint, self._threads = lease, endpoint, threads
        self._saved = self._state = checkpoint
        self._read_to = checkpoint.offsets
        self._reader: LogReader | None = None
        self._backlog = Backlog(checkpoint.delivered, checkpoint.failed, checkpoint.dropped)
        # Acts that came before their posts. The oldest make way.
        self._early: deque[Act] = deque(maxlen=_MAX_EARLY)
        # A prompt repeat of an event looks just like the first.
        self._seen: BoundedCache[tuple[str, int], bool] = BoundedCache(_SEEN_BYTES)
        # Rows of the store's queue that are in the backlog, and leave once that is saved.
        self._request_rows: set[int] = set()
        self._requests: set[asyncio.Task[None]] = set()
        self._is_ending = False
        self._paused_until = 0.0
        self._give_up_after = round(settings.give_up_seconds * times.SECOND)
        self._history = round(settings.history_seconds * times.SECOND)
        self._hold(checkpoint.unsent)

    async def run(self, stopping: threading.Event) -> None:
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._repeat(self._read_log, 0))
                self._tasks.create_task(self._repeat(self._read_requests, TICK_SECONDS))
                self._tasks.create_task(self._repeat(self._retry_early, 2 * TICK_SECONDS))
                self._tasks.create_task(self._repeat(self._save, TICK_SECONDS * _TICKS_PER_SAVE))
                while not (stopping.is_set() or self._is_ending):
                    self._backlog.drop_before(times.now() - self._give_up_after)
                    self._start_due()
                    await asyncio.sleep(TICK_SECONDS)
                await self._end()
        finally:
            self._close_reader()
        with suppress(FeedloomError):
            await self._save(is_last=True)

    async def _end(self) -> None:
        self._is_ending = True
        if self._requests:
            await asyncio.wait(self._requests, timeout=_STOP_SECONDS)
        for request in self._requests:
            request.cancel()

    async def _repeat(self, step: Callable[[], Awaitable[None]], pause_seconds: float) -> None:
        while not self._is_ending:
            try:
                await step()
            except TakenOver:
                self._is_ending = True
            except FeedloomError as error:
                self._note(str(error))
                await asyncio.sleep(TICK_SECONDS)
            await asyncio.sleep(pause_seconds)

    def _note(self, cause: str) -> None:
        if self._is_ending:
            return
        state, now = self._state, times.now()
        if now - (state.last_error_at or 0) > 60 * times.SECOND:  # Once for a run of them.
            logger.warning("the webhook failed, and is tried again: %s", cause)
        self._state = replace(state, last_error=cause, last_error_at=now)

    async def _ask(self, read: Callable[[ReadContext], T], viewer_id: str | None, at: Offsets) -> T:
        """Once the projections have the log up to those offsets."""
        needs, position, began_at = NOTIFICATIONS.needs, None, time.monotonic()

        def read_if_current(context: ReadContext) -> T:
            if not all(covers(context.routing.of(name).applied, at) for name in needs):
                raise Behind("a projection is behind")
            return read(context)

        while True:
            try:
                ask = partial(self._service.read, read_if_current, viewer_id, position, needs)
                return await run_on_loop(ask, self._threads)
            except Behind as behind:
                if self._is_ending:
                    raise
                # It finds a replica that has them, but costs each read a routing of its own.
                position = write_position(self._backend.log.log_id, at)
                if (waited := time.monotonic() - began_at) > LEASE_SECONDS:
                    self._note(f"it waits for projections: {behind}")
                await asyncio.sleep(min(_BEHIND_SECONDS + waited / 4, TICK_SECONDS))

    async def _addressed(self, acts: Sequence[Act], at: Offsets) -> list[list[Act]]:
        found = []
        for start in range(0, len(acts), _ADDRESSED_AT_ONCE):
            part = acts[start : start + _ADDRESSED_AT_ONCE]
            found += await self._ask(partial(addressed, acts=part), None, at)
        return found

    def _is_new(self, act: Act) -> bool:
        was_seen = self._seen.get(key := (act.id, act.at))
        self._seen.put(key, True, 0)
        return not was_seen

    def _hold(self, acts: Sequence[Act]) -> None:
        for act in acts:
            if not act.recipient:
                self._early.append(act)
            elif self._is_new(act):
                self._backlog.hold(act, 0)

    def _next_acts(self) -> tuple[list[Fresh], Offsets]:
        log, reached = self._backend.log, self._read_to
        if self._reader is None:
            self._reader = log.reader(highest([reached, log.earliest()]), Share())
        batches = self._reader.read(_READ_RECORDS, _READ_BYTES, TICK_SECONDS)
        bounds = self._state.since, max(self._history, self._give_up_after)
        found = [
            Fresh(act, batch.partition, offset)
            for batch in batches
            for offset, act in acts_in(batch, self._backend.codec, *bounds)
        ]
        found = without_history(found, self._history, self._backend)
        return found, reached | {batch.partition: batch.next_offset for batch in batches}

    async def _read_log(self) -> None:
        if len(self._backlog.fresh) >= _MAX_FRESH:
            return await asyncio.sleep(TICK_SECONDS)
        try:
            found, reached = await asyncio.to_thread(self._next_acts)
            made = await self._addressed([fresh.act for fresh in found], reached)
        except FeedloomError:
            await asyncio.to_thread(self._close_reader)  # The next one reads all this again.
            raise
        for fresh, acts in zip(found, made, strict=True):
            for act in acts:
                if not act.recipient:
                    self._early.append(act)
                elif self._is_new(act):
                    self._backlog.fresh.append(fresh._replace(act=act))
        self._read_to = reached
        self._backlog.drop_before(times.now() - self._give_up_after)
        return self._start_due()

    def _close_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()

    async def _retry_early(self) -> None:
        early, oldest, at = list(self._early), times.now() - self._history, self._read_to
        # After an outage its post may have come in time, and not yet be applied.
        if overdue := {act for act in early if act.appended_at <= oldest}:
            at = await asyncio.to_thread(self._backend.log.head)
        made = dict(zip(early, await self._addressed(early, at), strict=True))
        acts = [each for act in self._early for each in made.get(act, [act])]
        self._early.clear()
        self._hold([act for act in acts if act not in overdue])

    async def _read_requests(self) -> None:
        if (store := self._backend.canonical) is None or self._backlog.is_full:
            return
        for row, act in (await asyncio.to_thread(queued_requests, store)).items():
            self._request_rows.add(row)
            if act.at >= self._state.since - PROMPT:
                self._hold([act])
        self._start_due()

    def _start_due(self) -> None:
        now = time.monotonic()
        if self._lease.is_held and not self._is_ending and now >= self._paused_until:
            for act in self._backlog.due(now):
                self._requests.add(request := self._tasks.create_task(self._send(act)))
                request.add_done_callback(self._requests.discard)

    async def _send(self, act: Act) -> None:
        try:
            body = await self._ask(partial(body_of, act), act.recipient, self._read_to)
            if not self._lease.is_held:
                raise TakenOver("the sender's lease ran out")
        except FeedloomError as error:
            self._note(str(error))
            self._paused_until = time.monotonic() + TICK_SECONDS
            return self._backlog.put_back(act, time.monotonic())
        except Exception as error:  # A restart would meet the same message, and send no other.
            self._note(f"a notification cannot be read: {describe_error(error)}")
            return self._backlog.fail(act, time.monotonic())
        if body is None:
            self._backlog.settle(act, time.monotonic(), is_delivered=False)
        elif (failure := await self._endpoint.post(act.id, body)) is None:
            self._backlog.settle(act, time.monotonic(), is_delivered=True)
        else:
            self._backlog.fail(act, time.monotonic(), failure.wait_seconds)
            self._note(failure.cause)
        return self._start_due()

    async def _save(self, *, is_last: bool = False) -> None:
        backlog, rows = self._backlog, list(self._request_rows)
        checkpoint = replace(
            self._state,
            offsets=self._read_to | backlog.first_offsets(),
            unsent=(*backlog.unsent(), *self._early),
            delivered=backlog.delivered,
            failed=backlog.failed,
            dropped=backlog.dropped,
        )
        if checkpoint.dropped > self._saved.dropped:
            count = checkpoint.dropped - self._saved.dropped
            logger.warning("the webhook gave up on %d notifications", count)
        if is_last or checkpoint != self._saved or self._lease.age_seconds > LEASE_SECONDS / 5:
            await asyncio.to_thread(self._lease.save, checkpoint, is_last=is_last)
            self._saved = checkpoint
        if rows and (store := self._backend.canonical) is not None:
            await asyncio.to_thread(store.replication_queues.remove, rows)
            self._request_rows.difference_update(rows)
