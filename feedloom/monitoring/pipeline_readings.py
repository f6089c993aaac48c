"""The metrics of the log and the projections, which every server reports alike."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from connectors.control import Stats
from connectors.filesystem.disk import free_bytes
from connectors.log import distance, highest, lowest
from feedloom.monitoring.monitor import Observation
from feedloom.monitoring.status import ProjectionStatus, Status
from feedloom.monitoring.verdicts import Verdict
from flows.control.cluster_state import ClusterState, Progress
from flows.control.documents import Documents
from flows.control.expiry import EXPIRY
from flows.control.storage_health import JOBS, failed_jobs, scrub_of
from flows.maintenance.expiry_progress import awaited_projections
from flows.maintenance.log_repair import loss_notices
from flows.registry import PROJECTIONS
from schemas import times
from serving.metrics import Metric, Reading

_DOWN = ("starting", "stalled", "stopped")
_JOB_STATS = [name for name in PROJECTIONS["home"].counters if name.startswith("jobs_")]
# A worker that has been silent for longer still reports lag, but no free disk space.
_DISK_KNOWN_FOR = 600 * times.SECOND


def pipeline_readings(observation: Observation, status: Status, data: Path) -> Iterator[Reading]:
    yield Metric.LOG_UP, (), observation.is_head_known
    _, new_losses = loss_notices(observation.cluster.documents, observation.cluster.now)
    yield Metric.LOG_PROBLEMS, (), len(observation.log_problems) + len(new_losses)
    yield Metric.CONTROL_UP, (), observation.is_control_up
    yield Metric.CANONICAL_UP, (), observation.store_trouble is None
    yield Metric.OUTBOX_EVENTS, (), status.outbox.events
    yield Metric.OUTBOX_AGE_SECONDS, (), status.outbox.age_seconds
    for name, relay in status.relays.items():
        yield Metric.RELAY_UP, (name,), relay.up
        yield Metric.RELAY_WAITING_ROWS, (name,), relay.waiting_rows
        yield Metric.RELAY_AGE_SECONDS, (name,), relay.age_seconds
        yield Metric.RELAY_SET_ASIDE_ROWS, (name,), relay.set_aside_rows
    if (webhook := status.webhook) is not None:
        yield Metric.WEBHOOK_UP, (), webhook.up
        yield Metric.WEBHOOK_LAG_EVENTS, (), webhook.lag_events
        yield Metric.WEBHOOK_LAG_SECONDS, (), webhook.lag_seconds
        yield Metric.WEBHOOK_WAITING, (), webhook.waiting
        yield Metric.WEBHOOK_REQUESTS, ("delivered",), webhook.delivered
        yield Metric.WEBHOOK_REQUESTS, ("failed",), webhook.failed_requests
        yield Metric.WEBHOOK_DROPPED, (), webhook.dropped
    for partition, offset in status.log.offsets.items():
        yield Metric.LOG_HEAD_OFFSET, (partition,), offset
    if observation.safety_entries is not None:
        yield Metric.SAFETY_ENTRIES, (), observation.safety_entries
    for name, projection in status.projections.items():
        yield from _lag(name, projection)
        yield from _health(observation, name, projection)
    yield from _fanout(observation.cluster.of("home"))
    yield from _search_index(observation.cluster.of("search"))
    yield from _disks(observation.cluster, data)
    yield from _storage_health(observation.cluster.documents)
    yield from _expiry(observation.cluster)


def _lag(name: str, projection: ProjectionStatus) -> Iterator[Reading]:
    yield Metric.LAG_EVENTS, (name,), projection.lag_events
    yield Metric.LAG_SECONDS, (name,), projection.lag_seconds
    for shard, lag in projection.shard_lags.items():
        yield Metric.SHARD_LAG_EVENTS, (name, shard), lag.lag_events
        yield Metric.SHARD_LAG_SECONDS, (name, shard), lag.lag_seconds
    for partition, lag in projection.partition_lags.items():
        yield Metric.PARTITION_LAG_EVENTS, (name, partition), lag.lag_events
        yield Metric.PARTITION_LAG_SECONDS, (name, partition), lag.lag_seconds
        yield Metric.APPLIED_OFFSET, (name, partition), projection.offsets.get(partition, 0)


def _health(observation: Observation, name: str, projection: ProjectionStatus) -> Iterator[Reading]:
    for verdict in get_args(Verdict):
        yield Metric.VERDICT, (name, verdict), projection.verdict == verdict
    yield Metric.GENERATION, (name,), projection.generation
    yield Metric.GENERATION_PARTIAL, (name,), projection.partial
    yield Metric.VERSION, (name,), projection.version
    if observation.dead_letters is not None:
        yield Metric.DEAD_LETTERS, (name,), projection.dead_letters
    for replica, replica_status in projection.replicas.items():
        yield Metric.REPLICA_UP, (name, replica), replica_status.verdict not in _DOWN
        yield Metric.REPLICA_LAG_SECONDS, (name, replica), replica_status.lag_seconds
    applied = [progress.applied for progress in observation.cluster.replicas(name)]
    yield Metric.REPLICA_DIVERGENCE_EVENTS, (name,), distance(lowest(applied), highest(applied))
    if rebuild := projection.rebuild:
        yield Metric.REBUILD_UP, (name,), rebuild.verdict not in _DOWN
        yield Metric.REBUILD_PROGRESS_RATIO, (name,), rebuild.progress
        if rebuild.shadowed:
            yield Metric.REBUILD_SHADOW_DIFFERENCES, (name,), rebuild.shadowed.differences


def _shard_stats(progress: Progress) -> dict[int, Stats]:
    return {n: state.stats for report in progress.reports for n, state in report.shards.items()}


def _fanout(home: Progress) -> Iterator[Reading]:
    for shard, stats in _shard_stats(home).items():
        copy = home.generation, home.replica, shard
        yield Metric.FANOUT_REFS, copy, stats.get("refs_written", 0)
        yield Metric.FANOUT_BUFFERED_ENTRIES, (shard,), stats.get("buffered_entries", 0)
        for key in _JOB_STATS:
            yield Metric.FANOUT_JOBS, (*copy, key.removeprefix("jobs_")), stats.get(key, 0)


def _search_index(search: Progress) -> Iterator[Reading]:
    for shard, stats in _shard_stats(search).items():
        yield Metric.SEARCH_POSTS, (shard,), stats.get("posts", 0)
        yield Metric.SEARCH_SEGMENTS, (shard,), stats.get("segments", 0)
        yield Metric.SEARCH_TOMBSTONES, (shard,), stats.get("tombstones", 0)
        if sealed_at := stats.get("oldest_segment_at"):
            age = _seconds(sealed_at, search.cluster.now)
            yield Metric.SEARCH_OLDEST_SEGMENT_AGE_SECONDS, (shard,), age


def _seconds(since: float, until: int) -> float:
    return max(until - since, 0) / times.SECOND


def _disks(cluster: ClusterState, data: Path) -> Iterator[Reading]:
    free: dict[str, int] = {}
    with suppress(OSError):
        free["server"] = free_bytes(data)
    for report in cluster.reports:
        if report.free_bytes is not None and cluster.now - report.reported_at < _DISK_KNOWN_FOR:
            node = f"{report.replica}/{report.worker}"
            free[node] = min(report.free_bytes, free.get(node, report.free_bytes))
    for node, size in free.items():
        yield Metric.STORAGE_FREE_BYTES, (node,), size


def _storage_health(documents: Documents) -> Iterator[Reading]:
    scrub, failed = scrub_of(documents), failed_jobs(documents)
    yield Metric.LOG_DAMAGED, (), scrub.corruption is not None
    yield Metric.LOG_SCRUBBED_TIMESTAMP_SECONDS, (), (scrub.finished_at or 0) / times.SECOND
    for job in JOBS:
        yield Metric.STORAGE_JOB_FAILED, (job,), job in failed


def _expiry(cluster: ClusterState) -> Iterator[Reading]:
    if (expiry := EXPIRY.read(cluster.documents)) is None:
        return
    taken = 0 if expiry.wanted is None else _seconds(expiry.began_at, cluster.now)
    yield Metric.EXPIRY_ROUND_SECONDS, (), taken
    yield Metric.EXPIRY_WAITING_PROJECTIONS, (), len(awaited_projections(cluster.documents))
    if expiry.wanted is not None:  # Not from the setting, which only workers need to have.
        yield Metric.EXPIRY_AGE_SECONDS, (), _seconds(expiry.wanted.before, expiry.began_at)
    if expiry.reached is not None:
        yield Metric.EXPIRY_KEPT_SECONDS, (), _seconds(expiry.reached.before, cluster.now)
