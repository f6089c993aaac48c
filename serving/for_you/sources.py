"""Where For You's candidates come from."""

from flows.counters.shard import CountersShard
from flows.graph.shard import GraphShard
from flows.places import Place
from serving.errors import Unavailable
from serving.for_you.request import IN_NETWORK, ForYou
from serving.pages import Candidates
from serving.pipelines.pipeline import Source
from serving.trends import trending_post_ids

_ASKED_FOLLOWS = 100
_EACH_FOLLOW = 4
_ENGAGED = 60


def _in_network(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    found = request.places(after, request.window)
    request.has_older = found.resume_after is not None and not found.is_cut_short
    return found


def _engaged(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    context, reader_id = request.context, request.reader_id
    graph, counters = context.shards("graph"), context.shards("counters")
    asked = graph.ask(reader_id, GraphShard.some_following, reader_id, _ASKED_FOLLOWS)
    context.viewer.meet(asked)
    actors = list(filter(context.viewer.is_source, asked))
    parts = counters.complete(
        counters.ask_each(CountersShard.engaged, actors, request.at, _EACH_FOLLOW)
    )
    newest: dict[str, int] = {}
    for it in (each for part in parts for each in part):
        request.engagers[it.post_id].add(it.actor_id)
        newest[it.post_id] = max(it.at, newest.get(it.post_id, it.at))
    best = sorted(newest, key=lambda it: (-len(request.engagers[it]), -newest[it], it))[:_ENGAGED]
    return Candidates([Place(-newest[it], it) for it in best], None)


def _trending(request: ForYou, after: Place, limit: int) -> Candidates[Place]:
    context = request.context
    if context.routing.snapshot.plan("trends") is None:  # A deployment may do without it.
        return Candidates([], None)
    if not context.routing.of("trends").is_alive:
        raise Unavailable("trends is not running")
    post_ids = context.trending.get(lambda: trending_post_ids(context))
    request.trending.update(post_ids)
    return Candidates([Place(-request.at, it) for it in post_ids], None)


SOURCES = (
    Source(IN_NETWORK, _in_network),
    Source("engaged", _engaged, deadline_seconds=0.5, on_failure="chronological"),
    Source("trending", _trending, deadline_seconds=2, on_failure="chronological"),
)
