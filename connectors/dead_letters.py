"""Where a record goes when a flow cannot decode or validate it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

# Twice the limit on an event. A letter too large to store would stall its flow for good.
MAX_MESSAGE_BYTES = 512 * 1024
_MAX_REASON_CHARACTERS = 1_000

# A record's partition and offset.
Position = tuple[int, int]
BEFORE_ALL: Position = (-1, -1)


class DeadLetter(Struct):
    projection: str
    partition: int
    offset: int
    reason: str
    message: bytes
    rejected_at: int

    def cut_to(self, message_bytes: int) -> "DeadLetter":
        """Its reason says what is missing. The whole record stays in the log."""
        if len(self.message) <= message_bytes:
            return replace(self, reason=self.reason[:_MAX_REASON_CHARACTERS])
        note = f" (the message is cut short here: it has {len(self.message):,} bytes in the log)"
        reason = self.reason[: _MAX_REASON_CHARACTERS - len(note)] + note
        return replace(self, reason=reason, message=self.message[:message_bytes])


class DeadLetterSummary(Struct):
    """A letter without its message, so that a list of them is small."""

    projection: str
    partition: int
    offset: int
    reason: str
    message_bytes: int
    rejected_at: int


def summary_of(letter: DeadLetter) -> DeadLetterSummary:
    place = letter.projection, letter.partition, letter.offset
    return DeadLetterSummary(*place, letter.reason, len(letter.message), letter.rejected_at)


class DeadLetters(Protocol):
    def add(self, letters: Sequence[DeadLetter]) -> None:
        """Store durably, cut to `MAX_MESSAGE_BYTES`. One that is added again counts once."""

    def counts(self) -> dict[str, int]:
        """Letters by projection."""

    def count_records(self) -> int:
        """How many records have a letter of any projection."""

    def summaries(self, wanted: Sequence[tuple[str, int, int]]) -> list[DeadLetterSummary]:
        """By projection, partition and offset, in the order given. It leaves out what is gone."""

    def read(
        self, limit: int, projection: str | None = None, position: Position | None = None
    ) -> list[DeadLetter]:
        """The oldest letters, or only those of one projection, or at one partition and offset."""

    def scan(self) -> Iterator[DeadLetter]:
        """All the letters, in bounded memory. One that was added twice may come twice."""

    def positions(self, projection: str, after: Position, limit: int) -> list[Position]:
        """The partitions and offsets of its next letters, in order."""

    def remove(self, projection: str, positions: Sequence[Position]) -> None:
        """Forget the letters at these partitions and offsets, if there are any, in one write."""

    def close(self) -> None: ...
