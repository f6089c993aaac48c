"""Feeds' records since their last acknowledged change, whoever may read them."""

from itertools import chain

from flows.graph.feeds import FeedRecord
from flows.graph.shard import GraphShard
from serving.context import ReadContext
from serving.errors import Behind
from serving.visibility.suppressions import UNKNOWN_JSON


def records_of(context: ReadContext, feed_ids: list[str]) -> dict[str, FeedRecord]:
    """One that never existed is as a deleted one."""
    stored = context.shards("graph").look_up(GraphShard.feeds, feed_ids)
    return {each: context.viewer.with_pending_feed_changes(each, stored[each]) for each in feed_ids}


def feeds_after(
    context: ReadContext, scopes: list[tuple[str | None, bool]], after: str, count: int
) -> tuple[dict[str, FeedRecord], str | None]:
    """The next by id, and where to go on from. Some may be deleted, or no longer in a scope.

    A scope is an owner, or None for any, and whether it has only the public ones.
    """
    graph = context.shards("graph")
    parts = graph.complete(graph.ask_all(GraphShard.feed_ids, scopes, after, count))
    applied = sorted(set(chain.from_iterable(parts)))[:count]
    end = applied[-1] if len(applied) == count else None
    pending = (each for each in context.viewer.pending_feed_ids() if each > after)
    wanted = sorted({*applied, *(each for each in pending if end is None or each <= end)})
    return records_of(context, wanted), end


def require_whole(record: FeedRecord) -> FeedRecord:
    """A document that is too long for the safety channel is waited for."""
    if record.document == UNKNOWN_JSON:
        raise Behind("graph did not apply a feed's last change")
    return record
