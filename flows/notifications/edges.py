"""Likes, reposts and follows as stored: 8 bytes of stamp, then the origin if it was ever made."""

import struct
from collections.abc import Iterable, Sequence

from flows.notifications.origins import BIAS, PROMPT, origin_of
from flows.state.edges import edge_stamps, stamp_time
from schemas.events import Engagement, Relationship

# By actor, the edges of one kind to one post.
Edges = dict[bytes, bytes]

# A rank is this less half of the stamp.
_RANK_BASE = BIAS - stamp_time(0)
_pack_made = struct.Struct(">QQQ").pack


def offered_edges(
    events: Sequence[Engagement | Relationship], appended_at: Iterable[int]
) -> list[bytes]:
    """With `origin_of`, but without a call for each."""
    return [
        stamp.to_bytes(8)
        if stamp & 1
        else _pack_made(stamp, event.at + BIAS, arrived if arrived > event.at + PROMPT else 0)
        for event, stamp, arrived in zip(events, edge_stamps(events), appended_at, strict=True)
    ]


def merged(one: bytes, other: bytes) -> bytes:
    """The greater stamp with the lesser origin."""
    return max(one[:8], other[:8]) + min(one[8:] or other[8:], other[8:] or one[8:])


def edge_time(edge: bytes) -> int:
    return stamp_time(int.from_bytes(edge[:8]))


def edge_rank(edge: bytes) -> bytes:
    """`signed_part(-edge_time(edge))` in one call."""
    return (_RANK_BASE - (int.from_bytes(edge[:8]) >> 1)).to_bytes(8)


def is_made(edge: bytes) -> bool:
    return not edge[7] & 1


def all_made(edges: Edges) -> list[bytes]:
    """Those that `is_made` holds for, without a call for each. The greatest is the newest."""
    return [edge for edge in edges.values() if not edge[7] & 1]


def with_origin(edge: bytes) -> bytes:
    """Version 1 stored none."""
    return edge + origin_of(edge_time(edge), 0) if len(edge) == 8 and is_made(edge) else edge
