"""The matches of a shard that lack the least of a query's words, and among equals the newest.

A repeat earns nothing, so a post's score follows from which words it has. Matches are therefore
split as whole sets, a word at a time and the best set first. Only those that reach the page are
split to the end, and no post is ever scored by itself.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush

from pyroaring import BitMap

from flows.places import TOP
from flows.search.index.candidates import Candidates
from flows.search.index.retrieval import Hit, Matches, Retrieval
from flows.search.index.sealed import SortKey
from flows.search.index.segments import Index, Segment
from flows.search.language.query import Accounts, Query, Words
from flows.state.post_rules import PostTable

# Roaring moves a bitmap by a multiple of this without touching its bits.
_CONTAINER_POSTS = 1 << 16
_FIRST: SortKey = (TOP.rank, TOP.post_id)
_LAST: SortKey = (1 << 62, "")


_NO_POSTS = BitMap()

BEST = Hit(0, *_FIRST)


class BestMatches(Retrieval):
    """The segments' posts are numbered straight through, so that one bitmap holds a set."""

    def __init__(
        self,
        posts: PostTable,
        query: Query,
        accounts: Accounts,
        deadline: float,
        index: Index,
    ) -> None:
        super().__init__(posts, query, accounts, deadline)
        self._segments = segments = index.segments
        self._finders = {
            segment: Candidates(segment, accounts, deadline, index.has_stems)
            for segment in segments
        }
        # Only plain words, whose lists then need no union: the posts that lack all are dropped.
        self._is_plain = isinstance(query, Words)
        self._matches: dict[Segment, BitMap] = {}
        self._offsets: dict[Segment, int] = {}
        offset = 0
        for segment in segments:
            self._offsets[segment] = offset
            offset += -(-segment.size // _CONTAINER_POSTS) * _CONTAINER_POSTS
        # Gives a segment's part of the set whose newest are being taken.
        self._equals: Callable[[Segment], BitMap]

    def best(self, weights: dict[str, int], start: Hit, count: int) -> Matches[Hit]:
        """Up to `count` from `start` on."""
        hits: list[Hit] = []
        for lacking, equals in self._levels(weights, start.lacking):
            is_late = lacking > start.lacking and time.monotonic() >= self._deadline
            if is_late:
                return Matches(hits, Hit(lacking, *_FIRST), True)
            if equals is None:
                continue
            self._equals = equals
            first = (start.rank, start.post_id) if lacking == start.lacking else _FIRST
            found = self.newest(self._segments, first, _LAST, count - len(hits))
            hits += [Hit(lacking, place.rank, place.post_id) for place in found.places]
            if (resume := found.resume) is not None:
                return Matches(hits, Hit(lacking, resume.rank, resume.post_id), found.is_partial)
            if len(hits) == count:
                return Matches(hits, Hit(lacking + 1, *_FIRST))
        return Matches(hits, None)

    def _levels(
        self, weights: dict[str, int], least: int
    ) -> Iterator[tuple[int, Callable[[Segment], BitMap] | None]]:
        """Each weight that matches lack, from `least` up, and those. None marks a step of work."""
        words = sorted(weights, key=weights.__getitem__, reverse=True)
        if not least:
            # These often fill the page from the newest segment, and then no other is read.
            yield 0, partial(self._with_all, words)
        most = sum(weights.values()) - self._is_plain
        if most < min(weights.values(), default=1):
            return
        having = [self._joined(partial(self._with_word, word)) for word in words]
        # By the weight that they lack of the first so many words. The heap gives every set that
        # feeds another before that one, so equal scores end in one set.
        sets = {(0, 0): self._joined(self._allowed)}
        heap = [(0, 0)]
        while heap:
            yield heap[0][0], None
            lacking, depth = heappop(heap)
            posts = sets.pop((lacking, depth))
            if depth == len(words):
                if lacking >= max(least, 1):
                    yield lacking, partial(self._part_of, posts)
                continue
            with_word = posts & having[depth]
            posts -= with_word
            for part, own in ((with_word, lacking), (posts, lacking + weights[words[depth]])):
                if not part or own > most:
                    continue
                if (key := (own, depth + 1)) in sets:
                    sets[key] |= part
                else:
                    sets[key] = part
                    heappush(heap, key)

    def _allowed(self, segment: Segment) -> BitMap:
        if self._is_plain:
            return segment.dead.flip(0, segment.size)
        if segment not in self._matches:
            self._matches[segment] = self._finders[segment].live(self._query)
        return self._matches[segment]

    def _with_word(self, word: str, segment: Segment) -> BitMap:
        return self._finders[segment].any_form_of(word)

    def _with_all(self, words: list[str], segment: Segment) -> BitMap:
        posts = self._allowed(segment)
        for word in words:
            if not (posts := posts & self._with_word(word, segment)):
                break
        return posts

    def _joined(self, posts_of: Callable[[Segment], BitMap]) -> BitMap:
        joined = BitMap()
        for segment, offset in self._offsets.items():
            if posts := posts_of(segment):
                joined |= posts.shift(offset)
        return joined

    def _part_of(self, joined: BitMap, segment: Segment) -> BitMap:
        offset = self._offsets[segment]
        if not joined.range_cardinality(offset, offset + segment.size):
            return _NO_POSTS
        return (joined & _NO_POSTS.flip(offset, offset + segment.size)).shift(-offset)

    def _candidates(self, segment: Segment) -> tuple[BitMap, bool]:
        return self._equals(segment), self._finders[segment].is_exact
