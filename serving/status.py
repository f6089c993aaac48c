"""The state of the whole pipeline."""

from msgspec import Struct

from connectors.control import Stats
from connectors.log import Offsets
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from flows.runtime.state_directory import GENERATION
from serving.progress import Snapshot, State


class ProjectionStatus(Struct):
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


class LogStatus(Struct):
    id: str
    events: int
    offsets: Offsets


class Status(Struct):
    caught_up: bool
    log: LogStatus
    projections: dict[str, ProjectionStatus]


def status(backend: Backend) -> Status:
    snapshot = Snapshot(backend)
    paused, dead_letters = backend.control.paused(), backend.dead_letters.counts()
    projections = {}
    for name, projection in PROJECTIONS.items():
        progress = snapshot.of(name)
        report = progress.reports[0] if progress.reports else None
        projections[name] = ProjectionStatus(
            state="paused" if progress.state == "stopped" and name in paused else progress.state,
            version=report.version if report else projection.version,
            generation=report.generation if report else GENERATION,
            shards=report.shard_count if report else 0,
            lag_events=progress.lag_events,
            lag_seconds=progress.lag_seconds,
            offsets=progress.applied,
            dead_letters=dead_letters.get(name, 0),
            stats=dict.fromkeys(projection.counters, 0) | progress.stats,
            error=progress.error,
        )
    caught_up = all(
        it.lag_events == 0 and it.state not in ("dead", "failed") for it in projections.values()
    )
    log = LogStatus(backend.log.log_id, sum(snapshot.head.values()), snapshot.head)
    return Status(caught_up, log, projections)
