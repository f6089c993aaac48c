"""Accounts and their ties to a viewer: from the cache, and from `graph` what that lacks."""

from typing import Any

from flows.control.cluster_state import Progress
from flows.graph.accounts import Account
from flows.graph.edges.viewer_edges import Edges, ViewerEdges
from flows.graph.shard import ACCOUNTS_PER_CALL, GraphShard
from flows.query.client import Gathered, ShardClient
from flows.query.row_cache import RowCache, RowCaches
from flows.state.change_feed import ChangedKeys
from flows.state.keys import shard_of

_CACHE_BYTES = 32 << 20
# Roughly what Python spends on an account.
_ACCOUNT_BYTES = 700
_UNKNOWN = Account()


def _size_of(account_id: str, account: Account) -> int:
    """A character may take four bytes."""
    texts = account.handle, account.display_name, account.bio, account.avatar, account.data
    characters = sum(map(len, filter(None, (*texts, *(account.labels or ())))))
    return _ACCOUNT_BYTES + len(account_id) + 4 * characters


def _new_cache() -> RowCache[Account]:
    return RowCache(_CACHE_BYTES, _size_of)


class AccountLoader:
    """Lives for one read. Other reads share the accounts that it gives: copy one to change it."""

    def __init__(
        self, graph: ShardClient, progress: Progress, caches: RowCaches, viewer_id: str | None
    ) -> None:
        self._graph, self._progress, self._viewer_id = graph, progress, viewer_id
        self._cache = caches.of(progress, _new_cache)
        self._edges: ViewerEdges | None = None
        self._sent_edges: ViewerEdges | None = None
        # The viewer's, once anything was loaded.
        self.filters: list[str] = []

    def load_viewer(self) -> ViewerEdges:
        """Unless they are very many, the viewer's ties then need no request."""
        if self._sent_edges is not None:
            return self._sent_edges
        viewer_id = self._viewer_id
        assert viewer_id is not None
        since = self._cache.number(shard := shard_of(viewer_id, self._graph.shard_count))
        answer = self._graph.ask(viewer_id, GraphShard.viewer, viewer_id, since)
        return self._take(viewer_id, shard, *answer)

    def _take(
        self,
        viewer_id: str,
        shard: int,
        account: Account,
        edges: ViewerEdges,
        filters: list[str],
        changed: ChangedKeys,
    ) -> ViewerEdges:
        self._cache.take(shard, changed, {viewer_id: account})
        self.filters, self._sent_edges = filters, edges
        self._edges = edges if edges.is_whole else None
        return edges

    @staticmethod
    def load_viewers(loaders: list["AccountLoader"]) -> None:
        """In one round, for the loaders of one read."""
        graph, cache = loaders[0]._graph, loaders[0]._cache
        ids = {n: each._viewer_id for n, each in enumerate(loaders) if each._viewer_id is not None}
        shards = {n: shard_of(viewer_id, graph.shard_count) for n, viewer_id in ids.items()}
        calls = {n: (viewer_id, cache.number(shards[n])) for n, viewer_id in ids.items()}
        gathered = graph.send(GraphShard.viewer, calls, shards.__getitem__).gathered()
        graph.complete(Gathered({}, {shards[n]: why for n, why in gathered.missing.items()}))
        for number, answer in gathered.answers.items():
            loaders[number]._take(ids[number], shards[number], *answer)

    def load(self, account_ids: list[str]) -> tuple[dict[str, Account], set[str], dict[str, Edges]]:
        """The accounts, those that are followed, and the edges of those ever blocked or muted."""
        graph, cache, viewer_id = self._graph, self._cache, self._viewer_id
        get = cache.getter(self._progress)
        accounts = {other: account for other in account_ids if (account := get(other)) is not None}
        if len(account_ids) - len(accounts) > ACCOUNTS_PER_CALL:
            half = len(account_ids) // 2
            first, last = self.load(account_ids[:half]), self.load(account_ids[half:])
            return first[0] | last[0], first[1] | last[1], first[2] | last[2]
        is_whole = len(accounts) == len(account_ids)
        lacking = {} if is_whole else graph.split(set(account_ids).difference(accounts))
        calls: dict[int, tuple[Any, ...]] = {
            shard: (ids, None, [], cache.number(shard)) for shard, ids in lacking.items()
        }
        if viewer_id is not None and self._edges is None:
            own = shard_of(viewer_id, graph.shard_count)
            calls[own] = (lacking.get(own, []), viewer_id, account_ids, cache.number(own))
        followed, edges = self._edges.ties(account_ids) if self._edges else ([], {})
        if calls:
            graph.complete(gathered := graph.scatter(GraphShard.standing_and_changes, calls))
            for shard, (part, changed) in gathered.answers.items():
                found = {each: part.accounts.get(each, _UNKNOWN) for each in lacking.get(shard, ())}
                cache.take(shard, changed, found)
                accounts |= found
                followed += part.ties[0]
                edges |= part.ties[1]
                self.filters = part.filters or self.filters
        return accounts, set(followed), edges
