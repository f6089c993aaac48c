"""Reads an inbox, which is in order of arrival, as a timeline in order of time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from flows.home.entries import Entries, Entry
from flows.home.layout import Meta
from flows.places import Place


def entry_numbers(
    in_tail: NDArray[np.int64], runs: Iterable[NDArray[np.uint32]], meta: Meta
) -> Iterator[int]:
    """The inbox's entry numbers, falling, from its places in the tail and its stored runs."""
    yield from (in_tail[::-1] + meta.written_to).tolist()
    previous = meta.written_to
    for refs in runs:
        ages = np.uint32(meta.next_entry & 0xFFFFFFFF) - refs
        for number in (meta.next_entry - ages.astype(np.int64)).tolist():
            if number < meta.first_kept:
                return
            # A block that is being written is in both the tail and some buckets.
            if number < previous:
                previous = number
                yield number


def newest_places(
    entries: Entries,
    numbers: Iterator[int],
    ceiling: int,
    after: Place,
    limit: int,
    keeps: Callable[[Entry], bool] | None,
) -> tuple[list[Place], int]:
    """The first places after the given one, and a time that no entry left unread is newer than."""
    found: set[Place] = set()
    best: list[Place] = []
    step = limit + 1
    while fetched := entries.get_many(list(islice(numbers, step))):
        kept = fetched if keeps is None else filter(keeps, fetched)
        found.update(place for it in kept if (place := Place(-it.at, it.post_id)) > after)
        best, ceiling = sorted(found)[:limit], fetched[-1].ceiling
        if len(best) == limit and best[-1].at > ceiling:
            break
        step += step // 2
    return best, ceiling
