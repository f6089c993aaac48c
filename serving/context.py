"""One read: its viewer, its shards, its deadline, and how fresh all that was."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import InitVar, dataclass, field
from functools import cached_property, lru_cache
from typing import TypeVar

from msgspec import Raw, Struct

from connectors.rpc import ConnectionPool
from flows.backend import Backend
from flows.control.cluster_state import Progress
from flows.counters.acts import ACTS, Act, ActStamps
from flows.query.client import Pending, ShardClient
from flows.query.routing import Routing
from flows.query.row_cache import RowCaches
from flows.registry import AUTHORITIES
from schemas.errors import FeedloomError
from schemas.times import SECOND
from serving.access.policy import KnownPolicy
from serving.errors import Forbidden
from serving.metrics import ServerMetrics
from serving.other_regions import OtherRegions
from serving.settings import ServiceSettings
from serving.tokens import Cursors
from serving.trending_cache import TrendingCache
from serving.visibility.account_loading import AccountLoader
from serving.visibility.image_urls import Grant, ImageUrls
from serving.visibility.overlay import PendingSuppressions
from serving.visibility.safety_channel import SafetyMirror
from serving.visibility.viewer import Viewer

T = TypeVar("T")


class Lag(Struct, frozen=True):
    lag_events: int
    lag_seconds: float


class Freshness(Struct):
    stale: bool
    lag_seconds: float
    # Projections that did not answer in full: the page may lack posts, or took a slower way.
    degraded: list[str]
    projections: dict[str, Lag]
    # Projections that were rebuilt without their earlier history.
    partial: list[str]


# These two are cached, as most reads of one cluster state share a routing.
@lru_cache(maxsize=64)
def _timeout_share(routing: Routing, projection: str) -> float:
    """A call's timeout leaves time for the read's fallback, if it has one."""
    if routing.has_standby(projection):
        return 1 / 4
    if projection in AUTHORITIES:
        return 1
    return 1 / 2 if routing.of(projection).is_alive else 1 / 20


@lru_cache(maxsize=64)
def _freshness(routing: Routing, relied_on: tuple[str, ...], asked: tuple[str, ...]) -> Freshness:
    used = list(map(routing.of, relied_on))
    lag_seconds = max(progress.lag_seconds for progress in used)
    is_held_up = any(
        not progress.is_alive or (progress.state == "paused" and progress.lag_events > 0)
        for progress in used
    )
    return Freshness(
        stale=is_held_up or lag_seconds > routing.stale_after_seconds,
        lag_seconds=lag_seconds,
        degraded=[],
        projections={
            progress.projection: Lag(progress.lag_events, progress.lag_seconds)
            for progress in map(routing.of, asked)
        },
        partial=list(filter(routing.is_partial, relied_on)),
    )


@dataclass(eq=False, repr=False)
class ReadContext:
    viewer_id: InitVar[str | None]
    routing: Routing
    safety: InitVar[SafetyMirror]
    pool: ConnectionPool
    caches: RowCaches
    backend: Backend
    settings: ServiceSettings
    metrics: ServerMetrics
    trending: TrendingCache
    policy: KnownPolicy
    regions: OtherRegions | None
    # On the clock of `time.monotonic`.
    deadline: float
    viewer: Viewer = field(init=False)

    def __post_init__(self, viewer_id: str | None, safety: SafetyMirror) -> None:
        self._relied_on: dict[str, None] = {}
        self._clients: dict[str, ShardClient] = {}
        self._degraded: list[str] = []
        self._added_lags: dict[str, Lag] = {}
        # Set while the log or the outbox cannot be reached, when no lag can be measured.
        self.is_head_unknown = False
        # Set if that is because of the canonical store, which the read then does without.
        self.is_store_down = False
        # The subject of the caller's token. None for a service key or the command line.
        self.end_user_id: str | None = None
        self.country: str | None = None
        # The scheme and host that the caller asked. Empty on the command line.
        self.origin = ""
        # It was queued and charged as less than a costly search.
        self.is_admitted_as_cheap = False
        self.silent_regions: set[str] = set()
        # The likes, reposts, replies and quotes of each post that `counters` has answered for.
        self.counts: dict[str, list[int]] = {}
        self.asked_counts: list[tuple[list[str], Pending[tuple[list[list[int]], ActStamps]]]] = []
        # Of the viewer's likes, reposts and bookmarks of those posts.
        self.act_stamps: dict[Act, dict[str, int]] = {act: {} for act in ACTS}
        # By post, those of its plug-ins' fields that were answered.
        self.plugin_fields: dict[str, dict[str, Raw]] = {}
        posts, graph = self.shards("posts"), self.shards("graph")
        self._pending = PendingSuppressions(safety, self.routing, posts, graph) if safety else None
        self.viewer = self._viewer_for(viewer_id)

    def _viewer_for(self, viewer_id: str | None) -> Viewer:
        posts, graph = self._clients["posts"], self._clients["graph"]
        loader = AccountLoader(graph, self.routing.of("graph"), self.caches, viewer_id)
        return Viewer(posts, graph, self._pending, loader, viewer_id)

    def for_viewer(self, viewer_id: str | None, country: str | None, origin: str) -> "ReadContext":
        """Another viewer's read within this one, which has none. The two share their requests.

        It does without the viewer's own commands that projections lack.
        """
        other = object.__new__(ReadContext)
        vars(other).update(vars(self))
        vars(other).pop("image_urls", None)
        other.country, other.origin = country, origin
        other.counts, other.asked_counts, other.plugin_fields = {}, [], {}
        other.act_stamps = {act: {} for act in ACTS}
        other.viewer = other._viewer_for(viewer_id)
        is_alike = country == self.country
        other.viewer.withheld = (
            self.viewer.withheld if is_alike else self.policy.withheld_in(country)
        )
        return other

    def shards(self, projection: str) -> ShardClient:
        """Asking for a projection also counts it in the read's freshness."""
        self._relied_on[projection] = None
        return self.optional_shards(projection)

    def optional_shards(self, projection: str) -> ShardClient:
        """For extras such as counts: the lag is reported, but does not make the page stale."""
        if projection not in self._clients:
            progress, share = self.routing.of(projection), _timeout_share(self.routing, projection)
            timeout = share * self.settings.reads.deadline_seconds
            self._clients[projection] = ShardClient(
                projection, progress.shard_count, progress.owners, self.pool, self.deadline, timeout
            )
        return self._clients[projection]

    @contextmanager
    def within(self, seconds: float) -> Iterator[float]:
        """An earlier deadline, except for `posts` and `graph`: no read can do without those."""

        def set_deadline(deadline: float) -> None:
            self.deadline = deadline
            for name in self._clients.keys() - AUTHORITIES:
                self._clients[name].read_deadline = deadline

        whole = self.deadline
        set_deadline(min(whole, time.monotonic() + seconds))
        try:
            yield self.deadline
        finally:
            set_deadline(whole)

    def failed(self) -> list[Progress]:
        """The replicas of which some shard did not answer."""
        return [
            self.routing.of(name) for name, client in self._clients.items() if client.has_failed
        ]

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def cursors(self, *query: object) -> Cursors:
        """Cursors that work only for this viewer and these arguments."""
        return Cursors(self._secret, (self.viewer.account_id, *query))

    @cached_property
    def image_urls(self) -> ImageUrls:
        base_url = (self.settings.media.base_url or self.origin).rstrip("/")
        return ImageUrls(self._secret, base_url, Grant(self.viewer.account_id, self.country))

    @property
    def has_signed_urls(self) -> bool:
        return "image_urls" in vars(self)

    @property
    def _secret(self) -> bytes:
        return self.settings.secret_or(self.backend.secret)

    def read_as_end_user(self, read: Callable[["ReadContext"], T]) -> T:
        """The viewer came with a token. One that outlives its account reads as nobody.

        The account comes with the first that the read loads, so it is checked afterwards.
        """
        self.end_user_id = self.reader_id()
        try:
            result = read(self)
        except FeedloomError:  # Even a refusal may tell of what only the account could see.
            if not self._is_viewer_deleted():
                raise
        else:
            if not self._is_viewer_deleted():
                return result
        withheld, self.viewer = self.viewer.withheld, self._viewer_for(None)
        self.viewer.withheld = withheld
        vars(self).pop("image_urls", None)
        self.plugin_fields.clear()
        return read(self)

    def _is_viewer_deleted(self) -> bool:
        self.viewer.load_accounts([account_id := self.reader_id()])
        return self.viewer.accounts.loaded[account_id].status == "deleted"

    def reader_id(self) -> str:
        """For the reads that only an account has, such as its home."""
        if self.viewer.account_id is None:
            raise Forbidden("the token's account is deleted, so it reads only what is public")
        return self.viewer.account_id

    @property
    def may_lack_posts(self) -> bool:
        """An index that nothing stands in for did not answer in full."""
        return "author" in self._degraded or "search" in self._degraded

    def degrade(self, projection: str) -> None:
        self.shards(projection)  # Its lag is reported, whether or not it was asked.
        if projection not in self._degraded:
            self._degraded.append(projection)

    def add_lags(self, projection: str, of_shards: Iterable[tuple[int, float]]) -> None:
        """For a projection whose answers trail its commits: by how many events and seconds."""
        events, seconds = zip(*of_shards, strict=True)
        if any(events):
            self._added_lags[projection] = Lag(sum(events), max(seconds))

    def applied_until(self) -> int:
        """The time up to which the projections that it has asked have the log."""
        return self.routing.cluster.now - round(self.freshness().lag_seconds * SECOND)

    def freshness(self) -> Freshness:
        shared = _freshness(self.routing, tuple(self._relied_on), tuple(self._clients))
        freshness = Freshness(
            stale=shared.stale or self.is_head_unknown or self.is_store_down,
            lag_seconds=shared.lag_seconds,
            degraded=self._degraded,
            projections=shared.projections.copy(),
            partial=shared.partial.copy(),
        )
        for projection, added in self._added_lags.items():
            own = freshness.projections[projection]
            seconds = max(own.lag_seconds, added.lag_seconds)
            freshness.projections[projection] = Lag(own.lag_events + added.lag_events, seconds)
            if projection in self._relied_on:
                freshness.lag_seconds = max(freshness.lag_seconds, seconds)
                freshness.stale |= seconds > self.routing.stale_after_seconds
        return freshness
