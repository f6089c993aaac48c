"""A control document on which each process keeps a note of its own, for as long as it lives."""

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from msgspec import Struct

from connectors.control import Control
from flows.control.documents import ControlDocument, Documents
from schemas import times
from schemas.errors import FeedloomError

T = TypeVar("T")

# A note is written again this many times within its lifetime.
_RENEWALS = 3


class _Note(Struct, Generic[T], frozen=True):
    entries: tuple[T, ...]
    written_at: int


class _Notes(Struct, Generic[T], frozen=True):
    by_author: dict[str, _Note[T]]
    format_version: int = 1


class Board(Generic[T]):
    """A note that is not renewed lapses, so a killed process leaves nothing false for long."""

    def __init__(self, key: str, kind: type[T], lifetime_seconds: float) -> None:
        notes: Any = _Notes
        self._document: ControlDocument[_Notes[T]] = ControlDocument(key, notes[kind])
        self.lifetime = lifetime_seconds * times.SECOND

    def entries(self, documents: Documents, now: int) -> list[T]:
        notes = self._current(self._document.read(documents), now)
        return [entry for note in notes.values() for entry in note.entries]

    def write(self, control: Control, author: str, entries: tuple[T, ...], now: int) -> None:
        def edit(stored: _Notes[T] | None) -> _Notes[T]:
            notes = self._current(stored, now) | {author: _Note(entries, now)}
            return _Notes({name: note for name, note in notes.items() if note.entries})

        self._document.change(control, edit)

    def _current(self, stored: _Notes[T] | None, now: int) -> dict[str, _Note[T]]:
        notes = stored.by_author.items() if stored else ()
        return {name: note for name, note in notes if now - note.written_at < self.lifetime}


class Author(Generic[T]):
    """One process's note. While it has nothing to say, it writes nothing."""

    def __init__(self, board: Board[T], control: Control) -> None:
        self._board = board
        self._control = control
        self._name = secrets.token_hex(8)
        self._last: _Note[T] = _Note((), 0)
        self._lock = threading.Lock()

    def say(self, entries: Sequence[T]) -> None:
        """Call often. In an outage, the next call tries again."""
        with self._lock, suppress(FeedloomError):
            note = _Note(tuple(entries), times.now())
            is_due = note.written_at - self._last.written_at >= self._board.lifetime / _RENEWALS
            if note.entries != self._last.entries or (note.entries and is_due):
                self._board.write(self._control, self._name, note.entries, note.written_at)
                self._last = note

    def close(self) -> None:
        self.say(())
