"""The one reader of the log that a process with streams has."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from connectors.background import repeat
from connectors.log import LogDamaged, LogReader, Offsets, Share
from flows.backend import Backend
from schemas.validation import InvalidEvent
from serving.live.changes import Changes
from serving.visibility.suppressions import as_applied

# With more than this yet to be handed on, as in an import, it is cheaper for streams to look again.
MAX_WAITING_EVENTS = 50_000
_READ_RECORDS = 2_048
_READ_BYTES = 8 << 20
_WAIT_SECONDS = 0.25
_PAUSE_SECONDS = 1


@dataclass
class Wave:
    """The events of one read of the log."""

    end: Offsets
    changes: Changes
    events: int
    read_at: float = field(default_factory=time.monotonic)
    # Projections are slow to apply it, and streams were told of what it may hide.
    is_announced: bool = False


class LogFollower:
    def __init__(self, backend: Backend, start: Offsets, on_wave: Callable[[], object]) -> None:
        """`on_wave` is called on its thread."""
        self._backend, self._reached, self._on_wave = backend, start, on_wave
        self._reader: LogReader | None = None
        self._waves: deque[Wave] = deque()
        self._waiting_events = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = repeat(
            self._read, _PAUSE_SECONDS, self._closed, "following the log", starts_at_once=True
        )

    def waiting(self) -> list[Wave]:
        with self._lock:
            return list(self._waves)

    def drop(self, handed_on: list[Wave]) -> None:
        with self._lock:
            for wave in handed_on:
                if self._waves and self._waves[0] is wave:
                    self._waiting_events -= self._waves.popleft().events

    def _read(self) -> bool:
        if self._waiting_events > MAX_WAITING_EVENTS:
            return self._skip_to_head()
        try:
            self._reader = self._reader or self._backend.log.reader(self._reached, Share())
            batches = self._reader.read(_READ_RECORDS, _READ_BYTES, _WAIT_SECONDS)
            changes = Changes()
            for batch in batches:
                for at, message in zip(batch.appended_at, batch.values, strict=True):
                    with suppress(InvalidEvent):  # No flow applies it either.
                        changes.add(as_applied(self._backend.codec.decode(message), at))
        except LogDamaged:
            return self._skip_to_head()
        except Exception:
            self._close_reader()  # It is past records that nobody has looked at.
            raise
        if batches:
            end = self._reached | {batch.partition: batch.next_offset for batch in batches}
            self._offer(Wave(end, changes, sum(len(batch.values) or 1 for batch in batches)))
        return True

    def _skip_to_head(self) -> bool:
        self._close_reader()
        head = self._backend.log.head()
        self._offer(Wave(head, Changes(is_unknown=True), 0), is_alone=True)
        return False

    def _offer(self, wave: Wave, *, is_alone: bool = False) -> None:
        self._reached = wave.end
        with self._lock:
            if is_alone:
                self._waves.clear()
                self._waiting_events = 0
            self._waves.append(wave)
            self._waiting_events += wave.events
        self._on_wave()

    def _close_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()

    def close(self) -> None:
        """It blocks for a moment, and leaves a reader that hangs to the end of the process."""
        self._closed.set()
        self._thread.join(4 * _WAIT_SECONDS)
        if not self._thread.is_alive():
            self._close_reader()
