"""Remembers what chunks of text gave, since most have been seen before."""

from collections.abc import Callable
from typing import TypeVar

V = TypeVar("V")

_MAX_ENTRIES = 100_000
_MAX_CHUNK_CHARACTERS = 20


class ChunkMemo(dict[str, V]):
    """A hit runs no Python code. When full it starts again, which costs less than an LRU order."""

    def __init__(self, compute: Callable[[str], V]) -> None:
        self._compute = compute

    def __missing__(self, chunk: str) -> V:
        value = self._compute(chunk)
        if len(chunk) <= _MAX_CHUNK_CHARACTERS:
            if len(self) >= _MAX_ENTRIES:
                self.clear()
            self[chunk] = value
        return value
