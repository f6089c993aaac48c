"""Finds a feed as it stands since its last acknowledged change, for those who may read it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from msgspec import json
from pydantic import ValidationError
from xxhash import xxh3_64_digest

from flows.graph.feeds import FeedRecord
from schemas.events import NO_OWNER
from schemas.validation import InvalidEvent, Problem, problems_in
from serving.context import ReadContext
from serving.errors import NotFound, Unprocessable, refusal
from serving.feeds.document import FeedDocument
from serving.listings.feeds import records_of, require_whole

NO_SUCH_FEED = "there is no such feed, or this viewer may not see it"
_OF_THE_TIMELINE = {"owner_id", "include", "where", "min_likes", "order", "pinned"}


@dataclass(frozen=True)
class Feed:
    """Reads share one, so it holds nothing of a viewer's."""

    # Empty in a preview.
    feed_id: str
    document: FeedDocument
    updated_at: int = 0

    @cached_property
    def version(self) -> bytes:
        """It changes with whatever changes the timeline, and so not with a title."""
        return xxh3_64_digest(json.encode(self.document.model_dump(include=_OF_THE_TIMELINE)))


def refuse(problems: list[Problem], outcome: str) -> None:
    if problems:
        raise refusal(problems, outcome)


def document_in(record: FeedRecord) -> FeedDocument:
    """Raises `InvalidEvent`."""
    try:
        document = FeedDocument.model_validate_json(record.document)
    except ValidationError as error:
        problems = problems_in(error, FeedDocument)
    else:
        apart = sorted(document.model_fields_set & {"owner_id", "public"})
        problems = [Problem(name, "the event's actor_id and public say this") for name in apart]
        document = document.model_copy(update={"public": not record.is_private})
        document = document.owned_by(record.owner_id)
        problems += document.ownerless_lists()
    if problems:
        place = "document.{}".format
        raise InvalidEvent(*(Problem(place(f or "").rstrip("."), text) for f, text in problems))
    return document


@lru_cache(maxsize=512)
def feed_of(feed_id: str, record: FeedRecord) -> Feed:
    try:
        return Feed(feed_id, document_in(require_whole(record)), record.at)
    except InvalidEvent as error:  # It was appended to the log by a producer of your own.
        raise Unprocessable(f"the feed's last event is not valid; {error}") from None


def sees_private(context: ReadContext, owner_id: str) -> bool:
    """The owner does, and a key that names no other viewer. A feed with no owner is the keys'."""
    viewer_id, is_key = context.viewer.account_id, context.end_user_id is None
    return viewer_id == owner_id or (is_key and (viewer_id is None or owner_id == NO_OWNER))


def may_read(context: ReadContext, record: FeedRecord, *, only_public: bool = False) -> bool:
    if record.is_deleted:
        return False
    if not only_public and sees_private(context, record.owner_id):
        return True
    if record.is_private:
        return False
    context.viewer.load_accounts([record.owner_id])
    return not context.viewer.accounts[record.owner_id].is_barred


def load_feed(context: ReadContext, feed_id: str, *, only_public: bool = False) -> Feed:
    """One error for missing and hidden feeds. Pass `only_public` where the caller may be anyone."""
    record = records_of(context, [feed_id])[feed_id]
    if not may_read(context, record, only_public=only_public):
        raise NotFound(NO_SUCH_FEED)
    return feed_of(feed_id, record)
