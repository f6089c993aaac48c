"""Decides when a dataflow reads the log: not while paused, and no more once it should stop."""

import threading
import time
from collections.abc import Callable

from connectors.log import LogReader, Offsets, RecordBatch, covers

# The records of one read. An empty one is a tick, which lets idle shards do their upkeep.
Stretch = list[RecordBatch]

_MAX_STRETCH_BYTES = 16 * 1024 * 1024
_WAIT_SECONDS = 0.05
_TICK_SECONDS = 1.0


class Intake:
    def __init__(
        self,
        reader: LogReader,
        start: Offsets,
        *,
        batch_events: int,
        stop_at: Offsets | None,
        stopping: threading.Event,
        should_pause: Callable[[], bool],
    ) -> None:
        self._reader = reader
        self._batch_events = batch_events
        self._stop_at = stop_at
        self._stopping = stopping
        self._should_pause = should_pause
        self._next_tick = 0.0
        self.read_to = start
        self.is_paused = should_pause()

    def is_finished(self) -> bool:
        if self._stopping.is_set():
            return True
        return self._stop_at is not None and (self.is_paused or covers(self.read_to, self._stop_at))

    def take(self) -> Stretch | None:
        self.is_paused = self._should_pause()
        if self.is_paused:
            self._stopping.wait(_WAIT_SECONDS)
            return None
        stretch = self._reader.read(self._batch_events, _MAX_STRETCH_BYTES, _WAIT_SECONDS)
        if not stretch and time.monotonic() < self._next_tick:
            return None
        self._next_tick = time.monotonic() + _TICK_SECONDS
        self.read_to = self.read_to | {batch.partition: batch.next_offset for batch in stretch}
        return stretch
