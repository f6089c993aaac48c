"""What "lately" means, by the data's own times: history ranks as it would have, at any pace."""

from collections.abc import Iterable
from math import log2

import numpy as np
from msgspec import Struct

from flows.engagements.facts import Array
from schemas.times import HOUR

# The newest so many acts set the clock, and span about a half-life.
CLOCK_ACTS = 1_000
SHORTEST_HALF_LIFE = 3 * HOUR
# Doublings of that, to about four months.
_SLOWEST = 10
# The newest tenth is passed over, or a few live acts would make imported history seem ancient.
_PASSED_OVER = 10
# Or a weight would round to nothing.
_MOST_HALF_LIVES = 900
# A burst fades this many times as fast: by half in a quarter of an hour, with news.
_BURST_PACE = 12


class Clock(Struct, array_like=True, frozen=True):
    now: int
    half_life: int
    # `now` in the smaller steps of `of_bursts`.
    finer_now: int = 0

    @property
    def of_bursts(self) -> "Clock":
        return Clock(self.finer_now, self.half_life // _BURST_PACE)

    @property
    def slowness(self) -> float:
        """From 0, where attention lasts hours as with news, to 1, where it lasts for months."""
        return min(log2(self.half_life / SHORTEST_HALF_LIFE) / _SLOWEST, 1)

    def ages(self, times: Array) -> Array:
        """In half-lives."""
        ages: Array = np.clip((self.now - times) / self.half_life, 0, _MOST_HALF_LIVES)
        return ages


def clock_of(newest_times: Iterable[bytes]) -> Clock:
    """From each shard's newest times. It moves in coarse steps, so it tells of no one act."""
    times = np.sort(np.frombuffer(b"".join(newest_times), "<i8"))[-CLOCK_ACTS:]
    if not len(times):
        return Clock(0, SHORTEST_HALF_LIFE)
    now = int(times[-1 - len(times) // _PASSED_OVER])
    doublings = round(log2(max((now - int(times[0])) / SHORTEST_HALF_LIFE, 1)))
    half_life = SHORTEST_HALF_LIFE << doublings
    step = half_life // 3
    return Clock(now + -now % step, half_life, now + -now % (step // _BURST_PACE))
