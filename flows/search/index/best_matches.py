"""The matches of a shard that lack the least of a query's words, and among equals the newest.

A repeat earns nothing, so a post's score follows from which words it has. Matches are therefore
split as whole sets, a word at a time and the best set first. Only those that reach the page are
split to the end, and no post is ever scored by itself.
"""

import time
from heapq import heappop, heappush

from pyroaring import BitMap

from flows.places import TOP
from flows.search.index.candidates import Candidates
from flows.search.index.retrieval import Hit, Matches, Retrieval
from flows.search.index.sealed import SortKey
from flows.search.index.segments import Segment
from flows.search.language.query import Accounts, Query, Words
from flows.state.post_rules import PostTable

# Roaring moves a bitmap by a multiple of this without touching its bits.
_CONTAINER_POSTS = 1 << 16
_FIRST: SortKey = (TOP.rank, TOP.post_id)
_LAST: SortKey = (1 << 62, "")


BEST = Hit(0, *_FIRST)


class BestMatches(Retrieval):
    """The segments' posts are numbered straight through, so that one bitmap holds a set."""

    def __init__(
        self,
        posts: PostTable,
        query: Query,
        accounts: Accounts,
        deadline: float,
        segments: list[Segment],
    ) -> None:
        super().__init__(posts, query, accounts, deadline)
        self._segments = segments
        self._finders = {segment: Candidates(segment, accounts, deadline) for segment in segments}
        self._offsets: dict[Segment, int] = {}
        offset = 0
        for segment in segments:
            self._offsets[segment] = offset
            offset += -(-segment.size // _CONTAINER_POSTS) * _CONTAINER_POSTS
        # The set whose newest are being taken.
        self._equals = BitMap()

    def best(self, weights: dict[str, int], start: Hit, count: int) -> Matches[Hit]:
        """Up to `count` from `start` on."""
        words = sorted(weights, key=weights.__getitem__, reverse=True)
        having = list(map(self._posts_with, words))
        # By the weight that they lack of the first so many words. The heap gives every set that
        # feeds another before that one, so equal scores end in one set.
        sets = {(0, 0): self._all_matches()}
        heap = [(0, 0)]
        most_lacking = sum(weights.values()) - self._needs_a_word()
        hits: list[Hit] = []
        while heap:
            lacking, depth = heappop(heap)
            if lacking > start.lacking and time.monotonic() >= self._deadline:
                return Matches(hits, Hit(lacking, *_FIRST), True)
            posts = sets.pop((lacking, depth))
            if depth < len(words):
                with_word = posts & having[depth]
                posts -= with_word
                for part, own in ((with_word, lacking), (posts, lacking + weights[words[depth]])):
                    if not part or own > most_lacking:
                        continue
                    if (key := (own, depth + 1)) in sets:
                        sets[key] |= part
                    else:
                        sets[key] = part
                        heappush(heap, key)
            elif lacking >= start.lacking:
                self._equals = posts
                first = (start.rank, start.post_id) if lacking == start.lacking else _FIRST
                found = self.newest(self._segments, first, _LAST, count - len(hits))
                hits += [Hit(lacking, place.rank, place.post_id) for place in found.places]
                if (resume := found.resume) is not None:
                    return Matches(
                        hits, Hit(lacking, resume.rank, resume.post_id), found.is_partial
                    )
                if len(hits) == count and heap:
                    return Matches(hits, Hit(lacking + 1, *_FIRST))
        return Matches(hits, None)

    def _needs_a_word(self) -> bool:
        """The query is only plain words, whose lists then need never be joined."""
        return isinstance(self._query, Words)

    def _all_matches(self) -> BitMap:
        if not self._needs_a_word():
            return self._joined([finder.live(self._query) for finder in self._finders.values()])
        return self._joined([segment.dead.flip(0, segment.size) for segment in self._segments])

    def _posts_with(self, word: str) -> BitMap:
        return self._joined([finder.any_form_of(word) for finder in self._finders.values()])

    def _joined(self, parts: list[BitMap]) -> BitMap:
        joined = BitMap()
        for part, offset in zip(parts, self._offsets.values(), strict=True):
            if part:
                joined |= part.shift(offset)
        return joined

    def _candidates(self, segment: Segment) -> tuple[BitMap, bool]:
        offset = self._offsets[segment]
        own = self._equals & BitMap(range(offset, offset + segment.size))
        return own.shift(-offset), self._finders[segment].is_exact
