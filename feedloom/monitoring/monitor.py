"""Observes the whole pipeline, and keeps enough history to give each replica a verdict."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from connectors.canonical.outbox import Backlog
from connectors.control import WorkerReport
from connectors.log import Offsets
from feedloom.monitoring.background_call import BackgroundCall
from feedloom.monitoring.history import LagHistory, LagSample, sample_of
from feedloom.monitoring.pending_deletes import PendingDeletes
from feedloom.monitoring.settings import MonitoringSettings
from feedloom.monitoring.verdicts import Assessment, ReplicaTracker, Verdict
from flows.backend import Backend
from flows.control.cluster_state import ClusterState, Progress
from flows.control.documents import Documents
from flows.registry import PROJECTIONS
from schemas.times import format_time
from serving.freshness.cluster_watch import ClusterWatch
from serving.freshness.outbox_watch import OutboxWatch

SAMPLE_SECONDS = 1.0
# How long an observation waits for Kafka and Redis. It then uses their last answers.
TIMEOUT_SECONDS = 0.5

logger = logging.getLogger(__name__)


@dataclass
class Observation:
    cluster: ClusterState
    assessments: dict[tuple[str, int, str], Assessment]
    is_head_known: bool = True
    is_control_up: bool = True
    # None until they have been counted.
    dead_letters: dict[str, int] | None = None
    safety_entries: int | None = None
    warnings: list[str] = field(default_factory=list)
    # How the log is set up to lose acknowledged events.
    log_problems: list[str] = field(default_factory=list)
    store_trouble: str | None = None
    # Why writes are refused, if a disk is too full.
    shortages: list[str] = field(default_factory=list)

    def of(self, progress: Progress) -> Assessment:
        return self.assessments[progress.key]

    def verdict(self, projection: str) -> Verdict:
        """Trouble with the generation that serves matters more than a rebuild beside it."""
        verdict, plan = self.of(self.cluster.of(projection)).verdict, self.cluster.plan(projection)
        return "rebuilding" if verdict == "ok" and plan and plan.rebuild else verdict


class _BoundedStateSource:
    """Feeds one `ClusterState`. It caches append times, and never waits past the deadline."""

    def __init__(self, backend: Backend, watch: ClusterWatch | None, deadline: float) -> None:
        self._source = watch or backend
        self._watch = watch
        self._deadline = deadline
        self._arrivals: dict[tuple[int, int], int | None] = {}

    def reports(self) -> list[WorkerReport]:
        return self._source.reports()

    def documents(self) -> Documents:
        return self._source.documents()

    def head(self) -> Offsets:
        return self._source.head()

    def appended_at(self, partition: int, offset: int) -> int | None:
        if (place := (partition, offset)) not in self._arrivals:
            if self._watch:
                self._arrivals[place] = self._watch.log.appended_at(*place, self._deadline)
            else:
                self._arrivals[place] = self._source.appended_at(*place)
        return self._arrivals[place]


class Monitor:
    """Without a watch it asks the log and the control plane itself, and raises if one is down."""

    def __init__(
        self,
        backend: Backend,
        settings: MonitoringSettings,
        watch: ClusterWatch | None = None,
        outbox: OutboxWatch | None = None,
    ) -> None:
        self._outbox = outbox or OutboxWatch(backend)
        self.backend = backend
        self.settings = settings
        self._samples: deque[LagSample] = deque(maxlen=settings.history_samples)
        self.pending_deletes = PendingDeletes()
        self._watch = watch
        self._lock = threading.Lock()
        self._trackers: dict[tuple[str, int, str], ReplicaTracker] = {}
        self._verdicts: dict[str, Verdict] = {}
        self._backlog = BackgroundCall(self._outbox.poll)
        self._head = BackgroundCall(lambda: backend.log.head())
        self._reports = BackgroundCall(watch.refresh if watch else lambda: None)
        self._dead_letters = BackgroundCall(lambda: backend.dead_letters.counts())
        self._safety_entries = BackgroundCall(lambda: backend.control.safety_size())
        self._log_warnings = BackgroundCall(lambda: backend.log.warnings())
        self._log_problems = BackgroundCall(lambda: backend.log.problems())
        self._disk_space = BackgroundCall(lambda: backend.disk_space.warnings())

    def sample(self) -> None:
        """Adds to the history. A server calls it every `SAMPLE_SECONDS`."""
        observation = self._assess(self._outbox.backlog, time.monotonic() + TIMEOUT_SECONDS)
        cluster = observation.cluster
        samples = {
            name: sample_of(cluster.of(name), observation.verdict(name)) for name in PROJECTIONS
        }
        log_events = sum(cluster.head.values())
        self._samples.append(LagSample(format_time(cluster.now), log_events, samples))
        for name, sample in samples.items():
            # Neither a burst of writes nor the state at start-up is worth logging.
            verdict = "ok" if sample.verdict == "catching up" else sample.verdict
            is_unseen = name not in self._verdicts and verdict == "stopped"
            is_starting = is_unseen or verdict == "starting"
            if not is_starting and self._verdicts.setdefault(name, "ok") != verdict:
                self._verdicts[name] = verdict
                level = logging.WARNING if verdict in ("stalled", "stopped") else logging.INFO
                lag = sample.lag_events
                facts = {"projection": name, "verdict": sample.verdict, "lag_events": lag}
                logger.log(level, "%s is %s", name, sample.verdict, extra=facts)

    def history(self, count: int) -> LagHistory:
        return LagHistory(list(self._samples)[-count:])

    def observe(self) -> Observation:
        backlog = self._current_backlog()  # First: a row that has left it is below the head.
        deadline = time.monotonic() + TIMEOUT_SECONDS
        if self._watch is not None:
            return self._observe_remotely(self._watch, backlog, deadline)
        observation = self._assess(backlog, deadline)
        observation.dead_letters = self.backend.dead_letters.counts()
        observation.safety_entries = self.backend.control.safety_size()
        observation.warnings = self.backend.log.warnings()
        observation.log_problems = self.backend.log.problems()
        observation.shortages = self.backend.disk_space.warnings()
        return observation

    def _current_backlog(self) -> Backlog:
        """The watch's last poll may lack a command that was acknowledged since."""
        if self._outbox.is_watched:
            call, deadline = self._backlog, time.monotonic() + TIMEOUT_SECONDS
            if call.wait(call.ask(), deadline, TIMEOUT_SECONDS) and call.answer is not None:
                return call.answer
        return self._outbox.backlog

    def _observe_remotely(
        self, watch: ClusterWatch, backlog: Backlog, deadline: float
    ) -> Observation:
        # Asked afresh, as another server may have acknowledged a write since the last poll.
        of_log = self._head, self._dead_letters, self._log_warnings, self._log_problems
        of_control = self._reports, self._safety_entries, self._disk_space
        tickets = [(call, call.ask()) for call in (*of_log, *of_control)]
        late = [
            call for call, ticket in tickets if not call.wait(ticket, deadline, TIMEOUT_SECONDS)
        ]
        watch.log.note(self._head.answer or {})
        silence = f"has not answered within {TIMEOUT_SECONDS:g} s"
        log_trouble = watch.log.trouble or (
            f"the log {silence}" if self._head in late else self._head.error
        )
        control_trouble = watch.trouble or (
            f"the control plane {silence}" if self._reports in late else None
        )
        observation = self._assess(backlog, deadline)
        observation.is_head_known, observation.is_control_up = not log_trouble, not control_trouble
        observation.dead_letters = self._dead_letters.answer
        observation.safety_entries = self._safety_entries.answer
        observation.log_problems = self._log_problems.answer or []
        observation.shortages = self._disk_space.answer or []
        troubles = [log_trouble, *(self._log_warnings.answer or ()), control_trouble]
        if not log_trouble and (self._dead_letters.error or observation.dead_letters is None):
            cause = self._dead_letters.error or "it is still under way"
            troubles.append(f"the count of dead letters may be wrong: {cause}")
        observation.warnings = [trouble for trouble in troubles if trouble]
        return observation

    def _assess(self, backlog: Backlog, deadline: float) -> Observation:
        with self._lock:  # Trackers must see the states in order.
            source = _BoundedStateSource(self.backend, self._watch, deadline)
            cluster = ClusterState(source, backlog)
            replicas = [replica for name in PROJECTIONS for replica in _all_replicas(cluster, name)]
            self._trackers = trackers = {
                replica.key: self._trackers.get(replica.key) or ReplicaTracker(self.settings)
                for replica in replicas
            }
            assessments = {
                replica.key: trackers[replica.key].assess(replica) for replica in replicas
            }
            return Observation(cluster, assessments, store_trouble=self._outbox.store_trouble)


def _all_replicas(cluster: ClusterState, name: str) -> list[Progress]:
    if (plan := cluster.plan(name)) is None:
        return cluster.replicas(name)
    generations = filter(None, [*plan.generations, plan.previous])
    numbers = dict.fromkeys(generation.number for generation in generations)
    return [replica for number in numbers for replica in cluster.replicas(name, number)]
