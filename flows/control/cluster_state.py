"""How far each projection is behind the log, measured from outside its workers."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

from connectors.canonical.outbox import Backlog
from connectors.control import MAIN_REPLICA, Stats, WorkerReport
from connectors.log import Offsets, distance, lowest
from flows.control.documents import Documents
from flows.control.plans import Plan, Rebuild, plan_of, planned_projections
from schemas import times

State = Literal["joining", "running", "paused", "stopped", "failed", "dead"]

# Six missed heartbeats.
_DEAD_AFTER = 3 * times.SECOND
# How much a reused `ClusterState` may understate a lag.
_REUSED_FOR = times.SECOND // 20
_ANSWERING = ("joining", "running", "paused")
_WORST_FIRST: tuple[State, ...] = ("failed", "dead", "stopped", "joining", "running", "paused")


class ClusterStateSource(Protocol):
    """Reads worker reports, control documents and the log head, directly or from a cache."""

    def reports(self) -> list[WorkerReport]: ...

    def documents(self) -> Documents: ...

    def head(self) -> Offsets: ...

    def appended_at(self, partition: int, offset: int) -> int | None: ...


def state_of(report: WorkerReport, now: int) -> State:
    if report.state in _ANSWERING and now - report.reported_at > _DEAD_AFTER:
        return "dead"
    return report.state


@dataclass(eq=False)
class Progress:
    """One replica of one generation of a projection, at one moment."""

    projection: str
    generation: int
    replica: str
    reports: list[WorkerReport]
    cluster: "ClusterState"
    _lag_seconds: float | None = field(default=None, init=False)

    @property
    def key(self) -> tuple[str, int, str]:
        return self.projection, self.generation, self.replica

    @property
    def shard_count(self) -> int:
        return self.reports[0].shard_count if self.reports else 1

    @property
    def rebuild(self) -> Rebuild | None:
        """While its generation is being built."""
        plan = self.cluster.plan(self.projection)
        rebuild = plan.rebuild if plan else None
        return rebuild if rebuild and rebuild.generation.number == self.generation else None

    @cached_property
    def owners(self) -> dict[int, WorkerReport]:
        """Who to ask for each shard. A worker that looks dead may only be slow, so it is asked."""
        serving = (report for report in self.reports if report.state in _ANSWERING)
        return {shard: report for report in serving for shard in report.shards}

    @cached_property
    def incarnations(self) -> frozenset[str]:
        return frozenset(report.incarnation for report in self.owners.values())

    @cached_property
    def applied(self) -> Offsets:
        shards = {n: shard.offsets for report in self.reports for n, shard in report.shards.items()}
        if len(shards) < self.shard_count:
            return {}
        return shards[0] if len(shards) == 1 else lowest(list(shards.values()))

    @cached_property
    def state(self) -> State:
        states = {state_of(report, self.cluster.now) for report in self.reports}
        if not self.reports or len(self.reports) < self.reports[0].workers:
            states.add("joining" if states.intersection(_ANSWERING) else "stopped")
        return min(states, key=_WORST_FIRST.index)

    @cached_property
    def is_alive(self) -> bool:
        """Every shard answers."""
        return self.state in _ANSWERING and len(self.owners) == self.shard_count

    @cached_property
    def lag_events(self) -> int:
        return distance(self.applied, self.cluster.head) + self.cluster.outbox.rows

    # It may wait for the log, and Python 3.11's `cached_property` would make all threads wait too.
    @property
    def lag_seconds(self) -> float:
        if self._lag_seconds is None:
            behind = self.cluster.seconds_behind(self.applied)
            self._lag_seconds = max(behind, self.cluster.outbox_seconds)
        return self._lag_seconds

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


class ClusterState:
    """The log's head, the control documents and every worker's last report.

    Given the outbox, it counts that into every projection's lag.
    """

    def __init__(self, source: ClusterStateSource, outbox: Backlog | None = None) -> None:
        self.outbox = outbox or Backlog()
        self.documents = source.documents()
        self.reports = source.reports()
        self.head = source.head()
        self.now = times.now()
        self._source = source
        self._replicas: dict[tuple[str, int], list[Progress]] = {}

    def or_earlier(self, earlier: "ClusterState | None") -> "ClusterState":
        """Reuses a recent state with the same inputs, whose cached figures still hold."""
        if earlier is None or not 0 <= self.now - earlier.now < _REUSED_FOR:
            return self
        return earlier if self._inputs() == earlier._inputs() else self

    def _inputs(self) -> tuple[object, ...]:
        return self.head, self.outbox, self.documents, self.reports

    @property
    def outbox_seconds(self) -> float:
        return max(self.now - (self.outbox.oldest_at or self.now), 0) / times.SECOND

    def seconds_behind(self, applied: Offsets, partitions: Iterable[int] | None = None) -> float:
        """How long the oldest event past those offsets has been in the log."""
        arrivals = (
            self._source.appended_at(partition, applied.get(partition, 0))
            for partition in (self.head if partitions is None else partitions)
            if self.head.get(partition, 0) > applied.get(partition, 0)
        )
        oldest = min((at for at in arrivals if at is not None), default=self.now)
        return max(self.now - oldest, 0) / times.SECOND

    def plan(self, projection: str) -> Plan | None:
        """None until the projection has first run."""
        return plan_of(projection).read(self.documents)

    @cached_property
    def has_canary(self) -> bool:
        plans = map(self.plan, planned_projections(self.documents))
        return any(plan and plan.rebuild and plan.rebuild.stage == "canary" for plan in plans)

    @cached_property
    def _without_replicas(self) -> "ClusterState":
        """What they refer to. A server makes many, and each cycle would wait for a collection."""
        cluster = copy(self)
        cluster._replicas = {}
        return cluster

    def replicas(self, projection: str, generation: int | None = None) -> list[Progress]:
        """Of the live generation by default. There is at least one, and the main one leads."""
        if generation is None:
            plan = self.plan(projection)
            generation = plan.live.number if plan else 1
        if (projection, generation) not in self._replicas:
            found = defaultdict(list)
            for report in self.reports:
                if report.projection == projection and report.generation == generation:
                    found[report.replica].append(report)
            names = sorted(found, key=lambda name: (name != MAIN_REPLICA, name)) or [MAIN_REPLICA]
            cluster = self._without_replicas
            self._replicas[projection, generation] = [
                Progress(projection, generation, name, _of_latest_topology(found[name]), cluster)
                for name in names
            ]
        return self._replicas[projection, generation]

    def of(self, projection: str, generation: int | None = None) -> Progress:
        """The first replica that is up."""
        replicas = self.replicas(projection, generation)
        return next((replica for replica in replicas if replica.is_alive), replicas[0])


def _of_latest_topology(reports: list[WorkerReport]) -> list[WorkerReport]:
    """Reports from before the number of processes changed say nothing of who holds what."""
    if len(reports) < 2:
        return reports
    workers = max(reports, key=lambda report: report.started_at).workers
    latest = (report for report in reports if report.workers == workers)
    return sorted(latest, key=lambda report: report.worker)
