"""Follows, blocks and mutes.

E account, other    the edges between the two, as the account sees them
"""

from collections import Counter
from collections.abc import Callable

from connectors.shard_store import ShardStore, Writes
from flows.graph.edges import hidden_reposts
from flows.graph.edges.viewer_edges import STAMPS
from flows.state.edges import NEVER, edge_stamp, is_present
from flows.state.keys import id_part
from schemas.events import Relationship

FOLLOW, _BLOCK, _MUTE, _BLOCKED_BY = range(4)
SLOTS = {"follow": FOLLOW, "block": _BLOCK, "mute": _MUTE}
# A counter. While there are none, no follow or read pays for them.
HIDING = "follows_without_reposts"


def edge_prefix(account_id: str) -> bytes:
    return b"E" + id_part(account_id)


class EdgeTable:
    def __init__(self, store: ShardStore, holds: Callable[[str], bool]) -> None:
        self._store = store
        self._holds = holds

    def apply(self, events: list[Relationship], counters: Counter[str], writes: Writes) -> None:
        offers: list[tuple[bytes, int, int]] = []
        for event in events:
            actor, target = event.actor_id, event.target_id
            if actor == target:
                continue
            slot = SLOTS[event.type.partition(".")[0]]
            if self._holds(actor):
                offers.append((edge_prefix(actor) + target.encode(), slot, edge_stamp(event)))
            if slot == _BLOCK and self._holds(target):
                key = edge_prefix(target) + actor.encode()
                offers.append((key, _BLOCKED_BY, edge_stamp(event)))

        keys = [key for key, _, _ in offers]
        edges = {
            key: list(STAMPS.unpack(stored)) if stored else [NEVER] * 4
            for key, stored in zip(keys, self._store.get_many(keys), strict=True)
        }
        before = {key: stamps[FOLLOW] for key, stamps in edges.items()}
        for key, slot, stamp in offers:
            stamps = edges[key]
            if stamp > stamps[slot]:
                if slot == FOLLOW:
                    counters["follows"] += is_present(stamp) - is_present(stamps[slot])
                stamps[slot] = stamp
                writes.put(key, STAMPS.pack(*stamps))
        if counters[HIDING] or any(event.reposts is False for event in events):
            counters[HIDING] += self._apply_hidden_reposts(events, before, edges, writes)

    def _apply_hidden_reposts(
        self,
        events: list[Relationship],
        before: dict[bytes, int],
        after: dict[bytes, list[int]],
        writes: Writes,
    ) -> int:
        """A follow's winning event decides. Of two at one time, the one that hides does."""
        follows: dict[tuple[str, str], bool] = {}
        for event in events:
            key, stamp = edge_prefix(event.actor_id) + event.target_id.encode(), edge_stamp(event)
            if event.type.startswith("follow.") and key in after and after[key][FOLLOW] == stamp:
                if event.reposts is False:
                    follows[event.actor_id, event.target_id] = True
                elif stamp > before[key] and is_present(before[key]):
                    follows.setdefault((event.actor_id, event.target_id), False)
        return hidden_reposts.set_hidden(self._store, follows, writes)
