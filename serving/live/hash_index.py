"""Finds streams by hashes in sorted arrays, as a set for each would take ten times as much."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

S = TypeVar("S", bound=Hashable)

# A larger block makes each look-up cheaper, and each new stream dearer.
_BLOCK_STREAMS = 128


class _Block(Generic[S]):
    def __init__(self) -> None:
        self.hashes: dict[S, bytes] = {}
        self.sorted: tuple[list[S], NDArray[np.uint64], NDArray[np.uint8]] | None = None

    def sort(self) -> tuple[list[S], NDArray[np.uint64], NDArray[np.uint8]]:
        if self.sorted is None:
            hashes = np.frombuffer(b"".join(self.hashes.values()), "<u8")
            counts = [len(each) // hashes.itemsize for each in self.hashes.values()]
            owners, order = np.arange(len(counts), dtype=np.uint8).repeat(counts), hashes.argsort()
            self.sorted = list(self.hashes), hashes[order], owners[order]
        return self.sorted


class HashIndex(Generic[S]):
    def __init__(self) -> None:
        self._blocks: list[_Block[S]] = []
        self._block_of: dict[S, _Block[S]] = {}

    def put(self, stream: S, hashes: bytes) -> None:
        """Eight bytes each."""
        self.remove(stream)
        if hashes:
            block = next((b for b in self._blocks if len(b.hashes) < _BLOCK_STREAMS), None)
            if block is None:
                self._blocks.append(block := _Block())
            block.hashes[stream], block.sorted = hashes, None
            self._block_of[stream] = block

    def remove(self, stream: S) -> None:
        if (block := self._block_of.pop(stream, None)) is not None:
            del block.hashes[stream]
            block.sorted = None
            if not block.hashes:
                self._blocks.remove(block)

    def tidy(self) -> None:
        """Does now what the next look-up would have to."""
        for block in self._blocks:
            block.sort()

    def find(self, hashes: Iterable[int]) -> Iterator[tuple[int, list[S]]]:
        """The number of each hash, with some of the streams that have it."""
        wanted = np.fromiter(hashes if self._blocks else (), np.uint64)
        for block in self._blocks if len(wanted) else ():
            streams, held, owners = block.sort()
            starts, ends = held.searchsorted(wanted), held.searchsorted(wanted, "right")
            for number in (starts != ends).nonzero()[0].tolist():
                found = owners[starts[number] : ends[number]].tolist()
                yield number, [streams[owner] for owner in found]
