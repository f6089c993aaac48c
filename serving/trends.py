"""The read of trends."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from msgspec import Struct

from flows.registry import AUTHORITIES
from flows.trends import board
from flows.trends.terms import locale_of
from flows.trends.windows import ALL_LOCALES, HOUR, WINDOW_LENGTHS, WindowName, plan_window
from schemas import times
from serving.context import Freshness, ReadContext
from serving.errors import BadRequest
from serving.viewer import Viewer

P = ParamSpec("P")
R = TypeVar("R")

TRENDS_NEEDS = (*AUTHORITIES, "trends")
_SAMPLE_POSTS = 3


class Discounts(Struct):
    """The shares of a term's authors that its score leaves out."""

    pasted_text: float
    new_accounts: float


class TrendItem(Struct):
    term: str
    related: list[str]
    score: float
    authors: int
    expected_authors: float
    # Posts and reposts, in all and in each twelfth of the window.
    uses: int
    series: list[int]
    discounts: Discounts
    sample_post_ids: list[str]


class Trends(Struct):
    items: list[TrendItem]
    at: str
    window: WindowName
    locale: str
    # The time of the newest post or repost.
    latest: str | None
    # Earlier traffic has been dropped. Null until some has.
    history_from: str | None
    freshness: Freshness


def trends(
    context: ReadContext, locale: str, window: str, at: str, kind: str | None, limit: int
) -> Trends:
    """`at` is an RFC 3339 time, `now` or `latest`. `kind` is `hashtag`, or None for every term."""
    locale, window = _locale(locale), _window(window)
    if kind not in (None, "all", "hashtag"):
        raise BadRequest(f"kind must be hashtag or all, not {kind[:40]!r}")
    moment = None if at == "latest" else _time(at)

    ask = partial(_ask_shards, context)
    state = board.overview(ask)
    if moment is None:
        moment = times.now() if state.latest is None else state.latest
    # A window leaves out its end, but `latest` is meant to be in it.
    planned = plan_window(locale, window, moment + (at == "latest"), state.horizons)
    visible = partial(_public_posts, context.viewer)
    found = board.find_trends(
        ask, state, planned, hashtags_only=kind == "hashtag", limit=limit, visible=visible
    )
    horizon = state.horizons[HOUR]
    return Trends(
        items=[_item(trend) for trend in found],
        at=times.format_time(moment),
        window=window,
        locale=locale,
        latest=None if state.latest is None else times.format_time(state.latest),
        history_from=times.format_time(horizon) if horizon > times.EARLIEST else None,
        freshness=context.freshness(),
    )


def _locale(text: str) -> str:
    locale = ALL_LOCALES if text.lower() == ALL_LOCALES else locale_of(text[:40])
    if locale is None:
        raise BadRequest(f"locale must be all or a two-letter language like en, not {text[:40]!r}")
    return locale


def _window(text: str) -> WindowName:
    for name in WINDOW_LENGTHS:
        if name == text:
            return name
    raise BadRequest(f"window must be one of {', '.join(WINDOW_LENGTHS)}, not {text[:40]!r}")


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
    gathered = shards.ask_all(method, *args, **kwargs)
    if not gathered.answers:
        return shards.complete(gathered)
    if gathered.missing:
        context.degrade("trends")
    return list(gathered.answers.values())


def _public_posts(viewer: Viewer, post_ids: Collection[str]) -> set[str]:
    """Judged now, so that a lagging projection cannot show the words of a deleted post."""
    posts = [stored.post for stored in viewer.posts(post_ids).values()]
    viewer.meet(post.author_id for post in posts)
    return {
        post.post_id
        for post in posts
        if post.audience == "public" and viewer.is_public(post) and viewer.is_shown(post)
    }


def _item(trend: board.Trend) -> TrendItem:
    head = trend.head
    return TrendItem(
        term=trend.term,
        related=trend.related,
        score=trend.score,
        authors=round(head.authors),
        expected_authors=round(head.expected_authors, 1),
        uses=sum(head.series),
        series=head.series,
        discounts=Discounts(round(head.pasted, 2), round(head.new_accounts, 2)),
        sample_post_ids=trend.sample_post_ids[:_SAMPLE_POSTS],
    )
