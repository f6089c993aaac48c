"""The acts of some accounts, or on some posts: as a shard answers, and as all the answers join."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from flows.engagements.facts import Array, hashes_of


class PackedLinks(Struct, array_like=True):
    """One shard's `Links`, with its four arrays as bytes."""

    ids: list[str]
    arrays: list[bytes]


@dataclass(frozen=True, eq=False)
class Links:
    """Each act joins an id that was asked about to another. Those of one id come newest last."""

    # The other ends, in order of their hashes.
    ids: list[str]
    # For each act, its places among the asked ids and in `ids`, and its time.
    asked: Array
    others: Array
    times: Array
    # For each asked id, how many acts it has, given here or not.
    totals: Array

    def packed(self) -> PackedLinks:
        arrays = self.asked, self.others, self.times, self.totals
        return PackedLinks(self.ids, [array.astype("<i8").tobytes() for array in arrays])


def joined(answers: list[PackedLinks], each: int) -> Links:
    """What one shard would have answered, had it held everything."""
    parts = [
        Links(answer.ids, *(np.frombuffer(array, "<i8") for array in answer.arrays))
        for answer in answers
    ]
    if len(parts) == 1:
        return parts[0]
    ids = [other for part in parts for other in part.ids]
    hashes, firsts = hashes_of(ids), np.cumsum([0, *(len(part.ids) for part in parts[:-1])])
    places = np.concatenate(
        [part.others + first for part, first in zip(parts, firsts, strict=True)]
    )
    asked = np.concatenate([part.asked for part in parts])
    times = np.concatenate([part.times for part in parts])
    order = np.lexsort((hashes[places], times, asked))
    ends = np.searchsorted(asked[order], asked[order], side="right")
    kept = order[ends - np.arange(len(order)) <= each]
    _, sources, others = np.unique(hashes[places[kept]], return_index=True, return_inverse=True)
    kept_ids = [ids[place] for place in places[kept[sources]].tolist()]
    totals = np.sum([part.totals for part in parts], axis=0)
    return Links(kept_ids, asked[kept], others, times[kept], totals)
