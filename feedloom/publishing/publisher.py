"""Appends events to the log, and suppressions (deletes, blocks...) to the safety channel too."""

from collections.abc import Sequence
from typing import NamedTuple

from connectors.control import OUTBOX, ControlUnavailable, SafetyEntry
from connectors.log import Offsets, Record
from feedloom.publishing.dated_ahead import note_dated_ahead
from flows.backend import Backend
from flows.graph.feeds import record_of
from schemas import times
from schemas.codec import Codec
from schemas.events import Event, FeedUpdated, actor_of
from serving.errors import Unavailable
from serving.feeds.loading import document_in
from serving.service import Service
from serving.settings import SafetySettings
from serving.tokens import write_position
from serving.visibility.suppressions import as_held, subject_of


class PreparedEvent(NamedTuple):
    event: Event
    record: Record


def prepare(codec: Codec, event: Event) -> PreparedEvent:
    """Raises InvalidEvent if the event is too large, or has a feed that is not valid."""
    if isinstance(event, FeedUpdated):
        document_in(record_of(event))
    return PreparedEvent(event, Record(actor_of(event).encode(), codec.encode(event)))


class Publisher:
    def __init__(self, backend: Backend, settings: SafetySettings) -> None:
        self._backend = backend
        self._max_entries = settings.max_entries

    def publish(self, batch: Sequence[PreparedEvent]) -> Offsets:
        """All or nothing. Once it returns, no read shows what these events hide."""
        suppressions = _suppressions(batch)
        self.require_safety_capacity(len(suppressions))
        return self._append(batch, suppressions)

    def require_safety_capacity(self, count: int) -> None:
        if count and self._entries() + count > self._max_entries:
            raise Unavailable(
                f"the safety channel is at its limit of {self._max_entries:,} recent events that"
                " hide something (safety.max_entries); nothing was written"
            )

    def suppress_from_outbox(self, messages: Sequence[tuple[bytes, int]]) -> None:
        """Each comes with its row in the outbox."""
        decode = self._backend.codec.decode
        held = [
            (self._as_held(decode(message), message, None), {OUTBOX: row})
            for message, row in messages
        ]
        self._suppress(held, "stored")

    def _suppress(self, held: Sequence[tuple[bytes, Offsets]], where: str) -> None:
        try:
            if entries := [
                SafetyEntry(message, position, times.now()) for message, position in held
            ]:
                self._backend.control.add_safety(entries)
        except ControlUnavailable as error:
            raise Unavailable(
                f"the events are {where}, but hide nothing until they are applied; sending"
                f" them again is safe: {error}"
            ) from None

    def load(self, batch: Sequence[PreparedEvent]) -> Offsets:
        """For files: a full safety channel refuses none, and half of it is left to live writes."""
        suppressions = _suppressions(batch)
        if suppressions and self._entries() + len(suppressions) > self._max_entries // 2:
            suppressions = []
        return self._append(batch, suppressions)

    def _entries(self) -> int:
        try:
            return self._backend.control.safety_size()
        except ControlUnavailable as error:
            raise Unavailable(
                f"nothing was written, as what it hides could not be hidden at once: {error}"
            ) from None

    def _append(self, batch: Sequence[PreparedEvent], suppressions: list[PreparedEvent]) -> Offsets:
        if (shortage := self._backend.disk_space.shortage()) is not None:
            raise Unavailable(f"nothing was written: {shortage}")
        self._backend.first_write.announce()
        position = self._backend.log.append([prepared.record for prepared in batch])
        now = times.now()  # The append was no later.
        held = [
            (self._as_held(event, record.value, now), position) for event, record in suppressions
        ]
        self._suppress(held, "in the log")
        note_dated_ahead(self._backend, (prepared.event for prepared in batch))
        return position

    def _as_held(self, event: Event, message: bytes, appended_at: int | None) -> bytes:
        held = as_held(event, appended_at)
        return message if held is event else self._backend.codec.encode(held)


def _suppressions(batch: Sequence[PreparedEvent]) -> list[PreparedEvent]:
    return [prepared for prepared in batch if subject_of(prepared.event) is not None]


def publish_here(service: Service, batch: Sequence[PreparedEvent]) -> str:
    """Appends to this region's own log, and gives the position."""
    backend, watch = service.backend, service.watch
    if watch is not None and (error := watch.log.trouble) is not None:
        raise Unavailable(f"nothing was written: {error}")  # Or each would wait it out.
    offsets = Publisher(backend, service.settings.safety).publish(batch) if batch else {}
    if watch is not None:
        watch.log.note(offsets)
    return write_position(backend.log.log_id, offsets)
