"""The newest matches of a shard. A segment is opened only once the walk reaches its newest post."""

import time
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush, heapreplace
from itertools import islice

from msgspec import Struct

from flows.places import Place
from flows.post_rules import PostTable
from flows.search.candidates import Candidates
from flows.search.index import Segment
from flows.search.matching import Matcher, Reading, lacks_target
from flows.search.query import Accounts, Query, filter_values
from flows.search.sealed import Spot

# However late it is, a call checks this many posts, so that every traversal ends.
_MIN_CHECKS = 16


class Matches(Struct, array_like=True, gc=False):
    places: list[Place]
    # The first place that was not looked at. None when there is no more.
    resume: Place | None
    # The walk stopped short: not at the end, and not because it had enough.
    is_partial: bool = False


def combine(parts: Iterable[Matches], count: int) -> Matches:
    """Several shards' matches, as far as all of them have looked."""
    parts = list(parts)
    stopped = [(part.resume, part.is_partial) for part in parts if part.resume is not None]
    resume, is_partial = min(stopped, default=(None, False))
    places = sorted(it for part in parts for it in part.places if resume is None or it < resume)
    if len(places) > count:
        return Matches(places[:count], places[count])
    return Matches(places, resume, is_partial and len(places) < count)


class Retrieval:
    def __init__(self, posts: PostTable, query: Query, accounts: Accounts, deadline: float) -> None:
        self._posts = posts
        self._query = query
        self._accounts = accounts
        self._deadline = deadline
        self._matcher = Matcher(query, accounts, doubt_passes=True)
        self._needs_parents = bool(filter_values(query, "to"))

    def newest(self, segments: list[Segment], start: Spot, stop: Spot, count: int) -> Matches:
        """Replies to posts on other shards may pass `to:` without matching."""
        # A segment's next spot, its index, the rest of it once opened, and whether it is exact.
        heap: list[tuple[Spot, int, Iterator[Spot] | None, bool]] = [
            (max(segment.first, start), index, None, False)
            for index, segment in enumerate(segments)
            if not segment.ends_before(start)
        ]
        heapify(heap)
        found: list[Spot] = []
        checks = 0
        while heap and heap[0][0] < stop and len(found) < count:
            spot, index, rest, is_exact = heap[0]
            may_stop = not is_exact and checks >= _MIN_CHECKS and spot > start
            if may_stop and time.monotonic() >= self._deadline:
                break
            if rest is None:
                heappop(heap)
                checks += 1
                candidates = Candidates(segments[index], self._accounts, self._deadline)
                if posts := candidates.live(self._query):
                    rest = segments[index].walk(posts, start)
                    for spot in islice(rest, 1):
                        heappush(heap, (spot, index, rest, candidates.is_exact))
                continue
            checks += not is_exact
            if is_exact or self._matches(spot[1]):
                found.append(spot)
            if (following := next(rest, None)) is None:
                heappop(heap)
            else:
                heapreplace(heap, (following, index, rest, is_exact))
        places = [Place(*spot) for spot in found]
        if not heap or heap[0][0] >= stop:
            return Matches(places, None)
        return Matches(places, Place(*heap[0][0]), len(found) < count)

    def _matches(self, post_id: str) -> bool:
        post = self._posts.get_many([post_id])[post_id]
        if self._needs_parents and lacks_target(post):
            parents = self._posts.get_many([post.reply_to or ""])
            self._matcher.parent_authors = {key: it.author_id for key, it in parents.items()}
        return self._matcher.matches(Reading(post))
