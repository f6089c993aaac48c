"""Rows of whole numbers that a transaction adds to. A row of zeros is not stored."""

from collections import defaultdict
from operator import add

from msgspec import msgpack

from connectors.shard_store import ShardStore, Writes

_decode = msgpack.Decoder(list[int]).decode


class Sums:
    def __init__(self, store: ShardStore, prefix: bytes, width: int) -> None:
        self._store = store
        self._prefix = prefix
        self._zeros = [0] * width
        # By key, what the open transaction adds to each column.
        self.gains: defaultdict[bytes, list[int]] = defaultdict(self._zeros.copy)

    def get_many(self, keys: list[bytes]) -> list[list[int]]:
        rows = self._store.get_many([self._prefix + key for key in keys])
        return [_decode(row) if row else self._zeros for row in rows]

    def save(self, writes: Writes) -> list[bytes]:
        """Gives the keys that it touched."""
        keys = list(self.gains)
        for (key, gain), before in zip(self.gains.items(), self.get_many(keys), strict=True):
            if any(after := list(map(add, before, gain))):
                writes.put(self._prefix + key, msgpack.encode(after))
            else:
                writes.delete(self._prefix + key)
        self.gains.clear()
        return keys
