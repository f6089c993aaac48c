"""The declaration of For You, and its pages."""

import logging
from collections import Counter
from functools import lru_cache
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from flows.counters.shard import FEATURES_VERSION
from flows.places import Place
from flows.post_rules import Post
from schemas import times
from serving import timelines
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.for_you import plugins
from serving.for_you.features import add_features, learn_reader
from serving.for_you.request import IN_NETWORK, MARK_BYTES, ForYou, mark_of
from serving.for_you.scoring import score, scorer_of
from serving.for_you.selection import select, suggest_accounts
from serving.for_you.settings import ForYouSettings
from serving.for_you.sources import IN_NETWORK_PLACES, SOURCES
from serving.for_you.trials import log_both, versions_for
from serving.handles import named
from serving.items import Scoring, Shown, present
from serving.pages import Page
from serving.pipelines.pipeline import Candidate, Pipeline, Stage, filtering
from serving.pipelines.stages import AT_EARLIEST_ROUTE, HYDRATE, VISIBLE

Outcome = Literal["ranked", "source_failed", "stale_features", "scorer_failed"]

# A cursor remembers every post of its traversal, which therefore ends here.
MAX_POSTS = 600
_FROM_A_PLUGIN = 200
_MODULE_AFTER = 5

logger = logging.getLogger(__name__)


class Suggestion(Struct):
    account_id: str
    handle: str | None
    # Followed accounts that have lately liked or reposted its posts.
    engaged_follows: int


class Module(Struct):
    type: Literal["who_to_follow"]
    # It goes after this many items.
    position: int
    accounts: list[Suggestion]


class Ranking(Struct):
    version: str
    features_version: int
    # The traversal's snapshot.
    at: str
    # Null, or why the page is in order of time: `source_failed`, `stale_features`, `scorer_failed`.
    fallback: str | None
    failed_sources: list[str]
    # With `explain`: what each source proposed, and what each stage took out.
    proposed: dict[str, int] | UnsetType = UNSET
    removed: dict[str, int] | UnsetType = UNSET


class ForYouPage(Page, kw_only=True):
    modules: list[Module]
    ranking: Ranking


class _Position(Struct, array_like=True, frozen=True):
    version: str
    at: int
    marks: bytes = b""


def _by_route(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    """An in-network candidate stands as in a home. Of the others, each post's first."""
    inside = AT_EARLIEST_ROUTE.run(request, [it for it in candidates if it.source == IN_NETWORK])
    kept = {it.place.post_id: it for it in inside}
    for it in candidates:
        post = it.post
        if (
            it.source != IN_NETWORK
            and post
            and post.post_id not in kept
            and _may_travel(request, post)
        ):
            it.shown, kept[post.post_id] = Shown(post), it
    return list(kept.values())


def _may_travel(request: ForYou, post: Post) -> bool:
    is_public = post.audience == "public" and request.context.viewer.is_public(post)
    return is_public and post.reply_to is None and post.at <= request.at


def _score(request: ForYou, candidates: list[Candidate]) -> list[Candidate]:
    try:
        if request.fallback is None:
            score(request.context.settings.for_you, request.version, candidates)
    except Exception as error:
        logger.warning("the ranking %s failed: %r", request.version, error)
        request.fallback = "scorer_failed"
    return candidates


def _plugged_filter(name: str) -> Stage[ForYou]:
    rule = plugins.load("filters", name)

    def keeps(request: ForYou, post: Post) -> bool:
        try:
            return bool(rule(request, post))
        except Exception as error:  # It may be there for safety, so no page goes out without it.
            raise Unavailable(f"the filter {name} failed: {error!r}") from error

    return filtering(name, keeps)


@lru_cache(maxsize=4)
def _declared(sources: tuple[str, ...], filters: tuple[str, ...]) -> Pipeline[ForYou]:
    return Pipeline(
        "for_you",
        sources=(*SOURCES, *(plugins.load("sources", it) for it in sources)),
        stages=(
            Stage(
                "not_yet_shown",
                lambda r, its: [it for it in its if mark_of(it.place.post_id) not in r.marks],
            ),
            HYDRATE,
            VISIBLE,
            Stage("once_by_its_route", _by_route),
            Stage("learn_reader", learn_reader),
            filtering("not_own", lambda request, post: post.author_id != request.reader_id),
            filtering(
                "not_engaged_with", lambda request, post: post.post_id not in request.engaged
            ),
            *map(_plugged_filter, filters),
            Stage("features", add_features),
            Stage("score", _score),
            Stage("select", select),
            Stage("who_to_follow", suggest_accounts),
            Stage("trial", log_both),
        ),
    )


def check_settings(settings: ForYouSettings) -> None:
    """Raises if they name anything that is not there."""
    _declared(settings.sources, settings.filters)
    for version in filter(None, (settings.version, settings.trial_version)):
        scorer_of(settings, version)


def for_you(context: ReadContext, cursor: str | None, limit: int, explain: bool) -> ForYouPage:
    settings, reader_id = context.settings.for_you, context.viewer.account_id
    assert reader_id is not None
    cursors, pipeline = context.cursors("for-you"), _declared(settings.sources, settings.filters)
    position = (
        cursors.read(cursor, _Position)
        if cursor
        else _Position(versions_for(settings, reader_id)[0], times.now())
    )
    marks = {position.marks[i : i + MARK_BYTES] for i in range(0, len(position.marks), MARK_BYTES)}
    start = Place(-position.at - 1, "\U0010ffff")
    home, source = timelines.following(context, start, IN_NETWORK_PLACES + len(marks))
    request = ForYou(
        *(
            context,
            home.coverage,
            home.places,
            home.is_source,
            home.source_hashes,
            home.reply_targets,
        ),
        reader_id=reader_id,
        at=position.at,
        version=position.version,
        limit=min(limit, MAX_POSTS - len(marks)),
        marks=frozenset(marks),
    )
    candidates = []
    for each in pipeline.sources:
        found = each.ask(request, start, _FROM_A_PLUGIN)
        places = found.places if each in SOURCES else found.places[:_FROM_A_PLUGIN]
        candidates += [Candidate(place, each.name) for place in places]
        request.has_more |= each.name == IN_NETWORK and found.resume_after is not None
    page = pipeline.run(request, candidates)
    context.counters.add("rankings", request.fallback or "ranked")

    items = present(context, [it.shown for it in page if it.shown is not None])
    ranking = Ranking(
        request.version,
        FEATURES_VERSION,
        times.format_time(request.at),
        request.fallback,
        [*request.failed],
    )
    if explain:
        ranking.proposed, ranking.removed = (
            dict(Counter(it.source for it in candidates)),
            dict(request.removed),
        )
        for item, it in zip(items, page, strict=True):
            item.explanation = Scoring(
                it.source, it.score, it.features or {}, it.contributions or {}
            )
    shown = position.marks + b"".join(mark_of(it.place.post_id) for it in page)
    goes_on = page and request.has_more and len(shown) < MAX_POSTS * MARK_BYTES
    accounts = [Suggestion(it, named(context, it).handle, count) for it, count in request.suggested]
    return ForYouPage(
        items,
        cursors.write(_Position(position.version, position.at, shown)) if goes_on else None,
        context.freshness(),
        source.sample is not None,
        modules=[Module("who_to_follow", min(_MODULE_AFTER, len(items)), accounts)]
        * bool(accounts),
        ranking=ranking,
    )
