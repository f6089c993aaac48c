"""What `verify` compares in `search`: each post's terms, whichever segment holds it."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from flows.contents import POST_TABLES, Comparison, Contents, Difference, Fact
from flows.search.index.fresh import FreshSegment
from flows.search.index.postings import Numbers, numbers_of
from flows.search.index.sealed import BLOCK_POSTS, SealedSegment, SortKey
from flows.search.index.segments import Index
from flows.search.language.matching import TokenizedPost
from flows.search.shard import SearchShard
from flows.search.stems import VERSION_WITHOUT_STEMS
from flows.state.keys import id_hash
from flows.state.post_rules import PostTable
from schemas.times import format_time


class _Digests:
    """For each post of a segment, how many terms list it and the sum of their hashes."""

    def __init__(self, size: int) -> None:
        self._counts = np.zeros(size, np.int64)
        self._sums = np.zeros(size, np.uint64)

    def add(self, terms: list[str], indexes: NDArray[np.int64], posts: Numbers) -> None:
        hashes = np.fromiter(map(id_hash, terms), np.uint64, len(terms))
        np.add.at(self._counts, posts, 1)
        np.add.at(self._sums, posts, hashes[indexes])

    def facts(self, sort_keys: list[SortKey], first_number: int, dead: BitMap) -> Iterator[Fact]:
        for number, (rank, post_id) in enumerate(sort_keys, first_number):
            if number not in dead:
                terms = f"{self._counts[number]} terms, digest {self._sums[number]:016x}"
                yield (post_id,), f"{format_time(-rank)}, {terms}"


def _of_fresh(segment: FreshSegment) -> Iterator[Fact]:
    terms, indexes, posts = segment.contents()
    pairs = np.unique(indexes << 32 | posts)  # A post may repeat a term.
    digests = _Digests(segment.size)
    digests.add(terms, pairs >> 32, pairs.astype(np.uint32))
    return digests.facts(segment.sort_keys, 0, segment.dead)


def _of_sealed(segment: SealedSegment) -> Iterator[Fact]:
    digests = _Digests(segment.size)
    # A block at a time, by the same bounds that lead a query to it.
    for low, high in pairwise([*segment.terms.first_terms, None]):
        short, long = segment.terms.between(low or "", high)
        digests.add(short.terms, np.arange(len(short.terms)).repeat(short.counts), short.numbers)
        for term, posts in long.items():
            digests.add([term], np.zeros(len(posts), np.int64), numbers_of(posts))
    sort_keys: list[SortKey] = []
    for block, first in enumerate(segment.summary.first_sort_keys):
        start, before = block * BLOCK_POSTS, sort_keys[-1:]
        sort_keys = segment.sort_keys_between(start, min(start + BLOCK_POSTS, segment.size))
        if sort_keys[0] != first or before + sort_keys != sorted(before + sort_keys):
            yield ("segment", segment.number, "block", block), "out of order"
        yield from digests.facts(sort_keys, start, segment.dead)
    if sort_keys[-1] != segment.summary.last:
        yield ("segment", segment.number), "does not end where its summary says"


def _indexed(shard: SearchShard) -> Iterator[Fact]:
    index = Index(shard.store, PostTable(shard.store), shard.settings, shard.identity.version)
    for segment in index.segments:
        facts = _of_fresh(segment) if isinstance(segment, FreshSegment) else _of_sealed(segment)
        if shard.identity.version <= VERSION_WITHOUT_STEMS:
            facts = map(partial(_as_far_as_known, PostTable(shard.store)), facts)
        yield from facts


def _as_far_as_known(posts: PostTable, fact: Fact) -> Fact:
    """0.1.0 had other terms for links and other scripts, so such a post need only be listed."""
    key, _ = fact
    post = posts.get_many([str(key[0])]).get(str(key[0])) if len(key) == 1 else None
    is_unknown = post and (not post.text.isascii() or TokenizedPost(post).has_link)
    return (key, "listed") if is_unknown else fact


def _differences(comparison: Comparison) -> Iterator[Difference]:
    yield from comparison.rows(*POST_TABLES)
    yield from comparison.counters("posts", "characters")
    yield from comparison.facts("postings", _indexed(comparison.found), _indexed(comparison.fresh))


VERIFICATION = Contents(_differences)
