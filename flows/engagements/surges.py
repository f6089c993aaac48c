"""Which posts have more engagers in a span of time than their own past predicts."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from flows.engagements.facts import Array

# A post's past is spread over at least so many windows, or its first minutes would set its pace.
_LEAST_WINDOWS = 2


class Period(Struct, array_like=True, frozen=True):
    """From `start` up to but not including `end`."""

    start: int
    end: int
    weight: float = 1.0


class Surge(Struct, array_like=True, gc=False):
    post_id: str
    engagers: int
    expected: float


class Trail(NamedTuple):
    """What a shard has committed that its answers lack, and how long ago the first of it came."""

    facts: int
    seconds: float


class Extent(Struct, array_like=True):
    # The time, post and account of the newest engagements.
    last: list[tuple[int, str, str]]
    # Earlier ones may have been dropped.
    whole_from: int
    trail: Trail


class Engagers(Struct, array_like=True):
    """Of one post in a window."""

    by_part: list[int]
    # Those with the lowest hashes, each with the part that it engaged in.
    sample: dict[str, int]


def expected_engagers(
    posts: Array, times: Array, born: Array, length: int, baselines: list[list[Period]]
) -> Array:
    """For each post, the most that any baseline predicts for a window of that length.

    `posts` and `times` are the engagements in order of time, and `born` has each post's first act.
    No other post bears on the answer, so none that is hidden can.
    """
    expected = np.zeros(len(born))
    for periods in filter(None, baselines):
        weights, lived = np.zeros(len(times)), np.zeros(len(born))
        for period in periods:
            weights[slice(*times.searchsorted([period.start, period.end]))] += period.weight
            lived += period.weight * np.clip(period.end - born, 0, period.end - period.start)
        whole = sum(period.weight * (period.end - period.start) for period in periods)
        lived = np.maximum(lived, min(whole, _LEAST_WINDOWS * length))
        expected = np.maximum(expected, np.bincount(posts, weights, len(born)) * length / lived)
    return expected
