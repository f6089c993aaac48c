"""The newest matches of a shard. A segment is opened only once the walk reaches its newest post."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush
from itertools import starmap

from msgspec import Struct
from pyroaring import BitMap

from flows.search.hits import Matches, PlaceT
from flows.search.index.candidates import Candidates
from flows.search.index.sealed import LAST, SortKey
from flows.search.index.segments import Index, Segment
from flows.search.language.matching import Matcher, TokenizedPost, lacks_target
from flows.search.language.query import Accounts, Query, filter_values
from flows.state.post_rules import PostTable

# However late it is, a call checks this many posts, so that every traversal ends.
_MIN_CHECKS = 16
_CHECKED_AT_ONCE = 24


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
    """One query, for one call to a shard."""

    def __init__(
        self, index: Index, posts: PostTable, query: Query, accounts: Accounts, deadline: float
    ) -> None:
        self.query = query
        self.deadline = deadline
        self.candidates = {
            segment: Candidates(segment, accounts, deadline, index.has_stems)
            for segment in index.segments
        }
        self._posts = posts
        self._accounts = accounts

    def live_in(self, segment: Segment) -> BitMap:
        """The posts that may match."""
        return self.candidates[segment].live(self.query)

    def newest(
        self,
        segments: list[Segment],
        posts_in: Callable[[Segment], BitMap],
        start: SortKey,
        count: int,
        place_of: Callable[[int, str], PlaceT],
    ) -> Matches[PlaceT]:
        """Of `posts_in` each segment, which are all or some of those `live_in` it.

        Replies to posts on other shards may pass `to:` without matching.
        """
        heap: list[_Lead] = [
            (max(segment.first, start), index, None)
            for index, segment in enumerate(segments)
            if not segment.ends_before(start)
        ]
        heapify(heap)
        found: list[SortKey] = []
        checks = 0
        while heap and len(found) < count:
            sort_key, index, walk = heap[0]
            is_work = walk is None or not walk.is_exact
            is_late = is_work and checks >= _MIN_CHECKS and time.monotonic() >= self.deadline
            if is_late and sort_key > start:
                break
            heappop(heap)
            if walk is None:
                checks += 1
                segment = segments[index]
                walk = self._open(segment, posts_in(segment), start, count - len(found) + 1)
            else:
                # All that it has before any other segment's next.
                sort_keys = walk.take(heap[0][0] if heap else LAST, count - len(found))
                checks += len(sort_keys) * is_work
                found += self._matching(sort_keys) if is_work else sort_keys
            if walk is not None and walk.ahead:
                heappush(heap, (walk.ahead[0], index, walk))
        places = list(starmap(place_of, found))
        if not heap:
            return Matches(places, None)
        return Matches(places, place_of(*heap[0][0]), len(found) < count)

    def _open(self, segment: Segment, posts: BitMap, start: SortKey, wanted: int) -> _Walk | None:
        if not posts:
            return None
        is_exact = self.candidates[segment].is_exact
        size = wanted if is_exact else _CHECKED_AT_ONCE
        batches = segment.walk(posts, start, size)
        return _Walk(next(batches, []), batches, is_exact)

    def _matching(self, sort_keys: list[SortKey]) -> list[SortKey]:
        posts = self._posts.get_many([post_id for _, post_id in sort_keys])
        matcher = Matcher(self.query, self._accounts, doubt_passes=True)
        if filter_values(self.query, "to"):
            parent_ids = [post.reply_to or "" for post in posts.values() if lacks_target(post)]
            parents = self._posts.get_many(parent_ids)
            matcher.parent_authors = {key: parent.author_id for key, parent in parents.items()}
        return [key for key in sort_keys if matcher.matches(TokenizedPost(posts[key[1]]))]
