"""Asks the kernel's scheduler for longer turns on a core. Python has no call for it."""

import ctypes
import os
import platform
import struct
import sys

_SCHED_SETATTR_CALLS = {("linux", "x86_64"): 314, ("linux", "aarch64"): 274}
_SCHED_SETATTR = _SCHED_SETATTR_CALLS.get((sys.platform, platform.machine()))
# Its own size, policy, flags, niceness, priority, slice, deadline and period.
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
_KEEP_POLICY = 0x08
_SLICE_NANOSECONDS = 50_000_000


def lengthen_time_slices() -> None:
    """For this thread and those that it starts. Their share of the CPU stays the same.

    Busy processes that share a core evict each other from its caches at every turn, by default
    after a few milliseconds. This is a hint, which Linux takes from 6.12 on.
    """
    if _SCHED_SETATTR is not None:
        values = _SCHED_ATTR.size, 0, _KEEP_POLICY, os.nice(0), 0, _SLICE_NANOSECONDS, 0, 0
        ctypes.CDLL(None).syscall(_SCHED_SETATTR, 0, _SCHED_ATTR.pack(*values), 0)
