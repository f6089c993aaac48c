"""`sort=relevance`: the best matches first.

The shards rank by the query's words alone, so a post's place depends on no other post. The first
of those that the viewer may see are then rescored by one another, so no hidden post has a say.
"""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from flows.search.hits import BEST, Hit, past
from flows.search.language.query import scored_words
from flows.search.relevance.rescoring import rescored
from flows.search.relevance.weights import commonest_language, language_asked, weights_in
from flows.search.shard import SearchShard
from flows.search.stems import language_of
from serving.paging.items import VisiblePost
from serving.paging.pages import Candidates, Filled, fill
from serving.reads.search.marks import marks_of, recent_marks
from serving.reads.search.matches import Search
from serving.tokens import Cursors, mark_of, marks_in

# So many of the best matches are rescored.
WINDOW = 100
# Asked for beyond those, so that a few hidden ones cost no second round.
SPARE_HITS = 6


class _Progress(Struct, array_like=True, frozen=True, gc=False):
    # Whose weights the first page chose.
    language: str
    # A hash of each post that was shown from the window, in which a new post can move any other.
    rescored: bytes = b""
    # No hit before this one is left. None while the window lasts.
    start: Hit | None = None
    # Likewise, of the last few that were shown after those.
    later: bytes = b""


class _Step(Struct, frozen=True, gc=False):
    """A hit, and where the traversal goes on once it is shown."""

    start: Hit
    hit: Hit = BEST


def page(search: Search, cursors: Cursors, cursor: str | None, limit: int) -> Filled[_Progress]:
    if cursor:
        progress = cursors.read(cursor, _Progress)
        return _Ranking(search, progress.language).page(progress, limit)
    ranking = _Ranking(search, language_asked(search.query)).in_language_of_matches()
    return ranking.page(_Progress(ranking.language), limit)


class _Ranking:
    def __init__(self, search: Search, language: str) -> None:
        self.language = language
        self._search = search
        self._usage = weights_in(language)
        self._weights = self._usage.of_query(scored_words(search.query))
        self._window: Filled[_Step] | None = None

    def in_language_of_matches(self) -> "_Ranking":
        """A query's language is that of its best matches. After a wrong guess it asks again."""
        search = self._search
        posts = [search.readings[match.row.post_id].post for match in self.window().shown]
        if not posts or search.is_scatter_spent():
            return self
        ranking = _Ranking(search, commonest_language(map(language_of, posts)))
        if ranking._weights == self._weights:
            ranking._window = self._window
        return ranking

    def window(self) -> Filled[_Step]:
        """The matches to rescore. Only visible ones count towards its size."""
        if self._window is None:
            size = min(WINDOW, self._search.context.settings.reads.max_candidates)
            admit = partial(self._admit, frozenset(), with_counts=False)
            self._window = fill(
                self._search.context,
                self._hits,
                admit,
                _Step(BEST),
                size,
                first_batch=size + SPARE_HITS,
            )
        return self._window

    def page(self, progress: _Progress, limit: int) -> Filled[_Progress]:
        if progress.start is not None:
            return self._past_window(progress, progress.start, limit)
        window, marks = self.window(), marks_in(progress.rescored)
        readings = [self._search.readings[match.row.post_id] for match in window.shown]
        ranked = [window.shown[index] for index in rescored(readings, self._weights, self._usage)]
        left = [match for match in ranked if mark_of(match.row.post_id) not in marks]
        room = WINDOW - len(marks)
        shown = left[: min(limit, room)]
        progress = _Progress(self.language, progress.rescored + marks_of(shown))
        if len(shown) < min(len(left), room):
            return Filled(shown, progress)
        if len(shown) < len(left):
            start = BEST  # New posts keep coming into the window, and a cursor has a bound.
        elif window.resume_after is None:
            return Filled(shown, None)
        else:
            start = window.resume_after.start
        is_cut_short = len(window.shown) < WINDOW or self._search.is_scatter_spent()
        if len(shown) == limit or is_cut_short:
            return Filled(shown, _Progress(self.language, progress.rescored, start))
        rest = self._past_window(progress, start, limit - len(shown))
        return Filled(shown + rest.shown, rest.resume_after)

    def _past_window(self, progress: _Progress, start: Hit, limit: int) -> Filled[_Progress]:
        admit = partial(self._admit, marks_in(progress.rescored + progress.later))
        found = fill(self._search.context, self._hits, admit, _Step(start), limit)
        if found.resume_after is None:
            return Filled(found.shown, None)
        later = recent_marks(progress.later, found.shown)
        start = found.resume_after.start
        return Filled(found.shown, _Progress(self.language, progress.rescored, start, later))

    def _hits(self, after: _Step, count: int) -> Candidates[_Step]:
        search, start = self._search, after.start
        found = search.ask(SearchShard.most_relevant, True, self._weights, start=start, count=count)
        steps = [_Step(past(hit), hit) for hit in found.places]
        resume = None if found.resume is None else _Step(found.resume)
        return Candidates(steps, resume, found.is_partial or search.is_scatter_spent())

    def _admit(
        self, passed: frozenset[bytes], steps: Sequence[_Step], with_counts: bool = True
    ) -> list[VisiblePost | None]:
        hits = [step.hit for step in steps]
        return self._search.admit_hits(hits, self._weights, passed, with_counts)
