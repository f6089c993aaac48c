"""How a projection describes itself to the runtime."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from connectors.shard_store import FamilyLayout, ShardStore
from flows.contents import Contents
from flows.shard import ProjectionSettings, Shard
from schemas.errors import FeedloomError

POST_EVENTS = frozenset({"post.published", "post.edited", "post.deleted"})
REPOST_EVENTS = frozenset({"repost.created", "repost.removed"})
LIKE_EVENTS = frozenset({"like.created", "like.removed"})
BOOKMARK_EVENTS = frozenset({"bookmark.created", "bookmark.removed"})
FOLLOW_EVENTS = frozenset({"follow.created", "follow.removed"})


@dataclass(frozen=True, kw_only=True)
class Projection:
    name: str
    # A few words on what it holds, for the status and the dashboard.
    description: str = ""
    # Goes up whenever state written by the last version would give other answers.
    version: int
    # All other types are skipped without being decoded.
    event_types: frozenset[str]
    # The ids whose shards need an event, or None for every shard.
    owners: Callable[[Any], Sequence[str] | None]
    shard_class: type[Shard[Any]]
    settings_class: type[ProjectionSettings] = ProjectionSettings
    # Work that needs no state, done before the events go to their shard's process: a batch of
    # events in, a list of results out. It must not use `at`, which the shard may still replace,
    # and its results must pickle.
    analyse: Callable[[list[Any]], list[Any]] | None = None
    # Its workers' niceness. Where cores are short, timelines go before what can wait.
    niceness: int = 0
    # It slows to a fifth while any other projection lags.
    is_deferred: bool = False
    # It leaves out the posts that another region accepted, as reads merge every region's part.
    is_regional: bool = False
    # Its first build fails if the log has lost its beginning. Otherwise it is made of the rest.
    needs_history: bool = True
    # Types that outlast a horizon elsewhere, and not here.
    also_expiring: tuple[str, ...] = ()
    # Takes out of a copy of a shard all that came of events that can expire. Expiry then starts
    # the next generation from that seed, and does not apply the others again.
    drop_posts: Callable[[ShardStore], None] | None = None
    # One worker's speed on one core on the traffic of `pipeline`. Without it, `feedloom capacity`
    # plans for the projection only with `--live`.
    posts_per_second: float | None = None
    # Counters that the status shows from the start, at zero.
    counters: tuple[str, ...] = ()
    # Values of this size or more go to RocksDB's blob files.
    blob_bytes: int | None = None
    # It writes rows for each like, so RocksDB compacts it in tiers, which rewrite them less often.
    is_tiered: bool = False
    # Column families beside the default one.
    families: tuple[FamilyLayout, ...] = ()
    # What `verify` compares: by default, every row.
    contents: Contents = field(default_factory=Contents)
    # Earlier versions whose state this one's code cannot keep. Each runs on with its own code
    # until a rebuild has replaced it.
    earlier: Mapping[int, "Projection"] = field(default_factory=dict)

    def at_version(self, version: int) -> "Projection":
        if version > self.version:
            raise FeedloomError(
                f"{self.name} was built at version {version}, but this release runs up to"
                f" {self.version}: upgrade Feedloom"
            )
        return self.earlier.get(version, self)
