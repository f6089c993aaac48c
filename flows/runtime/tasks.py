"""One-off jobs that a command asks of the workers that hold a generation's shards."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from msgspec import Struct, msgpack

from connectors.control import TaskProgress
from flows.backend import Backend
from flows.control.documents import ControlDocument
from flows.control.heartbeat import Heartbeat
from flows.control.plans import Generation
from flows.projection import Projection
from flows.shard import Shard
from flows.state.corruption import ShardCorrupt, marking_corruption
from schemas import times

_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Task(Struct, frozen=True):
    """A worker that restarts does it again, so it must be harmless to repeat."""

    id: str
    kind: str
    # As MessagePack.
    arguments: bytes
    # (generation, replica) pairs whose workers do it.
    targets: tuple[tuple[int, str], ...]
    # Its command keeps extending this, so that the task expires if the command is killed.
    wanted_until: int

    def must_wait_for(self, other: "Task") -> bool:
        return other.id != self.id and other.wanted_until > times.now()


@cache
def task_of(projection: str) -> ControlDocument[Task]:
    return ControlDocument(f"errand/{projection}", Task)


class TaskCancelled(Exception):
    """The task is no longer wanted, or the worker is stopping."""


@dataclass(frozen=True)
class TaskContext:
    """What a task has to work with."""

    projection: Projection
    generation: Generation
    shards: Mapping[int, Shard[Any]]
    backend: Backend
    commit_lock: threading.Lock
    # Takes the share that is done. Call it often: it raises `TaskCancelled`.
    report_progress: Callable[[float | None], None]

    @contextmanager
    def exclusive(self, shard: Shard[Any]) -> Iterator[None]:
        """Holds back the dataflow's commits, so that only the caller changes a shard."""
        while not self.commit_lock.acquire(timeout=_POLL_SECONDS):
            self.report_progress(None)
        try:
            with marking_corruption(shard.store.path):
                yield
        except ShardCorrupt as error:
            shard.corruption = error
            raise
        finally:
            self.commit_lock.release()


# Takes a task's arguments, and gives a small result that MessagePack can hold.
Handler = Callable[[TaskContext, bytes], object]


class TaskRunner:
    """One task at a time, on a thread of its own."""

    def __init__(
        self,
        handlers: Mapping[str, Handler],
        make_context: Callable[[Callable[[float | None], None]], TaskContext],
        replica: str,
        heartbeat: Heartbeat,
    ) -> None:
        self._handlers = handlers
        self._context = make_context(self._report_progress)
        self._target = self._context.generation.number, replica
        self._heartbeat = heartbeat
        self.progress: TaskProgress | None = None
        self._thread: threading.Thread | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def _wanted(self) -> Task | None:
        task = task_of(self._context.projection.name).read(self._heartbeat.documents)
        if task is None or self._is_closed or task.wanted_until < times.now():
            return None
        return task if self._target in task.targets else None

    def poll(self) -> None:
        """Call when the control documents may have changed."""
        with self._lock:
            task, is_busy = self._wanted(), self._thread is not None and self._thread.is_alive()
            if task and not is_busy and (self.progress is None or self.progress.id != task.id):
                self.progress = TaskProgress(task.id)
                self._thread = threading.Thread(target=self._run, args=(task,), daemon=True)
                self._thread.start()

    def _report_progress(self, share: float | None) -> None:
        task, progress = self._wanted(), self.progress
        if task is None or progress is None or task.id != progress.id:
            raise TaskCancelled
        if share is not None:
            self.progress = TaskProgress(task.id, share)

    def _run(self, task: Task) -> None:
        try:
            if task.kind not in self._handlers:
                raise LookupError(f"this worker's release cannot {task.kind}")
            result = self._handlers[task.kind](self._context, task.arguments)
            self.progress = TaskProgress(task.id, 1, result=msgpack.encode(result))
        except TaskCancelled:
            self.progress = None
        except Exception as error:
            logger.exception("could not %s", task.kind)
            self.progress = TaskProgress(task.id, error=str(error) or type(error).__name__)
        self._heartbeat.report_soon()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._thread is not None:
            self._thread.join()
