"""How often some terms were used in each slot, and a sample of who used them.

A term's sample has every author whose hash is below the term's limit, which falls as the sample
fills (a theta sketch). All samples favour the same authors, so they can be united across buckets,
shards and regions, and compared between terms. A retraction subtracts from its author's entry.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from flows.trends.counting.uses import AUTHOR_BITS
from flows.trends.sketch import Counts, Floats, Hashes
from flows.trends.sorted_arrays import find, ranges, run_starts
from flows.trends.windows import SLOTS

# An entry's key is 12 bits of term index, 48 of author and 4 of slot, so one sort orders all three.
MAX_TERMS = 1 << 12
SAMPLE_SIZE = 512
EVERY_AUTHOR = 1 << AUTHOR_BITS

_SLOT_BITS = np.uint64(4)
_SLOT_MASK = np.uint64(15)
_TERM_SHIFT = np.uint64(AUTHOR_BITS + 4)
_BELOW_TERM = np.uint64((1 << (AUTHOR_BITS + 4)) - 1)
_STORED_TYPES = ("<u8", "<u8", "<i4", "<u8", "<i4", "<u8")

EncodedHitters = list[bytes]


def entry_keys(indexes: Counts, authors: Hashes, slots: Hashes | np.uint64) -> Hashes:
    return indexes.astype(np.uint64) << _TERM_SHIFT | authors << _SLOT_BITS | slots


def authors_of(keys: Hashes) -> Hashes:
    return (keys & _BELOW_TERM) >> _SLOT_BITS


def slots_of(keys: Hashes) -> Counts:
    return (keys & _SLOT_MASK).astype(np.int64)


def indexes_of(keys: Hashes) -> Counts:
    return (keys >> _TERM_SHIFT).astype(np.int64)


def _bounds(keys: Hashes, term_count: int) -> Counts:
    firsts = np.arange(term_count, dtype=np.uint64) << _TERM_SHIFT
    return np.append(keys.searchsorted(firsts), len(keys))


@dataclass(frozen=True)
class HeavyHitters:
    # A row for each term, in order of hash. `uses` has a column for each slot.
    terms: Hashes
    limits: Hashes
    uses: Counts
    # A row for each entry: how often one author used one term in one slot, and in what text.
    keys: Hashes
    counts: Counts
    signatures: Hashes

    @classmethod
    def empty(cls, terms: Hashes) -> "HeavyHitters":
        limits = np.full(len(terms), EVERY_AUTHOR, np.uint64)
        uses = np.zeros((len(terms), SLOTS), np.int64)
        return cls(terms, limits, uses, terms[:0], np.empty(0, np.int64), terms[:0])

    @classmethod
    def decode(cls, encoded: EncodedHitters) -> "HeavyHitters":
        terms, limits, uses, keys, counts, signatures = (
            np.frombuffer(column, stored)
            for column, stored in zip(encoded, _STORED_TYPES, strict=True)
        )
        uses = uses.astype(np.int64).reshape(-1, SLOTS)
        return cls(terms, limits, uses, keys, counts.astype(np.int64), signatures)

    def encode(self) -> EncodedHitters:
        return [
            getattr(self, column.name).astype(stored, copy=False).tobytes()
            for column, stored in zip(fields(self), _STORED_TYPES, strict=True)
        ]

    @property
    def size_bytes(self) -> int:
        return sum(getattr(self, column.name).nbytes for column in fields(self))

    def bounds(self) -> Counts:
        """The entries of term `i` run from `bounds[i]` to `bounds[i + 1]`."""
        return _bounds(self.keys, len(self.terms))

    def distinct_authors(self) -> Floats:
        """Exact for a term whose sample never filled."""
        firsts = self.keys[run_starts(self.keys >> _SLOT_BITS)]
        sampled = np.bincount(indexes_of(firsts), minlength=len(self.terms))
        scaled = sampled * (EVERY_AUTHOR / np.maximum(self.limits, 1))
        authors: Floats = np.minimum(scaled, self.uses.sum(axis=1))
        return authors

    def only(self, terms: Hashes) -> "HeavyHitters":
        """Of just these sorted terms, with no uses for those that it lacks."""
        blank = HeavyHitters.empty(terms)
        sources = find(self.terms, terms)
        targets = np.flatnonzero(sources >= 0)
        sources = sources[targets]
        blank.limits[targets], blank.uses[targets] = self.limits[sources], self.uses[sources]
        bounds = self.bounds()
        starts, ends = bounds[sources], bounds[sources + 1]
        rows = ranges(starts, ends)
        keys = self.keys[rows] & _BELOW_TERM
        keys |= np.repeat(targets.astype(np.uint64) << _TERM_SHIFT, ends - starts)
        return replace(blank, keys=keys, counts=self.counts[rows], signatures=self.signatures[rows])

    def in_parts(self, parts: list[int]) -> "HeavyHitters":
        """Each slot renumbered, and left out where its part is -1. Parts must not descend."""
        uses = np.zeros_like(self.uses)
        for slot, part in enumerate(parts):
            if part >= 0:
                uses[:, part] += self.uses[:, slot]
        moved = np.array(parts)[slots_of(self.keys)]
        rows = np.flatnonzero(moved >= 0)
        keys = self.keys[rows] & ~_SLOT_MASK | moved[rows].astype(np.uint64)
        counts, signatures = self.counts[rows], self.signatures[rows]
        return HeavyHitters(self.terms, self.limits, uses, keys, counts, signatures)


def unite(
    summands: Sequence[HeavyHitters], sample_sizes: Counts | int = SAMPLE_SIZE
) -> HeavyHitters:
    """The sum of heavy hitters of the same terms. A summand may have an entry many times."""
    terms = summands[0].terms
    limits = np.minimum.reduce([each.limits for each in summands])
    # A term that became a candidate late can see the retraction of a use that it missed.
    uses = np.maximum(np.add.reduce([each.uses for each in summands]), 0)
    keys = np.concatenate([each.keys for each in summands])
    order = keys.argsort(kind="stable")  # It only has to merge, as each summand is in order.
    keys = keys[order]
    counts = np.concatenate([each.counts for each in summands])[order]
    signatures = np.concatenate([each.signatures for each in summands])[order]

    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    firsts = keys.searchsorted(keys[repeats])
    np.add.at(counts, firsts, counts[repeats])
    np.maximum.at(signatures, firsts, signatures[repeats])
    counts[repeats] = 0
    present = np.flatnonzero(counts > 0)
    kept = present[_sample(keys[present], limits, sample_sizes)]
    return HeavyHitters(terms, limits, uses, keys[kept], counts[kept], signatures[kept])


def _sample(keys: Hashes, limits: Hashes, sample_sizes: Counts | int) -> Counts:
    """Lowers the limits, in place, until the samples fit. Gives the entries that are below them."""
    bounds = _bounds(keys, len(limits))
    starts, ends = bounds[:-1], bounds[1:].copy()
    full = np.flatnonzero(ends - starts > sample_sizes)
    limits[full] = np.minimum(limits[full], authors_of(keys[(starts + sample_sizes)[full]]))
    limited = np.flatnonzero(limits < EVERY_AUTHOR)
    ends[limited] = keys.searchsorted(entry_keys(limited, limits[limited], np.uint64(0)))
    return ranges(starts, ends)
