"""Which other words and phrases a term's authors use."""

import numpy as np

from flows.trends.counting.heavy_hitters import HeavyHitters, authors_of, indexes_of
from flows.trends.sketch import Counts, Hashes
from flows.trends.sorted_arrays import ranges, run_starts

# A word is a crowd's own if the crowd has this share of its authors.
_OWN_WORD_SHARE = 0.5
# Words that nearly all of a crowd use are its slogan.
_SLOGAN_SHARE = 0.8


class Crowds:
    """The sampled authors of the terms at `indexes`, less hashtags."""

    def __init__(self, hitters: HeavyHitters, indexes: Counts) -> None:
        words = indexes[hitters.terms[indexes] & np.uint64(1) == 0]
        keys = hitters.keys[np.isin(indexes_of(hitters.keys), words)]
        keys = keys[np.union1d(run_starts(authors_of(keys)), run_starts(indexes_of(keys)))]
        keys = keys[np.argsort(authors_of(keys))]
        self._authors, self._words = authors_of(keys), indexes_of(keys)
        self._sizes = np.bincount(self._words, minlength=len(hitters.terms))
        self._limits = hitters.limits

    def within(self, authors: Hashes, least_share: float) -> list[int]:
        """The words that only these authors use, and at least that share of them."""
        inside = np.bincount(self._words[self._rows(authors)], minlength=len(self._sizes))
        is_within = (inside == self._sizes) & (inside >= least_share * len(authors))
        return [int(index) for index in np.flatnonzero(is_within)]

    def talking_share(self, index: int, authors: Hashes, *, beyond_slogan: bool) -> float:
        """The share of a term's authors who use another word that is mostly theirs."""
        rows, limits = self._rows(authors), self._limits
        words = self._words[rows]
        inside = np.bincount(words, minlength=len(self._sizes))
        # Samples can be compared only below the lower of their limits.
        comparable = self._sizes * np.minimum(limits[index] / np.maximum(limits, 1), 1)
        is_own = inside >= _OWN_WORD_SHARE * comparable
        is_own[index] = False
        if beyond_slogan:
            is_own &= inside < _SLOGAN_SHARE * authors.searchsorted(limits)
        return len(np.unique(self._authors[rows[is_own[words]]])) / len(authors)

    def _rows(self, authors: Hashes) -> Counts:
        starts = self._authors.searchsorted(authors)
        return ranges(starts, self._authors.searchsorted(authors, "right"))
