"""Nearest neighbours: the accounts that engage with what one does, and what else they engage with.

These are plain functions of the shards' answers, so a replay gets what a reader would have got.
"""

import numpy as np

from flows.engagements.clock import Clock
from flows.engagements.facts import Array
from flows.engagements.links import Links

# An account with more acts than this has its votes thinned, or one that likes everything would be
# everyone's nearest neighbour.
_ORDINARY_ACTS = 100
# This much weight votes for nothing, so that one slight neighbour is no landslide.
_ABSTAINING = 10
# A taste outlasts a burst of attention.
_HALF_LIVES = 16


def nearest(on_posts: Links, limit: int) -> dict[str, int]:
    """The accounts that have most of those posts, and how many. The more recent win ties."""
    shared = np.bincount(on_posts.others, minlength=len(on_posts.ids))
    latest = np.full(len(shared), np.iinfo(np.int64).min + 1)
    np.maximum.at(latest, on_posts.others, on_posts.times)
    best = np.lexsort((-latest, -shared))[:limit]
    return dict(
        zip(map(on_posts.ids.__getitem__, best.tolist()), shared[best].tolist(), strict=True)
    )


def votes(of_neighbours: Links, shared: list[int], clock: Clock) -> Array:
    """For each of their posts, the percentage of the vote that it gets.

    A neighbour weighs the square of what it shares, and its vote fades with the age of its act.
    """
    weights = np.square(shared) / np.maximum(of_neighbours.totals / _ORDINARY_ACTS, 1)
    weights *= 100 / (weights.sum() + _ABSTAINING)
    fading = np.exp2(-clock.ages(of_neighbours.times) / _HALF_LIVES)
    each = weights[of_neighbours.asked] * fading
    return np.bincount(of_neighbours.others, each, len(of_neighbours.ids))
