"""`trends`: which terms have far more authors than usual. Placed by post.

`counting/` decides which uses count and keeps them in buckets of sketches. `ranking/` merges the
shards' aggregates into a ranked list.
"""

from dataclasses import replace

from connectors.shard_store import FamilyLayout
from flows.projection import POST_EVENTS, REPOST_EVENTS, Projection
from flows.text import ANALYZER_VERSION
from flows.trends.counting.authors import affects_trends
from flows.trends.counting.buckets import BUCKETS, VERSION_OF_FIRST_RELEASE
from flows.trends.counting.readings import Reading, Wording, read_posts
from flows.trends.shard import TrendsSettings, TrendsShard
from flows.trends.verification import VERIFICATION
from schemas.events import AccountUpdated, Engagement, Event, PostEvent, PostPublished

# Goes up with any change to the stored terms, keys or values that the analyzer's does not cover.
_LAYOUT_VERSION = 2


def _owners(event: PostEvent | Engagement | AccountUpdated) -> tuple[str, ...] | None:
    if isinstance(event, AccountUpdated):
        # Any shard may hold the account's posts and reposts.
        return None if affects_trends(event) else ()
    return (event.post_id,)


def _analyse(events: list[Event]) -> list[tuple[Wording, Reading]]:
    posts = [event for event in events if isinstance(event, PostPublished)]
    return read_posts([post for post in posts if post.audience == "public"])


_LATEST = Projection(
    name="trends",
    description="Sketches of terms",
    version=_LAYOUT_VERSION + ANALYZER_VERSION,
    event_types=POST_EVENTS | REPOST_EVENTS | {"account.updated"},
    owners=_owners,
    shard_class=TrendsShard,
    contents=VERIFICATION,
    posts_per_second=26_000,
    settings_class=TrendsSettings,
    analyse=_analyse,
    niceness=10,
    is_regional=True,
    counters=("folds",),
    families=(FamilyLayout(BUCKETS, blob_bytes=64 * 1024),),
)
# 0.1.0 could not open its shards again if they gained a column family.
_FIRST = replace(_LATEST, version=VERSION_OF_FIRST_RELEASE, families=())
PROJECTION = replace(_LATEST, earlier={_FIRST.version: _FIRST})
