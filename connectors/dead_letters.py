"""Where a record goes when a flow cannot decode or validate it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct


class DeadLetter(Struct):
    projection: str
    partition: int
    offset: int
    reason: str
    message: bytes
    rejected_at: int


class DeadLetters(Protocol):
    def add(self, letters: Sequence[DeadLetter]) -> None:
        """Store durably. A projection's letter for one position counts once."""

    def counts(self) -> dict[str, int]:
        """Letters by projection."""

    def read(
        self, limit: int, projection: str | None = None, position: tuple[int, int] | None = None
    ) -> list[DeadLetter]:
        """The oldest letters, or only those of one projection, or at one partition and offset."""

    def scan(self) -> Iterator[DeadLetter]:
        """All the letters, in bounded memory. One that was added twice may come twice."""

    def positions(
        self, projection: str, after: tuple[int, int], limit: int
    ) -> list[tuple[int, int]]:
        """The partitions and offsets of its next letters, in order."""

    def remove(self, projection: str, partition: int, offset: int) -> None:
        """Forget a letter, if there is one."""

    def close(self) -> None: ...
