"""The queries of `graph` that find accounts by their handles and names."""

from connectors.shard_store import ShardStore
from flows.graph.accounts.handles import Holder, holders_after
from flows.graph.accounts.lookalikes import holders_of
from flows.graph.accounts.names import accounts_starting, matches
from flows.graph.accounts.table import AccountTable
from flows.shard import query


class AccountQueries:
    store: ShardStore
    accounts: AccountTable

    @query
    def handle_holders(
        self, folded_handles: list[str], after: dict[str, Holder]
    ) -> dict[str, list[Holder]]:
        """A page of those that have had each handle, newest first. Their shards know who has it."""
        return {each: holders_after(self.store, each, after.get(each)) for each in folded_handles}

    @query
    def skeleton_holders(self, skeletons: list[str]) -> list[str] | None:
        """This shard's accounts whose handles have one of them. None until all are indexed."""
        if not self.accounts.lookalikes.is_built:
            return None
        return [holder for skeleton in skeletons for holder in holders_of(self.store, skeleton)]

    @query
    def find_accounts(self, starts: list[str], limit: int) -> tuple[list[str], bool] | None:
        """Some accounts that match, and whether those are all. None until all are indexed."""
        if not self.accounts.names.is_built:
            return None
        found = [accounts_starting(self.store, start, limit + 1) for start in starts]
        if is_whole := len(fewest := min(found, key=len)) <= limit:
            found = [fewest]
        first = (account_id for each in found for account_id in each[: limit // len(found)])
        return self.matching_accounts(list(set(first)), starts), is_whole

    @query
    def matching_accounts(self, account_ids: list[str], starts: list[str]) -> list[str]:
        """Those that have, for each of `starts`, a word that starts so."""
        accounts = self.accounts.get_many(account_ids)
        return [account_id for account_id, found in accounts.items() if matches(found, starts)]
