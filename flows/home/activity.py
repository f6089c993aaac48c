"""When each reader last read, so that those who are long gone cost no writes."""

import numpy as np
from pyroaring import BitMap

from connectors.shard_store import ShardStore, Writes
from flows.home.columns import Column
from flows.home.layout import DAYS, Meta
from schemas import times

_PAGE_READERS = 512
_MAX_VISITS = 100_000


def today() -> int:
    return times.now() // times.DAY


class Activity:
    def __init__(self, store: ShardStore, meta: Meta) -> None:
        self._meta = meta
        self._days = Column(np.dtype("<u2"), 0)
        self._known = meta.readers
        self._changed_pages: set[int] = set()
        for key, stored in store.scan(DAYS):
            first = int.from_bytes(key[len(DAYS) :]) * _PAGE_READERS
            page = np.frombuffer(stored, "<u2")
            self._days.covering(first + len(page))[first : first + len(page)] = page
        self.inactive = self._find_inactive()
        # Reads since the last commit, by reader id. One that a kill loses is noted at the next.
        self.visits: dict[str, int] = {}

    def _find_inactive(self) -> BitMap:
        days = self._days.covering(self._known)[: self._known]
        return BitMap((days < self._meta.active_from_day).nonzero()[0].tolist())

    def note_visit(self, reader_id: str, reader: int) -> None:
        is_new = self._days.covering(reader + 1).item(reader) < today()
        if (is_new or reader in self.inactive) and len(self.visits) < _MAX_VISITS:
            self.visits[reader_id] = reader

    def take_visits(self) -> list[str]:
        """Gives the readers who have come back."""
        visits, self.visits = self.visits, {}
        returned = [reader_id for reader_id, reader in visits.items() if reader in self.inactive]
        for reader in visits.values():
            self._set_today(reader, reader + 1)
            self.inactive.discard(reader)
        return returned

    def _set_today(self, first: int, end: int) -> None:
        self._days.covering(end)[first:end] = max(today(), self._meta.active_from_day)
        self._changed_pages.update(range(first // _PAGE_READERS, (end - 1) // _PAGE_READERS + 1))

    def is_sweep_due(self, inactive_days: int) -> bool:
        return today() - inactive_days > self._meta.active_from_day

    def sweep(self, inactive_days: int) -> None:
        self._meta.active_from_day = today() - inactive_days
        self.inactive |= self._find_inactive()

    def save(self, writes: Writes) -> None:
        if self._meta.readers > self._known:  # A new reader starts as active.
            self._set_today(self._known, self._meta.readers)
            self._known = self._meta.readers
        for page in self._changed_pages:
            days = self._days.covering(0)[page * _PAGE_READERS : (page + 1) * _PAGE_READERS]
            writes.put(DAYS + page.to_bytes(4), days.tobytes())
        self._changed_pages.clear()
