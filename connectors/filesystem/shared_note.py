"""A small value that one process at a time writes to a mapped file, and any reads with no lock."""

import struct
import time
from pathlib import Path
from typing import Any

from msgspec import msgpack
from xxhash import xxh3_64_intdigest

from connectors.filesystem.mapped_file import map_file

# When it stops being trusted (0 for never), the value's checksum, and its length.
_HEADER = struct.Struct("QQQ")
_EXPIRY = struct.Struct("Q")
_MAX_BYTES = 128 * 1024


class SharedNote:
    """It is only ever a copy, so `read` may always give None. Writers share one lock."""

    def __init__(self, path: Path, offset: int) -> None:
        self._at, self._value_at = offset, offset + _HEADER.size
        self._memory = map_file(path, self._value_at + _MAX_BYTES)
        self._decoded: tuple[int, Any] = 0, None

    def expire_in(self, seconds: float) -> None:
        """Call it before the original changes, as the writer may be killed before `write`."""
        if not _EXPIRY.unpack_from(self._memory, self._at)[0]:
            self._put(self._at, _EXPIRY.pack(time.monotonic_ns() + int(seconds * 1e9)))

    def write(self, value: object) -> None:
        if len(packed := msgpack.encode(value)) > _MAX_BYTES:
            packed = msgpack.encode(None)
        self._put(self._at, _HEADER.pack(0, xxh3_64_intdigest(packed), len(packed)) + packed)

    def _put(self, at: int, data: bytes) -> None:
        self._memory[at : at + len(data)] = data

    def read(self) -> Any:
        """None if it has expired, was too large, or is being written just now."""
        expires_at, checksum, length = _HEADER.unpack_from(self._memory, self._at)
        if expires_at and time.monotonic_ns() > expires_at:
            return None
        if (decoded := self._decoded)[0] != checksum:
            packed = self._memory[self._value_at : self._value_at + length]
            if xxh3_64_intdigest(packed) != checksum:
                return None
            decoded = self._decoded = checksum, msgpack.decode(packed)
        return decoded[1]

    def close(self) -> None:
        self._memory.close()
