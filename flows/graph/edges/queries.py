"""The queries of `graph` about an account's follows, blocks and mutes."""

from collections import Counter
from heapq import nsmallest
from itertools import compress, islice
from typing import Any, Literal

from msgspec import Raw

from connectors.shard_store import ShardStore
from flows.graph.edges import hidden_reposts, list_blocks
from flows.graph.edges.list_blocks import OwnedList
from flows.graph.edges.table import FOLLOW, HIDING, SLOTS, edge_prefix
from flows.graph.edges.viewer_edges import STAMPS, Edges, Ties, ViewerEdges, ties_in, unpack_edges
from flows.shard import query
from flows.state.edges import NEVER, is_present
from flows.state.keys import id_hash
from flows.state.lru_cache import BoundedCache
from flows.state.packs import Packs
from schemas.limits import MAX_BLOCKED_LISTS

_MAX_SENT_EDGE_BYTES = 96 * 1_024
# Less, as a block or mute takes several times its stored size once it is decoded.
_MAX_SENT_PACK_BYTES = 16 * 1_024
_SAMPLED_EDGES = 2_000
_SCANNED_EDGES = 5_000


class EdgeQueries:
    store: ShardStore
    counters: Counter[str]
    packs: Packs
    _viewer_edges: BoundedCache[str, ViewerEdges]

    @query
    def edges(self, account_id: str, other: str) -> Edges:
        stored = self.store.get(edge_prefix(account_id) + other.encode())
        return Edges(*STAMPS.unpack(stored)) if stored else Edges()

    @query
    def edges_with(self, account_id: str, others: list[str]) -> list[Edges]:
        prefix = edge_prefix(account_id)
        rows = self.store.get_many([prefix + other.encode() for other in others])
        return [Edges(*STAMPS.unpack(row)) if row else Edges() for row in rows]

    @query
    def edges_after(
        self, account_id: str, kind: Literal["follow", "block", "mute"], after: str, limit: int
    ) -> tuple[list[tuple[str, int]], str | None]:
        """The next of that kind by id, each with its stamp, and where to go on from."""
        start, slot, found = len(prefix := edge_prefix(account_id)), SLOTS[kind], []
        rows = self.store.scan(prefix, after.encode() + b"\x00")
        for scanned, (key, stored) in enumerate(rows, 1):
            if is_present(stamp := STAMPS.unpack(stored)[slot]):
                found.append((key[start:].decode(), stamp))
            if len(found) == limit or scanned == _SCANNED_EDGES:
                return found, key[start:].decode()
        return found, None

    @query
    def follow_stamps(self, follows: list[tuple[str, str]]) -> list[int]:
        keys = [edge_prefix(follower) + followed.encode() for follower, followed in follows]
        return [STAMPS.unpack(row)[FOLLOW] if row else NEVER for row in self.store.get_many(keys)]

    @query
    def following(self, account_id: str) -> list[str]:
        prefix = edge_prefix(account_id)
        return [other.decode() for other in ties_in(self.store.scan_all(prefix), len(prefix))[0]]

    @query
    def following_of(self, account_ids: list[str]) -> dict[str, set[str]]:
        """Less the accounts that follow thousands."""
        packs = zip(account_ids, map(self._edges_of, account_ids), strict=True)
        return {
            account_id: edges.followed()
            for account_id, edges in packs
            if edges.is_whole and len(edges.hashes) <= 8 * _SAMPLED_EDGES
        }

    @query
    def following_after(
        self, account_id: str, after: str, limit: int
    ) -> tuple[list[str], str | None]:
        """Those among the next edges, by id, and where to go on from."""
        start = len(prefix := edge_prefix(account_id))
        rows = list(islice(self.store.scan(prefix, after.encode() + b"\x00"), limit))
        followed = [other.decode() for other in ties_in(rows, start)[0]]
        return followed, rows[-1][0][start:].decode() if len(rows) == limit else None

    @query
    def some_following(self, account_id: str, count: int) -> list[str]:
        """The same ones each time, but others for another account."""
        followed, _ = self.following_after(account_id, "", _SAMPLED_EDGES)
        return nsmallest(count, followed, key=lambda other: id_hash(account_id + other))

    @query
    def following_hashes(self, account_id: str) -> tuple[bytes, bytes]:
        """Eight bytes for each followed account, rising; and for those whose reposts it hides."""
        return (edges := self._edges_of(account_id)).hashes, edges.without_reposts

    @query
    def follow_without_reposts(self, account_id: str, other: str) -> int:
        """The follow's stamp, if it has `reposts: false`."""
        is_hidden = self.store.get(hidden_reposts.key_of(account_id, other)) is not None
        return self.edges(account_id, other).follow if is_hidden else NEVER

    @query
    def without_reposts(self, account_id: str, others: list[str]) -> set[str]:
        """Those whose follow has `reposts: false`."""
        rows = self.store.get_many([hidden_reposts.key_of(account_id, other) for other in others])
        return set(compress(others, rows))

    @query
    def blocked_lists(self, account_ids: list[str]) -> dict[str, list[OwnedList]]:
        """One more than the bound, if an account is past it."""
        return {
            each: [
                owned for owned, _ in self.list_blocks_after(each, ("", ""), MAX_BLOCKED_LISTS + 1)
            ]
            for each in account_ids
        }

    @query
    def list_blocks_after(
        self, account_id: str, after: OwnedList, limit: int
    ) -> list[tuple[OwnedList, int]]:
        return list_blocks.blocked_lists(self.store, account_id, after, limit)

    @query
    def list_block_stamps(self, account_id: str, lists: list[OwnedList]) -> list[int]:
        return list_blocks.list_block_stamps(self.store, account_id, lists)

    def _edges_of(self, account_id: str, pack: bytes | None = None) -> ViewerEdges:
        if (cached := self._viewer_edges.get(account_id)) is None:
            cached = unpack_edges(pack or self.packs.get(edge_prefix(account_id)))
            if self.counters[HIDING]:
                cached.without_reposts = hidden_reposts.hidden_hashes(self.store, account_id)
            self._viewer_edges.put(account_id, cached, cached.size_bytes)
        return cached

    def _edges_to_send(self, account_id: str) -> Any:
        """Most packs go as they are stored, and RocksDB's cache is enough for those."""
        pack = None
        if not self.counters[HIDING] and self._viewer_edges.get(account_id) is None:
            pack = self.packs.stored(edge_prefix(account_id))
            if pack is not None and len(pack) <= _MAX_SENT_PACK_BYTES:
                return Raw(pack)
        if (edges := self._edges_of(account_id, pack)).size_bytes > _MAX_SENT_EDGE_BYTES:
            return ViewerEdges(edges.hashes, without_reposts=edges.without_reposts)
        return edges

    def _ties(self, viewer: str, others: list[str]) -> Ties:
        if (cached := self._viewer_edges.get(viewer)) is not None and cached.is_whole:
            return cached.ties(others)
        prefix = edge_prefix(viewer)
        keys = [prefix + other.encode() for other in others]
        rows = zip(keys, self.store.get_many(keys), strict=True)
        followed, barred = ties_in([(key, stored) for key, stored in rows if stored], len(prefix))
        return [other.decode() for other in followed], barred
