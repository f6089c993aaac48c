"""Which keys a shard has lately changed, so that servers can keep copies of its rows."""

from collections import deque
from collections.abc import Iterable
from itertools import takewhile

from msgspec import Struct

_MAX_KEYS = 20_000


class ChangedKeys(Struct, array_like=True, gc=False):
    # The feed's number now.
    number: int
    # Those that changed after the number asked about. None if that is no longer known.
    keys: list[str] | None


class ChangeFeed:
    """It lives in memory, so its numbers hold for one incarnation of a worker."""

    def __init__(self) -> None:
        self.number = 0
        self._changes: deque[tuple[int, list[str]]] = deque()
        self._size = 0

    def add(self, keys: Iterable[str]) -> None:
        """Call it in the transaction that changes their rows, after `lock_queries`."""
        if changed := list(set(keys)):
            self.number += 1
            self._changes.append((self.number, changed))
            self._size += len(changed)
            while self._size > _MAX_KEYS:
                self._size -= len(self._changes.popleft()[1])

    def since(self, number: int) -> ChangedKeys:
        if number == self.number:
            return ChangedKeys(number, [])
        if self.number - number > len(self._changes):
            return ChangedKeys(self.number, None)
        later = takewhile(lambda change: change[0] > number, reversed(self._changes))
        return ChangedKeys(self.number, [key for _, keys in later for key in keys])
