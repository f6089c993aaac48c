"""Which generations of a projection exist, and which of them serves."""

from functools import cache

from msgspec import Struct

from flows.runtime.orders import Order


class Generation(Struct, frozen=True):
    """One build of a projection from the log, with its own shards, checkpoints and workers."""

    number: int
    version: int
    shards: int
    # Two generations run at most, and each slot has its own ports.
    slot: int = 0


class Plan(Struct, frozen=True):
    live: Generation

    @property
    def generations(self) -> list[Generation]:
        return [self.live]


@cache
def plan_of(projection: str) -> Order[Plan]:
    return Order(f"plan/{projection}", Plan)
