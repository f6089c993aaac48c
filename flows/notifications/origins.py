"""When an act was first made, and when it arrived. That tells whether its recipient has seen it.

An origin is stored as 16 bytes that sort as its two times do, and the least of an act's wins. So
neither a repeat nor undoing and redoing the act makes it new again.
"""

import struct

from msgspec import Struct

from flows.state.keys import read_signed
from schemas.times import SECOND

# An act that reaches the log within this time, as a command does, goes by its own time alone.
PROMPT = 2 * SECOND
BIAS = 1 << 63
_ORIGIN = struct.Struct(">QQ")


class Member(Struct, array_like=True, gc=False):
    """One account's part in a group."""

    at: int
    actor_id: str
    first_at: int
    # 0 unless it came late.
    arrived_at: int = 0

    @property
    def origin(self) -> bytes:
        return origin_of(self.first_at, self.arrived_at)


def origin_of(at: int, appended_at: int) -> bytes:
    return _ORIGIN.pack(at + BIAS, appended_at if appended_at > at + PROMPT else 0)


def read_member(key: bytes, origin: bytes) -> Member:
    """From its rank and actor. Version 1 stored no origins."""
    at = -read_signed(key[:8])
    first_at, arrived_at = _ORIGIN.unpack(origin or origin_of(at, at))
    return Member(at, key[8:].decode(), first_at - BIAS, arrived_at)
