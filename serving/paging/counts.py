"""Counts, summed over the shards of `counters`. A page does without them rather than fail."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import starmap
from typing import Any, Concatenate, ParamSpec, TypeVar

from msgspec import Struct

from flows.counters.acts import ACTS
from flows.counters.shard import CountersShard
from flows.query.client import Pending
from flows.state.keys import shard_of
from serving.context import ReadContext

P = ParamSpec("P")
R = TypeVar("R")

# Longer than this is not worth holding up a page for.
_TIMEOUT_SECONDS = 0.5


class Counts(Struct, gc=False):
    likes: int
    reposts: int
    replies: int
    quotes: int


def _send(context: ReadContext, method: Callable[..., R], *args: object) -> Pending[R] | None:
    if not context.routing.of("counters").is_alive:
        return None
    with context.within(_TIMEOUT_SECONDS):
        shards = context.optional_shards("counters")
        return shards.send(method, dict.fromkeys(range(shards.shard_count), args))


def _parts(reply: Pending[R] | None) -> list[R] | None:
    if reply is None or (gathered := reply.gathered()).missing:
        return None
    return list(gathered.answers.values())


def ask_counters(
    context: ReadContext,
    method: Callable[Concatenate[Any, P], R],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> list[R] | None:
    """Every shard's part, or None."""
    return _parts(_send(context, method, *args))


def ask_counts(context: ReadContext, post_ids: Iterable[str]) -> None:
    """Sends for those that `context.counts` lacks, and leaves the waiting to `counts_of`.

    The viewer's acts on them come along.
    """
    known, viewer_id = context.counts, context.viewer.account_id
    missing = [post_id for post_id in post_ids if post_id not in known]
    if missing and (reply := _send(context, CountersShard.counts_and_acts, missing, viewer_id)):
        context.asked_counts.append((missing, reply))


def _take_counts(context: ReadContext) -> None:
    while context.asked_counts:
        post_ids, reply = context.asked_counts.pop()
        if (answers := _parts(reply)) is None:
            continue
        for _, acts in answers:
            for act, stamps in zip(ACTS, acts, strict=False):  # Other shards give none.
                context.act_stamps[act] |= stamps
        sums = answers[0][0]
        if len(answers) > 1:
            by_post = zip(*(counts for counts, _ in answers), strict=True)
            sums = [list(map(sum, zip(*by_shard, strict=True))) for by_shard in by_post]
        context.counts.update(zip(post_ids, sums, strict=True))


def share_counts(shared: ReadContext, wanted: Mapping[ReadContext, Collection[str]]) -> None:
    """Gives reads that are `for_viewer` the counts that were asked for, and their viewers' acts."""
    _take_counts(shared)
    if not shared.counts:
        return
    viewers = [(each, viewer_id) for each in wanted if (viewer_id := each.viewer.account_id)]
    calls = {n: (list(wanted[each]), viewer_id) for n, (each, viewer_id) in enumerate(viewers)}
    with shared.within(_TIMEOUT_SECONDS):
        shards = shared.optional_shards("counters")
        reply = shards.send(
            CountersShard.acts_on, calls, lambda n: shard_of(viewers[n][1], shards.shard_count)
        )
    if (gathered := reply.gathered()).missing:
        return
    for number, acts in gathered.answers.items():
        viewers[number][0].act_stamps = dict(zip(ACTS, acts, strict=True))
    for context in wanted:
        context.counts = {each: shared.counts[each] for each in wanted[context]}


def counts_of(context: ReadContext, post_ids: list[str]) -> list[Counts] | None:
    if context.routing.of("counters").is_alive:
        # In `freshness` even on an empty page, or that would tell whether it had hidden candidates.
        context.optional_shards("counters")
    _take_counts(context)
    if None in (found := list(map(context.counts.get, post_ids))):
        ask_counts(context, post_ids)
        _take_counts(context)
        if None in (found := list(map(context.counts.get, post_ids))):
            return None
    return list(starmap(Counts, filter(None, found)))


def most_followed(context: ReadContext, about: int) -> set[str]:
    """About so many accounts. Without `counters` it is empty."""
    each = -(-about // max(context.routing.of("counters").shard_count, 1))
    return set[str]().union(*ask_counters(context, CountersShard.most_followed, each) or ())


def follower_counts(context: ReadContext, account_ids: list[str]) -> dict[str, int]:
    """Without `counters` it is empty, and the read is degraded."""
    if (parts := ask_counters(context, CountersShard.follower_counts, account_ids)) is None:
        context.degrade("counters")
        return {}
    return {other: sum(counts) for other, *counts in zip(account_ids, *parts, strict=True)}
