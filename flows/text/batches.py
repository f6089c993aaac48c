"""Tokenizes many texts at once.

Most chunks are ASCII words, hashtags and mentions amid punctuation. NumPy finds those in all the
texts together. It leaves the other chunks to `tokenize_chunk`. Most tokens are repeats, so Python
sees each about once.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from operator import not_
from string import ascii_letters, digits
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flows.text.links import SHORT_LINK

Numbers = NDArray[np.intp]
Flags = NDArray[np.bool_]

# No simple token is longer, so none needs to be cut short.
MAX_SIMPLE_CHUNK = 64
# Bounds the arrays, and keeps them in the CPU's cache.
_SCAN_CHARACTERS = 1 << 18
# Tokens are compared as two 64-bit numbers. One that fills both is never taken for a repeat.
_COMPARED_BYTES = 16
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_TABLE_BITS = 17

_SPACE = ord(" ")
_CHARACTERS = [chr(code) if code < 128 else "\x80" for code in range(256)]
_SPACED = bytes(
    _SPACE if character.isspace() else code for code, character in enumerate(_CHARACTERS)
)
_FOLDED = bytes(
    ord(character.lower()) if character.isalnum() or character in "#@" else _SPACE
    for character in _CHARACTERS
)


def _all_but(characters: str) -> str:
    return "".join(set(_CHARACTERS) - set(characters))


# A chunk needs the full rules if it has one of the first characters before one of the second.
_COMPLEX_PAIRS = (
    ("\x80$_", _all_but("")),
    # What may be a link.
    (".", ascii_letters),
    (":", "/"),
    # A sign that does not open both its chunk and a tag.
    (_all_but(" "), "#@"),
    ("#", _all_but(ascii_letters)),
    ("@", _all_but(ascii_letters + digits)),
)
# For each byte, a bit for each of those pairs that it can start, and that it can end.
_STARTS_PAIRS, _ENDS_PAIRS = (
    bytes(sum(1 << bit for bit, own in enumerate(side) if each in own) for each in _CHARACTERS)
    for side in zip(*_COMPLEX_PAIRS, strict=True)
)


class Scan(NamedTuple):
    """Some texts, with their chunks numbered straight through."""

    # Text `i` has the chunks from `bounds[i]` up to `bounds[i + 1]`.
    bounds: Numbers
    # The folded tokens of the simple chunks, with few repeats.
    vocabulary: list[str]
    # For each use of one: its place in the vocabulary, and its chunk.
    tokens: Numbers
    chunks: Numbers
    # And whether nothing comes before it, and nothing after it, in its chunk.
    opens: Flags
    closes: Flags
    # The chunks that are just a short link: those links folded, and the chunks' numbers.
    short_links: list[str]
    short_link_chunks: Numbers
    # The other chunks as they are written, and their numbers.
    others: list[str]
    other_chunks: Numbers

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def texts_of(self, chunks: Numbers) -> Numbers:
        texts: Numbers = np.arange(self.size).repeat(np.diff(self.bounds))[chunks]
        return texts


def scan_texts(texts: Sequence[str]) -> Iterator[Scan]:
    """Each scan takes up where the last one ended."""
    start = size = 0
    for end, length in enumerate(map(len, texts), 1):
        size += length
        if size >= _SCAN_CHARACTERS or end == len(texts):
            yield _scan(texts[start:end])
            start, size = end, 0


def _scan(texts: Sequence[str]) -> Scan:
    # The only white space that is printable is a space.
    encoded = [
        (text if text.isascii() or text.isprintable() else " ".join(text.split())).encode()
        for text in texts
    ]
    line = b" ".join([b"", *encoded, b" " * _COMPARED_BYTES]).translate(_SPACED)
    codes = np.frombuffer(line, np.uint8)
    starts, ends = _runs(codes)
    text_ends = np.cumsum([0, *map(len, encoded)]) + np.arange(len(encoded) + 1)

    firsts = np.frombuffer(line.translate(_STARTS_PAIRS), np.uint8)
    seconds = np.frombuffer(line.translate(_ENDS_PAIRS), np.uint8)
    is_other = ends - starts > MAX_SIMPLE_CHUNK
    is_other[ends.searchsorted(np.flatnonzero(firsts[:-1] & seconds[1:] != 0), "right")] = True
    other_chunks = np.flatnonzero(is_other)
    spans = zip(starts[other_chunks].tolist(), ends[other_chunks].tolist(), strict=True)
    others = [line[start:end].decode() for start, end in spans]
    links = list(map(SHORT_LINK.fullmatch, others))
    is_link = np.frombuffer(bytes(map(bool, links)), np.bool_)

    folded = line.translate(_FOLDED)
    token_starts, token_ends = _runs(np.frombuffer(folded, np.uint8))
    chunks = ends.searchsorted(token_ends)
    simple = np.flatnonzero(~is_other[chunks])
    token_starts, token_ends = token_starts[simple], token_ends[simple]
    vocabulary, tokens = _vocabulary(folded, token_starts, token_ends)
    return Scan(
        bounds=starts.searchsorted(text_ends),
        vocabulary=vocabulary,
        tokens=tokens,
        chunks=chunks[simple],
        opens=codes[token_starts - 1] == _SPACE,
        closes=codes[token_ends] == _SPACE,
        short_links=[link[1] for link in links if link],
        short_link_chunks=other_chunks[is_link],
        others=list(compress(others, map(not_, links))),
        other_chunks=other_chunks[~is_link],
    )


def _vocabulary(folded: bytes, starts: Numbers, ends: Numbers) -> tuple[list[str], Numbers]:
    """The tokens less most repeats, and each one's place among those."""
    # The eight bytes from each offset. No token has a zero byte, so padding adds no doubt.
    eights: NDArray[np.uint64] = np.ndarray(len(folded) - 7, "<u8", folded, strides=1)
    lengths = ends - starts
    heads = eights[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    tails = eights[starts + 8] & _FIRST_BYTES.take(lengths - 8, mode="clip")
    hashes = (heads * _HASH_FACTOR + tails) * _HASH_FACTOR
    cells = (hashes >> np.uint64(64 - _TABLE_BITS)).view(np.int64)

    # One token holds each cell. Any other there is its repeat, or else stands for itself.
    own, table = np.arange(len(starts)), np.empty(1 << _TABLE_BITS, np.int32)
    table[cells] = own
    holders = table[cells].astype(np.intp)
    is_repeat = (heads[holders] == heads) & (tails[holders] == tails) & (lengths < _COMPARED_BYTES)
    originals = np.where(is_repeat, holders, own)
    kept = np.flatnonzero(originals == own)
    own[kept] = np.arange(len(kept))
    text, spans = folded.decode(), zip(starts[kept].tolist(), ends[kept].tolist(), strict=True)
    return [text[start:end] for start, end in spans], own[originals]


def _runs(codes: NDArray[np.uint8]) -> tuple[Numbers, Numbers]:
    """Where each run between spaces starts, and where it ends."""
    is_space = codes == _SPACE
    edges: Numbers = (is_space[:-1] != is_space[1:]).nonzero()[0] + 1
    return edges[::2], edges[1::2]
