"""Runs plain synchronous code on the event loop, in a greenlet that yields whenever it waits.

Such code may wait only through this module, and never while it holds a lock. On an ordinary thread
`wait_for_socket` and `in_thread` simply block, so the same code runs there too.

A greenlet never calls the loop, and only a task switches to it. During its callbacks libuv keeps
pointers into the C stack, which a switch overwrites: using them would crash the process.
"""

import asyncio
import select
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped]

P = ParamSpec("P")
T = TypeVar("T")


class _Finished(NamedTuple):
    result: Any
    error: BaseException | None


class _Runner(greenlet):  # type: ignore[misc]
    threads: Executor
    loop: asyncio.AbstractEventLoop

    def run(self) -> None:
        finished = [_Finished(None, None)]
        while True:  # It keeps nothing of the last work while it is idle.
            finished.append(_finish(self.parent.switch(finished.pop())))

    def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        """Has the task that runs this greenlet await something for it."""
        result: T = self.parent.switch(start)
        return result


class _Idle(threading.local):
    """Greenlets to use again, as a new one maps memory. There are as many as have run at once."""

    def __init__(self) -> None:
        self.runners: list[_Runner] = []


_idle = _Idle()


def _finish(work: Callable[[], object]) -> _Finished:
    try:
        return _Finished(work(), None)
    except BaseException as error:
        return _Finished(None, error)


async def run_on_loop(work: Callable[[], T], threads: Executor) -> T:
    # Or work that never waits would pass by every queue, and keep the loop to itself.
    await asyncio.sleep(0)
    if _idle.runners:
        runner = _idle.runners.pop()
    else:
        (runner := _Runner()).switch()
    runner.threads, runner.loop = threads, asyncio.get_running_loop()
    step = runner.switch(work)
    while not isinstance(step, _Finished):
        try:
            awaited = await step()
        except (Exception, asyncio.CancelledError) as error:
            step = runner.throw(type(error), error, error.__traceback__)
        else:
            step = runner.switch(awaited)
    _idle.runners.append(runner)
    if step.error is not None:
        try:
            raise step.error
        finally:
            del step  # The traceback holds this frame, and a cycle would wait for a collection.
    result: T = step.result
    return result


def current_loop() -> asyncio.AbstractEventLoop | None:
    """The one that runs this greenlet, to tell loops apart by. None on an ordinary thread."""
    runner = getcurrent()
    return runner.loop if isinstance(runner, _Runner) else None


def wait_on_loop(start: Callable[[], Awaitable[T]]) -> T:
    """Only where there is a `current_loop`. `start` runs outside the greenlet, so may call it."""
    result: T = getcurrent().wait(start)
    return result


def in_thread(call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """For a call that may block."""
    runner = getcurrent()
    if not isinstance(runner, _Runner):
        return call(*args, **kwargs)
    bound = partial(call, *args, **kwargs)
    return runner.wait(lambda: runner.loop.run_in_executor(runner.threads, bound))


def wait_for_socket(descriptor: int, seconds: float, *, to_write: bool = False) -> bool:
    """Whether it became ready in time."""
    runner = getcurrent()
    if isinstance(runner, _Runner):
        return runner.wait(partial(_becomes_ready, descriptor, seconds, to_write))
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT if to_write else select.POLLIN)
    return bool(poller.poll(seconds * 1_000))


async def _becomes_ready(descriptor: int, seconds: float, to_write: bool) -> bool:
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[bool] = loop.create_future()

    def settle(is_ready: bool) -> None:
        if not outcome.done():
            outcome.set_result(is_ready)

    (loop.add_writer if to_write else loop.add_reader)(descriptor, settle, True)
    timer = loop.call_later(seconds, settle, False)
    try:
        return await outcome
    finally:
        timer.cancel()
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)
