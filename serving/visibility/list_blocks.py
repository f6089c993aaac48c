"""Blocks of whole lists. Who is in one is settled at read time, so a new member is one write."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from flows.graph.accounts import Account
from flows.graph.edges.list_blocks import OwnedList
from flows.graph.shard import GraphShard
from flows.query.client import ShardClient
from flows.state.edges import NEVER, is_present
from flows.state.keys import shard_of
from schemas.limits import MAX_BLOCKED_LISTS
from serving.visibility.overlay import PendingSuppressions

# So that a reply with all their lists has a bound.
_ACCOUNTS_PER_CALL = 500


class ListBarred(NamedTuple):
    # Those whom the viewer blocks, and those who block the viewer.
    blocked: set[str]
    blocking: set[str]


class ListBlocks:
    """One viewer's, for one read. It asks nothing unless one of the accounts blocks some list.

    An account that blocks more than `MAX_BLOCKED_LISTS` blocks everyone: none is passed over.
    """

    def __init__(
        self, graph: ShardClient, pending: PendingSuppressions | None, viewer_id: str
    ) -> None:
        self._graph, self._pending, self._viewer_id = graph, pending, viewer_id
        self._lists: dict[str, list[OwnedList]] = {}

    def between(self, viewer: Account, accounts: dict[str, Account]) -> ListBarred:
        viewer_id, barred = self._viewer_id, ListBarred(set(), set())
        account_ids = list(accounts.keys() - {viewer_id})
        for start in range(0, len(account_ids), _ACCOUNTS_PER_CALL):
            others = account_ids[start : start + _ACCOUNTS_PER_CALL]
            blockers = [other for other in others if accounts[other].list_blocks]
            self._load([*blockers, viewer_id] if viewer.list_blocks else blockers)
            own = self._lists.get(viewer_id, [])
            theirs = {owned for other in blockers for owned in self._lists[other]}
            members = self._members((own, others), (theirs, [viewer_id]))
            if len(own) > MAX_BLOCKED_LISTS:
                barred.blocked.update(others)
            barred.blocked.update(*(members[owned] - {viewer_id} for owned in own))
            barred.blocking.update(
                other
                for other in blockers
                if len(lists := self._lists[other]) > MAX_BLOCKED_LISTS
                or any(viewer_id in members[owned] for owned in lists)
            )
        return barred

    def _load(self, account_ids: list[str]) -> None:
        if unread := [account_id for account_id in account_ids if account_id not in self._lists]:
            for account_id, lists in self._graph.look_up(GraphShard.blocked_lists, unread).items():
                added = self._pending.blocked_lists(account_id) if self._pending else []
                self._lists[account_id] = list({*lists, *added})

    def _members(
        self, *asked: tuple[Collection[OwnedList], Collection[str]]
    ) -> defaultdict[OwnedList, set[str]]:
        """Each of `asked` is some lists, and the accounts to look for in them."""
        held: defaultdict[int, list[tuple[list[OwnedList], list[str]]]] = defaultdict(list)
        for lists, account_ids in asked:
            by_shard: defaultdict[int, list[OwnedList]] = defaultdict(list)
            for owned in lists:
                by_shard[shard_of(owned[1], self._graph.shard_count)].append(owned)
            for shard, part in by_shard.items():
                held[shard].append((part, list(account_ids)))
        members: defaultdict[OwnedList, set[str]] = defaultdict(set)
        calls = {shard: (parts,) for shard, parts in held.items()}
        self._graph.complete(gathered := self._graph.scatter(GraphShard.memberships, calls))
        for shard, answer in gathered.answers.items():
            wanted = ((owned, ids) for lists, ids in held[shard] for owned in lists)
            for (owned, account_ids), (deletion, stamps) in zip(wanted, answer, strict=True):
                if self._pending:
                    for member, stamp in self._pending.members(owned, account_ids):
                        stamps[member] = max(stamp, stamps.get(member, NEVER))
                members[owned].update(
                    member for member, stamp in stamps.items() if is_present(max(stamp, deletion))
                )
        return members
