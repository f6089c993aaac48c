"""A shard of `graph` and its queries.

A account                 its fields
T handle, account         when the account last took this handle
H handle, -at, account    the same, newest first

`filters`, `lists`, `feeds`, `lookalikes`, `names`, `edges` and the packs of edges have keys of
their own.
"""

from collections import Counter
from collections.abc import Iterator
from heapq import nsmallest
from itertools import compress, islice
from typing import Any, Literal

from msgspec import Raw, Struct, msgpack
from msgspec.structs import replace

from connectors.shard_store import MIB, Writes
from flows.graph.account_index import AccountIndex
from flows.graph.accounts import Account, fold_handle
from flows.graph.edges import hidden_reposts, list_blocks
from flows.graph.edges.list_blocks import OwnedList
from flows.graph.edges.table import FOLLOW, HIDING, SLOTS, EdgeTable, edge_prefix
from flows.graph.feeds import FeedRecord, FeedTable
from flows.graph.filters import FilterTable
from flows.graph.lists import ListRecord, ListTable
from flows.graph.lookalikes import LOOKALIKES, holders_of
from flows.graph.names import NAMES, accounts_starting, matches
from flows.graph.viewer_edges import (
    STAMPS,
    Edges,
    Ties,
    ViewerEdges,
    pack_edges,
    ties_in,
    unpack_edges,
)
from flows.shard import ProjectionSettings, Shard, query
from flows.state.change_feed import ChangedKeys
from flows.state.edges import NEVER, is_present
from flows.state.keys import id_hash, id_part, read_signed, signed_part
from flows.state.lru_cache import BoundedCache
from flows.state.packs import Packs
from flows.state.query_cache import ReadThrough
from flows.state.rows import rows_by_id
from schemas.events import (
    AccountUpdated,
    Event,
    FeedEvent,
    FilterChange,
    ListBlock,
    ListEvent,
    Relationship,
)
from schemas.limits import MAX_BLOCKED_LISTS

_EDGE_CACHE_BYTES = 32 * MIB
_ACCOUNT_CACHE_BYTES = 32 * MIB
_MAX_SENT_EDGE_BYTES = 96 * 1_024
# Less, as a block or mute takes several times its stored size once it is decoded.
_MAX_SENT_PACK_BYTES = 16 * 1_024
# The largest accounts take 100 kB each, and a reply has a bound.
ACCOUNTS_PER_CALL = 2_000
HOLDERS_PER_PAGE = 100
_SAMPLED_EDGES = 2_000
_SCANNED_EDGES = 5_000
_decode_account = msgpack.Decoder(Account).decode


class AccountRelation(Struct, array_like=True):
    """Only what differs from the defaults."""

    accounts: dict[str, Account]
    ties: Ties
    # The viewer's.
    filters: list[str] = []


class Holder(Struct, array_like=True, gc=False):
    taken_at: int
    account_id: str


class GraphShard(Shard[ProjectionSettings]):
    locks_late = True

    def load(self) -> None:
        self._viewer_edges: BoundedCache[str, ViewerEdges] = BoundedCache(_EDGE_CACHE_BYTES)
        self._encoded_accounts = ReadThrough(_ACCOUNT_CACHE_BYTES, self._load_encoded)
        self._edges = EdgeTable(self.store, self.holds)
        self._filters = FilterTable(self.store)
        self._lists = ListTable(self.store)
        self._feeds = FeedTable(self.store)
        self._lookalikes = AccountIndex(LOOKALIKES, self.store, self.transaction)
        self._names = AccountIndex(NAMES, self.store, self.transaction)
        self.indexes = self._lookalikes, self._names
        self.packs = Packs(self.store, pack_edges)

    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        edges = [event for event in events if isinstance(event, Relationship)]
        self._edges.apply(edges, self.counters, writes)
        viewers = {edge.actor_id for edge in edges}
        viewers.update(edge.target_id for edge in edges if edge.type.startswith("block."))
        self._outdate_packs(viewers, writes)
        updates = [event for event in events if isinstance(event, AccountUpdated)]
        blocks = [event for event in events if isinstance(event, ListBlock)]
        gains = list_blocks.apply_list_blocks(self.store, blocks, writes)
        self._apply_accounts(updates, gains, writes)
        self._lists.apply([event for event in events if isinstance(event, ListEvent)], writes)
        self._feeds.apply([event for event in events if isinstance(event, FeedEvent)], writes)
        filters = [event for event in events if isinstance(event, FilterChange)]
        self._filters.apply(filters, writes)
        self.lock_queries()
        self._filters.forget(change.actor_id for change in filters)
        self._encoded_accounts.forget(updated := [*gains, *(each.account_id for each in updates)])
        self.change_feed.add(updated)
        for viewer in viewers:
            self._viewer_edges.discard(viewer)

    def _outdate_packs(self, viewers: set[str], writes: Writes) -> None:
        self.packs.outdate(map(edge_prefix, filter(self.holds, viewers)), writes)

    def maintain(self) -> None:
        for index in self.indexes:
            index.build_some()
        if self.has_backlog:
            self.upkeep_steps += 1
            with self.transaction(locks_late=True) as writes:
                self.packs.repack_some(writes)

    @property
    def has_backlog(self) -> bool:
        return self.packs.has_backlog

    def _apply_accounts(
        self, events: list[AccountUpdated], list_block_gains: Counter[str], writes: Writes
    ) -> None:
        account_ids = [*list_block_gains, *(event.account_id for event in events)]
        accounts = rows_by_id(self.store, b"A", account_ids, _decode_account)
        for account_id, gain in list_block_gains.items():
            account = accounts.setdefault(account_id, Account())
            account.list_blocks += gain
            writes.put(b"A" + account_id.encode(), msgpack.encode(account))
        taken: dict[tuple[bytes, bytes], int] = {}
        for event in events:
            encoded_id = event.account_id.encode()
            if self.holds(event.account_id):
                account = accounts.setdefault(event.account_id, Account())
                old = replace(account)
                account.take(event)
                for index in self.indexes:
                    index.update(encoded_id, old, account, writes)
                writes.put(b"A" + encoded_id, msgpack.encode(account))
            if event.handle is not None and self.holds(handle := fold_handle(event.handle)):
                taker = id_part(handle), encoded_id
                taken[taker] = max(event.at, taken.get(taker, event.at))

        keys = [b"T" + handle_part + encoded_id for handle_part, encoded_id in taken]
        rows = zip(keys, self.store.get_many(keys), taken.items(), strict=True)
        for key, before, ((handle_part, encoded_id), at) in rows:
            age = signed_part(-at)
            if before is None or age < before:
                if before is not None:
                    writes.delete(b"H" + handle_part + before + encoded_id)
                writes.put(key, age)
                writes.put(b"H" + handle_part + age + encoded_id, b"")

    def _load_encoded(self, account_ids: list[str]) -> Iterator[tuple[Any, int]]:
        """Each `Account` as stored, which is how the wire has it. Empty if there is none."""
        keys = [b"A" + each.encode() for each in account_ids]
        for key, stored in zip(keys, self.store.get_many(keys), strict=True):
            yield Raw(stored) if stored else b"", len(key) + len(stored or b"")

    @query
    def standing(
        self, account_ids: list[str], viewer: str | None, others: list[str]
    ) -> AccountRelation:
        """Accounts that this shard holds and, if it holds the viewer, their ties to the others."""
        encoded = zip(account_ids, self._encoded_accounts.get_many(account_ids), strict=True)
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
    def filters_after(self, account_id: str, after: str, limit: int) -> list[tuple[str, int]]:
        return self._filters.after(account_id, after, limit)

    @query
    def filter_stamps(self, account_id: str, phrases: list[str]) -> list[int]:
        return self._filters.stamps(account_id, phrases)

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
    def members(self, list_id: str, limit: int) -> list[str]:
        """The first by id, of every owner's list with that id."""
        return list(islice(self._lists.members_of_any_owner(list_id), limit))

    @query
    def owned_members(
        self, list_id: str, owner_id: str, after: str, limit: int, since: int
    ) -> tuple[ListRecord, list[tuple[str, int]]]:
        """The list, and the next members by id of those whose stamp is above `since`."""
        members = self._lists.members(list_id, owner_id, after, since)
        return self.list_record(list_id, owner_id), list(islice(members, limit))

    @query
    def list_record(self, list_id: str, owner_id: str) -> ListRecord:
        return self._lists.record(list_id, owner_id)

    @query
    def lists_of(self, owner_id: str, after: str, limit: int) -> list[tuple[str, ListRecord]]:
        """The next by id, of those on this shard."""
        return list(islice(self._lists.owned_by(owner_id, after), limit))

    @query
    def member_stamp(self, list_id: str, owner_id: str, member_id: str) -> int:
        return self._lists.member_stamps(list_id, owner_id, [member_id]).get(member_id, NEVER)

    @query
    def memberships(
        self, asked: list[tuple[list[OwnedList], list[str]]]
    ) -> list[tuple[int, dict[str, int]]]:
        """For each list in turn: its deletion's stamp, and those that the accounts have in it."""
        return [
            self._memberships(owned, account_ids) for lists, account_ids in asked for owned in lists
        ]

    def _memberships(self, owned: OwnedList, account_ids: list[str]) -> tuple[int, dict[str, int]]:
        owner_id, list_id = owned
        deletion = self._lists.record(list_id, owner_id).deletion_stamp
        return deletion, self._lists.member_stamps(list_id, owner_id, account_ids)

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

    @query
    def feeds(self, feed_ids: list[str]) -> dict[str, FeedRecord]:
        return self._feeds.records(feed_ids)

    @query
    def feed_ids(self, scopes: list[tuple[str | None, bool]], after: str, limit: int) -> list[str]:
        """The next in each scope: an owner or None for any, and whether only the public ones."""
        return [each for scope in scopes for each in islice(self._feeds.ids(*scope, after), limit)]

    @query
    def skeleton_holders(self, skeletons: list[str]) -> list[str] | None:
        """This shard's accounts whose handles have one of them. None until all are indexed."""
        if not self._lookalikes.is_built:
            return None
        return [holder for skeleton in skeletons for holder in holders_of(self.store, skeleton)]

    @query
    def find_accounts(self, starts: list[str], limit: int) -> tuple[list[str], bool] | None:
        """Some accounts that match, and whether those are all. None until all are indexed."""
        if not self._names.is_built:
            return None
        found = [accounts_starting(self.store, start, limit + 1) for start in starts]
        if is_whole := len(fewest := min(found, key=len)) <= limit:
            found = [fewest]
        first = (account_id for each in found for account_id in each[: limit // len(found)])
        return self.matching_accounts(list(set(first)), starts), is_whole

    @query
    def matching_accounts(self, account_ids: list[str], starts: list[str]) -> list[str]:
        """Those that have, for each of `starts`, a word that starts so."""
        accounts = rows_by_id(self.store, b"A", account_ids, _decode_account)
        return [account_id for account_id, found in accounts.items() if matches(found, starts)]

    @query
    def following_hashes(self, account_id: str) -> tuple[bytes, bytes]:
        """Eight bytes for each followed account, rising; and for those whose reposts it hides."""
        return (edges := self._edges_of(account_id)).hashes, edges.without_reposts

    def _edges_of(self, account_id: str, pack: bytes | None = None) -> ViewerEdges:
        if (cached := self._viewer_edges.get(account_id)) is None:
            cached = unpack_edges(pack or self.packs.get(edge_prefix(account_id)))
            if self.counters[HIDING]:
                cached.without_reposts = hidden_reposts.hidden_hashes(self.store, account_id)
            self._viewer_edges.put(account_id, cached, cached.size_bytes)
        return cached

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
    def handle_holders(
        self, folded_handles: list[str], after: dict[str, Holder]
    ) -> dict[str, list[Holder]]:
        """A page of those that have had each handle, newest first. Their shards know who has it."""
        holders = {}
        for handle in folded_handles:
            prefix, start = b"H" + id_part(handle), b""
            if last := after.get(handle):
                start = signed_part(-last.taken_at) + last.account_id.encode() + b"\x00"
            page = islice(self.store.scan(prefix, start), HOLDERS_PER_PAGE)
            ends = (key[len(prefix) :] for key, _ in page)
            holders[handle] = [Holder(-read_signed(end[:8]), end[8:].decode()) for end in ends]
        return holders
