"""The state of the whole pipeline. It answers whatever is down, and says what that is."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from connectors.control import Stats
from connectors.log import Offsets
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from flows.runtime.orders import pause_of
from schemas.errors import FeedloomError
from serving.progress import Progress, Snapshot, State, state_of
from serving.watch import Watch

T = TypeVar("T")


class WorkerStatus(Struct):
    process_id: int
    address: str
    state: State
    shards: list[int]


class ReplicaStatus(Struct):
    state: State
    lag_events: int
    lag_seconds: float
    workers: list[WorkerStatus]


class ProjectionStatus(Struct):
    """Of the live generation, in the first replica that is up."""

    state: State
    version: int
    generation: int
    shards: int
    lag_events: int
    lag_seconds: float
    offsets: Offsets
    dead_letters: int
    stats: Stats
    error: str | None
    replicas: dict[str, ReplicaStatus]


class LogStatus(Struct):
    id: str
    events: int
    offsets: Offsets


class Status(Struct):
    caught_up: bool
    log: LogStatus
    projections: dict[str, ProjectionStatus]
    warnings: list[str]


def status(backend: Backend, watch: Watch | None = None) -> Status:
    """Without a watch, it raises if the log or the control plane is down."""
    warnings: list[str] = []

    def from_log(ask: Callable[[], T], otherwise: T) -> T:
        if not warnings:  # One wait for a log that is down is enough.
            try:
                return ask()
            except FeedloomError as error:
                warnings.append(str(error))
        return otherwise

    if watch is not None:
        warnings += filter(None, [watch.log.trouble])
        watch.refresh()
        watch.log.note(from_log(backend.log.head, {}))
    snapshot, is_head_known = Snapshot(watch or backend), not warnings
    dead_letters: dict[str, int] = from_log(backend.dead_letters.counts, {})
    warnings += from_log(backend.log.warnings, [])
    warnings += filter(None, [watch.trouble if watch else None])
    projections = {
        name: _projection(snapshot, name, dead_letters.get(name, 0)) for name in PROJECTIONS
    }
    caught_up = is_head_known and all(
        it.lag_events == 0 and it.state not in ("dead", "failed", "joining")
        for it in projections.values()
    )
    log = LogStatus(backend.log.log_id, sum(snapshot.head.values()), snapshot.head)
    return Status(caught_up, log, projections, warnings)


def _projection(snapshot: Snapshot, name: str, dead_letters: int) -> ProjectionStatus:
    projection, plan, progress = PROJECTIONS[name], snapshot.plan(name), snapshot.of(name)
    is_paused = pause_of(name).read(snapshot.orders)
    return ProjectionStatus(
        state="paused" if progress.state == "stopped" and is_paused else progress.state,
        version=plan.live.version if plan else projection.version,
        generation=progress.generation,
        shards=plan.live.shards if plan else 0,
        lag_events=progress.lag_events,
        lag_seconds=progress.lag_seconds,
        offsets=progress.applied,
        dead_letters=dead_letters,
        stats=dict.fromkeys(projection.counters, 0) | progress.stats,
        error=progress.error,
        replicas={it.replica: _replica(it) for it in snapshot.replicas(name)},
    )


def _replica(progress: Progress) -> ReplicaStatus:
    workers = [
        WorkerStatus(it.worker, it.address, state_of(it, progress.snapshot.now), sorted(it.shards))
        for it in progress.reports
    ]
    return ReplicaStatus(progress.state, progress.lag_events, progress.lag_seconds, workers)
