"""Each account's filters: the phrases that it has muted.

W account, phrase    the filter's edge
W account            it has had one. Most have not, and a look-up costs far less than a scan
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from connectors.shard_store import MIB, ShardStore, Writes
from flows.shard import query
from flows.state.edges import merge_edges, present_edges
from flows.state.keys import id_part
from flows.state.query_cache import ReadThrough
from schemas.events import FilterChange

# Commands stop well short of it. Of more, which raw events can make, the first in order apply.
MAX_APPLIED_FILTERS = 1_000
_CACHE_BYTES = 8 * MIB
_PHRASE_BYTES = 60


def _prefix(account_id: str) -> bytes:
    return b"W" + id_part(account_id)


class FilterTable:
    def __init__(self, store: ShardStore) -> None:
        self._store = store
        self._held = ReadThrough(_CACHE_BYTES, self._load)

    def apply(self, events: list[FilterChange], writes: Writes) -> None:
        keys = [_prefix(event.actor_id) + event.phrase.encode() for event in events]
        merge_edges(self._store, keys, events, writes)
        for account_id in {event.actor_id for event in events}:
            writes.put(_prefix(account_id), b"")

    def forget(self, account_ids: Iterable[str]) -> None:
        self._held.forget(account_ids)

    def _load(self, account_ids: list[str]) -> Iterator[tuple[list[str], int]]:
        for account_id in account_ids:
            found = [phrase for phrase, _ in self.after(account_id, "", MAX_APPLIED_FILTERS)]
            yield found, len(account_id) + sum(map(len, found)) + len(found) * _PHRASE_BYTES

    def applied(self, account_id: str) -> list[str]:
        if self._store.get(_prefix(account_id)) is None:
            return []
        return self._held.get_many([account_id])[0]

    def after(self, account_id: str, phrase: str, limit: int) -> list[tuple[str, int]]:
        """The next in order, each with its stamp."""
        return list(islice(present_edges(self._store, _prefix(account_id), phrase), limit))

    def stamps(self, account_id: str, phrases: list[str]) -> list[int]:
        rows = self._store.get_many([_prefix(account_id) + phrase.encode() for phrase in phrases])
        return [int.from_bytes(row or b"") for row in rows]


class FilterQueries:
    _filters: FilterTable

    @query
    def filters_after(self, account_id: str, after: str, limit: int) -> list[tuple[str, int]]:
        return self._filters.after(account_id, after, limit)

    @query
    def filter_stamps(self, account_id: str, phrases: list[str]) -> list[int]:
        return self._filters.stamps(account_id, phrases)
