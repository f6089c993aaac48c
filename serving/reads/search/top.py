"""`sort=top`: the matches with the most likes and reposts first, however old.

Among equals come those that have the most of an `OR`'s words, and then the newest. So a post's
place depends on no other post, and no hidden one has a say.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from flows.search.hits import BEST, Hit, past
from serving.paging.items import VisiblePost
from serving.paging.pages import Candidates, Filled, fill
from serving.reads.search.engagement import FIRST, MostEngaged, Standing, TopMatches
from serving.reads.search.marks import marks_of, recent_marks
from serving.reads.search.matches import Search
from serving.tokens import MARK_BYTES, Cursors, mark_of, marks_in

# So many are given by their engagement, which bounds a cursor. The rest follow as if they had none.
MAX_RANKED = 1_000


class _Progress(Struct, array_like=True, frozen=True, gc=False):
    # Nothing before this is left. While posts are ranked, only a page that is cut short moves it.
    start: Standing = FIRST
    # A hash of each that was shown. Counts move between pages, so no count could say which.
    ranked: bytes = b""
    # Likewise, of the last few that were shown after those.
    later: bytes = b""


class _Step(Struct, frozen=True, gc=False):
    """A hit, and where the traversal goes on once it is shown."""

    start: Standing
    hit: Hit = BEST


_REST = Standing(0, BEST)


def page(search: Search, cursors: Cursors, cursor: str | None, limit: int) -> Filled[_Progress]:
    return ranked(TopMatches(search), cursors, cursor, limit)


def ranked(
    matches: MostEngaged, cursors: Cursors, cursor: str | None, limit: int
) -> Filled[_Progress]:
    progress = cursors.read(cursor, _Progress) if cursor else _Progress()
    if progress.start >= _REST:
        return _rest(matches, progress, limit)
    room = MAX_RANKED - len(progress.ranked) // MARK_BYTES
    passed = marks_in(progress.ranked)
    left = [each for each in matches.engaged() if mark_of(each.hit.post_id) not in passed]
    source, admit = partial(_next_of, left), partial(_admit, matches, passed)
    found = fill(matches.context, source, admit, _Step(progress.start), min(limit, room))
    marks = progress.ranked + marks_of(found.shown)
    if found.resume_after is not None and len(found.shown) < room:
        start = progress.start if len(found.shown) == limit else found.resume_after.start
        return Filled(found.shown, _Progress(start, marks))
    rest = _rest(matches, _Progress(_REST, marks), limit - len(found.shown))
    return Filled(found.shown + rest.shown, rest.resume_after)


def _next_of(standings: list[Standing], after: _Step, count: int) -> Candidates[_Step]:
    first = bisect_left(standings, after.start)
    steps = [_step_past(each) for each in standings[first : first + count]]
    return Candidates(steps, steps[-1] if first + count < len(standings) else None)


def _step_past(standing: Standing) -> _Step:
    return _Step(Standing(standing.rank, past(standing.hit)), standing.hit)


def _rest(matches: MostEngaged, progress: _Progress, limit: int) -> Filled[_Progress]:
    def source(after: _Step, count: int) -> Candidates[_Step]:
        found = matches.unranked(after.start.hit, count)
        steps = [_step_past(Standing(0, hit)) for hit in found.places]
        resume = None if found.resume is None else _Step(Standing(0, found.resume))
        return Candidates(steps, resume, found.is_partial)

    admit = partial(_admit, matches, marks_in(progress.ranked + progress.later))
    found = fill(matches.context, source, admit, _Step(progress.start), limit)
    if found.resume_after is None:
        return Filled(found.shown, None)
    later = recent_marks(progress.later, found.shown)
    return Filled(found.shown, _Progress(found.resume_after.start, progress.ranked, later))


def _admit(
    matches: MostEngaged, passed: frozenset[bytes], steps: Sequence[_Step]
) -> list[VisiblePost | None]:
    return matches.admit([step.hit for step in steps], passed)
