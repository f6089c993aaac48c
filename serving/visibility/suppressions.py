"""Finds suppressions, the events that hide something, in the outbox and the log's tail."""

import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from msgspec import msgpack

from connectors.canonical.sql import CanonicalUnavailable
from connectors.control import OUTBOX
from connectors.log import LogReader, Offsets, RecordBatch, Share, covers, distance, highest
from flows.backend import Backend
from flows.state.future_times import ALLOWED_SKEW
from schemas.events import (
    ACCOUNT_FIELDS,
    EDITABLE_FIELDS,
    NO_UNAUTHENTICATED,
    POST_SWITCHES,
    AccountUpdated,
    Event,
    FeedEvent,
    FeedUpdated,
    FilterChange,
    ListBlock,
    ListChange,
    ListDeleted,
    ListUpdated,
    PostDeleted,
    PostEdited,
    Relationship,
)
from schemas.fields import EventField, fields_of
from schemas.validation import InvalidEvent
from serving.errors import Unavailable

# A kind of event, and the ids that it is about.
Subject = tuple[str, ...]
_WithContent = PostEdited | AccountUpdated | FeedUpdated

REFILLING = "the safety channel is being refilled from the log"
# With `safety.max_entries`, this bounds the channel's size.
MAX_HELD_BYTES = 2_048
UNKNOWN_JSON = '{"\ufffc":0}'
# The fields whose earlier values no read may show. A handle is public, and is looked up.
POST_CONTENT = {name: field for name, field in EDITABLE_FIELDS.items() if name != "audience"}
PROFILE_CONTENT = {
    name: field
    for name, field in ACCOUNT_FIELDS.items()
    if not field.is_kept_by_purge and name != "handle"
}
_SUPPRESSING_EDGES = frozenset({"block.created", "follow.removed", "mute.created"})
_SUPPRESSING_TYPES = _SUPPRESSING_EDGES | {
    "post.deleted",
    "post.edited",
    "account.updated",
    "filter.created",
    "list.updated",
    "list.deleted",
    "feed.updated",
    "feed.deleted",
    "list.member_added",
    "list_block.created",
}
_READ_RECORDS = 10_000
_READ_BYTES = 16 * 1024 * 1024
_WAIT_SECONDS = 0.05


def unknown(field: EventField) -> Any:
    """In place of a value that the channel does not hold."""
    if field.is_json:
        return UNKNOWN_JSON
    return "\ufffc" if str in get_args(field.plain_type) else ("\ufffc",)


def content_of(event: _WithContent) -> dict[str, Any]:
    if isinstance(event, FeedUpdated):
        return {"document": event.document}
    names = POST_CONTENT if isinstance(event, PostEdited) else PROFILE_CONTENT
    return {name: value for name in names if (value := getattr(event, name)) is not None}


def switched_on(event: PostEdited) -> list[str]:
    return [name for name in POST_SWITCHES if getattr(event, name)]


def subject_of(event: Event) -> Subject | None:
    """None for an event that hides nothing."""
    if isinstance(event, PostDeleted):
        return "delete", event.post_id, event.author_id
    if isinstance(event, PostEdited) and (
        content_of(event) or switched_on(event) or event.audience not in (None, "public")
    ):
        return "edit", event.post_id, event.author_id
    if isinstance(event, Relationship) and event.type in _SUPPRESSING_EDGES:
        return "edge", event.actor_id, event.target_id
    if isinstance(event, AccountUpdated) and (
        event.protected or event.status not in (None, "active") or content_of(event)
    ):
        return "account", event.account_id
    if isinstance(event, FilterChange) and event.type == "filter.created":
        return "filter", event.actor_id
    if isinstance(event, ListDeleted) or (isinstance(event, ListUpdated) and event.public is False):
        return "list", event.actor_id, event.list_id
    if isinstance(event, ListBlock) and event.type == "list_block.created":
        return "list_block", event.actor_id
    if isinstance(event, ListChange) and event.type == "list.member_added":  # It may be blocked.
        return "member", event.actor_id, event.list_id
    if isinstance(event, FeedEvent):  # Any new document may leave out what the last one had.
        return "feed", event.feed_id
    return None


def as_applied(event: Event, appended_at: int) -> Event:
    """Flows date an event from the future by its append."""
    return event if event.at <= appended_at + ALLOWED_SKEW else replace(event, at=appended_at)


def as_held(event: Event, appended_at: int | None = None) -> Event:
    """As the channel holds it. This is no event for a log, as it may lack its content."""
    held = event if appended_at is None else as_applied(event, appended_at)
    if not isinstance(held, _WithContent) or not (content := content_of(held)):
        return held
    # A repeat keeps the time of its first append, so a value from the future may win or lose.
    if held is event and len(msgpack.encode(content)) <= MAX_HELD_BYTES:
        return held
    fields = fields_of(type(held))
    blanks = {name: unknown(fields[name]) for name in content}
    if isinstance(held, AccountUpdated) and NO_UNAUTHENTICATED in (held.labels or ()):
        blanks["labels"] += (NO_UNAUTHENTICATED,)
    return replace(held, **blanks)


def suppressions_in_outbox(backend: Backend) -> Iterator[tuple[Event, Offsets]]:
    for row, message in backend.canonical.outbox.waiting() if backend.canonical else ():
        if (reader := backend.codec.reader_for(message)).event_type in _SUPPRESSING_TYPES:
            yield as_held(reader.read(message)), {OUTBOX: row}


def on_the_log(backend: Backend, position: Offsets) -> Offsets | None:
    """None while its event waits in the outbox, or may."""
    if OUTBOX not in position:
        return position
    with suppress(CanonicalUnavailable):
        if backend.canonical is not None:
            return backend.canonical.outbox.position_of(position[OUTBOX], backend.log.log_id)
    return None


class LogTail:
    """Scans the log for suppressions. A scan that runs out of time goes on at the next."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._reader: LogReader | None = None
        self._start: Offsets = {}
        self._reached: Offsets = {}

    def scan(
        self, applied: Offsets, deadline: float
    ) -> Generator[tuple[Event, Offsets], None, None]:
        """Those between `applied` and the present head, less what earlier scans gave."""
        head = self._backend.log.head()
        if not covers(applied, self._start) or distance(self._reached, applied) > _READ_RECORDS:
            self.close()
        while not covers(applied, head) and not (self._reader and covers(self._reached, head)):
            if time.monotonic() > deadline:
                raise Unavailable(REFILLING)
            if self._reader is None:
                self._reader = self._backend.log.reader(applied, Share())
                self._start, self._reached = applied, dict(applied)
            try:
                for batch in self._reader.read(_READ_RECORDS, _READ_BYTES, _WAIT_SECONDS):
                    yield from self._suppressions_in(batch)
                    self._reached[batch.partition] = batch.next_offset
            except BaseException:
                self.close()  # The reader is past records that nobody has looked at.
                raise

    def forget(self, through: Offsets) -> None:
        """What it gave up to there has been dropped, and a scan from earlier must give it again."""
        self._start = highest([self._start, through])

    def _suppressions_in(self, batch: RecordBatch) -> Iterator[tuple[Event, Offsets]]:
        for offset, at, message in zip(batch.offsets, batch.appended_at, batch.values, strict=True):
            try:
                reader = self._backend.codec.reader_for(message)
                if reader.event_type in _SUPPRESSING_TYPES:
                    yield as_held(reader.read(message), at), {batch.partition: offset + 1}
            except InvalidEvent:
                continue  # No flow applies it either.

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
