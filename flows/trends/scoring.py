"""How far a term stands above its baselines, and how much of that is to be believed."""

import math

import numpy as np
from numpy.typing import NDArray

from flows.trends.counting.uses import MAY_BE_PASTED, SIGNATURE_HASHES
from flows.trends.sketch import Counts, Floats, Hashes
from flows.trends.windows import SLOTS

# Ordinary terms wander up to this many times their expected uses.
ORDINARY_LIFT = 1.5
MIN_SURPRISE = 1.5

_OWN_TRAFFIC_WEIGHT = 0.1
_DOUBT_DEVIATIONS = 1.5
# General usage weighs as much as a history of this many posts.
_PRIOR_POSTS = 10_000
_PASTE_SAMPLE = 128
_FEWEST_IN_RING = 8
_NEAR_HASHES = 5
_SAME_HASHES = 7
_CROWD_DEVIATIONS = 3


def expected_uses(
    baselines: Floats, uses: Floats, traffic: int, usual_rates: Floats | float = 0.0
) -> Floats:
    """The most that any baseline (a row) predicts, scaled by how the traffic has grown since.

    Each term's rate in general usage is one more baseline, which gives way as history grows.
    """
    posts, posts_then = uses[traffic], baselines[:, traffic, None]
    # The thinner a baseline is beside the window, the more of a count in it may be chance.
    doubt = _DOUBT_DEVIATIONS * np.sqrt(baselines) * posts / np.maximum(posts + posts_then, 1)
    # Growth is mostly that of the other posts, or a story that fills the site would explain itself.
    whole = 1 + _OWN_TRAFFIC_WEIGHT
    growth = (whole * posts - uses) / np.maximum(whole * posts_then - baselines, 1e-9)
    from_history = (np.maximum(baselines - doubt, 0) * growth).max(axis=0)
    thinness = _PRIOR_POSTS / (_PRIOR_POSTS + posts_then.max())
    expected: Floats = np.maximum(from_history, thinness * usual_rates * posts)
    return expected


def expected_authors(uses: Floats, all_authors: float) -> Floats:
    """If the uses fell evenly on the window's authors. Any real spread gives fewer."""
    crowd = max(all_authors, 1)
    return crowd * -np.expm1(-uses / crowd)


def surprise(authors: Floats, expected_uses: Floats, all_authors: float) -> Floats:
    """Standard deviations above the ordinary: the signed root of the Poisson deviance."""
    # The larger the crowd, the more of it will hit on the same unheard-of term by chance.
    by_chance = max(1, math.sqrt(all_authors) / 16)
    ordinary = expected_authors(ORDINARY_LIFT * expected_uses, all_authors) + by_chance
    return deviations(authors, ordinary)


def deviations(authors: Floats, ordinary: Floats) -> Floats:
    deviance = 2 * (authors * np.log(np.maximum(authors, 1e-9) / ordinary) - authors + ordinary)
    signed: Floats = np.sign(authors - ordinary) * np.sqrt(np.maximum(deviance, 0))
    return signed


def thinned(series: list[int], share: float) -> list[int]:
    """That share of each count, rounded so that the whole is right."""
    counts: list[int] = np.diff(np.rint(np.cumsum([0, *series]) * share).astype(int)).tolist()
    return counts


def is_trending(
    authors: Floats, uses: Floats, expected_uses: Floats, surprise: Floats, min_authors: int
) -> NDArray[np.bool_]:
    is_lifted = uses >= ORDINARY_LIFT * expected_uses
    return (authors >= min_authors) & is_lifted & (surprise >= MIN_SURPRISE)


def recency(parts: Counts) -> float:
    """The mean weight of authors, each of whom fades by half over the length of the window."""
    return float(np.mean(0.5 ** ((SLOTS - 1 - parts) / SLOTS)))


def pasted_share(signatures: Hashes) -> float:
    """The share of authors, one signature each, who belong to a ring of near-identical texts."""
    sample = signatures[:_PASTE_SAMPLE]
    written = sample[sample & MAY_BE_PASTED != 0]
    if len(written) < _FEWEST_IN_RING:
        return 0.0
    agreeing = np.zeros((len(written), len(written)), np.uint8)
    for column in written.view(np.uint8).reshape(-1, SIGNATURE_HASHES).T:
        agreeing += column[:, None] == column
    # Loose likeness happens by chance, so it counts only when it is widespread.
    is_near = (agreeing >= _NEAR_HASHES).sum(axis=1) >= max(_FEWEST_IN_RING, len(written) / 10)
    is_same = (agreeing >= _SAME_HASHES).sum(axis=1) >= _FEWEST_IN_RING
    return float((is_near | is_same).sum() / len(sample))


def echo_share(signatures: Hashes) -> float:
    """The share of authors whose text, however short, written or reposted, two others have too."""
    _, counts = np.unique(signatures | MAY_BE_PASTED, return_counts=True)
    return float(counts[counts > 2].sum() / len(signatures))


def excess_new_share(new: int, sampled: int, usual_share: float) -> float:
    """The share of authors who are new beyond what their share of all traffic explains."""
    deviation = math.sqrt(sampled * usual_share * (1 - usual_share))
    if usual_share >= 1 or new <= sampled * usual_share + _CROWD_DEVIATIONS * deviation:
        return 0.0
    return 1 - (sampled - new) / (1 - usual_share) / sampled
