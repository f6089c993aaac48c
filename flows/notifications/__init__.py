"""`notifications`: what was done to each account and to its posts, in groups.

A group is placed by its anchor: the account, or a post whose author may not be known yet. So a
read asks every shard. Like any index it only proposes, and `posts` and `graph` decide.
"""

from flows.notifications.groups import anchors_of
from flows.notifications.shard import NotificationsShard
from flows.notifications.verification import VERIFICATION
from flows.projection import FOLLOW_EVENTS, LIKE_EVENTS, REPOST_EVENTS, Projection
from flows.shard import LargeBatchSettings
from schemas.events import Engagement, PostEdited, PostPublished, Relationship


def _owners(event: PostPublished | PostEdited | Engagement | Relationship) -> tuple[str, ...]:
    if isinstance(event, PostPublished):
        return event.post_id, *(group.anchor for group in anchors_of(event))
    if isinstance(event, PostEdited):
        return tuple(group.anchor for group in anchors_of(event))
    return (event.post_id if isinstance(event, Engagement) else event.target_id,)


PROJECTION = Projection(
    name="notifications",
    description="What was done to each account",
    version=2,
    event_types=REPOST_EVENTS | LIKE_EVENTS | FOLLOW_EVENTS | {"post.published", "post.edited"},
    owners=_owners,
    shard_class=NotificationsShard,
    contents=VERIFICATION,
    posts_per_second=16_000,
    is_tiered=True,
    settings_class=LargeBatchSettings,
    niceness=5,
    is_deferred=True,
    # An unfollow stays, as it must still beat a repeat of a follow that is dated ahead.
    also_expiring=("follow.created",),
)
