"""The reads of trends: a window's board, one term, and the times that have traffic."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar

from pydantic import Field

from flows.posts.rendering import PostRow
from flows.registry import AUTHORITIES
from flows.trends import scoring
from flows.trends.ranking import shard_queries
from flows.trends.ranking.board import (
    MAX_SUSPECTS,
    MOST_WITNESSES,
    Board,
    Trend,
    post_ids_of,
    still_trends,
)
from flows.trends.ranking.candidates import Candidate
from flows.trends.ranking.posts import PostTrend
from flows.trends.ranking.shard_queries import AskShards, Witnesses, confirmed, sightings, summed
from flows.trends.ranking.term_history import history_of
from flows.trends.shard import TrendsShard
from flows.trends.terms import locale_of, term_spelled
from flows.trends.windows import ALL_LOCALES, FIVE_MINUTES, HOUR, Window, WindowName, plan_window
from schemas import times
from serving.context import ReadContext
from serving.errors import BadRequest, NotFound
from serving.paging.items import ItemJson, VisiblePost, present
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Limit, Read
from serving.reads.trend_answers import Discounts, Point, TrendDetail, TrendItem, Trends, Volume
from serving.reads.trends.listed import listed_posts, listed_sightings, settings_with_denials
from serving.reads.trends.posts import engagement_times, trending_posts

P = ParamSpec("P")
R = TypeVar("R")
TrendKind = Literal["all", "hashtag", "link", "post"]
Locale = Annotated[str, Field(description="`all`, or a language such as `en`.")]
WindowEnd = Annotated[str, Field(description="An RFC 3339 time, `now` or `latest`.")]

_SAMPLE_POSTS = 3
_TRENDS_FOR_YOU = 10
_DETAIL_POSTS = 8
_EARLIER_WINDOWS = 2


class _Scope:
    """What a read of trends is about. `at` is an RFC 3339 time, `now` or `latest`."""

    def __init__(
        self,
        context: ReadContext,
        locale: str,
        window: WindowName,
        at: str,
        kind: TrendKind = "all",
    ) -> None:
        self.locale, self.window = _locale(locale), window
        moment = None if at == "latest" else _time(at)
        ask = partial(_ask_shards, context)
        self.state = shard_queries.overview(ask)
        self.latest, self.history_from = self.state.latest, self.state.horizons[HOUR]
        if kind == "post":
            engaged_at, self.history_from = engagement_times(context)
            known = [time for time in (self.latest, engaged_at) if time is not None]
            self.latest = max(known, default=None)
        if moment is None:
            moment = times.now() if self.latest is None else self.latest
        self.at = times.format_time(moment)
        # A window leaves out its end, but `latest` is meant to be in it.
        self.end = moment + (at == "latest")
        self.board = Board(
            ask,
            self.ending_at(self.end),
            settings_with_denials(context),
            partial(listed_sightings, context.viewer),
            is_wary=any(context.viewer.withheld) or context.viewer.account_id is not None,
        )

    def ending_at(self, end: int) -> Window:
        return plan_window(self.locale, self.window, end, self.state.horizons)


def trends(
    context: ReadContext,
    locale: Locale = "all",
    window: WindowName = "1h",
    at: WindowEnd = "now",
    kind: TrendKind = "all",
    limit: Limit = DEFAULT_LIMIT,
) -> Trends:
    """Terms, links or posts that have far more accounts than usual. The window ends at `at`."""
    scope = _Scope(context, locale, window, at, kind)
    board, latest, horizon = scope.board, scope.latest, scope.history_from
    items, discounted = _items(context, scope, kind, limit)
    return Trends(
        items=items,
        discounted=discounted,
        at=scope.at,
        window=scope.window,
        locale=scope.locale,
        locales=[name for name, _ in board.locales.most_common() if name != ALL_LOCALES],
        latest=None if latest is None else times.format_time(latest),
        history_from=times.format_time(horizon) if horizon > times.EARLIEST else None,
        freshness=context.freshness(),
    )


def _items(
    context: ReadContext, scope: _Scope, kind: TrendKind, limit: int
) -> list[list[TrendItem]]:
    """The trends, and the discounted ones."""
    board = scope.board
    if kind == "post":
        # Engagements keep their own times, so no bucket of theirs is ever gone.
        horizons = dict.fromkeys(scope.state.horizons, times.EARLIEST)
        window = plan_window(scope.locale, scope.window, scope.end, horizons)
        found = trending_posts(context, board, window, limit)
        believed = [(trend, row) for trend, row in found if trend.score]
        lists = believed[:limit], found[len(believed) :][: min(limit, MAX_SUSPECTS)]
        return [_post_items(context, posts) for posts in lists]
    if kind == "link":
        ranking = board.links(limit)
    else:
        ranking = board.ranking(hashtags_only=kind == "hashtag", limit=limit)
    return [[_item(trend, board.window) for trend in ranked] for ranked in ranking]


def trend_detail(
    context: ReadContext,
    text: str,
    locale: Locale = "all",
    window: WindowName = "1h",
    at: WindowEnd = "now",
) -> TrendDetail:
    """A term's uses beside its baseline, the terms of its story, and posts that have it."""
    scope, term = _Scope(context, locale, window, at), term_spelled(text)
    board, now = scope.board, scope.board.window
    if term is None or board.is_denied(text):
        raise NotFound(
            "that cannot trend: a term is a hashtag, a cashtag, or one or two words, and is neither"
            " a stop word nor denied, with its story"
        )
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
    spelling = shard_queries.commonest_spelling(seen) if seen else text
    own, story = _story_of(board, term, witnesses)
    share = witnesses.kept_share
    steps = [*earlier, *course.steps]
    counts = [step.uses for step in earlier]
    counts += scoring.thinned([step.uses for step in course.steps], share)
    authors, uses = course.authors * share, sum(counts[len(earlier) :])
    return TrendDetail(
        term=spelling,
        at=scope.at,
        window=scope.window,
        locale=scope.locale,
        score=None if own is None else own.thinned(share).score,
        discounts=_discounts(authors, uses, own),
        authors=round(authors),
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
    for story in chain(*board.stories()):
        for member in (each.counted for each in story.terms):
            if member.term == term and still_trends(member, witnesses, board.settings.min_authors):
                named = board.named([story])
                return member, [name for trend in named for name in (trend.term, *trend.related)]
    return None, []


def _most_spread(context: ReadContext, post_ids: list[str]) -> list[ItemJson]:
    """An id is there once for each sampled author who wrote or reposted the post."""
    spread = Counter(post_ids)
    posts = list(listed_posts(context.viewer, spread).values())
    posts.sort(key=lambda post: (-spread[post.post_id], -post.at, post.post_id))
    return present(context, [VisiblePost(post) for post in posts[:_DETAIL_POSTS]])


def trending_post_ids(context: ReadContext) -> list[str]:
    """Of the trends of the last hour that has posts, those that still hold for the viewer."""
    settings = settings_with_denials(context)

    def for_anyone() -> list[Trend]:
        board = replace(_Scope(context, ALL_LOCALES, "1h", "latest").board, visible=None)
        return board.ranking(hashtags_only=False, limit=_TRENDS_FOR_YOU).trends

    remembered = context.trending.get(for_anyone, settings.denied_terms)
    found = [sighting for trend in remembered for sighting in trend.witnesses]
    seen = confirmed(found, partial(listed_sightings, context.viewer))
    return [
        post_id
        for trend in remembered
        if still_trends(trend.head, seen[trend.head.term], settings.min_authors)
        for post_id in post_ids_of(seen[trend.head.term].kept)[:_SAMPLE_POSTS]
    ]


def volume(context: ReadContext, locale: Locale = "all") -> Volume:
    """Public posts and reposts over time. It shows where `at` can find trends."""
    ask: AskShards = partial(_ask_shards, context)
    locale = _locale(locale)

    def buckets(span: int) -> list[tuple[str, int]]:
        uses = summed(ask(TrendsShard.volume, span, locale))
        return [(times.format_time(start), uses[start]) for start in sorted(uses)]

    return Volume(buckets(HOUR), buckets(FIVE_MINUTES), context.freshness())


def _locale(text: str) -> str:
    locale = ALL_LOCALES if text.lower() == ALL_LOCALES else locale_of(text[:40])
    if locale is None:
        raise BadRequest(f"locale must be all or a two-letter language like en, not {text[:40]!r}")
    return locale


def _time(text: str) -> int:
    try:
        return times.now() if text == "now" else times.parse_time(text)
    except ValueError as error:
        raise BadRequest(f"at must be now, latest or a time: {error}") from None


def _ask_shards(
    context: ReadContext,
    method: Callable[Concatenate[Any, P], R],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> list[R]:
    """Shards hold random shares of the posts, so some can rank terms while others are away."""
    shards = context.shards("trends")
    if context.regions is None:
        gathered = shards.ask_all(method, *args, **kwargs)
    else:
        silent = context.silent_regions
        gathered, is_whole = context.regions.ask_trends(shards, silent, method, *args)
        if not is_whole:
            context.degrade("trends")
    if not gathered.answers:
        return shards.complete(gathered)
    if gathered.missing:
        context.degrade("trends")
    return list(gathered.answers.values())


def _discounts(authors: float, uses: int, judged: Candidate | None) -> Discounts:
    """Only a term with enough authors is judged for rings and new accounts."""
    pasted, new_accounts = (judged.pasted, judged.new_accounts) if judged else (0.0, 0.0)
    repeats = max(1 - authors / uses, 0) if uses else 0.0
    return Discounts(round(pasted, 2), round(new_accounts, 2), round(repeats, 2))


def _item(trend: Trend, window: Window) -> TrendItem:
    head = trend.head
    return TrendItem(
        term=trend.term,
        related=trend.related,
        score=trend.score,
        authors=round(head.authors),
        expected_authors=round(head.expected_authors, 1),
        uses=sum(head.series),
        series=[head.series[part] for part in window.parts()],
        discounts=_discounts(head.authors, sum(head.series), head),
        sample_post_ids=post_ids_of(trend.witnesses)[:_SAMPLE_POSTS],
    )


def _post_items(context: ReadContext, posts: list[tuple[PostTrend, PostRow]]) -> list[TrendItem]:
    shown = present(context, [VisiblePost(row) for _, row in posts])
    return [
        TrendItem(
            term=trend.post_id,
            related=[],
            score=trend.score,
            authors=sum(trend.series),
            expected_authors=round(trend.expected, 1),
            uses=sum(trend.series),
            series=trend.series,
            discounts=Discounts(0.0, round(trend.new_accounts, 2), 0.0),
            sample_post_ids=[trend.post_id],
            post=item,
        )
        for (trend, _), item in zip(posts, shown, strict=True)
    ]


def _also_needs(kind: TrendKind, **_: object) -> tuple[str, ...]:
    return ("engagements",) if kind == "post" else ()


_SHARED: dict[str, Any] = {
    "route": "trends",
    "needs": (*AUTHORITIES, "trends"),
    "request_class": "discovery",
    "metrics": ("freshness",),
}
TRENDS = Read(trends, "/trends", operation="list_trends", also_needs=_also_needs, **_SHARED)
TREND = Read(trend_detail, "/trends/{term}", key="viewer", operation="one_trend", **_SHARED)
VOLUME = Read(volume, "/volume", viewer=None, operation="get_volume", **_SHARED)
