"""How far each projection is behind the log, measured from outside its workers."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from connectors.control import Stats, WorkerReport
from connectors.log import EventLog, Offsets, distance, lowest
from flows.runtime.backend import Backend
from schemas import times

State = Literal["running", "paused", "stopped", "failed", "dead"]

# Six missed heartbeats.
_DEAD_AFTER = 3 * times.SECOND
_WORST_FIRST: tuple[State, ...] = ("failed", "dead", "stopped", "running", "paused")


def state_of(report: WorkerReport, now: int) -> State:
    if report.state in ("running", "paused") and now - report.reported_at > _DEAD_AFTER:
        return "dead"
    return report.state


@dataclass
class Progress:
    """One projection at one moment."""

    reports: list[WorkerReport]
    log: EventLog
    head: Offsets
    now: int

    @property
    def shard_count(self) -> int:
        return self.reports[0].shard_count if self.reports else 1

    @cached_property
    def owners(self) -> dict[int, WorkerReport]:
        """Who to ask for each shard. A worker that looks dead may only be slow, so it is asked."""
        serving = (it for it in self.reports if it.state in ("running", "paused"))
        return {shard: report for report in serving for shard in report.shards}

    @cached_property
    def applied(self) -> Offsets:
        shards = {n: it.offsets for report in self.reports for n, it in report.shards.items()}
        if len(shards) < self.shard_count:
            return {}
        return shards[0] if len(shards) == 1 else lowest(list(shards.values()))

    @cached_property
    def state(self) -> State:
        states = {state_of(report, self.now) for report in self.reports}
        return min(states, key=_WORST_FIRST.index, default="stopped")

    @property
    def is_alive(self) -> bool:
        return self.state in ("running", "paused")

    @cached_property
    def lag_events(self) -> int:
        return distance(self.applied, self.head)

    @cached_property
    def lag_seconds(self) -> float:
        """How long the oldest unapplied event has been in the log."""
        arrivals = (
            self.log.appended_at(partition, self.applied.get(partition, 0))
            for partition, end in self.head.items()
            if end > self.applied.get(partition, 0)
        )
        oldest = min((at for at in arrivals if at is not None), default=self.now)
        return max(self.now - oldest, 0) / times.SECOND

    @property
    def stats(self) -> Stats:
        totals: Counter[str] = Counter()
        for report in self.reports:
            for shard in report.shards.values():
                totals.update(shard.stats)
        return dict(totals)

    @property
    def error(self) -> str | None:
        return next((report.error for report in self.reports if report.error), None)


class Snapshot:
    """The log's head and every worker's last report."""

    def __init__(self, backend: Backend) -> None:
        self.reports = backend.control.reports()
        self.head = backend.log.head()
        self.now = times.now()
        self._log = backend.log
        self._progress: dict[str, Progress] = {}

    def of(self, projection: str) -> Progress:
        if projection not in self._progress:
            reports = [report for report in self.reports if report.projection == projection]
            self._progress[projection] = Progress(reports, self._log, self.head, self.now)
        return self._progress[projection]
