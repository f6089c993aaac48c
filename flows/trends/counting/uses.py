"""Uses: each post or repost that counts, or that has stopped counting, in columns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from operator import ne

import numpy as np
from msgspec import Struct

from flows.state.keys import id_hash
from flows.trends.links import MAX_LINKS_PER_POST
from flows.trends.sketch import Counts, Hashes
from flows.trends.sorted_arrays import ranges
from flows.trends.terms import MAX_TERMS_PER_POST, is_link
from flows.trends.windows import FIVE_MINUTES, SLOTS

AUTHOR_BITS = 48
SIGNATURE_HASHES = 8
# The lowest bit of a signature: the author wrote the text, and it is too long to match by chance.
MAY_BE_PASTED = np.uint64(1)
# A block holds about this many terms at most, which bounds the memory of whatever reads it.
BLOCK_TERMS = 1 << 19

_FEWEST_PASTED_TERMS = 5  # Counting the one that stands for all traffic.
_BLOCK_USES = BLOCK_TERMS // (1 + MAX_TERMS_PER_POST + MAX_LINKS_PER_POST)
_ROW_TYPE = np.dtype(
    [("author", "<u8"), ("at", "<i8"), ("sign", "i1"), ("is_repost", "?"), ("new_terms", "<u2")]
)
_HASH_FACTORS = np.array(
    [id_hash(f"lane {index}") % (1 << 32) | 1 for index in range(SIGNATURE_HASHES)], np.uint32
)


def author_number(account_id: str) -> int:
    return id_hash(account_id) >> (64 - AUTHOR_BITS)


class Block(Struct, array_like=True, gc=False):
    """A row with no new terms has those of the row before, so reposts need not repeat them."""

    rows: bytes
    terms: bytes
    # Of each row that has new terms.
    signatures: bytes
    term_count: int


def join_blocks(blocks: list[Block]) -> Iterator[Block]:
    """The same uses in as few blocks as the bound allows."""
    start, term_count = 0, 0
    for end, block in enumerate(blocks, 1):
        term_count += block.term_count
        if end == len(blocks) or term_count + blocks[end].term_count > BLOCK_TERMS:
            run = blocks[start:end]
            rows = b"".join([part.rows for part in run])
            terms = b"".join([part.terms for part in run])
            yield Block(rows, terms, b"".join([part.signatures for part in run]), term_count)
            start, term_count = end, 0


# A sign, an author, a time, whether it is a repost, and the terms.
_Use = tuple[int, int, int, bool, bytes]


class UseWriter:
    """Collects one transaction's uses by five-minute bucket and locales."""

    def __init__(self) -> None:
        self._uses: defaultdict[tuple[int, str | None], list[_Use]] = defaultdict(list)

    def add(
        self, sign: int, author: int, at: int, locales: str | None, terms: bytes, is_repost: bool
    ) -> None:
        self._uses[at // FIVE_MINUTES, locales].append((sign, author, at, is_repost, terms))

    def blocks(self) -> Iterator[tuple[int, str | None, Block]]:
        for (number, locales), uses in self._uses.items():
            for first in range(0, len(uses), _BLOCK_USES):
                yield number * FIVE_MINUTES, locales, _block_of(uses[first : first + _BLOCK_USES])


def _block_of(uses: list[_Use]) -> Block:
    rows = np.empty(len(uses), _ROW_TYPE)
    rows["sign"], rows["author"], rows["at"], rows["is_repost"], texts = zip(*uses, strict=True)
    sizes = np.fromiter(map(len, texts), np.int64, len(texts)) // 8
    is_new = bytes(map(ne, texts, (b"", *texts)))
    rows["new_terms"] = new_sizes = sizes * np.frombuffer(is_new, np.bool_)
    terms = b"".join(compress(texts, is_new))
    starts = (new_sizes.cumsum() - new_sizes)[new_sizes > 0]
    signatures = _min_hash(np.frombuffer(terms, "<u8"), starts)
    return Block(rows.tobytes(), terms, signatures, int(sizes.sum()))


@dataclass(frozen=True)
class Uses:
    """`terms` and `use_of_term` have a row for each term of each use; the others, for each use."""

    terms: Hashes
    use_of_term: Counts
    authors: Hashes
    slots: Hashes
    signs: Counts
    signatures: Hashes


def net_uses(block: Block) -> int:
    return int(np.frombuffer(block.rows, _ROW_TYPE)["sign"].sum())


def weighted_terms(block: Block) -> tuple[Hashes, Counts]:
    """Each term of each stored text, with the net number of uses of that text."""
    rows = np.frombuffer(block.rows, _ROW_TYPE)
    firsts = np.flatnonzero(rows["new_terms"])
    net = np.add.reduceat(rows["sign"].astype(np.int64), firsts)
    return np.frombuffer(block.terms, "<u8"), np.repeat(net, rows["new_terms"][firsts])


def read_uses(block: Block, span: int) -> Uses:
    rows = np.frombuffer(block.rows, _ROW_TYPE)
    stored_terms = np.frombuffer(block.terms, "<u8")
    is_first = rows["new_terms"] > 0
    text_sizes = rows["new_terms"][is_first].astype(np.int64)
    text_starts = np.cumsum(text_sizes) - text_sizes
    text_of_use = np.cumsum(is_first) - 1
    sizes = text_sizes[text_of_use]
    use_of_term = np.repeat(np.arange(len(rows)), sizes)
    terms = stored_terms
    if len(use_of_term) > len(stored_terms):
        terms = stored_terms[ranges(starts := text_starts[text_of_use], starts + sizes)]
    signatures = np.frombuffer(block.signatures, "<u8")[text_of_use] & ~MAY_BE_PASTED
    # Links come last, and do not count.
    is_long = text_sizes >= _FEWEST_PASTED_TERMS
    is_long[is_long] = ~is_link(stored_terms[text_starts[is_long] + _FEWEST_PASTED_TERMS - 1])
    signatures |= is_long[text_of_use] & ~rows["is_repost"]
    slots = (rows["at"] % span // (span // SLOTS)).astype(np.uint64)
    signs = rows["sign"].astype(np.int64)
    return Uses(terms, use_of_term, rows["author"].copy(), slots, signs, signatures)


def _min_hash(terms: Hashes, text_starts: Counts) -> bytes:
    """MinHash, a byte a hash. Two texts agree in one about as often as they share their terms."""
    short = (terms >> np.uint64(32)).astype(np.uint32)
    # Every text opens with the term for all traffic, which says nothing about it.
    short[text_starts] = 0
    short[is_link(terms)] = 0  # A ring may give each copy a link of its own.
    maxima = np.maximum.reduceat(_HASH_FACTORS[:, None] * short, text_starts, axis=1)
    return (maxima >> np.uint32(8)).astype(np.uint8).T.tobytes()
