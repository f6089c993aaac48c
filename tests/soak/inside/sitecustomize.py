"""Loaded into every process of a fault campaign, which steers it through a shared file."""

import mmap
import os
import signal
import struct
import time

# How far the clock is off, in nanoseconds, and the step at which the next process dies.
LEVERS = struct.Struct("qq")
STEPS = [
    (owner, name, is_after)
    for owner, name in (
        ("connectors.shard_store:ShardStore", "commit"),
        ("connectors.storage.archived_log:ArchivedLog", "append"),
        ("serving.publishing:Publisher", "_hide"),
        ("connectors.canonical.store:CanonicalStore", "commit"),
        ("connectors.canonical.outbox:Outbox", "_mark_relayed"),
    )
    for is_after in (False, True)
]


def _trap(levers, number, owner, name, is_after):
    real = getattr(owner, name)

    def die_if_due():
        offset, step = LEVERS.unpack(levers)
        if step == number:
            LEVERS.pack_into(levers, 0, offset, 0)
            os.kill(os.getpid(), signal.SIGKILL)

    def trapped(*arguments):
        if not is_after:
            die_if_due()
        result = real(*arguments)
        if is_after:
            die_if_due()
        return result

    setattr(owner, name, trapped)


def _install(path):
    from pkgutil import resolve_name

    levers, real_ns = mmap.mmap(os.open(path, os.O_RDWR), LEVERS.size), time.time_ns
    time.time_ns = lambda: real_ns() + LEVERS.unpack(levers)[0]
    for number, (owner, name, is_after) in enumerate(STEPS, 1):
        _trap(levers, number, resolve_name(owner), name, is_after)


if __name__ == "sitecustomize":
    _install(os.environ["SOAK_LEVERS"])
