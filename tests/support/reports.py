"""Workers' reports, for tests that need no worker."""

from connectors.control import ShardProgress, WorkerReport
from flows.control.outdated_workers import known_schemas
from schemas import times


def report(offsets=None, *, age_seconds=0, **changes):
    """Of a running worker that holds the one shard with its own number."""
    worker, at = changes.get("worker", 0), times.now() - round(age_seconds * times.SECOND)
    usual = {
        "projection": "posts",
        "version": 1,
        "generation": 1,
        "incarnation": f"run-{worker}",
        "address": "",
        "log_id": "log",
        "state": "running",
        "started_at": at,
        "reported_at": at,
        "number": 0,
        "shard_count": changes.get("workers", 1),
        "shards": {worker: ShardProgress(offsets or {}, {})},
        "read_to": offsets or {},
        "known_schemas": known_schemas(),
    }
    return WorkerReport(**usual | changes)
