"""Every metric, and one server's counters. No label takes its values from users' ids or text."""

from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Histogram

_BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


@dataclass(frozen=True)
class Spec:
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str
    # Read from elsewhere at each scrape, not counted by the server as things happen.
    is_collected: bool = False


def _gauge(labels: str, help: str) -> Spec:
    return Spec("gauge", tuple(labels.split()), help, is_collected=True)


def _counter(labels: str, help: str, is_collected: bool = False) -> Spec:
    return Spec("counter", tuple(labels.split()), help, is_collected)


class Metric(Enum):
    REQUEST_SECONDS = Spec(
        "histogram",
        ("route",),
        "Time to answer a request that succeeded, less any wait for its body or `min_position`.",
    )
    REQUESTS = _counter("route outcome", "Requests that were `ok`, `rejected` (4xx) or `failed`.")
    PUBLISHED_EVENTS = _counter(
        "", "Raw events that this server has acknowledged. Commands are apart."
    )
    ADMITTED_REQUESTS = _counter("lane", "Times that a request got a thread.")
    SHED_REQUESTS = _counter("lane cause", "Requests refused for overload.")
    WAITING_REQUESTS = _gauge("lane", "Requests that wait for a thread.")
    READ_RETRIES = _counter("outcome", "Retries after a lost shard: `made`, or `refused`.")
    STALE_RESULTS = _counter("route", "Results marked `stale`.")
    PARTIAL_RESULTS = _counter("route", "Results marked `degraded`.")
    HOT_KEY_SHARE = _gauge("route", "The busiest id's share of the last minute's requests.")

    COMMANDS = _counter(
        "outcome",
        "Commands that `changed` something or left it `unchanged`, and repeats of an"
        " `Idempotency-Key` that were `replayed` or found it `busy`.",
    )
    OVER_QUOTA_REQUESTS = _counter("quota", "Requests refused with a 429.")
    OUTBOX_EVENTS = _gauge("", "Commands' events that wait for the log.")
    OUTBOX_AGE_SECONDS = _gauge("", "How long the oldest of them has waited.")
    CANONICAL_UP = _gauge("", "0 while the canonical store is down, read-only or fails to commit.")
    RELAY_UP = _gauge("relay", "0 while `feedloom relay` cannot send, or is silent.")
    RELAY_WAITING_ROWS = _gauge("relay", "Rows that wait in an application's outbox.")
    RELAY_AGE_SECONDS = _gauge("relay", "How long the relay has seen the oldest of them wait.")
    RELAY_SET_ASIDE_ROWS = _gauge("relay", "Rows of that outbox that were refused.")
    WEBHOOK_UP = _gauge("", "0 if no server sends the webhook. Absent while it is off.")
    WEBHOOK_LAG_EVENTS = _gauge("", "Events that the webhook has yet to deal with.")
    WEBHOOK_LAG_SECONDS = _gauge("", "Age of the oldest of them, or of a notification that waits.")
    WEBHOOK_WAITING = _gauge("", "Notifications that are being sent, or will be tried again.")
    WEBHOOK_REQUESTS = _counter(
        "outcome",
        "The webhook's requests, `delivered` or `failed`. Every server reports the same.",
        is_collected=True,
    )
    WEBHOOK_DROPPED = _counter("", "Notifications that it gave up on.", is_collected=True)
    ID_GENERATOR = _gauge("", "The generator number that this server has leased, or -1.")
    ID_LEASE_SECONDS = _gauge("", "How far ahead its ids are reserved. A post renews it.")
    ID_CLOCK_BEHIND_SECONDS = _gauge("", "How far its clock is behind the last id that it made.")
    ID_CLOCK_STEPS_BACK = _counter(
        "", "Times that its clock was earlier than at the last id.", is_collected=True
    )

    OPEN_STREAMS = _gauge("", "Streams that this server holds open.")
    MAX_STREAMS = _gauge("", "The setting `streams.max_per_server`.")
    STREAM_EVENTS = _counter("route event", "Events sent on streams: `item`, `remove` or `gap`.")
    STREAM_READS = _counter(
        "route kind",
        "Times that a stream was woken: to `judge` what an event named, or to `scan` its indexes.",
    )

    TIMELINE_SOURCES = _counter("route", "Accounts whose posts belonged in the pages served.")
    TIMELINE_PULLED_SOURCES = _counter("route", "Those of them that were merged from `author`.")
    TIMELINE_CANDIDATES = _counter("route source", "Candidates, from the `inbox` or by `pull`.")
    TIMELINE_FILTERED = _counter("route", "Candidates dropped, as hidden or as duplicates.")
    TIMELINE_DUPLICATES = _counter("", "Candidates dropped as their post stands at another place.")
    TIMELINE_FALLBACKS = _counter("cause", "Home pages that merged all their sources.")
    RANKINGS = _counter("outcome", "For You pages: `ranked`, or why they were in order of time.")
    FAILED_SOURCES = _counter("", "Sources of For You that failed or came too late.")
    SEARCH_SCATTERS = _counter("", "Rounds of search queries sent to shards.")
    SEARCH_SCATTER_SHARDS = _counter("outcome", "Shards asked in them: `answered` or `missing`.")
    SEARCH_TOMBSTONE_LAG_SECONDS = _gauge(
        "",
        "Age of the oldest delete that this server took at `POST /v1/events` and `search` has not"
        " applied. Deletes by command or through Kafka show only in the lag of `search`.",
    )

    LOG_UP = _gauge("", "1 if the log answers. While it does not, lag may be understated.")
    LOG_PROBLEMS = _gauge("", "Problems in `status` about Kafka's copies, or records that it lost.")
    CONTROL_UP = _gauge("", "1 if the control plane answers.")
    LOG_HEAD_OFFSET = _gauge("partition", "The offset that the next event will have.")
    APPLIED_OFFSET = _gauge("projection partition", "The next offset that the slowest shard needs.")
    LAG_EVENTS = _gauge("projection", "Events that a projection has not applied.")
    LAG_SECONDS = _gauge("projection", "How long the oldest of them has been in the log.")
    SHARD_LAG_EVENTS = _gauge("projection shard", "Lag of one shard, in events.")
    SHARD_LAG_SECONDS = _gauge("projection shard", "Lag of one shard, in seconds.")
    PARTITION_LAG_EVENTS = _gauge("projection partition", "Lag in one partition, in events.")
    PARTITION_LAG_SECONDS = _gauge("projection partition", "Lag in one partition, in seconds.")
    VERDICT = _gauge("projection verdict", "1 for a projection's verdict, and 0 for the others.")
    GENERATION = _gauge("projection", "The number of the live generation.")
    GENERATION_PARTIAL = _gauge(
        "projection", "1 if a live or canary generation was built without earlier history."
    )
    VERSION = _gauge("projection", "The projection's version in the live generation.")
    DEAD_LETTERS = _gauge("projection", "Events set aside. Absent until they have been counted.")
    SAFETY_ENTRIES = _gauge("", "Suppressions held until `posts` and `graph` have applied them.")
    SAFETY_MAX_LAG_SECONDS = _gauge("", "The setting `safety.max_lag_seconds`.")
    REPLICA_UP = _gauge("projection replica", "0 if a replica is stalled or stopped, else 1.")
    REPLICA_LAG_SECONDS = _gauge("projection replica", "Lag of one replica, in seconds.")
    REPLICA_DIVERGENCE_EVENTS = _gauge(
        "projection", "Events that some replica has applied and another has not."
    )
    REBUILD_UP = _gauge("projection", "During a rebuild, 0 if it is stalled or stopped, else 1.")
    REBUILD_PROGRESS_RATIO = _gauge(
        "projection", "The share of the log that a rebuild has applied."
    )
    REBUILD_SHADOW_DIFFERENCES = _gauge("projection", "Reads that a rebuild answered differently.")
    STORAGE_FREE_BYTES = _gauge(
        "node", "Room on the data directory's disk: this `server`'s, or a worker's `REPLICA/ID`."
    )
    STORAGE_MIN_FREE_BYTES = _gauge("", "The setting `storage.min_free_bytes`.")
    STORAGE_JOB_FAILED = _gauge(
        "kind", "1 if the last scheduled `snapshot`, `trim` or `expiry` failed."
    )
    LOG_DAMAGED = _gauge("", "1 if the scrub has found damage in the embedded log or its archive.")
    LOG_SCRUBBED_TIMESTAMP_SECONDS = _gauge(
        "", "When the scrub last finished a pass with no damage, or 0."
    )
    EXPIRY_KEPT_SECONDS = _gauge(
        "", "How far back posts are kept. Absent until a round of expiry has ended."
    )
    EXPIRY_ROUND_SECONDS = _gauge("", "How long the round under way has taken, or 0.")
    EXPIRY_AGE_SECONDS = _gauge("", "During a round, the age past which it removes posts.")
    EXPIRY_WAITING_PROJECTIONS = _gauge("", "Projections that the round has yet to rebuild.")

    REGION_WRITABLE = _gauge("", "0 with no lease, past the recovery point, or during a move.")
    REGION_PARTITIONS = _gauge("", "Partitions of the accounts that this region writes for.")
    REGION_UNRECONCILED = _gauge("", "Forced promotions whose stranded events are not yet applied.")
    REGION_PEER_UP = _gauge("peer", "1 if another region answers.")
    REGION_LAG_SECONDS = _gauge("peer", "How far this region's copy of its writes is behind.")
    REGION_SAFETY_LAG_SECONDS = _gauge("peer", "Age of the oldest suppression that waits for it.")

    # Each copy of a shard has its own counts. In one series, a cut-over would look like a burst.
    FANOUT_JOBS = _counter(
        "generation replica shard outcome",
        "Posts and reposts `admitted` to inboxes or `declined`; then `converted` to pull,"
        " `completed`, `retried` or `abandoned`.",
        is_collected=True,
    )
    FANOUT_REFS = _counter(
        "generation replica shard", "References written to inboxes.", is_collected=True
    )
    FANOUT_BUFFERED_ENTRIES = _gauge("shard", "Posts whose references are not yet in a block.")
    SEARCH_POSTS = _gauge("shard", "Posts in the index.")
    SEARCH_SEGMENTS = _gauge("shard", "Sealed segments.")
    SEARCH_OLDEST_SEGMENT_AGE_SECONDS = _gauge("shard", "Time since the oldest one was sealed.")
    SEARCH_TOMBSTONES = _gauge("shard", "Deleted or edited posts that no merge has dropped yet.")

    __hash__ = object.__hash__  # Enum's own runs Python, at every count.

    @property
    def full_name(self) -> str:
        return f"feedloom_{self.name.lower()}{'_total' if self.value.kind == 'counter' else ''}"


# One sample of a collected metric: the metric, its label values and its value.
Reading = tuple[Metric, tuple[object, ...], float]


class ServerMetrics:
    """The metrics that one server counts, in a registry of its own. Safe from any thread."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._counters = {
            metric: Counter(metric.full_name, spec.help, spec.labels, registry=registry)
            for metric in Metric
            if (spec := metric.value).kind == "counter" and not spec.is_collected
        }
        self._series = cache(self._find_series)
        latency = Metric.REQUEST_SECONDS
        self.request_seconds = Histogram(
            latency.full_name,
            latency.value.help,
            latency.value.labels,
            registry=registry,
            buckets=_BUCKET_SECONDS,
        )

    def count(self, metric: Metric, *labels: str, amount: float = 1) -> None:
        self._series(metric, *labels).inc(amount)

    def _find_series(self, metric: Metric, *labels: str) -> Counter:
        counter = self._counters[metric]
        return counter.labels(*labels) if labels else counter
