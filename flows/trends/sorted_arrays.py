"""What NumPy lacks for sorted arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flows.trends.sketch import Counts, Hashes


def find(sorted_values: Hashes, wanted: Hashes) -> Counts:
    """Where each wanted value is, or -1."""
    if not len(sorted_values):
        return np.full(len(wanted), -1)
    nearest = np.minimum(sorted_values.searchsorted(wanted), len(sorted_values) - 1)
    return np.where(sorted_values[nearest] == wanted, nearest, -1)


def run_starts(sorted_values: NDArray[Any]) -> Counts:
    is_start = np.ones(len(sorted_values), bool)
    is_start[1:] = sorted_values[1:] != sorted_values[:-1]
    return np.flatnonzero(is_start)


def ranges(starts: Counts, ends: Counts) -> Counts:
    """All the numbers from each start up to its end."""
    sizes = ends - starts
    numbers: Counts = np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes)
    return numbers
