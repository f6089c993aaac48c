"""A window's board of terms, links or posts, and the posts that it gives For You."""

from dataclasses import replace
from functools import partial

from flows.posts.rendering import PostRow
from flows.trends.ranking.board import (
    MAX_SUSPECTS,
    MOST_WITNESSES,
    Trend,
    post_ids_of,
    still_trends,
)
from flows.trends.ranking.candidates import Candidate
from flows.trends.ranking.posts import PostTrend
from flows.trends.ranking.shard_queries import all_authors, confirmed
from flows.trends.windows import ALL_LOCALES, Window, WindowName
from schemas import times
from serving.context import ReadContext
from serving.paging.items import VisiblePost, present
from serving.paging.pages import DEFAULT_LIMIT
from serving.reads.declaration import Limit
from serving.reads.trends.answers import Discounts, TrendItem, Trends, WhyEmpty
from serving.reads.trends.listed import listed_sightings, settings_with_denials
from serving.reads.trends.posts import trending_posts
from serving.reads.trends.scope import Locale, Scope, TrendKind, WindowEnd, busiest_first

_SAMPLE_POSTS = 3
_TRENDS_FOR_YOU = 10


def trends(
    context: ReadContext,
    locale: Locale = "all",
    window: WindowName = "1h",
    at: WindowEnd = "now",
    kind: TrendKind = "all",
    limit: Limit = DEFAULT_LIMIT,
) -> Trends:
    """Terms, links or posts that have far more accounts than usual. The window ends at `at`."""
    scope = Scope(context, locale, window, at, kind)
    board, latest, horizon = scope.board, scope.latest, scope.history_from
    items, discounted = _items(context, scope, kind, limit)
    start, end = scope.edges()
    return Trends(
        items=items,
        discounted=discounted,
        why_empty=None if items else _why_empty(scope, kind),
        min_authors=board.settings.min_authors,
        at=scope.at,
        start=start,
        end=end,
        window=scope.window,
        locale=scope.locale,
        locales=busiest_first(board.locales),
        latest=None if latest is None else times.format_time(latest),
        history_from=times.format_time(horizon) if horizon > times.EARLIEST else None,
        freshness=context.freshness(),
    )


def _why_empty(scope: Scope, kind: TrendKind) -> WhyEmpty:
    """From totals that are the same for everyone, so it tells nothing of what was left out."""
    if times.EARLIEST < scope.counted.end <= scope.history_from:
        return "no_history"
    if kind == "post":  # Old posts can trend in a window that has no new ones.
        return "nothing_unusual"
    board = scope.board
    if not board.locales[scope.locale] or not (authors := all_authors(board.ask, board.window)):
        return "no_posts"
    return "too_few_authors" if authors < board.settings.min_authors else "nothing_unusual"


def _items(
    context: ReadContext, scope: Scope, kind: TrendKind, limit: int
) -> list[list[TrendItem]]:
    """The trends, and the discounted ones."""
    board = scope.board
    if kind == "post":
        found = trending_posts(context, board, scope.counted, limit)
        believed = [(trend, row) for trend, row in found if trend.score]
        lists = believed[:limit], found[len(believed) :][: min(limit, MAX_SUSPECTS)]
        return [_post_items(context, posts) for posts in lists]
    if kind == "link":
        ranking = board.links(limit)
    else:
        ranking = board.ranking(hashtags_only=kind == "hashtag", limit=limit)
    return [[_item(trend, board.window) for trend in ranked] for ranked in ranking]


def _item(trend: Trend, window: Window) -> TrendItem:
    head = trend.head
    return TrendItem(
        term=trend.term,
        related=trend.related,
        score=trend.score,
        authors=round(head.authors),
        is_estimate=is_estimate(head.authors, head.is_exact),
        expected_authors=round(head.expected_authors, 1),
        uses=sum(head.series),
        series=[head.series[part] for part in window.parts()],
        discounts=discounts_of(head.authors, sum(head.series), head),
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
            is_estimate=is_estimate(sum(trend.series)),
            expected_authors=round(trend.expected, 1),
            uses=sum(trend.series),
            series=trend.series,
            discounts=Discounts(0.0, round(trend.new_accounts, 2), 0.0),
            sample_post_ids=[trend.post_id],
            post=item,
        )
        for (trend, _), item in zip(posts, shown, strict=True)
    ]


def is_estimate(authors: float, is_counted_exactly: bool = True) -> bool:
    """Of many authors only some are checked. To say that none of those was hidden would leak."""
    return not is_counted_exactly or round(authors) > MOST_WITNESSES


def discounts_of(authors: float, uses: int, judged: Candidate | None) -> Discounts:
    """Only a term with enough authors is judged for rings and new accounts."""
    pasted, new_accounts = (judged.pasted, judged.new_accounts) if judged else (0.0, 0.0)
    repeats = max(1 - authors / uses, 0) if uses else 0.0
    return Discounts(round(pasted, 2), round(new_accounts, 2), round(repeats, 2))


def trending_post_ids(context: ReadContext) -> list[str]:
    """Of the trends of the last hour that has posts, those that still hold for the viewer."""
    settings = settings_with_denials(context)

    def for_anyone() -> list[Trend]:
        board = replace(Scope(context, ALL_LOCALES, "1h", "latest").board, visible=None)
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
