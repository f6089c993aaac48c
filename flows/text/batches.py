"""Tokenizes many texts at once.

Most chunks are ASCII words, hashtags and mentions amid punctuation. NumPy finds those in all the
texts together, and leaves the other chunks to `tokenize_chunk`. Most tokens are repeats, so Python
sees each about once.
"""

from collections.abc import Iterator, Sequence
from string import ascii_letters, digits
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


def _complex_pairs() -> Flags:
    """For a byte times 256 plus the next, whether a chunk with them needs the full rules."""

    def among(characters: str) -> Flags:
        return np.array([character in characters for character in _CHARACTERS])

    pairs = np.zeros((256, 256), np.bool_)
    pairs[among("\x80$_")] = True
    # What may be a link.
    pairs[ord("."), among(ascii_letters)] = pairs[ord(":"), ord("/")] = True
    # A sign that does not open both its chunk and a tag.
    pairs[np.ix_(~among(" "), among("#@"))] = True
    pairs[ord("#"), ~among(ascii_letters)] = pairs[ord("@"), ~among(ascii_letters + digits)] = True
    return pairs.ravel()


_COMPLEX_PAIRS = _complex_pairs()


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
    # The other chunks as they are written, and their numbers.
    others: list[str]
    other_chunks: Numbers

    def texts_of(self, chunks: Numbers) -> Numbers:
        texts: Numbers = np.arange(len(self.bounds) - 1).repeat(np.diff(self.bounds))[chunks]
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

    pairs = codes[:-1].astype(np.uint16) << 8 | codes[1:]
    is_other = ends - starts > MAX_SIMPLE_CHUNK
    is_other[ends.searchsorted(_COMPLEX_PAIRS.take(pairs).nonzero()[0], "right")] = True
    other_spans = zip(starts[is_other].tolist(), ends[is_other].tolist(), strict=True)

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
        others=[line[start:end].decode() for start, end in other_spans],
        other_chunks=is_other.nonzero()[0],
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
