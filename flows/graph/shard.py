"""A shard of `graph`. Each of its parts has its own keys and queries.

Here is what spans them: applying a batch, and all that a read needs to know of a viewer.
"""

from typing import Any

from msgspec import Raw, Struct

from connectors.shard_store import MIB, Writes
from flows.graph.accounts import Account
from flows.graph.accounts.handles import apply_handles
from flows.graph.accounts.queries import AccountQueries
from flows.graph.accounts.table import AccountTable
from flows.graph.edges import list_blocks
from flows.graph.edges.queries import EdgeQueries
from flows.graph.edges.table import EdgeTable, edge_prefix
from flows.graph.edges.viewer_edges import Ties, ViewerEdges, pack_edges
from flows.graph.feeds import FeedQueries, FeedTable
from flows.graph.filters import FilterQueries, FilterTable
from flows.graph.lists import ListQueries, ListTable
from flows.shard import ProjectionSettings, Shard, query
from flows.state.change_feed import ChangedKeys
from flows.state.lru_cache import BoundedCache
from flows.state.packs import Packs
from schemas.events import (
    AccountUpdated,
    Event,
    FeedEvent,
    FilterChange,
    ListBlock,
    ListEvent,
    Relationship,
)

_EDGE_CACHE_BYTES = 32 * MIB
# The largest accounts take 100 kB each, and a reply has a bound.
ACCOUNTS_PER_CALL = 2_000


class AccountRelation(Struct, array_like=True):
    """Only what differs from the defaults."""

    accounts: dict[str, Account]
    ties: Ties
    # The viewer's.
    filters: list[str] = []


class GraphShard(
    AccountQueries, EdgeQueries, FilterQueries, ListQueries, FeedQueries, Shard[ProjectionSettings]
):
    locks_late = True

    def load(self) -> None:
        self.accounts = AccountTable(self.store, self.holds, self.transaction)
        self._edges = EdgeTable(self.store, self.holds)
        self._viewer_edges = BoundedCache(_EDGE_CACHE_BYTES)
        self.packs = Packs(self.store, pack_edges)
        self._filters = FilterTable(self.store)
        self._lists = ListTable(self.store)
        self._feeds = FeedTable(self.store)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        edges = [event for event in events if isinstance(event, Relationship)]
        self._edges.apply(edges, self.counters, writes)
        viewers = {edge.actor_id for edge in edges}
        viewers.update(edge.target_id for edge in edges if edge.type.startswith("block."))
        self._outdate_packs(viewers, writes)
        updates = [event for event in events if isinstance(event, AccountUpdated)]
        blocks = [event for event in events if isinstance(event, ListBlock)]
        gains = list_blocks.apply_list_blocks(self.store, blocks, writes)
        self.accounts.apply(updates, gains, writes)
        apply_handles(self.store, updates, self.holds, writes)
        self._lists.apply([event for event in events if isinstance(event, ListEvent)], writes)
        self._feeds.apply([event for event in events if isinstance(event, FeedEvent)], writes)
        filters = [event for event in events if isinstance(event, FilterChange)]
        self._filters.apply(filters, writes)
        self.lock_queries()
        self._filters.forget(change.actor_id for change in filters)
        self.accounts.encoded.forget(updated := [*gains, *(each.account_id for each in updates)])
        self.change_feed.add(updated)
        for viewer in viewers:
            self._viewer_edges.discard(viewer)

    def _outdate_packs(self, viewers: set[str], writes: Writes) -> None:
        self.packs.outdate(map(edge_prefix, filter(self.holds, viewers)), writes)

    def maintain(self) -> None:
        for index in self.accounts.indexes:
            index.build_some()
        if self.has_backlog:
            self.upkeep_steps += 1
            with self.transaction(locks_late=True) as writes:
                self.packs.repack_some(writes)

    @property
    def has_backlog(self) -> bool:
        return self.packs.has_backlog

    @query
    def standing(
        self, account_ids: list[str], viewer: str | None, others: list[str]
    ) -> AccountRelation:
        """Accounts that this shard holds and, if it holds the viewer, their ties to the others."""
        encoded = zip(account_ids, self.accounts.encoded.get_many(account_ids), strict=True)
        ties = ([], {}) if viewer is None else self._ties(viewer, others)
        filters = [] if viewer is None else self._filters.applied(viewer)
        return AccountRelation(
            {account_id: row for account_id, row in encoded if row}, ties, filters
        )

    @query
    def standing_and_changes(
        self, account_ids: list[str], viewer: str | None, others: list[str], since: int
    ) -> tuple[AccountRelation, ChangedKeys]:
        """`since` is a number of the change feed."""
        return self.standing(account_ids, viewer, others), self.change_feed.since(since)

    @query
    def viewer(
        self, account_id: str, since: int
    ) -> tuple[Account, ViewerEdges, list[str], ChangedKeys]:
        """A home's reader, with their edges and filters. Of very many edges, only the hashes."""
        stored = self.store.get(b"A" + account_id.encode())
        account: Any = Raw(stored) if stored else Account()
        filters = self._filters.applied(account_id)
        return account, self._edges_to_send(account_id), filters, self.change_feed.since(since)
