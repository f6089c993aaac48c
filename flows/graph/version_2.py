"""Version 2 of `graph` stored lists without their owners, which only the log can tell.

L list, member    the membership's edge, whoever made it

It serves until a rebuild replaces it, and knows the owners of what it applies meanwhile.
"""

from itertools import islice
from typing import Any

from connectors.shard_store import Writes
from flows.graph.edges.list_blocks import OwnedList
from flows.graph.shard import GraphShard
from flows.shard import query
from flows.state.edges import merge_edges, present_edges
from flows.state.keys import id_part
from schemas.events import Event, ListChange


class GraphShardV2(GraphShard):
    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        super().apply(events, analyses, writes)
        changes = [event for event in events if isinstance(event, ListChange)]
        keys = [b"L" + id_part(change.list_id) + change.target_id.encode() for change in changes]
        merge_edges(self.store, keys, changes, writes)

    def _outdate_packs(self, viewers: set[str], writes: Writes) -> None:
        """It makes none, as 0.1.0 may open it again, and would not keep them current."""

    def _memberships(self, owned: OwnedList, account_ids: list[str]) -> tuple[int, dict[str, int]]:
        """A block of a list errs on hiding: it takes in the members whose owner is not known."""
        deletion, stamps = super()._memberships(owned, account_ids)
        rows = self.store.get_many(
            [b"L" + id_part(owned[1]) + each.encode() for each in account_ids]
        )
        found = zip(account_ids, rows, strict=True)
        return deletion, {member: int.from_bytes(row) for member, row in found if row} | stamps

    @query
    def members(self, list_id: str, limit: int) -> list[str]:
        edges = present_edges(self.store, b"L" + id_part(list_id))
        unowned = [member for member, _ in islice(edges, limit)]
        return sorted({*unowned, *super().members(list_id, limit)})[:limit]
