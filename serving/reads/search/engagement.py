"""Finds a query's most engaged-with matches, though the index knows nothing of engagement.

It works from both ends. The first matches are all counted, which settles most queries. If there
are more, the query is a common one, and so is likely to match many of the most engaged-with posts.
"""

import time
from bisect import bisect_left
from collections import Counter

from msgspec import Struct

from flows.counters.shard import CountersShard
from flows.search.hits import BEST, Hit, Matches
from flows.search.language.query import has_choice, scored_words
from flows.search.relevance.weights import language_asked, weights_in
from flows.search.shard import MAX_MATCHES, SearchShard
from serving.paging.counts import ask_counters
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


class TopMatches:
    """The matches of one query, for one read."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self.weights: dict[str, int] = {}
        if has_choice(search.query):
            weights = weights_in(language_asked(search.query))
            self.weights = weights.of_query(scored_words(search.query))
        # The first matches, and where the index goes on after them.
        self._hits: list[Hit] = []
        self._resume: Hit | None = BEST

    def engaged(self) -> list[Standing]:
        """Those with any likes or reposts, in order. Empty if `counters` does not answer."""
        context = self._search.context
        stop_at = time.monotonic() + context.settings.reads.deadline_seconds * _SHARE_OF_DEADLINE
        standings: list[Standing] = []
        while self._resume is not None and (room := COUNTED_MATCHES - len(self._hits)) > 0:
            found = self._ask(self._resume, min(room, MAX_MATCHES))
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
            return self._ask(start, count)
        first = bisect_left(self._hits, start)
        end = first + count
        resume = self._hits[end] if end < len(self._hits) else self._resume
        is_last = end >= len(self._hits) and self._search.is_scatter_spent()
        return Matches(self._hits[first:end], resume, is_last)

    def _ask(self, start: Hit, count: int) -> Matches[Hit]:
        found = self._search.ask(
            SearchShard.most_relevant, False, self.weights, start=start, count=count
        )
        found.is_partial |= self._search.is_scatter_spent()
        return found

    def _among_most_engaged(self) -> list[Hit]:
        """Less those that are counted already."""
        parts = ask_counters(self._search.context, CountersShard.most_engaged, CHECKED_POSTS)
        if parts is None:
            self._search.context.degrade("counters")
            return []
        at_least: Counter[str] = Counter()
        for part in parts:
            at_least.update(part)
        known = {hit.post_id for hit in self._hits}
        post_ids = [each for each, _ in at_least.most_common(CHECKED_POSTS) if each not in known]
        return self._search.hits_among(post_ids, self.weights)

    def _count(self, hits: list[Hit]) -> list[Standing] | None:
        context, post_ids = self._search.context, [hit.post_id for hit in hits]
        if (parts := ask_counters(context, CountersShard.likes_and_reposts, post_ids)) is None:
            context.degrade("counters")
            return None
        totals = zip(hits, map(sum, zip(*parts, strict=True)), strict=True)
        return [Standing(-total, hit) for hit, total in totals if total]
