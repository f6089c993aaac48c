"""The board of posts, from `engagements`. Every region has all of those, so none is asked."""

from collections.abc import Callable
from itertools import chain, compress
from typing import Any

from flows.engagements.links import joined
from flows.engagements.shard import EngagementsShard
from flows.engagements.surges import Period, Surge
from flows.posts.rendering import PostRow
from flows.trends.counting.uses import author_number
from flows.trends.links import shared_links
from flows.trends.ranking.board import MOST_WITNESSES, Board
from flows.trends.ranking.posts import PostTrend, baseline_periods, score_posts, surprise_of
from flows.trends.terms import counted_locales, counted_text, languages_of, spelled_terms
from flows.trends.windows import ALL_LOCALES, SLOTS, Window
from serving.context import ReadContext
from serving.reads.trends.listed import listed_accounts, listed_posts

# Of each shard. Only visible posts become finalists, so that hidden ones take no place.
_NOMINEES = 2_048
_FINALISTS = 100
_LAST_ENGAGEMENTS = 256


def _ask(context: ReadContext, method: Callable[..., Any], *arguments: Any) -> list[Any]:
    shards = context.shards("engagements")
    gathered = shards.ask_all(method, *arguments)
    if not gathered.answers:
        return shards.complete(gathered)
    if gathered.missing:
        context.degrade("engagements")
    return list(gathered.answers.values())


def engagement_times(context: ReadContext) -> tuple[int | None, int]:
    """The newest engagement that the viewer may know of, and the time from which all are kept."""
    extents = _ask(context, EngagementsShard.extent, _LAST_ENGAGEMENTS)
    context.add_lags("engagements", [extent.trail for extent in extents])
    acts = [act for extent in extents for act in extent.last]
    posts = listed_posts(context.viewer, {post_id for _, post_id, _ in acts})
    accounts = listed_accounts(context.viewer, {account_id for _, _, account_id in acts})
    known = (at for at, post_id, account_id in acts if post_id in posts and account_id in accounts)
    return max(known, default=None), max(extent.whole_from for extent in extents)


def trending_posts(
    context: ReadContext, board: Board, window: Window, limit: int
) -> list[tuple[PostTrend, PostRow]]:
    """Best first, with the discounted ones last. `board` knows the denied stories."""
    period = Period(window.start, window.end)
    languages = [] if window.locale == ALL_LOCALES else ["", *languages_of(window.locale)]
    baselines = baseline_periods(window)
    answers = _ask(context, EngagementsShard.surges, period, baselines, languages, _NOMINEES)
    surges: list[Surge] = sorted(
        chain(*answers),
        key=lambda surge: (-surprise_of(surge.engagers, surge.expected), surge.post_id),
    )
    rows = _finalists(context, board, surges[:_NOMINEES], max(limit, _FINALISTS))
    if not rows:
        return []
    shards = context.shards("engagements")
    engagers = shards.look_up(EngagementsShard.engagers, rows, period, SLOTS, MOST_WITNESSES)
    sampled = {account_id for own in engagers.values() for account_id in own.sample}
    listed = listed_accounts(context.viewer, sampled)
    new = _new_among(context, board, list(listed), window.start)
    finalists = [surge for surge in surges if surge.post_id in rows]
    scored = score_posts(finalists, engagers, listed, new, board.settings.min_authors)
    return [(trend, rows[trend.post_id]) for trend in scored]


def _finalists(
    context: ReadContext, board: Board, surges: list[Surge], count: int
) -> dict[str, PostRow]:
    found: list[PostRow] = []
    for start in range(0, len(surges), count):
        post_ids = [surge.post_id for surge in surges[start : start + count]]
        listed = listed_posts(context.viewer, post_ids)
        rows = [listed[post_id] for post_id in post_ids if post_id in listed]
        if (locale := board.window.locale) != ALL_LOCALES:
            rows = [row for row in rows if locale in (counted_locales(row.post) or "").split()]
        found += _not_denied(context, board, rows) if board.settings.denied_terms else rows
        if len(found) >= count:
            break
    return {row.post_id: row for row in found[:count]}


def _not_denied(context: ReadContext, board: Board, rows: list[PostRow]) -> list[PostRow]:
    """A post goes with the one that it answers or quotes."""
    targets = {row.post_id: {row.post.reply_to, row.post.quote_of} - {None} for row in rows}
    others = listed_posts(context.viewer, set(filter(None, chain(*targets.values()))))
    denied = {
        row.post_id
        for row in (*rows, *others.values())
        if board.denied.have_post([*spelled_terms(counted_text(row.post)), *shared_links(row.post)])
    }
    return [row for row in rows if denied.isdisjoint({row.post_id, *targets[row.post_id]})]


def _new_among(context: ReadContext, board: Board, account_ids: list[str], at: int) -> set[str]:
    """Those that had not posted or engaged before then."""
    acts = joined(_ask(context, EngagementsShard.acts_of, account_ids, at - 1, 0), 0)
    unknown = list(compress(account_ids, acts.totals == 0))
    has_posted = board.seen_before(list(map(author_number, unknown)))
    return set(unknown).difference(compress(unknown, has_posted))
