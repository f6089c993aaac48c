"""A number that processes share through a mapped file. Only a change in it has any meaning."""

import ctypes
import platform
import struct
import sys
import time
from pathlib import Path

from connectors.filesystem.mapped_file import map_file

_NUMBER = struct.Struct("Q")
# Linux lets a process sleep on a word of a shared file. Elsewhere it looks again and again.
_FUTEX_CALLS = {("linux", "x86_64"): 202, ("linux", "aarch64"): 98}
_FUTEX = _FUTEX_CALLS.get((sys.platform, platform.machine()))
_WAIT, _WAKE, _EVERYONE = 0, 1, 2**31 - 1
_TIMESPEC = struct.Struct("qq")
_POLL_SECONDS = 0.005
# Waking takes no time, so it keeps the GIL.
_LIBC, _LIBC_WITH_GIL = ctypes.CDLL(None), ctypes.PyDLL(None)


class SharedCounter:
    """Hold one lock between processes to open it and to increment it. Reading takes none."""

    def __init__(self, path: Path) -> None:
        self._memory = map_file(path, _NUMBER.size)
        self._address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(self._memory)))

    def value(self) -> int:
        value: int = _NUMBER.unpack_from(self._memory)[0]
        return value

    def increment(self) -> None:
        # Not `pack_into`, which first writes zeros that a reader could see.
        self._memory[:] = _NUMBER.pack(self.value() + 1)

    def wake(self) -> None:
        """Ends every process's `wait`. Call it after `increment`."""
        if _FUTEX is not None:
            _LIBC_WITH_GIL.syscall(_FUTEX, self._address, _WAKE, _EVERYONE)

    def wait(self, value: int, seconds: float) -> None:
        """Sleeps while the number is that value, for at most that long. It may end sooner."""
        if _FUTEX is None:
            time.sleep(min(seconds, _POLL_SECONDS))
        else:
            timeout = _TIMESPEC.pack(*divmod(int(seconds * 1e9), 10**9))
            _LIBC.syscall(_FUTEX, self._address, _WAIT, ctypes.c_uint32(value), timeout)

    def close(self) -> None:
        self._memory.close()
