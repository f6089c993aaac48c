"""A shard of `search` and its queries."""

import time
from typing import Any

from connectors.control import Stats
from connectors.shard_store import MIB, Writes
from flows.places import Place
from flows.search.hits import Hit, Matches
from flows.search.index.best_matches import BestMatches
from flows.search.index.retrieval import Retrieval
from flows.search.index.segments import Index
from flows.search.language.matching import Matcher, TokenizedPost, is_searchable
from flows.search.language.parser import parse
from flows.search.relevance.rescoring import weight_lacking
from flows.search.settings import SearchSettings
from flows.shard import Shard, query
from flows.state.post_rules import PostTable
from schemas import times
from schemas.events import Event

MAX_MATCHES = 2_000
_READ_AT_ONCE = 100
_HELD_BYTES = 64 * MIB

# Merging gets time in step with indexing, several times what it needs, so that it keeps up.
_MERGE_SECONDS_PER_POST = 30e-6
_MIN_MERGE_SECONDS = 0.02
# A worker whose latest event is older is far behind, as in a rebuild.
_FAR_BEHIND = 10 * times.SECOND


class SearchShard(Shard[SearchSettings]):
    locks_late = True

    def load(self) -> None:
        self._posts = PostTable(self.store)
        held_bytes = _HELD_BYTES // self.identity.count
        self._index = Index(
            self.store, self._posts, self.settings, self.identity.version, held_bytes
        )
        self._added_since_maintain = 0
        self._merge_overrun_seconds = 0.0

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        changed = self._posts.apply(events, writes)
        removed = [post for post, _ in changed if post is not None and is_searchable(post)]
        added = [post for _, post in changed if is_searchable(post)]
        numbered = self._index.number(added, analyses)

        self._added_since_maintain += len(added)
        self.counters["posts"] += len(added) - len(removed)
        self.counters["characters"] += sum([len(post.text) for post in added])
        self.counters["characters"] -= sum(len(post.text) for post in removed)

        self.lock_queries()
        self._index.remove(removed, writes)
        self._index.add(numbered, writes)

    def maintain(self) -> None:
        self._index.seal_if_full(self.transaction)
        allowed = _MIN_MERGE_SECONDS + self._added_since_maintain * _MERGE_SECONDS_PER_POST
        # One step can take several commits' share. That is paid back, or a long merge would put
        # indexing further behind with each. A lull forgives it.
        owed = self._merge_overrun_seconds if self._added_since_maintain else 0
        lag = times.now() - max(self.appended_at, default=0) if self._added_since_maintain else 0
        self._added_since_maintain = 0
        until = time.monotonic() + allowed - owed
        while time.monotonic() < until and self.merge_step(is_behind=lag > _FAR_BEHIND):
            pass
        self._merge_overrun_seconds = max(time.monotonic() - until, 0)

    def merge_step(self, *, is_behind: bool = False) -> bool:
        """Whether there was any merging to do."""
        return self._index.merge_step(self.transaction, is_behind=is_behind)

    def gauges(self) -> Stats:
        index = self._index
        return {
            "segments": len(index.sealed),
            "fresh_posts": index.fresh.size,
            "tombstones": sum(len(segment.dead) for segment in index.segments),
            "oldest_segment_at": min((each.summary.sealed_at for each in index.sealed), default=0),
        }

    @query
    def latest(
        self,
        text: str,
        accounts: dict[str, list[str]],
        start: Place,
        count: int,
        seconds: float,
    ) -> Matches[Place]:
        """Up to `count` matches from `start` on, newest first."""
        deadline = time.monotonic() + seconds
        retrieval = Retrieval(self._index, self._posts, parse(text), accounts, deadline)
        first, count = (start.rank, start.post_id), min(count, MAX_MATCHES)
        return retrieval.newest(self._index.segments, retrieval.live_in, first, count, Place)

    @query
    def most_relevant(
        self,
        text: str,
        accounts: dict[str, list[str]],
        is_loose: bool,
        weights: dict[str, int],
        start: Hit,
        count: int,
        seconds: float,
    ) -> Matches[Hit]:
        """Up to `count` matches from `start` on, by the weights of the words that they have."""
        deadline = time.monotonic() + seconds
        retrieval = Retrieval(self._index, self._posts, parse(text, is_loose), accounts, deadline)
        return BestMatches(retrieval, weights).best(start, min(count, MAX_MATCHES))

    @query
    def hits_among(
        self,
        post_ids: list[str],
        text: str,
        accounts: dict[str, list[str]],
        weights: dict[str, int],
        seconds: float,
    ) -> Matches[Hit]:
        """Those that match, as far as there is time. Any reply may pass `to:` without matching."""
        deadline = time.monotonic() + seconds
        matcher = Matcher(parse(text), accounts, doubt_passes=True)
        hits: list[Hit] = []
        for first in range(0, len(post_ids), _READ_AT_ONCE):
            if first and time.monotonic() >= deadline:
                return Matches(hits, None, True)
            posts = self._posts.get_many(post_ids[first : first + _READ_AT_ONCE]).values()
            hits += [
                Hit(weight_lacking(reading, weights), -reading.post.at, reading.post.post_id)
                for reading in filter(matcher.matches, map(TokenizedPost, posts))
            ]
        return Matches(hits, None)
