"""`engagements`: who lately wrote, liked, reposted, answered or quoted which public post.

It is placed by post, so a post's language and all its engagements are on one shard, and a question
about an account goes to every shard. It takes no bookmarks or feedback, which are private.
"""

from flows.engagements.shard import EngagementsShard
from flows.engagements.verification import VERIFICATION
from flows.projection import LIKE_EVENTS, POST_EVENTS, REPOST_EVENTS, Projection
from flows.shard import LargeBatchSettings
from schemas.events import AccountUpdated, Engagement, PostEdited, PostEvent, PostPublished


def _owners(event: PostEvent | Engagement | AccountUpdated) -> tuple[str, ...] | None:
    if isinstance(event, Engagement):
        return (event.post_id,)
    if isinstance(event, PostPublished):
        return tuple(filter(None, (event.post_id, event.reply_to, event.quote_of)))
    if isinstance(event, AccountUpdated):
        return None if event.status else ()
    # It does not say what its post answers or quotes.
    return () if isinstance(event, PostEdited) and event.audience is None else None


PROJECTION = Projection(
    name="engagements",
    description="Who lately engaged with what",
    version=1,
    event_types=POST_EVENTS | REPOST_EVENTS | LIKE_EVENTS | {"account.updated"},
    owners=_owners,
    shard_class=EngagementsShard,
    contents=VERIFICATION,
    posts_per_second=36_000,
    settings_class=LargeBatchSettings,
    niceness=5,
    needs_history=False,
    blob_bytes=16_384,
)
