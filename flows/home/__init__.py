"""`home`: bounded inboxes, a cache of the merge that defines a home timeline. Placed by reader."""

from flows.home.layout import FAMILIES
from flows.home.seed import drop_posts
from flows.home.settings import HomeSettings
from flows.home.shard import HomeShard
from flows.home.verification import VERIFICATION
from flows.projection import Projection
from schemas.events import Relationship

_JOB_OUTCOMES = ("admitted", "declined", "converted", "completed", "retried", "abandoned")

PROJECTION = Projection(
    name="home",
    description="Readers' inboxes",
    version=1,
    event_types=frozenset({"post.published", "repost.created", "follow.created", "follow.removed"}),
    # Every shard gets each post once, so nothing crosses between shards for each reference.
    owners=lambda event: (event.actor_id,) if isinstance(event, Relationship) else None,
    shard_class=HomeShard,
    contents=VERIFICATION,
    posts_per_second=62_000,
    settings_class=HomeSettings,
    counters=("refs_written", *(f"jobs_{outcome}" for outcome in _JOB_OUTCOMES)),
    families=FAMILIES,
    drop_posts=drop_posts,
)
