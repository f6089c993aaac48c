"""`#sync`: an account's earlier records are void, and those that still stand are sent again.

Nothing marks the end of those. So a record that shows something is void at once, until it comes
again, and one that hides something only when the account acts again, well after.
"""

from collections.abc import Collection, Iterable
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
        self._rows = record_index.naming(did, "sync", "")

    def void_until(self, kind: str) -> int | None:
        voids = (void for sync in self._rows.values() for void in _voids(sync))
        return max((void.until for void in voids if void.kind == kind), default=None)

    def add(self, at: int, kinds: Collection[str]) -> list[Void]:
        """Only the kinds that are read will be seen again. Gives what has become void."""
        rows = (row for kind in kinds for row in self._index.of_kind(self._did, kind).values())
        acted_at = max(_times([*self._rows.values(), *rows]), default=0)
        listed = " ".join(sorted(kinds))
        self._put(f"{at} {listed}", sync := IndexedRecord("", listed, at, None, max(at, acted_at)))
        return _voids(sync) + self.note_act(at)

    def note_act(self, at: int) -> list[Void]:
        """Gives what has become void."""
        voids = []
        for rkey, sync in self._rows.items():
            if sync.seen_at < sync.at + _RESENT_WITHIN <= at:
                self._put(rkey, ended := sync._replace(seen_at=at))
                voids += [void for void in _voids(ended) if void.kind not in _SHOWING]
        return voids

    def _put(self, rkey: str, sync: IndexedRecord) -> None:
        self._rows[rkey] = sync
        self._index.put((self._did, "sync", rkey), sync)


def _times(rows: Iterable[IndexedRecord]) -> Iterable[int]:
    return (max(row.seen_at, row.deleted_at or 0) for row in rows)
