"""A shard of `engagements` and its queries.

F           the facts, up to the first block
B number    a batch's facts, as they came. The number counts all before it since the last `F`

So a batch costs one write and no read. Queries are answered from an index in memory, which is made
anew from the facts: at once while that is cheap, and otherwise between batches.
"""

import time
from typing import Any, NamedTuple

from msgspec import Struct

from connectors.control import Stats
from connectors.shard_store import Writes
from flows.engagements import facts
from flows.engagements.clock import Clock
from flows.engagements.facts import Facts, facts_in
from flows.engagements.index import Attention, EngagementIndex, PopularPost
from flows.engagements.links import PackedLinks
from flows.engagements.surges import Engagers, Extent, Period, Surge, Trail
from flows.shard import ProjectionSettings, Shard, query
from schemas import times
from schemas.events import Event

_MAX_BLOCKS = 4_096
# A query waits for a new index of so few facts, or if the old one lacks this share of them.
_FEW_FACTS = 20_000
_MOST_LACKING = 1 / 8
# Otherwise indexing rests for this many times as long as it took.
_REST = 20
# It also waits for the end of a backlog, whose batches are older than this.
_CAUGHT_UP = 5 * times.SECOND


class _Indexed(NamedTuple):
    facts: Facts
    graph: EngagementIndex
    # The number of the first block that it lacks.
    next_number: int


class Newest(Struct, array_like=True):
    # For `clock_of`.
    times: bytes
    trail: Trail


class EngagementsShard(Shard[ProjectionSettings]):
    locks_late = True

    def load(self) -> None:
        self._blocks = self._next_number = 0
        for key, stored in self.store.scan(b"B"):
            self._blocks += 1
            self._next_number = int.from_bytes(key[1:]) + len(Facts.decode(stored))
        self._rests_until, self._is_catching_up = 0.0, False
        self._unindexed_since = 0
        self._index_from(Facts.decode(self.store.get(b"F")), 0)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        self._is_catching_up = times.now() - max(self.appended_at) > _CAUGHT_UP
        if block := facts_in(events, self.holds):
            writes.put(b"B" + self._next_number.to_bytes(8), block.encode())
            self.lock_queries()
            if self._next_number == self._indexed.next_number:
                self._unindexed_since = min(self.appended_at)
            self._blocks += 1
            self._next_number += len(block)

    def maintain(self) -> None:
        if self._next_number >= facts.MAX_ENGAGEMENTS or self._blocks >= _MAX_BLOCKS:
            self.compact()
        elif time.monotonic() >= self._rests_until and not self._is_catching_up:
            self.refresh()
        self._is_catching_up = False

    def gauges(self) -> Stats:
        return {"unindexed": self._trail().facts}

    def _trail(self) -> Trail:
        lacking = self._next_number - self._indexed.next_number
        waited = max(times.now() - self._unindexed_since, 0) if lacking else 0
        return Trail(lacking, round(waited / times.SECOND, 3))

    def _index_from(self, known: Facts, number: int) -> _Indexed:
        started = time.thread_time()
        blocks = [Facts.decode(row) for _, row in self.store.scan(b"B", number.to_bytes(8))]
        merged = known.merged(blocks) if blocks else known
        self._indexed = indexed = _Indexed(merged, EngagementIndex(merged), self._next_number)
        self._rests_until = time.monotonic() + _REST * (time.thread_time() - started)
        return indexed

    def refresh(self) -> _Indexed:
        """Nothing commits meanwhile: the caller is the thread that applies, or holds the lock."""
        indexed = self._indexed
        if indexed.next_number == self._next_number:
            return indexed
        return self._index_from(indexed.facts, indexed.next_number)

    def compact(self) -> None:
        indexed = self.refresh()
        with self.transaction(locks_late=True) as writes:
            writes.put(b"F", indexed.facts.encode())
            writes.delete_range(b"B", b"C")
            self.lock_queries()
            self._blocks = self._next_number = 0
            self._indexed = indexed._replace(next_number=0)

    @property
    def _index(self) -> EngagementIndex:
        indexed = self._indexed
        size, lacking = len(indexed.facts), self._next_number - indexed.next_number
        must_wait = size < _FEW_FACTS or lacking > size * _MOST_LACKING
        return self.refresh().graph if must_wait else indexed.graph

    @query
    def acts_of(self, account_ids: list[str], until: int, each: int) -> PackedLinks:
        """The last posts that each account wrote or engaged with. Ask every shard."""
        return self._index.of_accounts(account_ids, until, each).packed()

    @query
    def acts_on(self, post_ids: list[str], until: int, each: int) -> PackedLinks:
        """The last accounts to engage with each post, where its author counts as the first."""
        return self._index.of_posts(post_ids, until, each).packed()

    @query
    def newest(self, until: int) -> Newest:
        return Newest(self._index.newest_times(until).astype("<i8").tobytes(), self._trail())

    @query
    def attention(self, post_ids: list[str], until: int, clock: Clock) -> list[Attention]:
        """It is all zeros for a post of another shard."""
        return self._index.attention(post_ids, until, clock)

    @query
    def popular(
        self, languages: list[str], until: int, clock: Clock, limit: int
    ) -> list[PopularPost]:
        """Posts that are no replies, by momentum and then newest first. No languages means all."""
        return self._index.popular(languages, until, clock, limit)

    @query
    def extent(self, limit: int) -> Extent:
        last = self._index.last_engagements(limit)
        return Extent(last, self._indexed.facts.whole_from(), self._trail())

    @query
    def surges(
        self, window: Period, baselines: list[list[Period]], languages: list[str], limit: int
    ) -> list[Surge]:
        """The posts that stand highest. No languages means all, and "" those that name none."""
        return self._index.surges(window, baselines, languages, limit)

    @query
    def engagers(
        self, post_ids: list[str], window: Period, parts: int, each: int
    ) -> dict[str, Engagers]:
        """Those who first engaged with each post in the window, less its author."""
        return self._index.engagers(post_ids, window, parts, each)
