"""Gathers the commands that arrive while one group runs into the next. It runs on the event loop.

So a lone command waits for nothing, and under load a whole group takes one thread and one commit.

Clients that were just answered often send again at once, so the next group waits a moment for them.
Or they would settle into two groups that take turns: twice the queries and commits, with each group
fighting the other's HTTP for the interpreter's lock.
"""

import asyncio
import time
from functools import partial

from feedloom.writes.command import Answer, Submission
from feedloom.writes.engine import Engine, must_run_alone
from serving.access.quotas import RequestClass
from serving.http.admission import Admission

# It bounds a transaction's size and its locks.
MAX_GROUP = 64
# A group that is slower than this has the next one start beside it.
_LINGER_SECONDS = 0.1
# The wait for clients that were just answered is as long as their group took, up to this.
_RETURN_SECONDS = 0.03


class CommandBatcher:
    def __init__(self, engine: Engine, admission: Admission, request_class: RequestClass) -> None:
        self._engine = engine
        self._admission = admission
        self._request_class = request_class
        # Each with a future that is done once its group has run.
        self._gathered: dict[Submission, asyncio.Future[None]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._next_start: asyncio.Handle | None = None
        # With this many, the next group starts at once.
        self._full_size = MAX_GROUP

    async def run(self, submission: Submission) -> Answer:
        with self._admission.parking(self._request_class):
            await self._join_group(submission)
        if must_run_alone(submission):
            alone = partial(self._engine.run_alone, submission)
            await self._admission.run(self._request_class, alone)
        if isinstance(submission.outcome, Exception):
            raise submission.outcome
        return submission.outcome

    def _join_group(self, submission: Submission) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        self._gathered[submission] = has_run = loop.create_future()
        if len(self._gathered) >= self._full_size:
            self._start_group()
        elif self._next_start is None:
            # Even with none running, those that came in the same turn of the loop may join.
            self._start_in(_LINGER_SECONDS if self._running else 0)
        return has_run

    def _start_in(self, seconds: float) -> None:
        if self._next_start is not None:
            self._next_start.cancel()
        self._next_start = asyncio.get_running_loop().call_later(seconds, self._start_group)

    def _start_group(self) -> None:
        if self._next_start is not None:
            self._next_start.cancel()
        group, self._gathered, self._next_start = self._gathered, {}, None
        self._full_size = MAX_GROUP
        if group:
            self._running.add(task := asyncio.create_task(self._run_group(group)))
            task.add_done_callback(partial(self._group_ended, len(group), time.monotonic()))

    async def _run_group(self, group: dict[Submission, asyncio.Future[None]]) -> None:
        work = partial(self._engine.run_group, list(group))
        try:
            await self._admission.run(self._request_class, work, requests=len(group))
        except Exception as error:
            for submission in group:
                submission.outcome = error
        for has_run in group.values():
            if not has_run.cancelled():
                has_run.set_result(None)

    def _group_ended(self, size: int, began_at: float, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        if self._running:  # They overlap already.
            self._start_group()
            return
        self._full_size = min(len(self._gathered) + size, MAX_GROUP)
        self._start_in(min(time.monotonic() - began_at, _RETURN_SECONDS))
