"""The state of the whole pipeline. It answers whatever is down, and says what that is."""

import math
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import asdict

from connectors.control import Stats
from connectors.log import Offsets, distance
from feedloom.monitoring.lag import by_partition, by_shard
from feedloom.monitoring.monitor import Monitor, Observation
from feedloom.monitoring.reports.relays import RelayStatus, relay_problems, relay_statuses
from feedloom.monitoring.reports.streams import StreamsStatus, stream_problems, streams_status
from feedloom.monitoring.settings import MonitoringSettings
from feedloom.monitoring.verdicts import Verdict
from feedloom.webhook.status import WebhookStatus, webhook_problems, webhook_status
from flows.backend import Backend
from flows.control.cluster_state import Progress, State, state_of
from flows.control.plans import Generation, Plan, Rebuild, Shadowed
from flows.control.storage_health import scrub_of, storage_problems
from flows.maintenance.expiry_progress import ExpiryStatus, expiry_status
from flows.maintenance.log_repair import loss_notices
from flows.registry import AUTHORITIES, PROJECTIONS
from schemas.times import format_time
from serving.context import Lag

_OLD_OUTBOX_SECONDS = 5


class WorkerStatus(Struct):
    process_id: int
    address: str
    state: State
    shards: list[int]


class ReplicaStatus(Struct):
    state: State
    verdict: Verdict
    lag_events: int
    lag_seconds: float
    workers: list[WorkerStatus]


class GenerationStatus(Struct):
    """One that runs beside the live one."""

    generation: int
    version: int
    shards: int
    verdict: Verdict
    lag_events: int
    lag_seconds: float
    error: str | None


class RebuildStatus(GenerationStatus):
    stage: str
    started_at: str
    # The share of the log that it has applied, from 0 to 1.
    progress: float
    events_per_second: float | None
    seconds_left: float | None
    canary_percent: int
    shadowed: Shadowed | None
    # A round of expiry began it, not an operator.
    expiring: bool


class PreviousStatus(GenerationStatus):
    retire_at: str


class ProjectionStatus(Struct):
    """Of the live generation, in the first replica that is up."""

    state: State
    verdict: Verdict
    version: int
    generation: int
    # Some readers are served by a generation that lacks earlier history: this one, or a canary.
    partial: bool
    shards: int
    lag_events: int
    lag_seconds: float
    events_per_second: float | None
    seconds_left: float | None
    shard_lags: dict[int, Lag]
    partition_lags: dict[int, Lag]
    offsets: Offsets
    dead_letters: int
    stats: Stats
    error: str | None
    replicas: dict[str, ReplicaStatus]
    rebuild: RebuildStatus | None
    previous: PreviousStatus | None
    description: str


class LogStatus(Struct):
    id: str
    events: int
    offsets: Offsets
    # When the scrub of an embedded log last finished a pass with no damage.
    scrubbed_at: str | None
    # If not, the rest is what it last said, and every lag may be greater.
    up: bool
    # Kafka's offsets count transaction markers too, so there may be fewer events than is said.
    has_markers: bool


class OutboxStatus(Struct):
    """Commands' events that wait for the log. They count into every projection's lag."""

    events: int
    age_seconds: float


class Status(Struct):
    caught_up: bool
    log: LogStatus
    outbox: OutboxStatus
    relays: dict[str, RelayStatus]
    projections: dict[str, ProjectionStatus]
    warnings: list[str]
    # What needs an operator. `status --check` fails if there is any.
    problems: list[str]
    streams: StreamsStatus
    # Null unless one is set up.
    webhook: WebhookStatus | None = None
    # Null until expiry has run.
    expiry: ExpiryStatus | None = None


def status(backend: Backend) -> Status:
    """One observation, so it cannot detect a stall. Raises if the log or control plane is down."""
    return status_of(backend, Monitor(backend, MonitoringSettings()).observe())


def status_of(
    backend: Backend, observation: Observation, max_lag_seconds: float = math.inf
) -> Status:
    """`max_lag_seconds` is the setting of `safety`."""
    projections = {name: _projection(observation, name) for name in PROJECTIONS}
    caught_up = observation.is_head_known and all(
        projection.lag_events == 0
        and projection.state not in ("dead", "failed", "joining")
        and projection.verdict != "starting"
        for projection in projections.values()
    )
    cluster, head = observation.cluster, observation.cluster.head
    scrubbed_at = scrub_of(cluster.documents).finished_at
    scrubbed = None if scrubbed_at is None else format_time(scrubbed_at)
    is_up, is_kafka = observation.is_head_known, backend.is_remote
    log = LogStatus(backend.log.log_id, sum(head.values()), head, scrubbed, is_up, is_kafka)
    warnings = observation.warnings + observation.shortages
    warnings += filter(None, [observation.store_trouble])
    warnings += [
        f"{name} is still at version {projection.version}, so some answers may be partial:"
        f" `feedloom rebuild {name}` upgrades it, or says why it cannot"
        for name, projection in projections.items()
        if projection.version < PROJECTIONS[name].version and projection.rebuild is None
    ]
    warnings += _waiting_rebuilds(projections)
    outbox = OutboxStatus(cluster.outbox.rows, cluster.outbox_seconds)
    old_losses, new_losses = loss_notices(cluster.documents, cluster.now)
    problems = [*_refusals(projections, max_lag_seconds)]
    problems += _problems(observation, projections) + new_losses
    relays = relay_statuses(cluster.documents, cluster.now)
    problems += relay_problems(relays)
    problems += webhook_problems(webhook := webhook_status(cluster, log.id))
    problems += stream_problems(streams := streams_status(cluster.documents, cluster.now))
    warnings += old_losses
    expiry = expiry_status(cluster.documents)
    features = streams, webhook, expiry
    return Status(caught_up, log, outbox, relays, projections, warnings, problems, *features)


def _waiting_rebuilds(projections: dict[str, ProjectionStatus]) -> Iterator[str]:
    for name, projection in projections.items():
        if (rebuild := projection.rebuild) and rebuild.stage in ("canary", "held"):
            why = (
                f"is a canary for {rebuild.canary_percent}% of readers"
                if rebuild.stage == "canary"
                else "is held, as shadow reads did not agree"
            )
            yield (
                f"the rebuild of {name} {why}, and waits for `feedloom rebuild {name} --promote`"
                " or `--cancel`"
            )


def _refusals(projections: dict[str, ProjectionStatus], max_lag_seconds: float) -> Iterator[str]:
    if late := [name for name in AUTHORITIES if projections[name].lag_seconds > max_lag_seconds]:
        yield (
            f"reads answer 503: the lag of {' and '.join(late)} is past safety.max_lag_seconds"
            f" ({max_lag_seconds:g})"
        )


def _problems(observation: Observation, projections: dict[str, ProjectionStatus]) -> list[str]:
    problems = [] if observation.is_head_known else ["the log does not answer"]
    problems += [] if observation.is_control_up else ["the control plane does not answer"]
    problems += observation.shortages + observation.log_problems
    problems += storage_problems(observation.cluster.documents)
    problems += ["the canonical store does not answer"] if observation.store_trouble else []
    if (seconds := observation.cluster.outbox_seconds) > _OLD_OUTBOX_SECONDS:
        problems.append(f"commands have waited {seconds:.0f} s in the outbox")
    for name, projection in projections.items():
        if projection.verdict not in ("ok", "starting", "rebuilding"):
            problems.append(f"{name} is {projection.verdict}")
        problems += [
            f"replica {replica} of {name} is {replica_status.verdict}"
            for replica, replica_status in projection.replicas.items()
            if len(projection.replicas) > 1 and replica_status.verdict in ("stalled", "stopped")
        ]
        if projection.rebuild and projection.rebuild.verdict in ("stalled", "stopped"):
            problems.append(f"the rebuild of {name} is {projection.rebuild.verdict}")
        if projection.partial:
            lack = "may show what earlier events hid" if name in AUTHORITIES else "lacks history"
            problems.append(f"{name} is partial, so it {lack}: rebuild it without --partial")
        if projection.dead_letters and name in AUTHORITIES:
            problems.append(f"{name} has dead letters, so it may show what should be hidden")
    return problems


def _projection(observation: Observation, name: str) -> ProjectionStatus:
    projection, cluster = PROJECTIONS[name], observation.cluster
    plan, progress = cluster.plan(name), cluster.of(name)
    assessment = observation.of(progress)
    # A sum of times over the shards would mean nothing.
    stats = {key: value for key, value in progress.stats.items() if not key.endswith("_at")}
    return ProjectionStatus(
        state="paused" if assessment.verdict == "paused" else progress.state,
        verdict=observation.verdict(name),
        version=plan.live.version if plan else projection.version,
        description=projection.description,
        generation=progress.generation,
        partial=plan is not None and plan.serves_partial,
        shards=plan.live.shards if plan else 0,
        lag_events=progress.lag_events,
        lag_seconds=progress.lag_seconds,
        events_per_second=assessment.events_per_second,
        seconds_left=assessment.seconds_left,
        shard_lags=by_shard(progress),
        partition_lags=by_partition(progress),
        offsets=progress.applied,
        dead_letters=(observation.dead_letters or {}).get(name, 0),
        stats=dict.fromkeys(projection.counters, 0) | stats,
        error=progress.error,
        replicas={
            replica.replica: _replica(observation, replica) for replica in cluster.replicas(name)
        },
        rebuild=_rebuild(observation, name, plan.rebuild) if plan and plan.rebuild else None,
        previous=_previous(observation, name, plan) if plan else None,
    )


def _replica(observation: Observation, progress: Progress) -> ReplicaStatus:
    now = progress.cluster.now
    workers = [
        WorkerStatus(report.worker, report.address, state_of(report, now), sorted(report.shards))
        for report in progress.reports
    ]
    lag = progress.lag_events, progress.lag_seconds
    return ReplicaStatus(progress.state, observation.of(progress).verdict, *lag, workers)


def _generation(observation: Observation, name: str, generation: Generation) -> GenerationStatus:
    progress = observation.cluster.of(name, generation.number)
    planned = generation.number, generation.version, generation.shards
    lag = progress.lag_events, progress.lag_seconds
    return GenerationStatus(*planned, observation.of(progress).verdict, *lag, progress.error)


def _rebuild(observation: Observation, name: str, rebuild: Rebuild) -> RebuildStatus:
    generation = rebuild.generation
    progress = observation.cluster.of(name, generation.number)
    whole = distance(generation.skipped_to, observation.cluster.head)
    return RebuildStatus(
        **asdict(_generation(observation, name, generation)),
        stage=rebuild.stage,
        started_at=format_time(rebuild.started_at),
        progress=max(1 - progress.lag_events / whole, 0.0) if whole else 1.0,
        events_per_second=observation.of(progress).events_per_second,
        seconds_left=observation.of(progress).seconds_left,
        canary_percent=rebuild.canary_percent,
        shadowed=rebuild.shadowed,
        expiring=rebuild.is_expiring,
    )


def _previous(observation: Observation, name: str, plan: Plan) -> PreviousStatus | None:
    if plan.previous is None:
        return None
    previous = _generation(observation, name, plan.previous)
    return PreviousStatus(**asdict(previous), retire_at=format_time(plan.retire_at))
