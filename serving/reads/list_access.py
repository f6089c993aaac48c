"""Lists' members for those who may read them, and whether `graph` knows whose each list is."""

from functools import partial

from connectors.greenlets import in_thread
from flows.graph.lists import ListRecord
from flows.graph.shard import GraphShard
from serving.context import Freshness, ReadContext
from serving.errors import Behind, Unavailable


def knows_owners(context: ReadContext) -> bool:
    """See `flows.graph.version_2`."""
    return all(report.version > 2 for report in context.routing.of("graph").reports)


def require_owners(context: ReadContext) -> None:
    if not knows_owners(context):
        plan = context.routing.cluster.plan("graph")
        if plan is not None and plan.live.version > 2:  # The previous generation is standing in.
            raise Behind("the generation of graph that knows lists' owners did not catch up")
        # With history gone from the log, no rebuild will come, so what is known is served.
        if not in_thread(context.backend.log.earliest):
            raise Unavailable(
                "graph must be rebuilt to learn who owns each list: if `feedloom status` shows no"
                " rebuild, run `feedloom rebuild graph`"
            )


def freshness_of_lists(context: ReadContext) -> Freshness:
    freshness = context.freshness()
    if not knows_owners(context):
        freshness.partial = sorted({*freshness.partial, "graph"})
    return freshness


def is_shared(context: ReadContext, owner_id: str, record: ListRecord) -> bool:
    """Whether a viewer who is not its owner may read the list."""
    context.viewer.load_accounts([owner_id])
    return record.is_public and not context.viewer.accounts[owner_id].is_barred


def members_of(
    context: ReadContext, list_id: str, owner_id: str, after: str, limit: int, *, sees_private: bool
) -> list[tuple[str, int]]:
    """The next by id, each with its stamp. None of a list that the viewer may not read."""
    require_owners(context)
    with_pending = partial(context.viewer.with_pending_list_changes, list_id, owner_id)
    arguments = list_id, owner_id, after, limit, with_pending(ListRecord()).deletion_stamp
    record, members = context.shards("graph").ask(list_id, GraphShard.owned_members, *arguments)
    return members if sees_private or is_shared(context, owner_id, with_pending(record)) else []
