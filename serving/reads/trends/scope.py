"""What a read of trends is about, and the board that answers it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar

from pydantic import Field

from flows.trends.ranking import shard_queries
from flows.trends.ranking.board import Board
from flows.trends.terms import locale_of
from flows.trends.windows import ALL_LOCALES, HOUR, Window, WindowName, plan_window
from schemas import times
from serving.context import ReadContext
from serving.errors import BadRequest
from serving.reads.trends.listed import listed_sightings, settings_with_denials
from serving.reads.trends.posts import engagement_times

P = ParamSpec("P")
R = TypeVar("R")
TrendKind = Literal["all", "hashtag", "link", "post"]
Locale = Annotated[str, Field(description="`all`, or a language such as `en`.")]
WindowEnd = Annotated[
    str,
    Field(description="An RFC 3339 time, `now` or `latest`. The answer's `end` is it, rounded up."),
]


class Scope:
    """`at` is an RFC 3339 time, `now` or `latest`."""

    def __init__(
        self,
        context: ReadContext,
        locale: str,
        window: WindowName,
        at: str,
        kind: TrendKind = "all",
    ) -> None:
        self.locale, self.window = parse_locale(locale), window
        moment = None if at == "latest" else _time(at)
        ask = partial(ask_shards, context)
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
        self.counted = terms_window = self.ending_at(self.end)
        if kind == "post":
            # Engagements keep their own times, so no bucket of theirs is ever gone.
            horizons = dict.fromkeys(self.state.horizons, times.EARLIEST)
            self.counted = plan_window(self.locale, window, self.end, horizons)
        self.board = Board(
            ask,
            terms_window,
            settings_with_denials(context),
            partial(listed_sightings, context.viewer),
            is_wary=any(context.viewer.withheld) or context.viewer.account_id is not None,
        )

    def ending_at(self, end: int) -> Window:
        return plan_window(self.locale, self.window, end, self.state.horizons)

    def edges(self) -> tuple[str, str]:
        """Of what is counted. Rounding may have taken either out of the years 1 to 9999."""
        start, end = max(self.counted.start, times.EARLIEST), min(self.counted.end, times.LATEST)
        return times.format_time(start), times.format_time(end)


def busiest_first(locales: Mapping[str, int]) -> list[str]:
    return sorted(locales.keys() - {ALL_LOCALES}, key=lambda name: (-locales[name], name))


def parse_locale(text: str) -> str:
    locale = ALL_LOCALES if text.lower() == ALL_LOCALES else locale_of(text[:40])
    if locale is None:
        raise BadRequest(f"locale must be all or a two-letter language like en, not {text[:40]!r}")
    return locale


def _time(text: str) -> int:
    try:
        return times.now() if text == "now" else times.parse_time(text)
    except ValueError as error:
        raise BadRequest(f"at must be now, latest or a time: {error}") from None


def ask_shards(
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
