"""The times that have traffic."""

from functools import partial

from flows.trends.ranking.shard_queries import AskShards, summed
from flows.trends.shard import TrendsShard
from flows.trends.windows import FIVE_MINUTES, HOUR
from schemas import times
from serving.context import ReadContext
from serving.reads.trends.answers import Volume
from serving.reads.trends.scope import Locale, ask_shards, parse_locale


def volume(context: ReadContext, locale: Locale = "all") -> Volume:
    """Public posts and reposts over time. It shows where `at` can find trends."""
    ask: AskShards = partial(ask_shards, context)
    locale = parse_locale(locale)

    def buckets(span: int) -> list[tuple[str, int]]:
        uses = summed(ask(TrendsShard.volume, span, locale))
        return [(times.format_time(start), uses[start]) for start in sorted(uses)]

    return Volume(buckets(HOUR), buckets(FIVE_MINUTES), context.freshness())
