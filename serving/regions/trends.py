"""Global trends: each region counts the posts that it accepted, and a read merges the aggregates.

To a read, another region's shards are only more shards.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Raw, Struct, msgpack

from flows.runtime.client import Gathered
from flows.runtime.wire import arguments_decoder, result_decoder
from flows.trends.shard import TrendsShard
from schemas.errors import FeedloomError
from serving.errors import NotFound

if TYPE_CHECKING:
    from serving.context import ReadContext
    from serving.regions.region import Region

R = TypeVar("R")


class Query(Struct):
    method: str
    arguments: Raw


class Answer(Struct):
    parts: list[Raw]
    is_whole: bool


def answer(context: "ReadContext", query: Query) -> Answer:
    method: Any = getattr(TrendsShard, query.method, None)
    if not getattr(method, "is_query", False):
        raise NotFound(f"trends has no query named {query.method[:60]!r}")
    gathered = context.shards("trends").ask_all(
        method, *arguments_decoder(method).decode(query.arguments)
    )
    return Answer(
        [Raw(msgpack.encode(it)) for it in gathered.answers.values()], not gathered.missing
    )


def ask_everywhere(
    context: "ReadContext", region: "Region", method: Callable[..., R], *arguments: Any
) -> Gathered[R]:
    query, shards = Query(method.__name__, Raw(msgpack.encode(arguments))), context.shards("trends")
    seconds = max((shards.deadline - time.monotonic()) / 2, 0.01)
    # One wait for a silent region is enough for one read.
    asked = [
        it
        for it in region.others
        if it not in context.silent_regions | region.peers.troubles.keys()
    ]
    with ThreadPoolExecutor(len(asked) or 1) as pool:
        calls = {
            it: pool.submit(region.link.call, it, "trends", query, Answer, seconds) for it in asked
        }
        gathered = shards.ask_all(method, *arguments)
    parts, whole = [], 0
    for name, call in calls.items():
        try:
            parts += (theirs := call.result()).parts
            whole += theirs.is_whole
        except FeedloomError:
            context.silent_regions.add(name)
    gathered.answers.update(
        enumerate(map(result_decoder(method).decode, parts), shards.shard_count)
    )
    if whole < len(region.others):
        context.degrade("trends")
    return gathered
