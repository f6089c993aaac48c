"""The metrics of the log and the projections, which every server reports alike."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from connectors.filesystem.disk import free_bytes
from connectors.log import distance, highest, lowest
from feedloom.monitoring.monitor import Observation
from feedloom.monitoring.status import ProjectionStatus, Status
from feedloom.monitoring.verdicts import Verdict
from flows.control.cluster_state import ClusterState
from flows.control.documents import Documents
from flows.control.storage_health import JOBS, failed_jobs, scrub_of
from flows.maintenance.log_repair import loss_notices
from flows.registry import PROJECTIONS
from schemas import times
from serving.metrics import Metric, Reading

_DOWN = ("stalled", "stopped")
_JOB_STATS = [name for name in PROJECTIONS["home"].counters if name.startswith("jobs_")]
_SHARD_STATS = {
    "home": {
        "refs_written": Metric.FANOUT_REFS,
        "buffered_entries": Metric.FANOUT_BUFFERED_ENTRIES,
    },
    "search": {
        "posts": Metric.SEARCH_POSTS,
        "segments": Metric.SEARCH_SEGMENTS,
        "tombstones": Metric.SEARCH_TOMBSTONES,
    },
}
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
    yield from _shards(observation.cluster)
    yield from _disks(observation.cluster, data)
    yield from _storage_health(observation.cluster.documents)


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


def _shards(cluster: ClusterState) -> Iterator[Reading]:
    for name, metrics in _SHARD_STATS.items():
        reports = cluster.of(name).reports
        by_shard = {n: state.stats for report in reports for n, state in report.shards.items()}
        for shard, stats in by_shard.items():
            for key, metric in metrics.items():
                yield metric, (shard,), stats.get(key, 0)
            for key in _JOB_STATS if name == "home" else ():
                yield Metric.FANOUT_JOBS, (shard, key.removeprefix("jobs_")), stats.get(key, 0)
            if sealed_at := stats.get("oldest_segment_at"):
                age = max(cluster.now - sealed_at, 0) / times.SECOND
                yield Metric.SEARCH_OLDEST_SEGMENT_AGE_SECONDS, (shard,), age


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
