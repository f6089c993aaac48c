"""An event dated well after its arrival takes the time of its first arrival instead."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import msgpack

from connectors.shard_store import ShardStore, Writes
from flows.state.checkpoint import RUNTIME_PREFIX
from flows.state.keys import signed_part
from schemas.codec import event_id
from schemas.events import Event
from schemas.times import SECOND

ALLOWED_SKEW = 5 * 60 * SECOND
_PREFIX = RUNTIME_PREFIX + b"future"


class FutureTimes:
    """Remembers each replaced time, so that a repeat gets the same one whenever it comes.

    An event and its repeats reach the same shards, so each shard keeps its own record.
    """

    def __init__(self, store: ShardStore) -> None:
        self._store = store
        self._any_replaced = next(store.scan(_PREFIX), None) is not None

    def adopt(self, other: ShardStore) -> None:
        """Takes another build's times: which of an event's repeats came first is chance."""
        for key, value in other.scan(_PREFIX):
            writes = self._store.new_writes()
            writes.put(key, value)
            self._store.commit(writes)
            self._any_replaced = True

    def settle(
        self, events: list[Event], appended_at: Sequence[int], writes: Writes
    ) -> list[Event]:
        latest = max([event.at for event in events], default=0)
        if not self._any_replaced and latest <= min(appended_at, default=0) + ALLOWED_SKEW:
            return events
        arrivals = list(zip(events, appended_at, strict=True))
        claimed = {event.at for event, arrived in arrivals if event.at > arrived + ALLOWED_SKEW}
        if self._any_replaced:
            # A repeat may come when its claimed time is no longer in the future.
            marks = self._store.get_many([_PREFIX + signed_part(event.at) for event in events])
            claimed.update(e.at for e, mark in zip(events, marks, strict=True) if mark is not None)
        if not claimed:
            return events
        self._any_replaced = True
        replaced: dict[bytes, int] = {}
        return [
            self._settle_one(event, arrived, replaced, writes) if event.at in claimed else event
            for event, arrived in arrivals
        ]

    def _settle_one(
        self, event: Event, arrived: int, replaced: dict[bytes, int], writes: Writes
    ) -> Event:
        mark = _PREFIX + signed_part(event.at)
        # By content, as the answer must not depend on whether a producer reuses its event ids.
        key = mark + event_id(replace(event, event_id=None)).encode()
        if key not in replaced:
            if (stored := self._store.get(key)) is not None:
                replaced[key] = msgpack.decode(stored)
            elif event.at > arrived + ALLOWED_SKEW:
                replaced[key] = arrived
                writes.put(mark, b"")
                writes.put(key, msgpack.encode(arrived))
            else:
                return event
        return replace(event, at=replaced[key])
