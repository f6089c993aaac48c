"""An index of a shard's accounts. It is derived from them, so it is built without the log."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes, after_prefix
from flows.graph.accounts import Account
from flows.shard import Transaction

ACCOUNTS_PER_STEP = 2_000


@dataclass(frozen=True)
class IndexLayout:
    table: bytes
    progress_key: bytes
    # An index that was stored under another version is made again.
    data_version: Callable[[], str]
    # What stands between the table's letter and the account's id in each of its keys.
    entries: Callable[[Account], set[bytes]]
    # The fields that those are made from.
    inputs: Callable[[Account], object]

    def keys(self, account_id: bytes, account: Account) -> set[bytes]:
        return {self.table + entry + account_id for entry in self.entries(account)}


class _Progress(Struct, array_like=True):
    data_version: str
    # The key of the next account to index, less its letter. None once all are.
    next_key: bytes | None


class AccountIndex:
    def __init__(self, layout: IndexLayout, store: ShardStore, transaction: Transaction) -> None:
        self._layout = layout
        self._store = store
        self._transaction = transaction
        stored = store.get(layout.progress_key)
        progress = msgpack.decode(stored, type=_Progress) if stored else None
        self._next_key: bytes | None = b""
        if progress is not None and progress.data_version == layout.data_version():
            self._next_key = progress.next_key
        self.build_some()

    @property
    def is_built(self) -> bool:
        return self._next_key is None

    def build_some(self) -> None:
        if self._next_key is None:
            return
        layout = self._layout
        rows = list(islice(self._store.scan(b"A", self._next_key), ACCOUNTS_PER_STEP))
        keys = [layout.keys(key[1:], msgpack.decode(row, type=Account)) for key, row in rows]
        with self._transaction() as writes:
            if self._next_key == b"" and next(self._store.scan(layout.table), None):
                writes.delete_range(layout.table, after_prefix(layout.table))
            for key in set().union(*keys):
                writes.put(key, b"")
            self._next_key = rows[-1][0][1:] + b"\x00" if len(rows) == ACCOUNTS_PER_STEP else None
            progress = _Progress(layout.data_version(), self._next_key)
            writes.put(layout.progress_key, msgpack.encode(progress))

    def update(self, account_id: bytes, old: Account, new: Account, writes: Writes) -> None:
        if self._layout.inputs(old) == self._layout.inputs(new):
            return
        keys = self._layout.keys(account_id, new)
        for key in self._layout.keys(account_id, old) - keys:
            writes.delete(key)
        for key in keys:
            writes.put(key, b"")
