"""A bucket in fixed space: a sketch of every term, and counts of its heavy hitters."""

from dataclasses import replace

import numpy as np

from flows.trends import sketch
from flows.trends.counting.heavy_hitters import (
    MAX_TERMS,
    SAMPLE_SIZE,
    HeavyHitters,
    entry_keys,
    unite,
)
from flows.trends.counting.uses import Uses
from flows.trends.sketch import Counts, Floats, Hashes
from flows.trends.sorted_arrays import find
from flows.trends.windows import SLOTS

# From 512 entries for the 16 commonest terms down to 32 for the last: about 250,000 in all.
_SAMPLE_SIZES = np.minimum(SAMPLE_SIZE, 2048 / np.sqrt(np.arange(MAX_TERMS) + 1)).astype(np.int64)
_TABLE_BITS = 17
_EMPTY, _SHARED = -1, -2


def fold(counted: Floats, hitters: HeavyHitters, uses: Uses) -> HeavyHitters:
    """Adds the uses to the sketch, in place, and gives its new heavy hitters."""
    used, counts = np.unique(uses.terms, return_counts=True)
    if (is_retraction := uses.signs < 0).any():
        np.subtract.at(counts, used.searchsorted(uses.terms[is_retraction[uses.use_of_term]]), 2)
    sketch.add(counted, used, counts)

    rivals = np.concatenate([used, hitters.terms[find(used, hitters.terms) < 0]])
    chosen = _commonest(sketch.estimate(counted, rivals))
    ranks = np.argsort(rivals[chosen])
    hitters = hitters.only(rivals[chosen[ranks]])
    return unite([hitters, _tally(hitters, uses)], _SAMPLE_SIZES[ranks])


def _tally(hitters: HeavyHitters, uses: Uses) -> HeavyHitters:
    """Just these uses of its terms, with an entry for each that is within its limits."""
    rows, indexes = _find_many(hitters.terms, uses.terms)
    use = uses.use_of_term[rows]
    cells = indexes * SLOTS + uses.slots.view(np.int64)[use]
    by_slot = np.bincount(cells, uses.signs.astype(np.float64)[use], hitters.uses.size)

    # Numbers sort many times sooner than their places do, so each entry is made one number.
    in_order = entry_keys(np.zeros(1, np.int64), uses.authors, uses.slots).argsort()
    places = np.empty_like(in_order)
    places[in_order] = np.arange(len(in_order))
    rows = np.flatnonzero(uses.authors[use] < hitters.limits[indexes])
    entries = np.sort(indexes[rows] << 32 | places[use[rows]])
    use = in_order[entries & 0xFFFFFFFF]
    return replace(
        hitters,
        uses=by_slot.astype(np.int64).reshape(-1, SLOTS),
        keys=entry_keys(entries >> 32, uses.authors[use], uses.slots[use]),
        counts=uses.signs[use],
        signatures=uses.signatures[use],
    )


def _find_many(sorted_terms: Hashes, wanted: Hashes) -> tuple[Counts, Counts]:
    """Which of the wanted are there, and where. The top bits of a hash nearly always tell."""
    table = np.full(1 << _TABLE_BITS, _EMPTY, np.int16)
    shift = np.uint64(64 - _TABLE_BITS)
    cells = (sorted_terms >> shift).view(np.int64)
    table[cells] = np.arange(len(cells))
    table[cells[1:][cells[1:] == cells[:-1]]] = _SHARED
    guesses = table.take((wanted >> shift).view(np.int64))
    shared = np.flatnonzero(guesses == _SHARED)
    guesses[shared] = find(sorted_terms, wanted[shared])
    rows = np.flatnonzero(guesses != _EMPTY)
    indexes = guesses[rows].astype(np.int64)
    is_right = sorted_terms[indexes] == wanted[rows]
    return rows[is_right], indexes[is_right]


def _commonest(estimates: Floats) -> Counts:
    """The places of the greatest estimates above zero, greatest first."""
    floor = 1.0
    if len(estimates) > MAX_TERMS:
        floor = max(floor, np.partition(estimates, -MAX_TERMS)[-MAX_TERMS])
    places = np.flatnonzero(estimates >= floor)
    return places[np.argsort(-estimates[places], kind="stable")[:MAX_TERMS]]
