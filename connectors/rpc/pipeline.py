"""One connection that carries the requests of all of an event loop's reads, in order.

A request goes out at once if the peer is idle. Otherwise it waits for the replies that are due,
and goes with all that have gathered meanwhile: under load, many share one write and one wake-up.
"""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from math import inf

from connectors.greenlets import wait_on_loop
from connectors.rpc.connection import Connection, framed

_LEAST_WAIT_SECONDS = 0.001


@dataclass(eq=False, slots=True)
class PipelinedRequest:
    pipeline: "Pipeline"
    deadline: float
    outcome: bytes | OSError | None = None
    is_abandoned: bool = False
    waiter: "asyncio.Future[None] | None" = None

    def reply(self) -> bytes:
        if self.outcome is None:
            wait_on_loop(self._settled)
        if isinstance(self.outcome, bytes):
            return self.outcome
        raise self.outcome or TimeoutError("timed out")

    def abandon(self) -> None:
        self.is_abandoned = True

    def _settled(self) -> "asyncio.Future[None]":
        self.waiter = self.pipeline.loop.create_future()
        self.deadline = max(self.deadline, time.monotonic() + _LEAST_WAIT_SECONDS)
        self.pipeline.watch()
        self.pipeline.check_at(self.deadline)
        return self.waiter

    def settle(self, outcome: bytes | OSError) -> None:
        self.outcome = outcome
        if self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(None)


class Pipeline:
    """A greenlet may call only `send`, which leaves the loop alone. The rest is for the loop."""

    def __init__(self, connection: Connection, loop: asyncio.AbstractEventLoop) -> None:
        self.connection = connection
        self.loop = loop
        # False once it takes no new requests.
        self.is_open = True
        self._descriptor = connection.fileno()
        self._unanswered: deque[PipelinedRequest] = deque()
        # The last of those, which wait for the replies to the others.
        self._gathered: list[bytes] = []
        self._unwritten = bytearray()
        self._is_watched = self._is_closed = False
        # One timer serves all requests, as one for each would cost more than its write.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf

    def send(self, frame: bytes, deadline: float) -> PipelinedRequest:
        request = PipelinedRequest(self, deadline)
        self._unanswered.append(request)
        self._gathered.append(framed(frame))
        if len(self._unanswered) == 1:
            self._release()
        return request

    def _release(self) -> None:
        self._unwritten += b"".join(self._gathered)
        self._gathered.clear()
        self._write()

    def _write(self) -> None:
        try:
            del self._unwritten[: self.connection.write_some(self._unwritten)]
        except OSError:  # Reading then fails too, and tells everyone.
            self._unwritten.clear()
            self.connection.interrupt()

    def watch(self) -> None:
        """Has the loop read replies, and write whatever the socket had no room for."""
        if not self._is_watched:
            self._is_watched = True
            self.loop.add_reader(self._descriptor, self.read)
        if self._unwritten:
            self.loop.add_writer(self._descriptor, self._write_rest)

    def check_at(self, deadline: float) -> None:
        if deadline < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            seconds = max(deadline - time.monotonic(), _LEAST_WAIT_SECONDS)
            self._timer, self._timer_at = self.loop.call_later(seconds, self._check), deadline

    def _check(self) -> None:
        """Gives up on the requests that are awaited past their deadlines."""
        self._timer, self._timer_at, now = None, inf, time.monotonic()
        self.read()  # A busy loop may see its timer before the reply.
        awaited = [each for each in self._unanswered if each.waiter and not each.waiter.done()]
        for request in awaited:
            if request.deadline > now:
                self.check_at(request.deadline)
            else:
                request.settle(TimeoutError("timed out"))
                request.abandon()
                self.is_open = False
        if not self.is_open:
            self.retire()

    def _write_rest(self) -> None:
        self._write()
        if not self._unwritten:
            self.loop.remove_writer(self._descriptor)

    def read(self) -> None:
        unanswered, connection = self._unanswered, self.connection
        try:
            while connection.read_some():
                while (frame := connection.next_arrived()) is not None:
                    if not unanswered:
                        raise ConnectionError("the peer sent a reply to no request")
                    unanswered.popleft().settle(frame)
                if len(unanswered) == len(self._gathered):
                    if unanswered:
                        self._release()
                        self.watch()
                    break
        except OSError as error:
            self._close(error)
        if not self.is_open:
            self.retire()

    def retire(self) -> None:
        """It closes once nobody waits for it. A request that timed out may never be answered."""
        self.is_open = False
        if all(request.is_abandoned for request in self._unanswered):
            self._close(TimeoutError("timed out"))

    def _close(self, cause: OSError) -> None:
        if not self._is_closed:
            self.is_open, self._is_closed = False, True
            if self._timer is not None:
                self._timer.cancel()
            self.loop.remove_reader(self._descriptor)
            self.loop.remove_writer(self._descriptor)
            self.connection.close()
        while self._unanswered:
            self._unanswered.popleft().settle(cause)
