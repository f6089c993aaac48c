"""Does the reads of one kind of stream, so that a lagging projection holds up no other kind."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from connectors.log import Offsets, covers, lowest
from schemas.errors import FeedloomError
from serving.context import ReadContext
from serving.errors import Behind, RequestError, is_client_error
from serving.live.changes import Key
from serving.live.reads import StreamReads
from serving.live.scans import Found, scan_from
from serving.live.stream import Delivery, Stream
from serving.live.subjects.subject import MAX_MISSED, Interests, Item, Subject
from serving.metrics import Metric

T = TypeVar("T")
Due = dict[Stream, set[Item]]

# One read judges this much, which keeps the event loop from other requests for some milliseconds.
_BATCH_STREAMS = 64
_BATCH_ITEMS = 1_000
_SCANS_AT_ONCE = 2
_RETRY_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Lane:
    def __init__(
        self,
        kind: type[Subject],
        reads: StreamReads,
        register: Callable[[Stream, Interests], bool],
        end: Callable[[Stream], None],
    ) -> None:
        """`register` says whether the stream's interests have changed."""
        self._kind, self._reads, self._register, self._end = kind, reads, register, end
        self._count = reads.service.metrics.count
        self._to_judge, self._to_scan = _Queue(), _Queue()
        # While a read judges, what has changed since it began.
        self._touched: set[Key] | None = None
        self.tasks = [
            asyncio.create_task(self._work(self._to_judge, self._judge_all)),
            asyncio.create_task(self._work(self._to_scan, self._scan_all)),
        ]

    def schedule(self, stream: Stream) -> None:
        """Call it whenever the stream may have work. One that cannot be written to waits."""
        if stream.is_writable and not stream.has_ended:
            if stream.is_stale:
                self._to_scan.add(stream)
            if stream.due:
                self._to_judge.add(stream)

    def note_changes(self, keys: set[Key]) -> None:
        if self._touched is not None:
            self._touched |= keys

    async def _work(self, queue: "_Queue", do: Callable[[list[Stream]], Awaitable[None]]) -> None:
        while True:
            streams = await queue.take()
            try:
                await do([stream for stream in streams if not stream.has_ended])
            except FeedloomError:  # A shard is away, or the server is overloaded.
                await asyncio.sleep(_RETRY_SECONDS)
                for stream in streams:
                    self.schedule(stream)
            except Exception:
                logger.exception("streams of %s failed, and are ended", self._kind.read.route)
                for stream in streams:
                    self._end(stream)

    async def _judge_all(self, streams: list[Stream]) -> None:
        position = self._reads.position
        writable = (stream for stream in streams if stream.is_writable)
        due = {stream: items for stream in writable if (items := stream.take_due())}
        try:
            for batch in list(_batches(due)):
                while not await self._judge_in_time(batch, position):
                    await self._remove_meanwhile(due)
                for stream in batch:
                    del due[stream]
        finally:
            for stream, items in due.items():
                stream.propose(items)

    async def _judge_in_time(self, batch: Due, position: Offsets) -> bool:
        with suppress(Behind):
            await self._judge(batch, self._reachable(position))
            return True
        return False

    def _reachable(self, position: Offsets) -> Offsets:
        """A log that has lost its tail may never come there again."""
        return lowest([position, self._reads.position])

    async def _remove_meanwhile(self, due: Due) -> None:
        """What is hidden needs no index. The items stay due, as the index may change them too."""
        waiting = {stream: stream.due for stream in self._to_judge.streams}
        doubted = {
            stream: items
            for stream in {*due, *waiting}
            if stream.is_writable
            and (items := stream.sent.keys() & {*due.get(stream, ()), *waiting.get(stream, ())})
        }
        for batch in _batches(doubted):
            await self._judge(batch, {})

    async def _judge(self, batch: Due, position: Offsets) -> None:
        kind, route = self._kind, self._kind.read.route
        self._touched = touched = set[Key]()
        doubts = {stream: stream.doubts for stream in batch}
        try:
            judge = partial(self._deliveries, batch)
            outcomes = await self._reads.run(kind.read, judge, position, kind.judge_needs)
        finally:
            self._touched = None
        self._count(Metric.STREAM_READS, route, "judge", amount=len(batch))
        sent = removed = 0
        now = time.time()
        for stream, outcome in outcomes.items():
            if stream.caller.expires_at <= now:
                self._end(stream)
            if stream.has_ended:
                continue
            if isinstance(outcome, RequestError):
                self._refuse(stream, outcome, batch[stream])
                continue
            counts = stream.deliver(outcome)
            sent, removed = sent + counts[0], removed + counts[1]
            if outcome.is_provisional:
                self._retry(stream, batch[stream])
            # Its new items were not yet watched when these changes came.
            if stream.doubts != doubts[stream]:
                stream.propose(outcome.verdicts)
            elif touched:
                stream.propose(
                    item
                    for item, verdict in outcome.verdicts.items()
                    if item in touched or not touched.isdisjoint(verdict.keys)
                )
            self.schedule(stream)
        self._count(Metric.STREAM_EVENTS, route, "item", amount=sent)
        self._count(Metric.STREAM_EVENTS, route, "remove", amount=removed)

    def _deliveries(self, batch: Due, shared: ReadContext) -> dict[Stream, Delivery | RequestError]:
        contexts = {
            stream: shared.for_viewer(stream.viewer_id, stream.caller.country, stream.origin)
            for stream in batch
        }
        wanted = {contexts[stream]: items for stream, items in batch.items()}
        common, applied_until = self._kind.load_batch(shared, wanted), shared.applied_until()

        def prepare(stream: Stream, context: ReadContext) -> Delivery:
            return stream.prepare(
                stream.subject.judge(context, batch[stream], common), applied_until
            )

        outcomes: dict[Stream, Delivery | RequestError] = {}
        for stream, context in contexts.items():
            try:
                outcomes[stream] = _as_caller(stream, partial(prepare, stream), context)
            except RequestError as error:
                outcomes[stream] = error
        return outcomes

    def _refuse(self, stream: Stream, error: FeedloomError, items: Collection[Item] = ()) -> None:
        """If its page would be refused, it ends. Other trouble may pass, and holds up no other."""
        if is_client_error(error):
            stream.remove_all()
            self._end(stream)
        else:
            stream.is_stale = True  # Or later items could make history of these meanwhile.
            self._retry(stream, items)

    def _retry(self, stream: Stream, items: Collection[Item]) -> None:
        def propose() -> None:
            stream.propose(items)
            self.schedule(stream)

        asyncio.get_running_loop().call_later(_RETRY_SECONDS, propose)

    async def _scan_all(self, streams: list[Stream]) -> None:
        position = self._reads.position
        # From here on, a change that a scan at that position would miss makes it stale again.
        for stream in (streams := [stream for stream in streams if stream.is_stale]):
            stream.is_stale, stream.is_scanning = False, True

        async def scan_each(remaining: Iterator[Stream]) -> None:
            for stream in remaining:
                try:
                    await self._rescan(stream, position)
                except FeedloomError as error:
                    stream.is_stale, stream.is_scanning = True, False
                    self._refuse(stream, error)

        remaining = iter(streams)
        await asyncio.gather(*(scan_each(remaining) for _ in range(_SCANS_AT_ONCE)))

    async def _rescan(self, stream: Stream, position: Offsets) -> None:
        while not stream.has_ended:
            scan = partial(_as_caller, stream, partial(scan_from, stream.subject, stream.seen))
            with suppress(Behind):
                found = await self._reads.run(
                    self._kind.read, scan, self._reachable(position), stream=stream
                )
                self.settle(stream, found)
                return

    def settle(self, stream: Stream, found: Found, *, is_first: bool = False) -> None:
        """Takes what a scan has found."""
        scanned, seen, missed, applied, is_gap = found
        if stream.has_ended:
            return
        route = self._kind.read.route
        self._count(Metric.STREAM_READS, route, "scan")
        is_new = is_first or is_gap
        stream.seen, stream.is_scanning = seen, False
        if scanned.seen is None:
            is_gap |= stream.find_earlier(scanned, is_first=is_new)
            if scanned.cut_at is not None:
                seen.raise_floor(scanned.cut_at)
        if is_first:  # A client that loses the `gap` must not be left with the id that follows it.
            stream.write_start(with_id=not is_gap)
        if is_gap:
            stream.write_event("gap", b"{}")
            self._count(Metric.STREAM_EVENTS, route, "gap")
        watched = [item for item in scanned.watched if item not in stream.sent]
        stream.due.update(missed, watched[:MAX_MISSED])
        # What was handed out under its earlier interests, and the index lacked, has passed it by.
        if self._register(stream, scanned.interests) and not covers(applied, self._reads.position):
            stream.doubt_all()
        self.schedule(stream)


class _Queue:
    def __init__(self) -> None:
        self.streams: dict[Stream, None] = {}
        self._has_any = asyncio.Event()

    def add(self, stream: Stream) -> None:
        self.streams[stream] = None
        self._has_any.set()

    async def take(self) -> list[Stream]:
        await self._has_any.wait()
        self._has_any.clear()
        taken, self.streams = self.streams, {}
        return list(taken)


def _as_caller(stream: Stream, read: Callable[[ReadContext], T], context: ReadContext) -> T:
    return read(context) if stream.caller.subject is None else context.read_as_end_user(read)


def _batches(due: Due) -> Iterator[Due]:
    batch: Due = {}
    size = 0
    for stream, items in due.items():
        batch[stream], size = items, size + len(items)
        if len(batch) == _BATCH_STREAMS or size >= _BATCH_ITEMS:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
