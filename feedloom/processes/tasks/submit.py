"""Has workers run a task (a replay, snapshot or verification), and waits for their results."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec import msgpack
from msgspec.structs import replace
from rich.progress import TaskProgressColumn

from connectors.control import ControlUnavailable, TaskProgress
from connectors.log import lowest
from feedloom import terminal
from flows.backend import Backend
from flows.control.cluster_state import ClusterState, Progress
from flows.runtime.replaying import Replayed, Span
from flows.runtime.tasks import Task, task_of
from schemas import times
from schemas.errors import FeedloomError

T = TypeVar("T")

_POLL_SECONDS = 0.05
_LEASE = 20 * times.SECOND
_RENEW_SECONDS = _LEASE / times.SECOND / 4
_DOWN_SECONDS = 60


def run_task(
    backend: Backend,
    targets: Sequence[Progress],
    kind: str,
    arguments: object,
    result_type: type[T],
) -> list[T]:
    """Each worker's result. The targets are of one projection, whose workers must be running."""
    name, control = targets[0].projection, backend.control
    pairs = tuple((target.generation, target.replica) for target in targets)
    own = Task(secrets.token_hex(8), kind, msgpack.encode(arguments), pairs, 0)

    def renewed(present: Task | None) -> Task:
        if present is not None and own.must_wait_for(present):
            raise FeedloomError(f"{name} is busy with a {present.kind}: try again after it")
        return replace(own, wanted_until=times.now() + _LEASE)

    def withdrawn(present: Task | None) -> Task | None:
        return None if present and present.id == own.id else present

    task_of(name).change(control, renewed)
    renewed_at = up_at = time.monotonic()
    try:
        with terminal.progress_bars(TaskProgressColumn()) as bars:
            bar = bars.add_task(f"{kind} {name}", total=1)
            while True:
                time.sleep(_POLL_SECONDS)
                if time.monotonic() - renewed_at > _RENEW_SECONDS:
                    task_of(name).change(control, renewed)
                    renewed_at = time.monotonic()
                if (progress := _progress(ClusterState(backend), name, own)) is not None:
                    up_at = time.monotonic()
                    bars.update(bar, completed=min(worker.share for worker in progress))
                    if all(results := [worker.result for worker in progress]):
                        return [msgpack.decode(result, type=result_type) for result in results]
                elif time.monotonic() - up_at > _DOWN_SECONDS:
                    raise FeedloomError(f"cannot {kind} {name}: its workers are not running")
    finally:
        with suppress(ControlUnavailable):
            task_of(name).change(control, withdrawn)


def replay_span(backend: Backend, name: str, span: Span, generation: int | None = None) -> Replayed:
    """Replays `span.start`'s partitions on each live replica, up to offsets that all have."""
    cluster = ClusterState(backend)
    targets = [replica for replica in cluster.replicas(name, generation) if replica.is_alive]
    targets = targets or [cluster.of(name, generation)]
    end = lowest([span.end, *(target.applied for target in targets)])
    span = Span(span.start, {partition: end.get(partition, 0) for partition in span.start})
    results = run_task(backend, targets, "replay", span, Replayed)
    # Workers can disagree, such as while only some of them are upgraded.
    return max(results, key=lambda result: len(result.rejects))


def _progress(cluster: ClusterState, name: str, task: Task) -> list[TaskProgress] | None:
    """Each worker's progress, or None while one is down."""
    found = []
    for generation, replica in task.targets:
        alive = {copy.replica: copy for copy in cluster.replicas(name, generation) if copy.is_alive}
        if (target := alive.get(replica)) is None:
            return None
        for report in target.reports:
            progress = report.task
            if progress is None or progress.id != task.id:
                progress = TaskProgress(task.id)
            if progress.error is not None:
                raise FeedloomError(f"cannot {task.kind} {name}: {progress.error}")
            found.append(progress)
    return found
