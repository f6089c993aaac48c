"""How often a read tries again while a projection is behind its position."""

from collections.abc import Iterator

_FIRST_SECONDS = 0.005
_LONGEST_SECONDS = 0.04


def pauses() -> Iterator[float]:
    seconds = _FIRST_SECONDS
    while True:
        yield seconds
        seconds = min(seconds * 1.5, _LONGEST_SECONDS)
