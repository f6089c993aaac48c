"""Nearest neighbours: the accounts that engage with what one does, and what else they engage with.

These are plain functions of the shards' answers, so a replay gets what a reader would have got.
"""

from typing import NamedTuple

import numpy as np

from flows.engagements.clock import Clock
from flows.engagements.facts import Array
from flows.engagements.links import Links

# This much weight votes for nothing, so that one slight neighbour is no landslide.
_ABSTAINING = 0.02


class Votes(NamedTuple):
    # By post id, the percentage of the vote that it gets.
    shares: dict[str, float]
    # Places in `shares`, best first, where a vote fades with the age of its act.
    order: Array


def nearest(on_posts: Links, limit: int, *, by_rarity: bool) -> dict[str, float]:
    """The accounts that have most of those posts, and their overlaps. The more recent win ties.

    A post counts as 1, or `by_rarity` as 1 over the root of its acts: sharing a hit says little.
    """
    weights = on_posts.totals[on_posts.asked] ** -0.5 if by_rarity else None
    overlaps = np.bincount(on_posts.others, weights, len(on_posts.ids))
    latest = np.full(len(overlaps), np.iinfo(np.int64).min + 1)
    np.maximum.at(latest, on_posts.others, on_posts.times)
    best = np.lexsort((-latest, -overlaps))[:limit]
    account_ids = map(on_posts.ids.__getitem__, best.tolist())
    return dict(zip(account_ids, overlaps[best].tolist(), strict=True))


def votes(of_neighbours: Links, overlaps: list[float], clock: Clock) -> Votes:
    """A neighbour weighs its squared cosine, or one that likes everything would lead every vote."""
    weights = np.square(overlaps) / np.maximum(of_neighbours.totals, 1)
    weights *= 100 / (weights.sum() + _ABSTAINING)
    each, posts = weights[of_neighbours.asked], of_neighbours.others
    shares = dict(zip(of_neighbours.ids, np.bincount(posts, each).tolist(), strict=True))
    faded = np.bincount(posts, each / (1 + clock.ages(of_neighbours.times)))
    return Votes(shares, (-faded).argsort(kind="stable"))
