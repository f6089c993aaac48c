"""The newest matches of a shard. A segment is opened only once the walk reaches its newest post."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

from msgspec import Struct
from pyroaring import BitMap

from flows.places import Place
from flows.search.index.candidates import Candidates
from flows.search.index.sealed import SortKey
from flows.search.index.segments import Segment
from flows.search.language.matching import Matcher, TokenizedPost, lacks_target
from flows.search.language.query import Accounts, Query, filter_values
from flows.state.post_rules import PostTable

# However late it is, a call checks this many posts, so that every traversal ends.
_MIN_CHECKS = 16
_CHECKED_AT_ONCE = 24


class Hit(Struct, array_like=True, frozen=True, order=True, gc=False):
    """A place in the order of relevance. Hits of any shards compare."""

    # The summed weight of the query's words that the post lacks.
    lacking: int
    rank: int
    post_id: str

    @property
    def place(self) -> Place:
        return Place(self.rank, self.post_id)


PlaceT = TypeVar("PlaceT", Place, Hit)


class Matches(Struct, Generic[PlaceT], array_like=True, gc=False):
    places: list[PlaceT]
    # The first place that was not looked at. None when there is no more.
    resume: PlaceT | None
    # The walk stopped short: not at the end, and not because it had enough.
    is_partial: bool = False


def combine(parts: Iterable[Matches[PlaceT]], count: int) -> Matches[PlaceT]:
    """Several shards' matches, as far as all of them have looked."""
    parts = list(parts)
    stopped = [(part.resume, part.is_partial) for part in parts if part.resume is not None]
    resume, is_partial = min(stopped, default=(None, False))
    places = sorted(
        place for part in parts for place in part.places if resume is None or place < resume
    )
    if len(places) > count:
        return Matches(places[:count], places[count])
    return Matches(places, resume, is_partial and len(places) < count)


class _Walk(Struct):
    """Through one segment's candidates."""

    # Empty only at the end.
    ahead: list[SortKey]
    rest: Iterator[list[SortKey]]
    is_exact: bool

    def take(self, before: SortKey, most: int) -> list[SortKey]:
        end = max(min(bisect_left(self.ahead, before), most), 1)
        taken, self.ahead = self.ahead[:end], self.ahead[end:] or next(self.rest, [])
        return taken


# A segment's next spot, its index, and its walk once it has been opened.
_Lead = tuple[SortKey, int, _Walk | None]


class Retrieval:
    def __init__(self, posts: PostTable, query: Query, accounts: Accounts, deadline: float) -> None:
        self._posts = posts
        self._query = query
        self._accounts = accounts
        self._deadline = deadline

    def newest(
        self, segments: list[Segment], start: SortKey, stop: SortKey, count: int
    ) -> Matches[Place]:
        """Replies to posts on other shards may pass `to:` without matching."""
        heap: list[_Lead] = [
            (max(segment.first, start), index, None)
            for index, segment in enumerate(segments)
            if not segment.ends_before(start)
        ]
        heapify(heap)
        found: list[SortKey] = []
        checks = 0
        while heap and heap[0][0] < stop and len(found) < count:
            sort_key, index, walk = heap[0]
            is_work = walk is None or not walk.is_exact
            is_late = is_work and checks >= _MIN_CHECKS and time.monotonic() >= self._deadline
            if is_late and sort_key > start:
                break
            heappop(heap)
            if walk is None:
                checks += 1
                walk = self._open(segments[index], start, count - len(found) + 1)
            else:
                # All that it has before any other segment's next.
                sort_keys = walk.take(min(heap[0][0], stop) if heap else stop, count - len(found))
                checks += len(sort_keys) * is_work
                found += self._matching(sort_keys) if is_work else sort_keys
            if walk is not None and walk.ahead:
                heappush(heap, (walk.ahead[0], index, walk))
        places = [Place(*sort_key) for sort_key in found]
        if not heap or heap[0][0] >= stop:
            return Matches(places, None)
        return Matches(places, Place(*heap[0][0]), len(found) < count)

    def _candidates(self, segment: Segment) -> tuple[BitMap, bool]:
        """The live posts that may match, and whether they all do."""
        candidates = Candidates(segment, self._accounts, self._deadline)
        return candidates.live(self._query), candidates.is_exact

    def _open(self, segment: Segment, start: SortKey, wanted: int) -> _Walk | None:
        posts, is_exact = self._candidates(segment)
        if not posts:
            return None
        size = wanted if is_exact else _CHECKED_AT_ONCE
        batches = segment.walk(posts, start, size)
        return _Walk(next(batches, []), batches, is_exact)

    def _matching(self, sort_keys: list[SortKey]) -> list[SortKey]:
        posts = self._posts.get_many([post_id for _, post_id in sort_keys])
        matcher = Matcher(self._query, self._accounts, doubt_passes=True)
        if filter_values(self._query, "to"):
            parent_ids = [post.reply_to or "" for post in posts.values() if lacks_target(post)]
            parents = self._posts.get_many(parent_ids)
            matcher.parent_authors = {key: parent.author_id for key, parent in parents.items()}
        return [key for key in sort_keys if matcher.matches(TokenizedPost(posts[key[1]]))]
