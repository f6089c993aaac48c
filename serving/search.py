"""Search. The index only proposes: a post is shown if it matches as `posts` has it now."""

import time
from collections.abc import Sequence
from math import isqrt
from typing import Literal

from msgspec import Struct

from flows.keys import shard_of
from flows.places import TOP, Place
from flows.post_rules import Post
from flows.registry import AUTHORITIES
from flows.search.matching import Matcher, Reading, lacks_target
from flows.search.parser import QueryError, parse
from flows.search.query import filter_values, may_scan, wanted_phrases
from flows.search.ranking import best_first
from flows.search.retrieval import Matches, combine
from flows.search.settings import SearchSettings
from flows.search.shard import SearchShard
from serving.context import ReadContext
from serving.errors import BadRequest
from serving.handles import accounts_by_handle
from serving.items import Shown
from serving.pages import Candidates, Page, fill, page
from serving.tokens import mark_of, marks_in

Sort = Literal["latest", "top"]

SEARCH_NEEDS = (*AUTHORITIES, "search")
# `top` ranks the newest matches, this many at a time.
TOP_WINDOW = 500


class _Position(Struct, array_like=True, frozen=True, gc=False):
    """How far a traversal has come, and the hit that took it there."""

    # No place before this one is left.
    start: Place
    post_id: str = ""
    at: int = 0
    # For `top`: where the window ends, and a hash of each post in it that was passed. Scores move
    # between pages, so no score could say which those are.
    stop: Place | None = None
    passed: bytes = b""


def is_costly(query: str, sort: Sort) -> bool:
    try:
        return sort == "top" or may_scan(parse(query))
    except QueryError:
        return False


def search(context: ReadContext, query: str, sort: Sort, cursor: str | None, limit: int) -> Page:
    try:
        read = _Search(context, query)
    except QueryError as error:
        raise BadRequest(str(error), position=error.position) from None
    cursors = context.cursors("search", query, sort)
    after = cursors.read(cursor, _Position) if cursor else _Position(TOP)
    source = read.top if sort == "top" else read.latest
    result = page(context, cursors, fill(context, source, read.admit, after, limit))
    for item in result.items:
        item.highlights = read.highlights(item.post_id)
    return result


class _Search:
    def __init__(self, context: ReadContext, text: str) -> None:
        query = parse(text)
        self._context = context
        self._text = text
        self._shards = context.shards("search")
        self._phrases = wanted_phrases(query)
        self._accounts = _accounts(context, filter_values(query, "from", "to"))
        self._needs_parents = bool(filter_values(query, "to"))
        self._matcher = Matcher(query, self._accounts)
        self._admitted: dict[str, Reading] = {}
        self._settings = context.settings.of("search", SearchSettings)
        self._calls_left = self._settings.max_scatter

    def _seconds_each(self) -> float:
        """A worker takes its shards in turn, and all must answer well before the call's end."""
        seconds_left = max(self._shards.deadline - time.monotonic(), 0)
        return min(self._settings.query_seconds, seconds_left / 2 / self._shards.most_on_a_worker)

    def _is_scatter_spent(self) -> bool:
        """Another round would pass the limit. The page is then short, and its cursor goes on."""
        return self._calls_left < self._shards.shard_count

    def _newest(self, start: Place, stop: Place | None, count: int, each: int) -> Matches:
        """`each` is how many are asked of one shard."""
        self._calls_left -= self._shards.shard_count
        gathered = self._shards.ask_all(
            SearchShard.latest, self._text, self._accounts, start, stop, each, self._seconds_each()
        )
        counters = self._context.counters
        counters.add("scatters")
        counters.add("scattered_to", "answered", count=len(gathered.answers))
        counters.add("scattered_to", "missing", count=len(gathered.missing))
        found = combine(gathered.answers.values(), count)
        if gathered.missing:
            # This is not known to be the end.
            found.resume = found.resume or (_past(found.places[-1]) if found.places else start)
            found.is_partial = True
        if found.is_partial:
            self._context.degrade("search")
        return found

    def latest(self, after: _Position, count: int) -> Candidates[_Position]:
        found = self._newest(after.start, None, count, _share(count, self._shards.shard_count))
        hits = [_Position(_past(it), it.post_id, it.at) for it in found.places]
        resume = None if found.resume is None else _Position(found.resume)
        return Candidates(hits, resume, found.is_partial or self._is_scatter_spent())

    def top(self, after: _Position, count: int) -> Candidates[_Position]:
        # The window's bounds are fixed by its first page. Late posts may join it afterwards.
        is_new = after.stop is None and not after.passed
        size = TOP_WINDOW if is_new else 2 * TOP_WINDOW
        found = self._newest(after.start, after.stop, size, size)
        stop = found.resume if is_new else after.stop
        window = found.places
        marks = marks_in(after.passed)
        left = self._ranked([place for place in window if mark_of(place.post_id) not in marks])
        # Past this bound the rest of a window is given up, so that a cursor stays short.
        left = left[: 2 * TOP_WINDOW - len(marks)]

        start = window[0] if is_new and window else after.start
        hits, passed = [], after.passed
        for place in left[:count]:
            passed += mark_of(place.post_id)
            hits.append(_Position(start, place.post_id, place.at, stop, passed))
        resume: _Position | None
        if len(left) > count:
            resume = hits[-1]
        elif found.resume is not None and not is_new:
            resume = _Position(found.resume, stop=stop, passed=passed)
        else:
            resume = None if stop is None else _Position(stop)
        return Candidates(hits, resume, found.is_partial or self._is_scatter_spent())

    def _ranked(self, places: list[Place]) -> list[Place]:
        if len(places) < 2:
            return places
        # Every shard is asked, hits or none: all of them count towards how rare a word is.
        held: list[list[str]] = [[] for _ in range(self._shards.shard_count)]
        for place in places:
            held[shard_of(place.post_id, len(held))].append(place.post_id)
        seconds = self._seconds_each()
        calls = {shard: (self._text, post_ids, seconds) for shard, post_ids in enumerate(held)}
        self._calls_left -= len(calls)
        gathered = self._shards.scatter(SearchShard.evidence, calls)
        if gathered.missing or any(it.timed_out for it in gathered.answers.values()):
            self._context.degrade("search")
        return best_first(places, self._phrases, gathered.answers.values())

    def admit(self, hits: Sequence[_Position]) -> list[Shown | None]:
        viewer = self._context.viewer
        posts = viewer.shown_posts(hit.post_id for hit in hits)
        if self._needs_parents:
            parent_ids = {post.reply_to or "" for post in posts.values() if lacks_target(post)}
            self._matcher.parent_authors = viewer.authors_of(parent_ids)
        return [self._shown(posts.get(hit.post_id), hit.at) for hit in hits]

    def _shown(self, post: Post | None, at: int) -> Shown | None:
        if post is None or post.at != at:
            return None
        reading = Reading(post)
        if not self._matcher.matches(reading):
            return None
        self._admitted[post.post_id] = reading
        return Shown(post)

    def highlights(self, post_id: str) -> list[tuple[int, int]]:
        return self._admitted[post_id].highlights(self._phrases)


def _accounts(context: ReadContext, names: set[str]) -> dict[str, list[str]]:
    """A name stands for the account with that id, and for the one with that handle."""
    holders = accounts_by_handle(context, names) if names else {}
    return {name: [name, holders[name]] if name in holders else [name] for name in names}


def _share(count: int, shard_count: int) -> int:
    """Posts are placed by hash, so a shard seldom has more than this of the next matches."""
    mean = count // shard_count + 1
    return min(count, mean + 4 * isqrt(mean) + 2)


def _past(place: Place) -> Place:
    """The very next place."""
    return Place(place.rank, place.post_id + "\0")
