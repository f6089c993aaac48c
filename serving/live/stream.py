"""One connection: what it has, what it is yet to be told of, and its events on the wire."""

import asyncio
import time
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

from msgspec import json

from serving.access.callers import Caller
from serving.access.tickets import PROOF_SEPARATOR
from serving.live.changes import Key
from serving.live.subjects.subject import MAX_MISSED, Item, Judged, Scanned, Subject, Verdict
from serving.live.watchlist import Watchlist
from serving.paging.seen import Seen, write_id
from serving.tokens import Cursors

T = TypeVar("T")
EventName = Literal["item", "remove", "gap"]

# How many of its client's items a connection can take back, and how many others it watches.
REMEMBERED = 500
# One write has at most so many items, and takes no more once it has so many bytes.
_WRITE_ITEMS = 100
_WRITE_BYTES = 128 << 10
_RETRY_MILLISECONDS = 1_000
# The state of an item that the client had before, until it is judged.
_RECALLED = object()


@dataclass(slots=True)
class Delivery:
    verdicts: dict[Item, Verdict]
    # Of those that are to be sent, oldest first.
    rendered: dict[Item, bytes]
    # The time up to which the log was applied.
    applied_until: int
    is_provisional: bool
    is_too_much: bool = False


class Stream:
    """Nothing is rendered for it until its last write has left, so it needs no queue."""

    seen: Seen

    def __init__(
        self,
        subject: Subject,
        caller: Caller,
        viewer_id: str | None,
        origin: str,
        ids: Cursors,
        watchlist: "Watchlist[Stream]",
    ) -> None:
        self.subject = subject
        self.caller = caller
        self.viewer_id = viewer_id
        self.origin = origin
        self.ids = ids
        self._watchlist = watchlist
        # What the client has, from this connection or before, each with its state. Oldest first.
        self.sent: dict[Item, Hashable] = {}
        self._passed: dict[Item, None] = {}
        # The keys of items that the client had before, and that no scan has found yet.
        self.unfound: Collection[int] = ()
        # To be judged.
        self.due: set[Item] = set()
        # It may lack items that are not due, so it is sent no new one before a scan.
        self.is_stale = False
        self.is_scanning = False
        # How often all that it holds was put in doubt.
        self.doubts = 0
        self.is_writable = True
        self.has_ended = False
        self.written_at = time.monotonic()
        self._output = b""
        self._waiter: asyncio.Future[None] | None = None
        self.on_end: Callable[[], object] = bool

    def propose(self, items: Iterable[Item]) -> None:
        self.due.update(items)
        if len(self.due) > 2 * REMEMBERED + 2 * MAX_MISSED:
            self.due &= self.sent.keys()
            self.is_stale = True

    def doubt_all(self) -> None:
        self.is_stale = True
        self.doubts += 1
        self.propose(self.sent)

    def recall(self, items: Iterable[Item]) -> None:
        """The client had these before this connection, and may still see them."""
        for item in items:
            if item not in self.sent:
                self._passed.pop(item, None)
                self._remember(self.sent, item, _RECALLED)
                self.due.add(item)

    def find_earlier(self, scanned: Scanned, *, is_first: bool) -> bool:
        """An id has only hashes, so a scan must tell which items the client has.

        Gives whether any of those is gone. It is not looked for among hidden ones, as whether it is
        still there would tell what has become of it.
        """
        unfound = set(self.seen.given if is_first else self.unfound)
        self.recall(scanned.pinned if is_first else ())
        # A read that judges may not see these yet, so they count as found once it does.
        key_of = self.subject.key_of
        own = {key: item for item in scanned.unapplied if (key := key_of(item)) in unfound}
        self.due.update(own.values())
        unfound -= own.keys()
        self.recall(item for item, mark in scanned.shown.items() if mark.key in unfound)
        unfound -= {mark.key for mark in scanned.shown.values()}
        is_whole = scanned.cut_at is None
        if unfound and is_first and is_whole:
            self.is_stale = True  # An index may only be behind, and a later scan waits for it.
            self.unfound = {*unfound, *own}
            return False
        self.unfound = tuple(own)
        for key in unfound:
            self.seen.discard(key)
        return bool(unfound) and is_whole

    def take_due(self) -> set[Item]:
        taken = self.due & self.sent.keys() if self.is_stale or self.is_scanning else self.due
        self.due = self.due - taken
        return taken

    def _lacks(self, item: Item, verdict: Verdict) -> bool:
        if verdict.mark is None:
            return False
        if (state := self.sent.get(item, _RECALLED)) is not _RECALLED:
            return state != verdict.state
        return self.seen.lacks(verdict.mark)

    def prepare(self, judged: Judged, applied_until: int) -> Delivery:
        """Part of a read, which may be repeated, so it changes nothing."""
        verdicts = judged.verdicts
        lacking = [item for item, verdict in verdicts.items() if self._lacks(item, verdict)]
        if len(lacking) > MAX_MISSED and len(lacking - self.sent.keys()) > MAX_MISSED:
            return Delivery(verdicts, {}, applied_until, judged.is_provisional, is_too_much=True)
        if len(lacking) > 1:
            lacking.sort(reverse=True)  # Items of one time too go in the reverse of a page's order.
            lacking.sort(key=lambda item: mark.at if (mark := verdicts[item].mark) else 0)
            del lacking[_WRITE_ITEMS:]
        rendered = dict(zip(lacking, judged.render(lacking), strict=True)) if lacking else {}
        return Delivery(verdicts, rendered, applied_until, judged.is_provisional)

    def deliver(self, delivery: Delivery) -> tuple[int, int]:
        """Gives how many items it sent and removed. What does not fit is due again."""
        verdicts, sent, removed = delivery.verdicts, 0, 0
        recalled: dict[Item, Collection[Key]] = {}
        for item, verdict in verdicts.items():
            if verdict.mark is None and item in self.sent:
                self._remove(item)
                removed += 1
            elif verdict.mark is not None and verdict.mark.key in self.unfound:
                self.unfound = set(self.unfound) - {verdict.mark.key}
                self.recall([item])
            if self._lacks(item, verdict):
                continue
            if self.sent.get(item) is _RECALLED:
                self.sent[item], recalled[item] = verdict.state, verdict.keys
                continue
            if item not in self.sent:
                self._remember(self._passed, item, None)
            self._watchlist.watch(self, item, verdict.keys)
        if recalled:
            self._watchlist.watch_packed(self, recalled)
        for item, data in delivery.rendered.items():
            if len(self._output) < _WRITE_BYTES and self._lacks(item, verdicts[item]):
                self._send(item, verdicts[item], data, delivery.applied_until)
                sent += 1
        if delivery.is_too_much:
            self.is_stale = True  # A scan then finds the gap.
        else:
            self.due.update(item for item in verdicts if self._lacks(item, verdicts[item]))
        return sent, removed

    def _send(self, item: Item, verdict: Verdict, data: bytes, applied_until: int) -> None:
        assert verdict.mark is not None
        self.sent.pop(item, None)
        self._passed.pop(item, None)
        self.seen.add(verdict.mark, applied_until)
        self._remember(self.sent, item, verdict.state)
        self._watchlist.watch(self, item, verdict.keys)
        self.write_event("item", data)

    def _remember(self, memory: dict[Item, T], item: Item, value: T) -> None:
        memory[item] = value
        if len(memory) > REMEMBERED:
            del memory[oldest := next(iter(memory))]
            self._watchlist.unwatch(self, oldest)

    def _remove(self, item: Item) -> None:
        del self.sent[item]
        self.seen.discard(self.subject.key_of(item))  # So that it is sent again if it comes back.
        self.write_event("remove", json.encode(self.subject.removal_of(item)))

    def remove_all(self) -> None:
        for item in list(self.sent):
            self._remove(item)
            self._watchlist.unwatch(self, item)

    def _id(self) -> bytes:
        proof = self.caller.ticket_proof
        return (write_id(self.ids, self.seen) + (PROOF_SEPARATOR + proof if proof else "")).encode()

    def write_start(self, *, with_id: bool) -> None:
        id_line = b"id: %b\n" % self._id() if with_id else b""
        self.write(b"retry: %d\n%b\n" % (_RETRY_MILLISECONDS, id_line))

    def write_event(self, name: EventName, data: bytes) -> None:
        self.write(b"event: %b\nid: %b\ndata: %b\n\n" % (name.encode(), self._id(), data))

    def write(self, data: bytes) -> None:
        self._output += data
        self.is_writable = False
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def output(self) -> bytes:
        """What to write next. Empty at its end."""
        if not self._output and not self.has_ended:
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        output, self._output, self.written_at = self._output, b"", time.monotonic()
        return output

    def note_written(self) -> bool:
        """Whether work has waited for that."""
        self.is_writable = not self._output
        return self.is_stale or bool(self.due)

    def end(self) -> None:
        self.has_ended = True
        self._watchlist.drop(self, [*self.sent, *self._passed])
        self._wake()
        self.on_end()
