"""Accounts and their handles, as a command finds them."""

from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from connectors.canonical.subjects import (
    ACCOUNT_KINDS,
    CORE_ACCOUNT_KINDS,
    UPDATE_KINDS,
)
from feedloom.writes.group_reads import Unread
from feedloom.writes.state.sources import Sources, unchecked
from flows.graph.accounts import Account, fold_handle
from flows.graph.accounts.skeletons import skeletons
from flows.graph.shard import GraphShard
from schemas.events import (
    AccountUpdated,
    Event,
    actor_of,
)
from serving.access.callers import Caller
from serving.canonical_reader import skeleton_subject
from serving.context import ReadContext
from serving.errors import Forbidden
from serving.reads.handles import accounts_by_handle


class AccountState:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._accounts: dict[str, Account] = {}
        self._seen_accounts: dict[str, Account] = {}

    def get(self, account_id: str) -> Account:
        """Only its handle, status and protection are sure to be current. See `whole`."""
        if account_id not in self._accounts:
            self._sources.facts.want(*((kind, account_id) for kind in CORE_ACCOUNT_KINDS))
            unapplied = self._sources.unapplied("graph", ("account", account_id))
            if "graph" in self._sources.gaps:
                projected: Account | None = self._as_readers_see(account_id)
            else:
                query = GraphShard.standing, (account_id,), None, ()
                found = self._sources.query("graph", account_id, *query, otherwise=None)
                projected = found.accounts.get(account_id) if found else None
            merged = self._merge(account_id, projected, CORE_ACCOUNT_KINDS, unapplied)
            self._accounts[account_id] = merged
        return self._accounts[account_id]

    def whole(self, account_id: str) -> Account:
        self._sources.facts.want(*((kind, account_id) for kind in ACCOUNT_KINDS))
        core, unapplied = (
            self.get(account_id),
            self._sources.unapplied("graph", ("account", account_id)),
        )
        return self._merge(account_id, core, ACCOUNT_KINDS, unapplied)

    def _merge(
        self, account_id: str, known: Account | None, kinds: tuple[str, ...], unapplied: list[Event]
    ) -> Account:
        stored = self._sources.stored(kinds, account_id)
        if unapplied:
            names = [name for name, kind in UPDATE_KINDS.items() if kind in kinds]
            commanded = _updated(None, stored, names)
            self._sources.has_raw_changes |= _updated(commanded, unapplied, names) != commanded
        return _updated(known, stored + unapplied)

    def _as_readers_see(self, account_id: str) -> Account:
        """With what the safety channel has, and without reading the log."""
        if account_id not in self._seen_accounts:
            stored = self._sources.stored(CORE_ACCOUNT_KINDS, account_id)
            seen = self._sources.ask(
                None, lambda _: self._sources.reads.account_as_readers_see(account_id), None
            )
            self._seen_accounts[account_id] = _updated(seen, stored)
        return self._seen_accounts[account_id]

    def require_active(self, account_id: str, caller: Caller) -> None:
        """A service vouches for its accounts while `graph` is down. An end user cannot."""
        account = self._accounts.get(account_id) or self._as_readers_see(account_id)
        if account.status != "active" and (status := self.get(account_id).status) != "active":
            raise Forbidden(f"the acting account is {status}")
        if caller.subject is not None:
            self._sources.require_answers()

    def blocks_lists(self, account_id: str) -> bool:
        """Or may do, by an event that is not yet applied."""
        account = self._seen_accounts.get(account_id) or self.get(account_id)
        return bool(
            account.list_blocks or self._sources.unapplied("graph", ("list_block", account_id))
        )

    def get_many(self, account_ids: Collection[str]) -> dict[str, Account]:
        for account_id in account_ids:
            with suppress(Unread):  # So that they are read together.
                self.get(account_id)
        return {account_id: self.get(account_id) for account_id in account_ids}

    def holder_of(self, handle: str) -> str | None:
        return self.holders_of([handle]).get(handle)

    def holders_of(self, handles: Collection[str]) -> dict[str, str]:
        """Of several accounts that have a handle, the last to take it."""
        subjects = {handle: ("holder", fold_handle(handle)) for handle in handles}
        self._sources.facts.fetch(*subjects.values())
        applied = self._sources.ask(
            None, lambda read: accounts_by_handle(read, handles), dict[str, str]()
        )
        claimants = {
            handle: {
                *filter(None, [self._sources.facts.value(subject, str), applied.get(handle)]),
                *map(actor_of, self._sources.unapplied("graph", subject)),
            }
            for handle, subject in subjects.items()
        }
        accounts, holders = self.get_many(set().union(*claimants.values())), {}
        for handle, (_, folded) in subjects.items():
            claims = [
                (account.handle_at, claimant)
                for claimant in claimants[handle]
                if fold_handle((account := accounts[claimant]).handle or "") == folded
            ]
            if claims:
                holders[handle] = max(claims)[1]
        return holders

    def lookalikes(self, wanted: set[str]) -> set[str]:
        """The accounts whose handles have one of these skeletons."""

        def applied(context: ReadContext) -> list[list[str] | None]:
            graph = context.shards("graph")
            return graph.complete(graph.ask_all(GraphShard.skeleton_holders, sorted(wanted)))

        candidates: set[str | None] = set()
        for subject in map(skeleton_subject, wanted):
            candidates.add(self._sources.facts.value(subject, str))
            candidates.update(map(actor_of, self._sources.unapplied("graph", subject)))
        for holders in self._sources.ask(None, applied, list[list[str] | None]()):
            if holders is None:
                raise unchecked("graph is still indexing handles")
            candidates.update(holders)
        return {
            account_id
            for account_id in filter(None, candidates)
            if (handle := self.get(account_id).handle) and skeletons(handle) & wanted
        }


def _updated(
    account: Account | None, events: list[Event], names: Collection[str] = UPDATE_KINDS
) -> Account:
    account = replace(account) if account else Account()
    for event in events:
        if isinstance(event, AccountUpdated):
            account.take(event, names)
    return account
