"""A delete notice names a retweet by its own id, which a repost lacks. So those ids are kept."""

from collections.abc import Iterator

from connectors.bluesky.record_index import IndexedRecord, RecordIndex
from schemas.events import Engagement, Event, check_id
from schemas.validation import make

_KIND = "retweet"


def retweeted(
    record_index: RecordIndex, actor_id: str, retweet_id: str, post_id: str, at: int
) -> Iterator[Event]:
    record_index.begin_message()
    key = actor_id, _KIND, retweet_id
    deleted_at = record_index.get(key).deleted_at
    record_index.put(key, IndexedRecord(post_id, at=at, deleted_at=deleted_at))
    if deleted_at is not None:
        yield make("repost.removed", at, actor_id=actor_id, post_id=post_id)
    # Most tweets are retweets, and `make` would check no more than this.
    yield Engagement(
        type="repost.created", at=at, actor_id=check_id(actor_id), post_id=check_id(post_id)
    )


def deleted(record_index: RecordIndex, author_id: str, tweet_id: str, at: int) -> Iterator[Event]:
    record_index.begin_message()
    key = author_id, _KIND, tweet_id
    known = record_index.get(key)
    yield make("post.deleted", at, post_id=tweet_id, author_id=author_id)
    record_index.put(key, known._replace(deleted_at=at))
    if known.subject is not None:
        # It ties with its own retweet, and so wins, but does not end a later one.
        yield make("repost.removed", known.at, actor_id=author_id, post_id=known.subject)
