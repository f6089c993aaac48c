"""Pages a timeline both ways: down to older posts, and up to those that have arrived since.

A post may arrive late, so a time alone cannot say what a client has. `SeenPosts` adds the posts of
the last minute. A first page is a refresh by a client that has nothing.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from xxhash import xxh32_intdigest

from flows.places import TOP, Burst, Place
from schemas.times import EARLIEST, SECOND
from serving.context import ReadContext
from serving.paging.items import VisiblePost
from serving.paging.pages import Batch, Candidates, Filled, batch_for, fill
from serving.paging.seen import LATE

# For the lag of projections, and for hidden posts at the top.
_BURST_MARGIN = 3 * SECOND
_SPARE_CANDIDATES = 8
_FEWEST_EXPECTED = 32

Source = Callable[[Place, int], Candidates[Place]]
Admit = Callable[[Sequence[Place]], Sequence[VisiblePost | None]]


def hash_of(post_id: str) -> int:
    return xxh32_intdigest(post_id.encode())


class SeenPosts(Struct, array_like=True, frozen=True):
    """What a client already has: every post up to the time `floor`, and those in `marks`."""

    floor: int = EARLIEST - 1
    # By a hash of the post's id, its time above the floor.
    marks: dict[int, int] = {}

    def plus(self, shown: Iterable[VisiblePost], floor: int, most: int) -> "SeenPosts":
        """`shown` is newest first. Past `most` posts the floor rises, to keep a cursor short."""
        floor = max(floor, self.floor)
        heights, rise = {}, floor - self.floor
        if self.marks:
            heights = {mark: height - rise for mark, height in self.marks.items() if height > rise}
        for visible in shown:
            row, at = visible.row, visible.reposted_at
            if (height := (row.at if at is None else at) - floor) <= 0:
                break
            heights[xxh32_intdigest(row.post_id.encode())] = height
        if len(heights) <= most:
            return SeenPosts(floor, heights)
        return SeenPosts(floor, heights).plus((), floor + sorted(heights.values())[-most - 1], most)


class Span(Struct, array_like=True, frozen=True):
    """What a page gave, for a stream that starts from it: all posts from the time `since` on."""

    since: int
    # The hashes of those that are too old for `SeenPosts`, four bytes each and oldest first.
    older: bytes


class CursorState(Struct, array_like=True, frozen=True, omit_defaults=True):
    """What a timeline's cursor holds."""

    # What the client had when this traversal began. None unless it began as a refresh.
    had: SeenPosts | None = None
    # Once it is under way: how far it has come, and what its `newer_cursor` holds.
    after: Place = TOP
    has: SeenPosts | None = None
    # Only in a `newer_cursor`.
    span: Span | None = None


def burst_for(context: ReadContext, state: CursorState) -> Burst | None:
    """What `cursors_after` will need of the index, so that it takes no round of its own."""
    most = context.settings.reads.refresh_posts
    return Burst(LATE + _BURST_MARGIN, most + most // 4) if state.has is None else None


def cursors_after(
    context: ReadContext,
    state: CursorState,
    filled: Filled[Place],
    batch: Batch[Place],
    source: Source,
    admit: Admit,
) -> tuple[CursorState | None, CursorState]:
    """The states of a page's `next_cursor` and `newer_cursor`. `batch` is the page's first."""
    had, most = state.had or SeenPosts(), context.settings.reads.refresh_posts
    resume_after = filled.resume_after
    if resume_after == TOP:  # An index is away, so the client got nothing and its cursors stay.
        return None if state.had else state, CursorState(had, span=state.span)
    if state.has is not None:
        has = state.has.plus(filled.shown, state.has.floor, most)
    else:
        floor, ahead = _floor(context, had, filled), []
        if resume_after is not None and resume_after.at > floor:
            # The rest of the last minute is left to `next_cursor`, so it counts as seen too. It is
            # filtered first, as a cursor must not depend on hidden posts.
            rest = unseen_by(SeenPosts(floor, had.marks), source)
            slots = max(most - len(filled.shown), 1)
            size = min(batch_for(_expected_above(floor, filled.shown)), slots + _SPARE_CANDIDATES)
            at_hand = _between(batch, resume_after, floor)
            beyond = fill(context, rest, admit, resume_after, slots, at_hand, size)
            ahead = beyond.shown
            if beyond.resume_after is not None:
                floor = max(floor, beyond.resume_after.at)
        has = had.plus([*filled.shown, *ahead], floor, most)
    following = None if resume_after is None else CursorState(state.had, resume_after, has)
    return following, CursorState(has, span=_span(state, filled, has.floor))


def _span(state: CursorState, filled: Filled[Place], floor: int) -> Span | None:
    """Of a first page or a refresh, whose `newer_cursor` has that floor."""
    if state.has is not None or not filled.shown:
        return state.span
    had = state.had or SeenPosts()
    since = had.floor if filled.resume_after is None else max(filled.resume_after.at, had.floor)
    older = array(
        "I", [mark for mark, height in had.marks.items() if since <= had.floor + height <= floor]
    )
    rest = filled.shown[bisect_left(filled.shown, -floor, key=lambda visible: -visible.at) :]
    older.fromlist([xxh32_intdigest(visible.row.post_id.encode()) for visible in reversed(rest)])
    return Span(since, older.tobytes())


def _between(batch: Batch[Place], after: Place, floor: int) -> Batch[Place] | None:
    """Its part past that place and above that time. None if it does not reach past the place."""
    found = batch.candidates
    if found.resume_after is not None and found.resume_after <= after:
        return None
    part = slice(bisect_right(found.places, after), bisect_left(found.places, Place(-floor, "")))
    return Batch(_down_to(floor, found.places[part], found), batch.admitted[part])


def _expected_above(floor: int, shown: list[VisiblePost]) -> int:
    """How many more posts the page's own pace suggests, so that one round can fetch them."""
    span = shown[0].at - shown[-1].at if shown else 0
    expected = len(shown) * (shown[-1].at - floor) // span if span else 0
    return max(expected, _FEWEST_EXPECTED)


def _floor(context: ReadContext, had: SeenPosts, filled: Filled[Place]) -> int:
    """A time that no post yet to come is as old as, unless it is more than a minute late."""
    newest = had.floor + max(had.marks.values(), default=0)
    if filled.shown:
        newest = max(newest, filled.shown[0].at)
    freshness = context.freshness()
    applied_until = context.applied_until()
    # The clock speaks for live posts, even below one from the future; the newest post, for history.
    floor = min(newest, applied_until) - LATE
    is_history = newest < applied_until - LATE
    is_behind = any(lag.lag_events for lag in freshness.projections.values())
    if (is_history and is_behind) or context.may_lack_posts:
        # What the read has missed may be of any age, so all that the page spans stays open.
        floor = min(floor, had.floor if filled.resume_after is None else filled.resume_after.at)
    return max(floor, had.floor)


def unseen_by(seen: SeenPosts | None, source: Source) -> Source:
    if seen is None:
        return source

    def unseen(after: Place, limit: int) -> Candidates[Place]:
        found = source(after, limit)
        places = [
            place
            for place in found.places
            if place.at > seen.floor and hash_of(place.post_id) not in seen.marks
        ]
        return _down_to(seen.floor, places, found)

    return unseen


def _down_to(floor: int, places: Sequence[Place], found: Candidates[Place]) -> Candidates[Place]:
    """Some of what was found, as from a source that ends at that time."""
    has_ended = found.resume_after is None or found.resume_after.at <= floor
    return Candidates(places, None if has_ended else found.resume_after, found.is_cut_short)
