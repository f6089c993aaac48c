"""What a server keeps between requests, and the checks that every content read starts with."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import AuditRecord
from connectors.greenlets import in_thread
from connectors.log import LogUnavailable, Offsets, highest
from connectors.rpc import ConnectionPool
from flows.backend import Backend
from flows.control.cluster_state import ClusterState, ClusterStateSource, Progress
from flows.query.client import ShardUnavailable, peer_of
from flows.query.routing import Routing, Suspects
from flows.query.row_cache import RowCaches
from flows.registry import AUTHORITIES, ITEM_FIELDS
from schemas.limits import MAX_POSITIONS
from serving.access.callers import Caller
from serving.access.policy import KnownPolicy
from serving.access.quotas import charge
from serving.canonical_reader import store_of
from serving.context import ReadContext
from serving.errors import BadRequest, Behind, Unavailable
from serving.freshness.cluster_watch import ClusterWatch
from serving.freshness.coverage import is_inbox_late
from serving.freshness.local_watch import LocalWatch
from serving.freshness.outbox_watch import OutboxWatch
from serving.metrics import Metric, ServerMetrics
from serving.other_regions import REGIONAL_PREFIX, OtherRegions
from serving.retry_budget import RetryBudget
from serving.settings import ServiceSettings
from serving.tokens import read_outbox_position, read_position
from serving.trending_cache import TrendingCache
from serving.visibility.own_writes import own_writes
from serving.visibility.safety_channel import SafetyMirror

T = TypeVar("T")

_MAX_TRIES = 6
_LENIENT_SECONDS = 2
_COUNTS_WAIT_SECONDS = 0.5


class Service:
    """`settings` may be replaced while it runs."""

    def __init__(self, backend: Backend, settings: ServiceSettings) -> None:
        self.backend = backend
        self.settings = settings
        self.watch = ClusterWatch(backend) if backend.is_remote else None
        self.state_source: ClusterStateSource = self.watch or backend
        self._local = LocalWatch(backend)
        self._safety = SafetyMirror(backend, lambda: self.outbox.store_trouble is not None)
        self._pool = ConnectionPool(backend.secret)
        self._caches = RowCaches()
        self._suspects = Suspects()
        self._last_cluster: ClusterState | None = None
        self._last_routing: Routing | None = None
        self._retries = RetryBudget()
        self._trending = TrendingCache()
        self.metrics = ServerMetrics()
        self.policy = KnownPolicy(backend.canonical, backend.siblings)
        self.outbox = OutboxWatch(backend, self.policy.refresh)
        # A server in one of several regions sets it.
        self.regions: OtherRegions | None = None

    def charge(
        self, caller: Caller, cost: float, actor_id: str | None = None, target: str | None = None
    ) -> None:
        quotas = self.settings.quotas
        charge(self.backend.allowances, quotas, self.metrics, caller, cost, actor_id, target)

    def admit_reader(
        self, caller: Caller, viewer_id: str | None, cost: float, *what: str | None
    ) -> None:
        caller.viewer(viewer_id)
        self.charge(caller, cost)
        if caller.is_audited and viewer_id is not None:
            details = {"viewer": viewer_id, "read": list(filter(None, what))}
            in_thread(store_of(self.backend).audit, AuditRecord(caller.name, "read", details))

    def read(
        self,
        read: Callable[[ReadContext], T],
        viewer_id: str | None,
        min_position: str | None = None,
        needs: Collection[str] = (),
        pinned: Mapping[str, int] | None = None,
        country: str | None = None,
        origin: str = "",
        is_admitted_as_cheap: bool = False,
    ) -> T:
        """Raises `Behind` if a projection in `needs` does not have that position yet.

        A read that loses a shard starts again if another replica or generation can answer.
        Nothing else on a read's way retries.
        """
        wanted = self._offsets_past(min_position) if min_position else {}
        deadline = time.monotonic() + self.settings.reads.deadline_seconds
        self._retries.earn(self.settings.overload)
        route = partial(self._route, wanted, needs, viewer_id, pinned or {})

        def begin() -> ReadContext:
            routing = route()
            if self.watch is not None and routing.behind():  # Its view may be a moment old.
                in_thread(self.watch.refresh)
                routing = route()
            return self._begin(viewer_id, routing, deadline, country)

        # Each store that must be asked would otherwise cost a trip to a thread of its own.
        context = begin() if self._knows_every_store() else in_thread(begin)
        tries_left = _MAX_TRIES
        while True:
            failure, context.origin = None, origin
            context.is_admitted_as_cheap = is_admitted_as_cheap
            try:
                result = read(context)
            except ShardUnavailable as error:
                failure = error
            finally:
                context.close()
            tries_left -= 1
            if (failed := context.failed()) and tries_left and time.monotonic() < deadline:
                for progress in failed:
                    self._suspects.add(progress)
                routing = self._reroute(route, failed, is_needed=failure is not None)
                if routing is not None and self._may_retry():
                    context = self._begin(viewer_id, routing, deadline, country)
                    continue
            if failure is not None:
                raise failure
            return result

    def _reroute(
        self, route: Callable[[], Routing], failed: list[Progress], is_needed: bool
    ) -> Routing | None:
        """Another way to the shards that failed, if there is one."""
        if any(map((routing := route()).leads_elsewhere_than, failed)):
            return routing
        if is_needed and self.watch is not None and self.watch.trouble is None:
            in_thread(self.watch.refresh)  # A worker may have started since its last poll.
            return self._reroute(route, failed, is_needed=False)
        return None

    def _knows_every_store(self) -> bool:
        return self.outbox.is_current() and self._safety.is_current()

    def _offsets_past(self, positions: str) -> Offsets:
        if len(parts := positions.split(",")) > MAX_POSITIONS:
            raise BadRequest(f"min_position is limited to {MAX_POSITIONS} positions")
        return highest(map(self._offsets_of, parts))

    def _offsets_of(self, position: str) -> Offsets:
        if self.regions is not None and position.startswith(REGIONAL_PREFIX):
            return in_thread(self.regions.offsets_of, position, self._offsets_of)
        if (in_outbox := read_outbox_position(position)) is None:
            return read_position(self.backend.log.log_id, position)
        return in_thread(self._offsets_of_row, *in_outbox)

    def _offsets_of_row(self, store_id: str, row: int) -> Offsets:
        store = self.backend.canonical
        if store is None or not store.store_id.startswith(store_id):
            raise BadRequest("min_position comes from a command to another canonical store")
        if (offsets := store.outbox.position_of(row, self.backend.log.log_id)) is None:
            raise Behind("the outbox did not relay min_position")
        return offsets

    def lenient_context(self, viewer_id: str | None) -> ReadContext:
        """A context for commands: it accepts any lag, and works while the log is down."""
        routing, deadline = self._route({}, (), None, {}), time.monotonic() + _LENIENT_SECONDS
        if self.watch is None or self.watch.log.trouble is None:
            with suppress(Unavailable, LogUnavailable):
                self._refresh_safety(routing, deadline)
        return self._context(viewer_id, routing, time.monotonic() + _LENIENT_SECONDS)

    def _may_retry(self) -> bool:
        is_allowed = self._retries.spend(self.settings.overload)
        self.metrics.count(Metric.READ_RETRIES, "made" if is_allowed else "refused")
        return is_allowed

    def _route(
        self,
        wanted: Offsets,
        needs: Collection[str],
        viewer_id: str | None,
        pinned: Mapping[str, int],
    ) -> Routing:
        reads, cluster = self.settings.reads, self._cluster_state()
        if not (wanted or pinned or self._suspects or cluster.has_canary):
            return self._shared_routing(cluster, reads.stale_after_seconds)
        route = partial(
            Routing, cluster, self._suspects, reads.stale_after_seconds, viewer_id, pinned
        )
        if wanted:  # Counts and fields include the write too, unless that would hold the page up.
            for name in ("counters", *(projection for projection, _ in ITEM_FIELDS.values())):
                extra = cluster.of(name)
                if extra.state == "running" and extra.lag_seconds <= _COUNTS_WAIT_SECONDS:
                    needs = dict.fromkeys([*needs, name])
        if wanted and "home" in needs:
            # A read that will do without the inbox need not wait for it.
            routing = route(wanted, [name for name in needs if name != "home"])
            if is_inbox_late(routing, reads):
                return routing
        return route(wanted, needs)

    def _cluster_state(self) -> ClusterState:
        backlog = self.outbox.backlog  # First: a row that has left it is below the head.
        earlier = self._last_cluster
        cluster = ClusterState(self.watch or self._local, backlog).or_earlier(earlier)
        if cluster is not earlier:
            self._last_cluster = cluster
            self._pool.keep_only({peer_of(report) for report in cluster.reports})
            self._caches.keep_only({report.incarnation for report in cluster.reports})
        return cluster

    def _shared_routing(self, cluster: ClusterState, stale_after_seconds: float) -> Routing:
        """For reads that have nothing of their own to choose replicas by."""
        last = self._last_routing
        if last and last.cluster is cluster and last.stale_after_seconds == stale_after_seconds:
            return last
        routing = Routing(cluster, self._suspects, stale_after_seconds, None, {}, {}, ())
        self._last_routing = routing
        return routing

    def _begin(
        self, viewer_id: str | None, routing: Routing, deadline: float, country: str | None
    ) -> ReadContext:
        if behind := routing.behind():
            raise Behind(f"{', '.join(behind)} did not reach min_position")
        self._make_safe(routing, deadline)
        context = self._context(viewer_id, routing, deadline)
        context.is_head_unknown = self.watch is not None and self.watch.log.trouble is not None
        context.country, context.viewer.withheld = country, self.policy.withheld_in(country)
        if viewer_id is not None and self.backend.canonical is not None:
            try:
                if self.outbox.store_trouble is None:
                    relayed_to = self.outbox.relayed_to
                    context.viewer.own = own_writes(self.backend, routing, viewer_id, relayed_to)
            except CanonicalUnavailable:
                context.is_store_down = True
        context.is_store_down |= self.outbox.store_trouble is not None
        context.is_head_unknown |= context.is_store_down
        return context

    def _context(self, viewer_id: str | None, routing: Routing, deadline: float) -> ReadContext:
        shared = self._safety, self._pool, self._caches, self.backend, self.settings, self.metrics
        kept = self._trending, self.policy, self.regions
        return ReadContext(viewer_id, routing, *shared, *kept, deadline)

    def _make_safe(self, routing: Routing, deadline: float) -> None:
        limit = self.settings.safety.max_lag_seconds
        beyond = f"past safety.max_lag_seconds ({limit:g})"
        if self.watch is not None and (seconds := self.watch.log.unknown_seconds) > limit:
            cause = self.watch.log.trouble or "it does not answer"
            raise Unavailable(f"the log's head is unknown for {seconds:.0f} s, {beyond}: {cause}")
        for progress in map(routing.of, AUTHORITIES):
            if progress.lag_seconds > limit:
                raise Unavailable(
                    f"{progress.projection} is {progress.state} and {progress.lag_seconds:.0f} s"
                    f" behind the log, {beyond}: it may not know what to hide"
                )
        self._refresh_safety(routing, deadline)

    def _refresh_safety(self, routing: Routing, deadline: float) -> None:
        applied, settings = routing.applied_by_authorities(), self.settings.safety
        if self._safety.needs_refresh(applied, settings):
            in_thread(self._safety.refresh, applied, settings, deadline)

    def check_ready(self) -> None:
        """Raises `Unavailable` unless content can be served. It also trims the safety channel."""
        routing = self._route({}, (), None, {})
        for name in AUTHORITIES:
            if not routing.of(name).is_alive:
                raise Unavailable(f"{name} is {routing.of(name).state}")
        self._make_safe(routing, time.monotonic() + self.settings.reads.deadline_seconds)

    def close(self) -> None:
        self.outbox.close()
        if self.watch is not None:
            self.watch.close()
        self._safety.close()
        self._pool.close()
