"""The follows that leave out their target's reposts.

Q account, other    the winning follow has `reposts: false`
"""

import numpy as np

from connectors.shard_store import ShardStore, Writes
from flows.state.keys import id_hash, id_part


def _prefix(account_id: str) -> bytes:
    return b"Q" + id_part(account_id)


def key_of(account_id: str, other: str) -> bytes:
    return _prefix(account_id) + other.encode()


def set_hidden(store: ShardStore, follows: dict[tuple[str, str], bool], writes: Writes) -> int:
    """Gives the change in their number."""
    keys, gain = [key_of(*follow) for follow in follows], 0
    for key, is_hidden, stored in zip(keys, follows.values(), store.get_many(keys), strict=True):
        if is_hidden != (stored is not None):
            if is_hidden:
                writes.put(key, b"1")
            else:
                writes.delete(key)
            gain += 1 if is_hidden else -1
    return gain


def hidden_hashes(store: ShardStore, account_id: str) -> bytes:
    """Eight bytes for each account whose reposts this one does without."""
    start = len(prefix := _prefix(account_id))
    others = (key[start:].decode() for key, _ in store.scan(prefix))
    return np.fromiter(map(id_hash, others), "<u8").tobytes()
