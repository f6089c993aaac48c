"""A count-min sketch of term hashes.

It is linear: sketches add, subtract and decay cell by cell, so the result does not depend on the
order of updates or on how they were split between shards.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Counts = NDArray[np.int64]
Floats = NDArray[np.float64]

DEPTH = 4
WIDTH = 1 << 15
CELLS = DEPTH * WIDTH

# Each row reads its own 15 bits of the hash. The lowest bit tells hashtags from other terms.
_SHIFTS = (np.arange(DEPTH, dtype=np.uint64) * np.uint64(15) + np.uint64(4))[:, None]
_ROW_STARTS = (np.arange(DEPTH) * WIDTH)[:, None]
_STORED = np.dtype("<u4")


def cells_of(terms: Hashes) -> Counts:
    """One row for each row of the sketch, one column a term."""
    return ((terms >> _SHIFTS) & np.uint64(WIDTH - 1)).astype(np.int64) + _ROW_STARTS


def add(sketch: Floats, terms: Hashes, amounts: NDArray[Any]) -> None:
    np.add.at(sketch, cells_of(terms).ravel(), np.tile(amounts.astype(np.float64), DEPTH))


def estimate(sketch: Floats, terms: Hashes) -> Floats:
    """Never too low, and for 98 in 100 terms too high by at most e / WIDTH of all counts."""
    lowest: Floats = sketch[cells_of(terms)].min(axis=0)
    return lowest


def encode(sketch: Floats) -> bytes:
    """Every cell, or where that is shorter, the numbers of the used cells and then their counts."""
    used = np.flatnonzero(sketch)
    if 2 * len(used) >= CELLS:
        return sketch.astype(_STORED).tobytes()
    return np.concatenate([used, sketch[used]]).astype(_STORED).tobytes()


def add_encoded(sketch: Floats, encoded: bytes, weight: float = 1.0) -> None:
    numbers = np.frombuffer(encoded, _STORED)
    if len(numbers) == CELLS:
        sketch += weight * numbers
    else:
        used, counts = numbers.reshape(2, -1)
        sketch[used] += weight * counts
