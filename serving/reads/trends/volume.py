"""The times and languages that have traffic."""

from functools import partial
from typing import Annotated

from pydantic import Field

from flows.trends.ranking.shard_queries import AskShards, summed
from flows.trends.shard import TrendsShard
from flows.trends.windows import FIVE_MINUTES, HOUR
from schemas import times
from serving.context import ReadContext
from serving.errors import BadRequest
from serving.reads.trends.answers import Volume
from serving.reads.trends.scope import Locale, ask_shards, busiest_first, parse_locale

_HOURS_SINCE = 30

Since = Annotated[
    str | None,
    Field(description=f"An RFC 3339 time. `five_minutes` covers {_HOURS_SINCE} hours from it."),
]


def volume(context: ReadContext, locale: Locale = "all", since: Since = None) -> Volume:
    """Public posts and reposts over time. It shows where `at` can find trends."""
    ask: AskShards = partial(ask_shards, context)
    locale = parse_locale(locale)
    if since is None:
        five_minutes = ask(TrendsShard.volume, FIVE_MINUTES, locale)
    else:
        try:
            start = times.parse_time(since)
        except ValueError as error:
            raise BadRequest(f"since must be a time: {error}") from None
        five_minutes = ask(TrendsShard.volume_within, start, start + _HOURS_SINCE * HOUR, locale)
    return Volume(
        hours=_in_order(ask(TrendsShard.volume, HOUR, locale)),
        five_minutes=_in_order(five_minutes),
        locales=busiest_first(summed(ask(TrendsShard.all_locales))),
        freshness=context.freshness(),
    )


def _in_order(parts: list[dict[int, int]]) -> list[tuple[str, int]]:
    return [(times.format_time(start), uses) for start, uses in sorted(summed(parts).items())]
