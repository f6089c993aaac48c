"""What the API processes of one server share: a few numbers, claims, and quotas' buckets.

They map one nameless file, and lock bytes of it. So no request waits for a message from another
process, and the system frees the locks of one that dies.
"""

import fcntl
import mmap
import struct
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import IO

from xxhash import xxh3_64_intdigest

from connectors.quotas import Allowances, LocalAllowances

# Each leases one of its region's 64 id generators.
MAX_PROCESSES = 32
_POLL_SECONDS = 0.01


class Number(IntEnum):
    """Each process has a cell of each, which it alone writes while it lives."""

    BODY_BYTES = 0
    POLICY_VERSION = 1
    CLOSED_CONNECTIONS = 2
    STREAMS = 3


_CELLS_BYTES = len(Number) * MAX_PROCESSES * 8
# A token bucket is its key's hash and the time when it is full again. A key may be at any place
# of one set.
_BUCKET = struct.Struct("Qd")
_SETS, _SET_BYTES = 32_768, 8 * _BUCKET.size


@contextmanager
def shared_file(directory: Path) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(dir=directory) as file:
        # Not sparse, as a first write to a mapped page of a full disk would kill the process.
        file.write(bytes(_CELLS_BYTES + _SETS * _SET_BYTES))
        file.flush()
        yield file


def _hash(key: str) -> int:
    return xxh3_64_intdigest(key.encode(errors="surrogatepass"))


class Siblings:
    """One process's view of a `shared_file`. With no file, the process is alone."""

    def __init__(self, descriptor: int | None = None, index: int = 0, count: int = 1) -> None:
        self._descriptor = descriptor
        self._index = index
        self._claimed: set[str] = set()
        self._lock = threading.Lock()
        self.allowances: Allowances
        if descriptor is None:
            memory, self.allowances = memoryview(bytearray(_CELLS_BYTES)), LocalAllowances()
        else:
            memory = memoryview(mmap.mmap(descriptor, 0))
            self.allowances = _SharedAllowances(descriptor, memory[_CELLS_BYTES:])
        cells = memory[:_CELLS_BYTES].cast("q")
        self._cells = [cells[number * MAX_PROCESSES :][:count] for number in Number]

    def own(self, number: Number) -> int:
        return self._cells[number][self._index]

    def set_own(self, number: Number, value: int) -> None:
        self._cells[number][self._index] = value

    def cells(self, number: Number) -> memoryview:
        """By the processes' indexes."""
        return self._cells[number]

    @contextmanager
    def claim(self, name: str, wait_seconds: float = 0) -> Iterator[bool]:
        """Yields whether it got the name, which one thread of one process may hold at a time."""
        give_up_at = time.monotonic() + wait_seconds
        while not (is_held := self._try_claim(name)) and time.monotonic() < give_up_at:
            time.sleep(_POLL_SECONDS)
        try:
            yield is_held
        finally:
            if is_held:
                self._lock_byte(name, fcntl.LOCK_UN)
                self._claimed.remove(name)

    def _try_claim(self, name: str) -> bool:
        with self._lock:  # A file's lock belongs to the whole process.
            if name in self._claimed:
                return False
            try:
                self._lock_byte(name, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):  # POSIX allows either.
                return False
            self._claimed.add(name)
            return True

    def _lock_byte(self, name: str, operation: int) -> None:
        if self._descriptor is not None:  # Byte 0 is the quotas'. The others need not exist.
            fcntl.lockf(self._descriptor, operation, 1, 1 + (_hash(name) >> 2))


class _SharedAllowances(LocalAllowances):
    def __init__(self, descriptor: int, memory: memoryview) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._memory = memory

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with super()._locked():
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1)
            try:
                yield
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1)

    def _set_of(self, hashed: int) -> tuple[int, list[tuple[int, float]]]:
        start = hashed % _SETS * _SET_BYTES
        return start, list(_BUCKET.iter_unpack(self._memory[start : start + _SET_BYTES]))

    def _full_at(self, key: str) -> float:
        _, buckets = self._set_of(hashed := _hash(key))
        return dict(buckets).get(hashed, 0)

    def _store(self, key: str, full_at: float) -> None:
        start, buckets = self._set_of(hashed := _hash(key))
        # Its own place, or else that of the key that owes least, which is forgiven.
        replaced = min(buckets, key=lambda bucket: (bucket[0] != hashed, bucket[1]))
        place = start + buckets.index(replaced) * _BUCKET.size
        _BUCKET.pack_into(self._memory, place, hashed, full_at)
