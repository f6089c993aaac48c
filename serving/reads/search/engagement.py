"""Finds a query's most engaged-with matches, though the index knows nothing of engagement.

It works from both ends. The first matches are all counted, which settles most queries. If there
are more, the query is a common one, and so is likely to match many of the most engaged-with posts.
"""

import time
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from flows.counters.shard import CountersShard
from flows.search.hits import BEST, Hit, Matches
from flows.search.language.query import has_choice, scored_words
from flows.search.relevance.weights import language_asked, weights_in
from flows.search.shard import MAX_MATCHES, SearchShard
from serving.context import ReadContext
from serving.paging.counts import ask_counters
from serving.paging.items import VisiblePost
from serving.reads.search.matches import Search

COUNTED_MATCHES = 10_000
CHECKED_POSTS = 5_000
# The rest of a read's time is for filling the page.
_SHARE_OF_DEADLINE = 0.25


class Standing(Struct, array_like=True, frozen=True, order=True, gc=False):
    """A place in the order of `sort=top`."""

    rank: int  # Minus its likes and reposts.
    hit: Hit


FIRST = Standing(-(1 << 62), BEST)


class MostEngaged(ABC):
    """The matches of a query or of a feed, for one read."""

    def __init__(self, context: ReadContext) -> None:
        self.context = context
        # The first matches, and where the index goes on after them.
        self._hits: list[Hit] = []
        self._resume: Hit | None = BEST

    @abstractmethod
    def ask(self, start: Hit, count: int) -> Matches[Hit]:
        """The index's next."""

    @abstractmethod
    def among(self, post_ids: list[str], known: Sequence[Hit]) -> list[Hit]:
        """Those of the posts that may match, less the hits that are known."""

    @abstractmethod
    def admit(self, hits: Sequence[Hit], passed: frozenset[bytes]) -> list[VisiblePost | None]:
        """What each shows, unless its post is marked as `passed`."""

    def is_spent(self) -> bool:
        """Whether this read may ask no more."""
        return False

    def engaged(self) -> list[Standing]:
        """Those with any likes or reposts, in order. Empty if `counters` does not answer."""
        context = self.context
        stop_at = time.monotonic() + context.settings.reads.deadline_seconds * _SHARE_OF_DEADLINE
        standings: list[Standing] = []
        while self._resume is not None and (room := COUNTED_MATCHES - len(self._hits)) > 0:
            found = self.ask(self._resume, min(room, MAX_MATCHES))
            self._hits += found.places
            self._resume = found.resume
            if (counted := self._count(found.places)) is None:
                return []
            standings += counted
            if found.is_partial:
                break
            if time.monotonic() > stop_at:
                context.degrade("search")
                break
        if self._resume is not None:
            standings += self._count(self._among_most_engaged()) or []
        return sorted(standings)

    def unranked(self, start: Hit, count: int) -> Matches[Hit]:
        """From `start` on, whatever their engagement."""
        if self._resume is not None and start >= self._resume:
            return self.ask(start, count)
        first = bisect_left(self._hits, start)
        end = first + count
        resume = self._hits[end] if end < len(self._hits) else self._resume
        is_last = end >= len(self._hits) and self.is_spent()
        return Matches(self._hits[first:end], resume, is_last)

    def _among_most_engaged(self) -> list[Hit]:
        """Less those that are counted already."""
        parts = ask_counters(self.context, CountersShard.most_engaged, CHECKED_POSTS)
        if parts is None:
            self.context.degrade("counters")
            return []
        at_least: Counter[str] = Counter()
        for part in parts:
            at_least.update(part)
        return self.among([each for each, _ in at_least.most_common(CHECKED_POSTS)], self._hits)

    def _count(self, hits: list[Hit]) -> list[Standing] | None:
        context, post_ids = self.context, [hit.post_id for hit in hits]
        if (parts := ask_counters(context, CountersShard.likes_and_reposts, post_ids)) is None:
            context.degrade("counters")
            return None
        totals = zip(hits, map(sum, zip(*parts, strict=True)), strict=True)
        return [Standing(-total, hit) for hit, total in totals if total]


class TopMatches(MostEngaged):
    def __init__(self, search: Search) -> None:
        super().__init__(search.context)
        self._search = search
        self._weights: dict[str, int] = {}
        if has_choice(search.query):
            weights = weights_in(language_asked(search.query))
            self._weights = weights.of_query(scored_words(search.query))

    def ask(self, start: Hit, count: int) -> Matches[Hit]:
        found = self._search.ask(
            SearchShard.most_relevant, False, self._weights, start=start, count=count
        )
        found.is_partial |= self.is_spent()
        return found

    def among(self, post_ids: list[str], known: Sequence[Hit]) -> list[Hit]:
        counted = {hit.post_id for hit in known}
        rest = [post_id for post_id in post_ids if post_id not in counted]
        return self._search.hits_among(rest, self._weights)

    def admit(self, hits: Sequence[Hit], passed: frozenset[bytes]) -> list[VisiblePost | None]:
        return self._search.admit_hits(hits, self._weights, passed)

    def is_spent(self) -> bool:
        return self._search.is_scatter_spent()
