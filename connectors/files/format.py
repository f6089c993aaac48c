"""What a file format provides, and the two ways in which reading can fail."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from schemas.errors import FeedloomError
from schemas.events import Event

if TYPE_CHECKING:
    from connectors.files.content import Content


class UnreadableFile(FeedloomError):
    """Nothing in the file can be used. Raised on opening, before any event."""


@dataclass(frozen=True, slots=True)
class Rejected:
    """One line or record cannot be used. Reading goes on if it can."""

    reason: str


# Each with its line number (in Avro, its record number), from 1. A line may give several events.
Outcomes = Iterator[tuple[int, Event | Rejected]]


@dataclass(frozen=True)
class Format:
    """`read` raises `UnreadableFile` when it is called, never from the iterator that it gives."""

    name: str
    description: str
    read: Callable[["Content"], Outcomes]
    # A format is known by one of these: its first bytes, any one JSON object, or its first lines.
    magic: bytes | None = None
    recognises_object: Callable[[dict[str, Any]], bool] | None = None
    recognises_text: Callable[["Content"], bool] | None = None
