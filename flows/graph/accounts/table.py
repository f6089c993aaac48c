"""A shard's accounts, and the indexes that follow from them.

A account    its `Account`
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Raw, msgpack
from msgspec.structs import replace

from connectors.shard_store import MIB, ShardStore, Writes
from flows.graph.accounts import Account
from flows.graph.accounts.index import AccountIndex
from flows.graph.accounts.lookalikes import LOOKALIKES
from flows.graph.accounts.names import NAMES
from flows.shard import Transaction
from flows.state.query_cache import ReadThrough
from flows.state.rows import rows_by_id
from schemas.events import AccountUpdated

_CACHE_BYTES = 32 * MIB
_decode_account = msgpack.Decoder(Account).decode


class AccountTable:
    def __init__(
        self, store: ShardStore, holds: Callable[[str], bool], transaction: Transaction
    ) -> None:
        self._store = store
        self._holds = holds
        # Each `Account` as stored, which is how the wire has it. Empty if there is none.
        self.encoded = ReadThrough(_CACHE_BYTES, self._load_encoded)
        self.lookalikes = AccountIndex(LOOKALIKES, store, transaction)
        self.names = AccountIndex(NAMES, store, transaction)
        self.indexes = self.lookalikes, self.names

    def apply(
        self, events: list[AccountUpdated], list_block_gains: Counter[str], writes: Writes
    ) -> None:
        accounts = self.get_many([*list_block_gains, *(event.account_id for event in events)])
        for account_id, gain in list_block_gains.items():
            account = accounts.setdefault(account_id, Account())
            account.list_blocks += gain
            writes.put(b"A" + account_id.encode(), msgpack.encode(account))
        for event in events:
            if self._holds(event.account_id):
                account = accounts.setdefault(event.account_id, Account())
                old, encoded_id = replace(account), event.account_id.encode()
                account.take(event)
                for index in self.indexes:
                    index.update(encoded_id, old, account, writes)
                writes.put(b"A" + encoded_id, msgpack.encode(account))

    def get_many(self, account_ids: list[str]) -> dict[str, Account]:
        return rows_by_id(self._store, b"A", account_ids, _decode_account)

    def _load_encoded(self, account_ids: list[str]) -> Iterator[tuple[Any, int]]:
        keys = [b"A" + each.encode() for each in account_ids]
        for key, stored in zip(keys, self._store.get_many(keys), strict=True):
            yield Raw(stored) if stored else b"", len(key) + len(stored or b"")
