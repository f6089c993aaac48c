"""The block fan-out: no Python, and no RocksDB key, for each reference.

An entry is durable and readable once its batch commits. It then waits in the tail, where reads
find it by its author, until enough references have gathered to be worth one block write.
After a kill the tail is read back from the entries.
"""

from array import array
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from flows.home.accounts import Accounts
from flows.home.follows import Follows
from flows.home.inboxes import REF_BYTES, cut_into_runs
from flows.home.layout import Meta
from flows.home.thinning import Thinning

# Every read looks through the whole tail, so its length is bounded apart from its references.
_MAX_BLOCK_ENTRIES = 1 << 15


class Tail:
    """The entries from `meta.written_to` on."""

    def __init__(
        self, meta: Meta, accounts: Accounts, follows: Follows, thinning: Thinning, block_refs: int
    ) -> None:
        self._meta = meta
        self._accounts = accounts
        self._follows = follows
        self._thinning = thinning
        self._block_refs = block_refs
        self._authors = array("I")
        # Post id and actor id of the entries whose readers are not in the block yet.
        self._waiting: deque[tuple[str, str]] = deque()
        self._readers: list[NDArray[np.uint32]] = []
        self._counts: list[NDArray[np.int64]] = []
        self.block_entries = 0
        self.block_size = 0

    def __len__(self) -> int:
        return len(self._authors)

    def add(self, author: int, post_id: str, actor_id: str) -> None:
        self._authors.append(author)
        self._waiting.append((post_id, actor_id))

    def authors(self) -> NDArray[np.uint32]:
        return np.frombuffer(self._authors, np.uint32)

    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def is_block_full(self) -> bool:
        if self._interrupted_entries():
            return self.block_entries == self._interrupted_entries()
        return self.block_size >= self._block_refs or self.block_entries >= _MAX_BLOCK_ENTRIES

    def _interrupted_entries(self) -> int:
        """A write that a kill cut short must go on with the very same entries."""
        return max(self._meta.writing_to - self._meta.written_to, 0)

    def fill_block(self, counters: Counter[str]) -> None:
        """Put the readers of waiting entries in the block, as far as they fit."""
        room = (self._interrupted_entries() or _MAX_BLOCK_ENTRIES) - self.block_entries
        bytes_left = (self._block_refs - self.block_size) * REF_BYTES
        authors = self._accounts.authors(actor for _, actor in islice(self._waiting, room))
        post_ids, actor_ids = [], []
        lists: list[bytes] = []
        followers_of, is_resumed = self._follows.followers, bool(self._interrupted_entries())
        while self._waiting and len(lists) < room and (bytes_left > 0 or is_resumed):
            post_id, actor_id = self._waiting.popleft()
            post_ids.append(post_id)
            actor_ids.append(actor_id)
            lists.append(followers_of(authors[actor_id]))
            bytes_left -= len(lists[-1])
        if not lists:
            return
        readers = np.frombuffer(b"".join(lists), "<u4")
        counts = np.fromiter(map(len, lists), np.int64, len(lists)) // REF_BYTES
        readers, counts = self._thinning.apply(readers, counts, post_ids, actor_ids)

        meta, first = self._meta, self._meta.written_to + self.block_entries
        counters["refs_written"] += int(counts[meta.counted_to - first :].sum())
        meta.counted_to = max(meta.counted_to, first + len(lists))
        self._readers.append(readers)
        self._counts.append(counts)
        self.block_entries += len(lists)
        self.block_size += len(readers)

    def block_runs(self) -> Iterator[tuple[int, bytes]]:
        """The block's run for each bucket that does not have it yet."""
        readers, counts = np.concatenate(self._readers), np.concatenate(self._counts)
        first_bucket = self._meta.writing_bucket
        runs = cut_into_runs(readers, counts, self._meta.written_to)
        return ((bucket, run) for bucket, run in runs if bucket >= first_bucket)

    def drop_block(self) -> None:
        del self._authors[: self.block_entries]
        self._meta.written_to += self.block_entries
        self._meta.writing_to, self._meta.writing_bucket = 0, 0
        self._readers, self._counts = [], []
        self.block_entries = self.block_size = 0
