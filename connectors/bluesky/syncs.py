"""`#sync`: an account's earlier records are void, and those that still stand are sent again.

Nothing marks the end of those. So a record that shows something is void at once, until it comes
again, and one that hides something only when the account acts again, well after.
"""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from connectors.bluesky.record_index import IndexedRecord, RecordIndex
from schemas.times import SECOND

_SHOWING = ("post", "like", "repost", "follow")
_RESENT_WITHIN = 600 * SECOND


class Void(NamedTuple):
    """The records of that kind that were last written at or before that time."""

    kind: str
    until: int


def _voids(sync: IndexedRecord) -> list[Void]:
    """Its `seen_at` is when its account is known to have acted."""
    has_ended = sync.seen_at >= sync.at + _RESENT_WITHIN
    # Those that are sent again may have the sync's own time.
    kinds = (sync.list or "").split()
    return [Void(kind, sync.at - 1) for kind in kinds if has_ended or kind in _SHOWING]


class Syncs:
    """Those of one account, for one message."""

    def __init__(self, record_index: RecordIndex, did: str) -> None:
        self._index, self._did = record_index, did

    @cached_property
    def _rows(self) -> dict[str, IndexedRecord]:
        return self._index.naming(self._did, "sync", "")

    def void_until(self, kind: str) -> int | None:
        voids = (void for sync in self._rows.values() for void in _voids(sync))
        return max((void.until for void in voids if void.kind == kind), default=None)

    def add(self, at: int, kinds: Collection[str]) -> Iterator[Void]:
        """Only the kinds that are read will be seen again. Gives what has become void."""
        acted_at, listed = self._index.last_act(self._did), " ".join(sorted(kinds))
        self._put(f"{at} {listed}", sync := IndexedRecord("", listed, at, None, max(at, acted_at)))
        yield from _voids(sync)
        yield from self.note_act(at)

    def note_act(self, at: int) -> Iterator[Void]:
        """Gives what has become void, and only then notes so, as a kill may come in between."""
        for rkey, sync in self._rows.items():
            if sync.seen_at < sync.at + _RESENT_WITHIN <= at:
                ended = sync._replace(seen_at=at)
                yield from (void for void in _voids(ended) if void.kind not in _SHOWING)
                self._put(rkey, ended)

    def _put(self, rkey: str, sync: IndexedRecord) -> None:
        self._rows[rkey] = sync
        self._index.put((self._did, "sync", rkey), sync)
