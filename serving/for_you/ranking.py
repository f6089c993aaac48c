"""The pipeline of For You, and the ranking of one page by it."""

import logging
from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache, partial

from msgspec import Struct

from flows.counters.feedback import ReaderFeedback
from flows.places import Place
from flows.state.post_rules import Post
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.for_you import plugins, stages
from serving.for_you.features import add_features, learn_reader
from serving.for_you.feedback import add_opinions, read_feedback
from serving.for_you.request import IN_NETWORK, ForYou
from serving.for_you.scoring import score, scorer_of
from serving.for_you.selection import in_network, select, suggest_accounts
from serving.for_you.sources import SOURCES, SOURCES_OF_FEEDS, pull_home
from serving.for_you.trials import log_both
from serving.for_you_settings import ForYouSettings
from serving.paging.pages import Candidates
from serving.pipelines.pipeline import Candidate, Pipeline, Stage, filtering
from serving.pipelines.timeline import Timeline
from serving.timelines.home import open_home
from serving.tokens import marks_in

# Posts of the home that are looked at.
_FIRST_WINDOW, _WIDEST_WINDOW = 120, 2_000
logger = logging.getLogger(__name__)


class Position(Struct, array_like=True, frozen=True):
    """What a cursor holds."""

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
    position: Position,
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


def rank_page(
    context: ReadContext, position: Position, limit: int, within: Timeline | None = None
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
    log_both(request, page)
    return request, page


def rank_at(context: ReadContext, at: int, limit: int) -> ForYou:
    """A first page as of that time, with all that was scored for it."""
    position = Position(context.settings.for_you.version, at, ())
    return rank_page(context, position, limit)[0]
