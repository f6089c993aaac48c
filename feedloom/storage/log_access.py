"""What every storage job does with the log: reach its archive, decode it, and add to it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from connectors.storage.archived_log import ArchivedLog
from feedloom.publishing.publisher import Publisher, prepare
from feedloom.settings import Settings
from feedloom.shared_settings import with_shared
from flows.backend import Backend
from schemas.codec import Codec
from schemas.events import Event
from schemas.validation import InvalidEvent

_BATCH_EVENTS = 1_000


def archived_log(backend: Backend) -> ArchivedLog:
    assert isinstance(backend.log, ArchivedLog)
    return backend.log


def decoded(codec: Codec, message: bytes) -> Event | None:
    with suppress(InvalidEvent):
        return codec.decode(message)
    return None


def append(settings: Settings, backend: Backend, events: Iterator[Event]) -> None:
    publisher = Publisher(backend, with_shared(settings, backend.documents()).safety)
    while batch := [prepare(backend.codec, event) for event in islice(events, _BATCH_EVENTS)]:
        publisher.load(batch)
