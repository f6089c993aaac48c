"""The declaration of For You, and its pages."""

import logging
from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache, partial
from typing import Annotated, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace
from pydantic import Field

from flows.counters.feedback import ReaderFeedback
from flows.counters.shard import FEATURES_VERSION
from flows.places import Place
from flows.state.post_rules import Post
from flows.text.languages import primary_language
from schemas import times
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.for_you import plugins, stages
from serving.for_you.features import add_features, learn_reader
from serving.for_you.feedback import add_opinions, read_feedback
from serving.for_you.request import IN_NETWORK, ForYou
from serving.for_you.scoring import score, scorer_of
from serving.for_you.selection import in_network, select, suggest_accounts
from serving.for_you.sources import SOURCES, SOURCES_OF_FEEDS
from serving.for_you.trials import log_both, versions_for
from serving.for_you_settings import ForYouSettings
from serving.metrics import Metric
from serving.paging.items import Scoring, author_of, present, with_fields
from serving.paging.pages import DEFAULT_LIMIT, Candidates, Page
from serving.pipelines.pipeline import Candidate, Pipeline, Stage, filtering
from serving.pipelines.timeline import Timeline
from serving.reads.declaration import Cursor, Limit, Read
from serving.timelines.home import HOME, open_home, pull_home
from serving.tokens import Cursors, mark_of, marks_in

Outcome = Literal["ranked", "source_failed", "stale_features", "scorer_failed"]
Languages = Annotated[
    str | None,
    Field(
        max_length=100,
        pattern=r"^([A-Za-z]{2,3}([-_][A-Za-z0-9]+)*(, ?|$))*$",
        description="The languages of posts from outside the network, such as `en` or `de,fr`.",
    ),
]

# A cursor remembers every post of its traversal, which therefore ends here.
MAX_POSTS = 600
# Posts of the home that are looked at.
_FIRST_WINDOW, _WIDEST_WINDOW = 120, 2_000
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
    # With `explain`, for keys alone: what each source proposed, and what each stage took out.
    proposed: dict[str, int] | UnsetType = UNSET
    removed: dict[str, int] | UnsetType = UNSET


class ForYouPage(Page, kw_only=True):
    modules: list[Module]
    ranking: Ranking

    def drop_diagnostics(self) -> None:
        self.ranking.proposed = self.ranking.removed = UNSET


class _Position(Struct, array_like=True, frozen=True):
    version: str
    at: int
    languages: tuple[str, ...]
    shown: int = 0
    marks: bytes = b""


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
def _pipeline(sources: tuple[str, ...], filters: tuple[str, ...]) -> Pipeline[ForYou]:
    return Pipeline(
        sources=(*SOURCES, *map(plugins.load_source, sources)),
        stages=(
            Stage("not_yet_shown", stages.not_yet_shown),
            Stage("hydrate", stages.hydrate),
            filtering("visible", lambda request, post: request.context.viewer.is_shown(post)),
            Stage("once_by_its_route", stages.once_by_its_route),
            Stage("learn_reader", learn_reader),
            filtering("not_own", lambda request, post: post.author_id != request.reader_id),
            Stage("not_engaged_with", stages.not_engaged_with),
            *map(_plugged_filter, filters),
            Stage("new_conversations", stages.new_conversations),
            Stage("features", add_features),
            Stage("opinions", add_opinions),
            Stage("score", _score),
            Stage("select", select),
            Stage("who_to_follow", suggest_accounts),
        ),
    )


def check_settings(settings: ForYouSettings) -> None:
    """Raises if they name anything that is not there."""
    _pipeline(settings.sources, settings.filters)
    for version in filter(None, (settings.version, settings.trial_version)):
        scorer_of(settings, version)


def _not_passed(
    request: ForYou, places: Callable[[Place, int], Candidates[Place]], after: Place, limit: int
) -> Candidates[Place]:
    """Before they are loaded, so that they neither cost much nor use up the window."""
    found = places(after, limit)
    found.places = [place for place in found.places if not request.has_passed(place.post_id)]
    return found


def _rank(
    context: ReadContext,
    position: _Position,
    feedback: ReaderFeedback,
    limit: int,
    within: Timeline | None,
    window: int,
    *,
    is_pulled: bool = False,
) -> tuple[ForYou, list[Candidate]]:
    settings = context.settings.for_you
    pipeline = _pipeline(settings.sources, settings.filters)
    start = Place(-position.at - 1, "\U0010ffff")
    if within is not None:
        home, is_lossy = within, False
    else:
        home, is_lossy = pull_home(context) if is_pulled else open_home(context, start, window)
    of_home = {field.name: getattr(home, field.name) for field in fields(home) if field.init}
    of_home["reader_id"] = context.viewer.account_id or ""
    request = ForYou(
        **of_home,
        is_of_feed=within is not None,
        at=position.at,
        version=position.version,
        limit=limit,
        window=window,
        marks=marks_in(position.marks),
        feedback=feedback,
        languages=position.languages,
        is_lossy=is_lossy,
    )
    request.places = partial(_not_passed, request, home.places)
    candidates = [
        Candidate(place, source.name)
        for source in (pipeline.sources if within is None else SOURCES_OF_FEEDS)
        for place in source.ask(request, start, plugins.MAX_PLACES).places
        if within is None or source.name == IN_NETWORK
    ]
    request.proposed.update(candidate.source for candidate in candidates)
    return request, pipeline.run(request, candidates)


def _fill(
    context: ReadContext, position: _Position, limit: int, within: Timeline | None = None
) -> tuple[ForYou, list[Candidate]]:
    """It looks further back while too little of the network passes the filters."""
    rank = partial(_rank, context, position, read_feedback(context), limit, within)
    window, is_pulled = _FIRST_WINDOW, False
    while True:
        request, page = rank(window, is_pulled=is_pulled)
        if len(in_network(request, request.scored)) >= limit or not request.has_older:
            break
        if request.proposed[IN_NETWORK] == window < _WIDEST_WINDOW:
            window = min(4 * window, _WIDEST_WINDOW)
        elif is_pulled or within is not None:
            break
        else:  # A muted account, or the reader, may have flooded the inbox.
            is_pulled = True
    return request, log_both(request, page)


def rank_at(context: ReadContext, at: int, limit: int) -> ForYou:
    """A first page as of that time, with all that was scored for it."""
    position = _Position(context.settings.for_you.version, at, ())
    return _fill(context, position, limit)[0]


def _after(position: _Position, request: ForYou, page: list[Candidate]) -> _Position:
    post_ids = {*map(request.conversation_of, page), *(entry.place.post_id for entry in page)}
    marks = position.marks + b"".join(sorted(map(mark_of, post_ids)))
    return replace(position, shown=position.shown + len(page), marks=marks)


def _scoring(candidate: Candidate) -> Scoring:
    parts = candidate.features or {}, candidate.contributions or {}
    return Scoring(candidate.source, candidate.score, *parts)


def for_you(
    context: ReadContext,
    explain: bool = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
    lang: Languages = None,
) -> ForYouPage:
    """Ranked posts from the reader's network and beyond it."""
    languages = tuple(sorted(set(map(primary_language, (lang or "").replace(",", " ").split()))))
    cursors = context.cursors("for-you", *languages)
    return ranked_page(context, cursors, cursor, limit, explain=explain, languages=languages)


def ranked_page(
    context: ReadContext,
    cursors: Cursors,
    cursor: str | None,
    limit: int,
    *,
    explain: bool = False,
    languages: tuple[str, ...] = (),
    within: Timeline | None = None,
) -> ForYouPage:
    """`within` is a feed, whose posts are then the only candidates. That needs no viewer."""
    reader_id = context.reader_id() if within is None else context.viewer.account_id or ""
    version = versions_for(context.settings.for_you, reader_id)[0]
    first = _Position(version, times.now(), languages)
    position = cursors.read(cursor, _Position) if cursor else first
    request, page = _fill(context, position, min(limit, MAX_POSTS - position.shown), within)
    context.metrics.count(Metric.RANKINGS, request.fallback or "ranked")

    items = present(context, [candidate.shown for candidate in page if candidate.shown is not None])
    at, failed = times.format_time(request.at), list(request.failed)
    ranking = Ranking(request.version, FEATURES_VERSION, at, request.fallback, failed)
    if explain:
        ranking.proposed, ranking.removed = dict(request.proposed), dict(request.removed)
        items = [
            with_fields(item, explanation=_scoring(candidate))
            for item, candidate in zip(items, page, strict=True)
        ]
    following, freshness = _after(position, request, page), context.freshness()
    goes_on = (page and (request.has_more or request.has_older)) or context.may_lack_posts
    accounts = [
        Suggestion(account_id, author_of(context, account_id).handle, count)
        for account_id, count in request.suggested
    ]
    module = Module("who_to_follow", min(_MODULE_AFTER, len(items)), accounts)
    return ForYouPage(
        items,
        cursors.write(following) if goes_on and following.shown < MAX_POSTS else None,
        freshness,
        request.is_lossy,
        modules=[module] if accounts else [],
        ranking=ranking,
    )


FOR_YOU = Read(
    for_you,
    "/users/{id}/for-you",
    route="for_you",
    needs=HOME.needs,
    viewer="path",
    request_class="discovery",
    metrics=("freshness",),
    operation="get_for_you",
)
