"""An edge (a follow, block, mute or repost) as one number, so that the greater always wins."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from connectors.shard_store import ShardStore, Writes
from schemas.events import EVENT_CLASSES, EdgeEvent
from schemas.times import EARLIEST

NEVER = 0
# By event type: the stamp at time zero.
_BASES = {name: (1 - EARLIEST) * 2 + name.endswith("removed") for name in EVENT_CLASSES}

StampT = TypeVar("StampT", int, NDArray[np.int64])
EdgeT = TypeVar("EdgeT", bound=EdgeEvent)


def edge_stamp(event: EdgeEvent) -> int:
    """Later is greater. At one time, removed is greater than created."""
    return event.at * 2 + _BASES[event.type]


def edge_stamps(events: Sequence[EdgeEvent]) -> NDArray[np.int64]:
    """`edge_stamp` of each, without a call for each."""
    times = np.array([event.at for event in events], np.int64)
    return times * 2 + np.array([_BASES[event.type] for event in events], np.int64)


def packed(*columns: NDArray[Any]) -> list[bytes]:
    """Each row's numbers as `to_bytes(8)` gives them, joined."""
    rows = np.stack(columns, axis=1, dtype=">u8", casting="unsafe")
    joined: list[bytes] = rows.view(f"V{8 * len(columns)}").ravel().tolist()
    return joined


def signed(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Once `packed`, each is its `signed_part`."""
    return numbers ^ np.int64(-1 << 63)


def removal_stamp(at: int) -> int:
    return at * 2 + _BASES["follow.removed"]


def is_present(stamp: int) -> bool:
    return stamp != NEVER and not stamp & 1


def gain_between(before: int, after: int) -> int:
    """1 if the edge came to be, -1 if it ceased to, else 0. `after` is some event's stamp."""
    return (before & 1 if before else 1) - (after & 1)


def stamp_time(stamp: StampT) -> StampT:
    return (stamp >> 1) + EARLIEST - 1


def merge_stamps(
    store: ShardStore, keys: list[bytes], stamps: list[int], writes: Writes
) -> list[tuple[int, int, int]]:
    """Keeps each key's winning stamp. Gives each winner's index, the old stamp and its own.

    They come in order of key, in which RocksDB finds and inserts rows sooner.
    """
    order = sorted(range(len(keys)), key=keys.__getitem__)
    keys = [keys[index] for index in order]
    winners, put, last_key, held = [], writes.put, None, NEVER
    for index, key, stored in zip(order, keys, store.get_many(keys), strict=True):
        if key != last_key:
            last_key, held = key, int.from_bytes(stored) if stored else NEVER
        if (stamp := stamps[index]) > held:
            winners.append((index, held, stamp))
            held = stamp
            put(key, stamp.to_bytes(8))
    return winners


def merge_edges(
    store: ShardStore, keys: list[bytes], events: Sequence[EdgeT], writes: Writes
) -> list[tuple[EdgeT, int, int]]:
    """`merge_stamps` for events, which it gives in place of their indexes."""
    winners = merge_stamps(store, keys, edge_stamps(events).tolist(), writes)
    return [(events[index], before, after) for index, before, after in winners]


def present_edges(store: ShardStore, prefix: bytes, after: str = "") -> Iterator[tuple[str, int]]:
    """Of those that `merge_edges` keeps under the prefix: the id that ends each, and its stamp."""
    for key, stored in store.scan(prefix, after.encode() + b"\x00"):
        if is_present(stamp := int.from_bytes(stored)):
            yield key[len(prefix) :].decode(), stamp
