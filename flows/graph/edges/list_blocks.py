"""The lists that each account blocks whole. Their members are on the lists' own shards.

B account, owner, list    the block's edge
"""

from collections import Counter
from itertools import islice

from connectors.shard_store import ShardStore, Writes
from flows.state.edges import gain_between, is_present, merge_edges
from flows.state.keys import id_part
from schemas.events import ListBlock

# A list's owner, and its id.
OwnedList = tuple[str, str]


def _prefix(account_id: str) -> bytes:
    return b"B" + id_part(account_id)


def _end(owned: OwnedList) -> bytes:
    return id_part(owned[0]) + owned[1].encode()


def apply_list_blocks(store: ShardStore, events: list[ListBlock], writes: Writes) -> Counter[str]:
    """Gives the change in how many each account has."""
    keys = [_prefix(event.actor_id) + _end((event.owner_id, event.list_id)) for event in events]
    gains: Counter[str] = Counter()
    for event, before, after in merge_edges(store, keys, events, writes):
        gains[event.actor_id] += gain_between(before, after)
    return gains


def blocked_lists(
    store: ShardStore, account_id: str, after: OwnedList, limit: int
) -> list[tuple[OwnedList, int]]:
    """The next in the stored order, each with its stamp."""
    start, found = len(prefix := _prefix(account_id)), []
    rows = store.scan(prefix, _end(after) + b"\x00")
    for key, stored in islice((row for row in rows if is_present(int.from_bytes(row[1]))), limit):
        owner_end = start + 2 + int.from_bytes(key[start : start + 2])
        owned = key[start + 2 : owner_end].decode(), key[owner_end:].decode()
        found.append((owned, int.from_bytes(stored)))
    return found


def list_block_stamps(store: ShardStore, account_id: str, lists: list[OwnedList]) -> list[int]:
    rows = store.get_many([_prefix(account_id) + _end(owned) for owned in lists])
    return [int.from_bytes(row or b"") for row in rows]
