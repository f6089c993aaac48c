"""The matches of a shard that lack the least of a query's words, and among equals the newest.

A repeat earns nothing, so a post's score follows from which words it has. Matches are therefore
split as whole sets, a word at a time and the best set first. Only those that reach the page are
split to the end, and no post is ever scored by itself.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush
from typing import NamedTuple

from pyroaring import BitMap

from flows.search.hits import BEST, Hit, Matches
from flows.search.index.retrieval import Retrieval
from flows.search.index.sealed import SortKey
from flows.search.index.segments import Segment
from flows.search.language.query import Words

# Roaring moves a bitmap by a multiple of this without touching its bits.
_CONTAINER_POSTS = 1 << 16
_FIRST: SortKey = (BEST.rank, BEST.post_id)
_NO_POSTS = BitMap()


class _Level(NamedTuple):
    """The matches that lack just so much weight, and the segments that may have any."""

    lacking: int
    segments: list[Segment]
    posts_in: Callable[[Segment], BitMap]


class BestMatches:
    """The segments' posts are numbered straight through, so that one bitmap holds a set."""

    def __init__(self, retrieval: Retrieval, weights: dict[str, int]) -> None:
        self._retrieval = retrieval
        self._weights = weights
        self._words = sorted(weights, key=weights.__getitem__, reverse=True)
        # Only plain words, whose lists then need no union: the posts that lack all are dropped.
        self._is_plain = isinstance(retrieval.query, Words)
        self._allowed: dict[Segment, BitMap] = {}
        # Of each segment, its first number and the one after its last.
        self._spans: dict[Segment, tuple[int, int]] = {}
        first = 0
        for segment in retrieval.candidates:
            self._spans[segment] = first, first + segment.size
            first += -(-segment.size // _CONTAINER_POSTS) * _CONTAINER_POSTS

    def best(self, start: Hit, count: int) -> Matches[Hit]:
        """Up to `count` from `start` on."""
        hits: list[Hit] = []
        for lacking, segments, posts_in in self._levels(start.lacking):
            if lacking > start.lacking and time.monotonic() >= self._retrieval.deadline:
                return Matches(hits, Hit(lacking, *_FIRST), True)
            if not segments:
                continue
            first = (start.rank, start.post_id) if lacking == start.lacking else _FIRST
            wanted, hit_of = count - len(hits), partial(Hit, lacking)
            found = self._retrieval.newest(segments, posts_in, first, wanted, hit_of)
            hits += found.places
            if found.resume is not None:
                return Matches(hits, found.resume, found.is_partial)
            if len(hits) == count:
                return Matches(hits, Hit(lacking + 1, *_FIRST))
        return Matches(hits, None)

    def _levels(self, least: int) -> Iterator[_Level]:
        """From `least` up. An empty one comes at each step, so that the caller can stop there."""
        words, weights = self._words, self._weights
        if not least:
            # These often fill the page from the newest segment, and then no other is read.
            yield _Level(0, list(self._spans), self._with_all)
        most = sum(weights.values()) - self._is_plain
        if most < min(weights.values(), default=1):
            return
        having = [self._joined(partial(self._with_word, word)) for word in words]
        # By the weight that they lack of the first so many words. The heap gives every set that
        # feeds another before that one, so equal scores end in one set. Each part is some posts
        # less others: most parts are never reached, so the subtraction waits.
        sets = {(0, 0): [(self._joined(self._allowed_in), _NO_POSTS)]}
        heap = [(0, 0)]
        while heap:
            lacking, depth = key = heappop(heap)
            yield _Level(lacking, [], self._allowed_in)
            posts, *others = [some - less if less else some for some, less in sets.pop(key)]
            if others:
                posts = posts.union(*others)
            if depth == len(words):
                if lacking >= max(least, 1):
                    yield self._level_of(lacking, posts)
                continue
            with_word = posts & having[depth]
            for own, some, less in (
                (lacking, with_word, _NO_POSTS),
                (lacking + weights[words[depth]], posts, with_word),
            ):
                if own <= most and len(some) > len(less):
                    if (key := (own, depth + 1)) not in sets:
                        heappush(heap, key)
                    sets.setdefault(key, []).append((some, less))

    def _level_of(self, lacking: int, joined: BitMap) -> _Level:
        def posts_in(segment: Segment) -> BitMap:
            first, end = self._spans[segment]
            return (joined & _NO_POSTS.flip(first, end)).shift(-first)

        spans = self._spans.items()
        segments = [segment for segment, span in spans if joined.range_cardinality(*span)]
        return _Level(lacking, segments, posts_in)

    def _allowed_in(self, segment: Segment) -> BitMap:
        if self._is_plain:
            return segment.dead.flip(0, segment.size)
        if segment not in self._allowed:
            self._allowed[segment] = self._retrieval.live_in(segment)
        return self._allowed[segment]

    def _with_word(self, word: str, segment: Segment) -> BitMap:
        return self._retrieval.candidates[segment].any_form_of(word)

    def _with_all(self, segment: Segment) -> BitMap:
        posts = self._allowed_in(segment)
        for word in self._words:
            if not (posts := posts & self._with_word(word, segment)):
                break
        return posts

    def _joined(self, posts_in: Callable[[Segment], BitMap]) -> BitMap:
        joined = BitMap()
        for segment, (first, _) in self._spans.items():
            if posts := posts_in(segment):
                joined |= posts.shift(first)
        return joined
