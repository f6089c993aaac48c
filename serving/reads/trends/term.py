"""One term's or link's page, whether or not it trends."""

from collections import Counter
from itertools import chain

from flows.trends import scoring
from flows.trends.ranking import shard_queries
from flows.trends.ranking.board import (
    MOST_WITNESSES,
    Board,
    still_trends,
)
from flows.trends.ranking.candidates import Candidate
from flows.trends.ranking.denials import deniable_term
from flows.trends.ranking.shard_queries import Witnesses, sightings
from flows.trends.ranking.term_history import history_of
from flows.trends.terms import is_link, term_spelled
from flows.trends.windows import WindowName
from schemas import times
from serving.context import ReadContext
from serving.errors import NotFound
from serving.paging.items import ItemJson, VisiblePost, present
from serving.reads.trends.answers import Point, TrendDetail
from serving.reads.trends.boards import discounts_of, is_estimate
from serving.reads.trends.listed import listed_posts
from serving.reads.trends.scope import Locale, Scope, WindowEnd

_DETAIL_POSTS = 8
_EARLIER_WINDOWS = 2
_CANNOT_TREND = (
    "that cannot trend: a term is a hashtag, a cashtag, a link, or one or two words, and is neither"
    " a stop word nor denied, with its story"
)


def trend_detail(
    context: ReadContext,
    text: str,
    locale: Locale = "all",
    window: WindowName = "1h",
    at: WindowEnd = "now",
) -> TrendDetail:
    """A term's or link's uses beside its baseline, its story, and posts that have it."""
    scope, term = Scope(context, locale, window, at), deniable_term(text)
    board, now = scope.board, scope.board.window
    if term is None or (term in board.denied.telling if is_link(term) else board.is_denied(text)):
        raise NotFound(_CANNOT_TREND)
    course = history_of(board.ask, now, term, board.usage)
    ends = (now.end - back * (now.end - now.start) for back in range(_EARLIER_WINDOWS, 0, -1))
    earlier = [
        step
        for end in ends
        for step in history_of(board.ask, scope.ending_at(end), term, board.usage).steps
    ]
    wanted = [(term, course.sample, MOST_WITNESSES)]
    witnesses = sightings(board.ask, now, wanted, board.visible).get(term, Witnesses([], 0))
    seen = witnesses.kept
    if is_link(term) and board.denied.have_most_of(seen):
        raise NotFound(_CANNOT_TREND)
    spelling = shard_queries.commonest_spelling(seen) if seen else text
    own, story = _story_of(board, term, witnesses)
    share = witnesses.kept_share
    steps = [*earlier, *course.steps]
    counts = [step.uses for step in earlier]
    counts += scoring.thinned([step.uses for step in course.steps], share)
    authors, uses = course.authors * share, sum(counts[len(earlier) :])
    start, end = scope.edges()
    return TrendDetail(
        term=spelling,
        at=scope.at,
        start=start,
        end=end,
        window=scope.window,
        locale=scope.locale,
        score=None if own is None else own.thinned(share).score,
        discounts=discounts_of(authors, uses, own),
        authors=round(authors),
        is_estimate=is_estimate(authors, course.is_exact),
        expected_authors=round(course.expected_authors, 1),
        uses=uses,
        expected_uses=round(sum(step.expected_uses for step in course.steps), 1),
        series=[
            Point(
                times.format_time(step.start),
                times.format_time(step.end),
                count,
                round(step.expected_uses, 2),
            )
            for step, count in zip(steps, counts, strict=True)
            if times.EARLIEST <= step.start < step.end <= times.LATEST
        ],
        related=[related for related in story if term_spelled(related) != term],
        posts=_most_spread(context, [sighting.post_id for sighting in board.denied.others(seen)]),
        freshness=context.freshness(),
    )


def _story_of(board: Board, term: int, witnesses: Witnesses) -> tuple[Candidate | None, list[str]]:
    def is_own(member: Candidate) -> bool:
        return member.term == term and still_trends(member, witnesses, board.settings.min_authors)

    if is_link(term):
        return next(filter(is_own, board.link_candidates()), None), []
    for story in chain(*board.stories()):
        for member in (each.counted for each in story.terms):
            if is_own(member):
                named = board.named([story])
                return member, [name for trend in named for name in (trend.term, *trend.related)]
    return None, []


def _most_spread(context: ReadContext, post_ids: list[str]) -> list[ItemJson]:
    """An id is there once for each sampled author who wrote or reposted the post."""
    spread = Counter(post_ids)
    posts = list(listed_posts(context.viewer, spread).values())
    posts.sort(key=lambda post: (-spread[post.post_id], -post.at, post.post_id))
    return present(context, [VisiblePost(post) for post in posts[:_DETAIL_POSTS]])
