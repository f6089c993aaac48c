"""`sort=top`: the matches with the most engagement, for their words and their age."""

from functools import partial

from msgspec import Struct

from flows.places import TOP, Place
from flows.search.ranking import best_first
from flows.search.shard import SearchShard
from serving.paging.counts import ask_counts, counts_of
from serving.paging.items import VisiblePost
from serving.paging.pages import Filled, fill
from serving.reads.search.latest import Position, admit, newest
from serving.reads.search.matches import Search
from serving.tokens import Cursors, mark_of, marks_in

# `top` ranks the newest matches that the viewer may see, this many at a time.
TOP_WINDOW = 500


class _Window(Struct, array_like=True, frozen=True, gc=False):
    """The matches that `top` is ranking. Its first page fixes its bounds; late posts may join."""

    start: Place
    stop: Place | None = None
    # A hash of each post that was shown. Scores move between pages, so no score could say which.
    passed: bytes = b""


def page(search: Search, cursors: Cursors, cursor: str | None, limit: int) -> Filled[_Window]:
    """A window is so many visible matches, so hidden ones move neither its end nor a rank."""
    window = cursors.read(cursor, _Window) if cursor else _Window(TOP)
    size = min(TOP_WINDOW, search.context.settings.reads.max_candidates)
    shown: list[VisiblePost] = []
    visible = partial(admit, search, with_counts=False)  # `_ranked` asks for the visible ones.
    while True:
        is_new = window.stop is None and not window.passed
        most, source = size if is_new else 2 * size, partial(newest, search, stop=window.stop)
        start, batch = Position(window.start), size + size // 8 + 1
        found = fill(search.context, source, visible, start, most, first_batch=batch)
        rest = found.resume_after.start if found.resume_after else None
        matches = {Place(-match.at, match.row.post_id): match for match in found.shown}
        if is_new:
            window, rest = _Window(min(matches, default=window.start), rest), None

        marks = marks_in(window.passed)
        left = [
            place for place in _ranked(search, [*matches]) if mark_of(place.post_id) not in marks
        ]
        # Past this bound the rest of a window is given up, so that a cursor stays short.
        left = left[: 2 * TOP_WINDOW - len(marks)]
        taken = left[: limit - len(shown)]
        shown += [matches[place] for place in taken]
        passed = window.passed + b"".join(mark_of(place.post_id) for place in taken)
        if len(taken) < len(left):
            return Filled(shown, _Window(window.start, window.stop, passed))
        if rest is not None:
            return Filled(shown, _Window(rest, window.stop, passed))
        if window.stop is None:
            return Filled(shown, None)
        window = _Window(window.stop)
        is_cut_short = is_new and len(matches) < size
        if len(shown) == limit or is_cut_short or search.is_scatter_spent():
            return Filled(shown, window)


def _ranked(search: Search, places: list[Place]) -> list[Place]:
    if len(places) < 2:
        return places
    post_ids = [place.post_id for place in places]
    ask_counts(search.context, post_ids)  # First, so that `counters` works meanwhile.
    held = search.shards.split(post_ids)
    seconds = search.seconds_each()
    calls = {shard: (search.text, own_ids, seconds) for shard, own_ids in held.items()}
    search.calls_left -= len(calls)
    gathered = search.shards.scatter(SearchShard.evidence, calls)
    if gathered.missing or any(answer.timed_out for answer in gathered.answers.values()):
        search.context.degrade("search")
    return best_first(places, gathered.answers.values(), _likes_and_reposts(search, post_ids))


def _likes_and_reposts(search: Search, post_ids: list[str]) -> dict[str, int]:
    if (counts := counts_of(search.context, post_ids)) is None:
        search.context.degrade("counters")
        return {}
    counted = zip(post_ids, counts, strict=True)
    return {post_id: own.likes + own.reposts for post_id, own in counted}
