"""The segment in memory that takes new posts. Posts and terms are numbered as they arrive.

Each use of a term by a post is an entry at the end of two columns. Entries are sorted into lists
only when a query asks, so indexing does not pay for an order that may never be read.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, groupby, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from flows.search.index.postings import Numbers, bitmap_of, numbers_of, prefix_end
from flows.search.index.sealed import LAST, SortKey
from flows.search.stems import DEFAULT_STEMMER, STEMMER, stem_term, stems_of
from flows.search.terms import TermUses

# A sorted run is at least this many times the next, so there are only a few to search.
_RUN_RATIO = 8
# Python sorts so many sooner than NumPy starts to.
_FEW_POSTS = 100
_OWN_STEM, _UNSTEMMED = -1, -2


class NumberedPosts(NamedTuple):
    """Some posts, and their part of each column of entries."""

    sort_keys: list[SortKey]
    entry_terms: bytes
    entry_posts: bytes
    # Each stemmer but the default, and the numbers of the posts that have it.
    by_stemmer: tuple[tuple[str, bytes], ...] = ()


class FreshSegment:
    def __init__(self) -> None:
        self.sort_keys: list[SortKey] = []
        self.dead = BitMap()
        # No post here is before it.
        self.first = LAST
        # Those that do not have the default.
        self.posts_by_stemmer: dict[str, BitMap] = {}
        self._ranks = array("q")
        self._live: dict[str, int] = {}
        self._term_numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self._terms: list[str] = []
        # By stemmer and a term's number, the number of its stem's term.
        self._stem_numbers: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self._entry_terms = array("I")
        self._entry_posts = array("I")
        # The first entries, each as its term's number above its post's.
        self._runs: list[NDArray[np.int64]] = []
        self._sorted_terms: list[str] = []

    @property
    def entry_count(self) -> int:
        return len(self._entry_terms)

    @property
    def size(self) -> int:
        return len(self.sort_keys)

    def number(self, sort_keys: list[SortKey], all_uses: Iterable[TermUses]) -> NumberedPosts:
        """The owners are places among `sort_keys`.

        It changes no answer, as a new term has no entries until `add`.
        """
        entry_terms, entry_posts = [], []
        for terms, places, owners in all_uses:
            numbers = np.fromiter(map(self._term_numbers.__getitem__, terms), np.uint32, len(terms))
            entry_terms.append(numbers[places].tobytes())
            entry_posts.append((owners + self.size).astype(np.uint32).tobytes())
        return NumberedPosts(sort_keys, b"".join(entry_terms), b"".join(entry_posts))

    def with_stems(self, numbered: NumberedPosts, stemmers: list[str]) -> NumberedPosts:
        """Adds entries to what `number` gave, given each post's stemmer."""
        sort_keys, entry_terms, entry_posts, by_stemmer = numbered
        terms, posts = np.frombuffer(entry_terms, np.uint32), np.frombuffer(entry_posts, np.uint32)
        used = {stemmer: index for index, stemmer in enumerate(dict.fromkeys(stemmers))}
        by_post = np.fromiter(map(used.__getitem__, stemmers), np.uint8, len(stemmers))
        by_entry = by_post.take(posts - self.size)
        for stemmer, index in used.items():
            entries = np.flatnonzero(by_entry == index)
            stems = self._stems_of(stemmer, terms.take(entries))
            inflected = np.flatnonzero(stems != _OWN_STEM)
            entry_terms += stems.take(inflected).tobytes()
            entry_posts += posts.take(entries.take(inflected)).tobytes()
            if stemmer != DEFAULT_STEMMER:
                own = (np.flatnonzero(by_post == index) + self.size).astype(np.uint32)
                entry_terms += np.full_like(own, self._term_numbers[STEMMER + stemmer]).tobytes()
                entry_posts += own.tobytes()
                by_stemmer += ((stemmer, own.tobytes()),)
        return NumberedPosts(sort_keys, entry_terms, entry_posts, by_stemmer)

    def _stems_of(self, stemmer: str, terms: Numbers) -> NDArray[np.int32]:
        """Each word is stemmed once a segment, and Python never sees its repeats."""
        numbers = self._term_numbers
        self._terms += list(islice(reversed(numbers), len(numbers) - len(self._terms)))[::-1]
        known = self._stem_numbers[stemmer]
        known += array("i", [_UNSTEMMED]) * (len(numbers) - len(known))
        stems = np.frombuffer(known, np.int32)
        is_used = np.zeros(len(stems), np.bool_)
        is_used[terms] = True
        new = np.flatnonzero(is_used & (stems == _UNSTEMMED))
        words = list(map(self._terms.__getitem__, new.tolist()))
        stems[new] = [
            _OWN_STEM if stemmed == word else numbers[stem_term(stemmed)]
            for word, stemmed in zip(words, stems_of(stemmer, words), strict=True)
        ]
        return stems.take(terms)

    def add(self, posts: NumberedPosts) -> None:
        sort_keys = posts.sort_keys
        first, end = self.size, self.size + len(sort_keys)
        self.sort_keys += sort_keys
        self.first = min([self.first, *sort_keys])
        self._ranks.extend(map(itemgetter(0), sort_keys))
        self._live.update(zip(map(itemgetter(1), sort_keys), range(first, end), strict=True))
        self._entry_terms.frombytes(posts.entry_terms)
        self._entry_posts.frombytes(posts.entry_posts)
        for stemmer, numbers in posts.by_stemmer:
            self.posts_by_stemmer.setdefault(stemmer, BitMap()).update(bitmap_of(numbers))

    def remove(self, sort_key: SortKey) -> bool:
        number = self._live.pop(sort_key[1], None)
        if number is not None:
            self.dead.add(number)
        return number is not None

    def posts_with(self, term: str) -> BitMap:
        number = self._term_numbers.get(term)
        if number is None:
            return BitMap()
        bounds, parts = (number << 32, (number + 1) << 32), []
        for run in self._sorted_runs():
            low, high = run.searchsorted(bounds).tolist()
            parts.append(run[low:high].astype(np.uint32).tobytes())
        return bitmap_of(b"".join(parts))

    def _sorted_runs(self) -> list[NDArray[np.int64]]:
        runs = self._runs
        if (start := sum(map(len, runs))) < self.entry_count:
            terms, posts = self._entries()
            run = np.sort(terms[start:].astype(np.int64) << 32 | posts[start:])
            while runs and len(runs[-1]) < len(run) * _RUN_RATIO:
                run = np.sort(np.concatenate([runs.pop(), run]), kind="stable")
            runs.append(run)
        return runs

    def _entries(self) -> tuple[Numbers, Numbers]:
        terms = np.frombuffer(self._entry_terms, np.uint32)
        return terms, np.frombuffer(self._entry_posts, np.uint32)

    def posts_with_prefix(self, prefix: str) -> BitMap:
        terms = self._sorted_terms
        if len(terms) < len(self._term_numbers):
            # Copied in one call, as `number` may be adding terms on another thread.
            terms += list(self._term_numbers)[len(terms) :]
            terms.sort()
        found = terms[bisect_left(terms, prefix) : bisect_left(terms, prefix_end(prefix))]
        is_found = np.zeros(len(terms), np.bool_)
        is_found[list(map(self._term_numbers.__getitem__, found))] = True
        entry_terms, entry_posts = self._entries()
        return bitmap_of(entry_posts[is_found.take(entry_terms)].tobytes())

    def posts_since(self, at: int) -> BitMap:
        found = np.flatnonzero(np.frombuffer(self._ranks, np.int64) <= -at)
        return bitmap_of(found.astype(np.uint32).tobytes())

    def ends_before(self, sort_key: SortKey) -> bool:
        return not self.sort_keys

    def walk(self, posts: BitMap, start: SortKey, size: int) -> Iterator[list[SortKey]]:
        """These posts in order from `start` on, so many at a time."""
        sort_keys = self._in_order(posts, start)
        while some := list(islice(sort_keys, size)):
            yield some

    def _in_order(self, posts: BitMap, start: SortKey) -> Iterator[SortKey]:
        if len(posts) <= _FEW_POSTS:
            sort_keys = sorted(map(self.sort_keys.__getitem__, posts))
            yield from sort_keys[bisect_left(sort_keys, start) :]
            return
        numbers = numbers_of(posts)
        ranks = np.frombuffer(self._ranks, np.int64)[numbers]
        order = ranks.argsort(kind="stable")
        by_time = numbers[order[ranks[order].searchsorted(start[0]) :]]
        for _, tied in groupby(map(self.sort_keys.__getitem__, by_time.data), itemgetter(0)):
            sort_keys = sorted(tied)
            yield from sort_keys[bisect_left(sort_keys, start) :]

    def contents(self) -> tuple[list[str], NDArray[np.int64], Numbers]:
        """The terms sorted, and for each entry its term's index among them and its post."""
        numbered = list(self._term_numbers)
        order = np.array(sorted(range(len(numbered)), key=numbered.__getitem__), np.int64)
        indexes = np.empty_like(order)
        indexes[order] = np.arange(len(order))
        entry_terms, entry_posts = self._entries()
        terms = np.array(numbered, object)[order].tolist()
        return terms, indexes.take(entry_terms), entry_posts.copy()
