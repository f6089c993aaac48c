"""The newest time at which each author has something that not every inbox got."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectors.shard_store import ShardStore, Writes
from flows.home.columns import Column
from flows.home.layout import NO_TIME, PULLED, Meta
from flows.state.keys import read_signed, signed_part


class Pulled:
    def __init__(self, store: ShardStore, meta: Meta) -> None:
        self._meta = meta
        self._times = Column(np.int64, NO_TIME)
        times = self.times
        for key, at in store.scan(PULLED):
            times[int.from_bytes(key[len(PULLED) :])] = read_signed(at)
        # Of all authors.
        self.newest = int(times.max())

    @property
    def times(self) -> NDArray[Any]:
        """By author number."""
        return self._times.covering(self._meta.authors)

    def note(self, author: int, at: int, writes: Writes) -> None:
        if at > (times := self.times)[author]:
            times[author] = at
            self.newest = max(self.newest, at)
            writes.put(PULLED + author.to_bytes(4), signed_part(at))
