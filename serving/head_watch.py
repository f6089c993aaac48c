"""Follows a remote log's head in the background, so that no read waits for the log."""

import threading
import time
from bisect import bisect_right
from contextlib import suppress

from connectors.log import EventLog, Offsets, highest
from schemas import times
from schemas.errors import FeedloomError

_POLL_SECONDS = 0.1
_MAX_SAMPLES = 1_024


class HeadWatch:
    """It remembers when the head stood where, which dates any record that came since it began."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._samples = [(times.now(), log.head())]
        self._seen_at = time.monotonic()
        # For records from before the first sample: by partition, those asked about since the
        # last poll, and the arrivals of those asked about earlier.
        self._asked: dict[int, set[int]] = {}
        self._arrivals: dict[int, list[tuple[int, int]]] = {}
        self.trouble: str | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._keep_watching, daemon=True).start()

    @property
    def head(self) -> Offsets:
        return self._samples[-1][1]

    @property
    def unknown_seconds(self) -> float:
        return time.monotonic() - self._seen_at

    def note(self, reached: Offsets, at: int | None = None) -> None:
        """The head has been seen at or past these offsets."""
        with self._lock:
            samples = self._samples
            if (head := highest([self.head, reached])) != self.head:
                if len(samples) >= _MAX_SAMPLES:  # The older half loses every other sample.
                    samples = samples[: _MAX_SAMPLES // 2 : 2] + samples[_MAX_SAMPLES // 2 :]
                self._samples = [*samples, (at or times.now(), head)]

    def appended_at(self, partition: int, offset: int) -> int | None:
        samples = self._samples
        first_with_it = bisect_right(samples, offset, key=lambda it: it[1].get(partition, 0))
        if first_with_it:
            return samples[first_with_it][0] if first_with_it < len(samples) else None
        with self._lock:
            self._asked.setdefault(partition, set()).add(offset)
        # An earlier record's arrival errs on the old side, until the next poll.
        earlier = [at for known, at in self._arrivals.get(partition, ()) if known <= offset]
        if earlier:
            return max(earlier)
        if self.trouble is None:
            with suppress(FeedloomError):
                return self._look_up(partition, offset)
        return samples[0][0]

    def _look_up(self, partition: int, offset: int) -> int:
        at = self._log.appended_at(partition, offset) or self._samples[0][0]
        others = [it for it in self._arrivals.get(partition, ()) if it[0] != offset]
        self._arrivals[partition] = [*others[-63:], (offset, at)]
        return at

    def _keep_watching(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                asked_at = time.monotonic()
                self.note(self._log.head())
                self._seen_at, self.trouble = asked_at, None
                with self._lock:
                    asked, self._asked = self._asked, {}
                for partition, offsets in asked.items():
                    for offset in offsets:
                        self._look_up(partition, offset)
            except FeedloomError as error:
                self.trouble = str(error)

    def close(self) -> None:
        self._closed.set()
