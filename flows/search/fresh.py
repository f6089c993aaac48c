"""The segment in memory that takes new posts. They are numbered as they arrive."""

import sys
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter

import numpy as np
from pyroaring import BitMap

from flows.search.postings import Postings, bitmap_of, numbers_of, prefix_end
from flows.search.sealed import Spot


class FreshSegment:
    def __init__(self) -> None:
        self.spots: list[Spot] = []
        self.dead = BitMap()
        self._ranks = array("q")
        self._live: dict[str, int] = {}
        # Packed `Numbers`. Unlike lists, these give the garbage collector nothing to walk.
        self._lists: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._sorted_terms: list[str] = []

    @property
    def size(self) -> int:
        return len(self.spots)

    @property
    def first(self) -> Spot:
        """No post here is before it."""
        return int(np.frombuffer(self._ranks, np.int64).min()), ""

    def add(self, spot: Spot, terms: Iterable[str]) -> None:
        """Each term once."""
        number = self._live[spot[1]] = len(self.spots)
        self.spots.append(spot)
        self._ranks.append(spot[0])
        packed, lists = number.to_bytes(4, sys.byteorder), self._lists
        for term in terms:
            lists[term] += packed

    def remove(self, spot: Spot) -> bool:
        number = self._live.pop(spot[1], None)
        if number is not None:
            self.dead.add(number)
        return number is not None

    def posts_with(self, term: str) -> BitMap:
        return bitmap_of(self._lists.get(term, b""))

    def posts_with_prefix(self, prefix: str) -> BitMap:
        terms = self._sorted_terms
        if len(terms) < len(self._lists):
            terms += islice(self._lists, len(terms), None)
            terms.sort()
        found = terms[bisect_left(terms, prefix) : bisect_left(terms, prefix_end(prefix))]
        return bitmap_of(b"".join(map(self._lists.__getitem__, found)))

    def posts_since(self, at: int) -> BitMap:
        found = np.flatnonzero(np.frombuffer(self._ranks, np.int64) <= -at)
        return bitmap_of(found.astype(np.uint32).tobytes())

    def ends_before(self, spot: Spot) -> bool:
        return not self.spots

    def walk(self, posts: BitMap, start: Spot) -> Iterator[Spot]:
        """These posts in order, from `start` on."""
        numbers = numbers_of(posts)
        ranks = np.frombuffer(self._ranks, np.int64)[numbers]
        order = ranks.argsort(kind="stable")
        by_time = numbers[order[ranks[order].searchsorted(start[0]) :]]
        for _, tied in groupby(map(self.spots.__getitem__, by_time.data), itemgetter(0)):
            spots = sorted(tied)
            yield from spots[bisect_left(spots, start) :]

    def postings(self) -> Postings:
        terms = sorted(self._lists)
        lists = list(map(self._lists.__getitem__, terms))
        counts = np.fromiter(map(len, lists), np.int64, len(lists)) // 4
        return Postings(terms, counts, np.frombuffer(b"".join(lists), np.uint32))
