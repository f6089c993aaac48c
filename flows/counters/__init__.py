"""`counters`: exact counts, and the features that ranking uses.

A count is the sum of every shard's part. So likes can be placed by who gives them, and a post that
everyone likes is hot on no shard.
"""

from dataclasses import replace

from flows.counters.shard import CountersShard, drop_posts
from flows.counters.verification import VERIFICATION, VERIFICATION_V1
from flows.projection import (
    BOOKMARK_EVENTS,
    FOLLOW_EVENTS,
    LIKE_EVENTS,
    POST_EVENTS,
    REPOST_EVENTS,
    Projection,
)
from schemas.events import AccountUpdated, Bookmark, Engagement, Feedback, PostEvent, Relationship


def _owners(
    event: PostEvent | Engagement | Bookmark | Feedback | Relationship | AccountUpdated,
) -> tuple[str, ...] | None:
    if isinstance(event, AccountUpdated):  # Any shard may have counted the account.
        return () if event.status is None else None
    if isinstance(event, Engagement | Bookmark | Feedback):
        return (event.actor_id,)
    return (event.target_id if isinstance(event, Relationship) else event.post_id,)


_V1 = Projection(
    name="counters",
    description="Exact counts",
    version=1,
    event_types=POST_EVENTS
    | REPOST_EVENTS
    | LIKE_EVENTS
    | BOOKMARK_EVENTS
    | FOLLOW_EVENTS
    | {"feedback.created"},
    owners=_owners,
    shard_class=CountersShard,
    contents=VERIFICATION_V1,
    posts_per_second=21_000,
    is_tiered=True,
)
# Version 1 cannot find all that an account did, so it counts everyone until a rebuild replaces it.
PROJECTION = replace(
    _V1,
    version=2,
    event_types=_V1.event_types | {"account.updated"},
    contents=VERIFICATION,
    drop_posts=drop_posts,
    earlier={1: _V1},
)
