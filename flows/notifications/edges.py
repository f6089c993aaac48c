"""Likes, reposts and follows as stored: 8 bytes of stamp, then the origin if it was ever made."""

from collections.abc import Iterable, Sequence

import numpy as np

from flows.notifications.origins import BIAS, PROMPT, origin_of
from flows.state.edges import edge_stamps, packed, signed, stamp_time
from schemas.events import Engagement, Relationship

# By actor, the edges of one kind to one post.
Edges = dict[bytes, bytes]

# A rank is this less half of the stamp.
_RANK_BASE = BIAS - stamp_time(0)


def offered_edges(
    events: Sequence[Engagement | Relationship], appended_at: Iterable[int]
) -> list[bytes]:
    """With `origin_of`, but without a call for each."""
    times = stamp_time(stamps := edge_stamps(events))
    arrivals = np.fromiter(appended_at, np.int64, len(events))
    edges = packed(stamps, signed(times), np.where(arrivals > times + PROMPT, arrivals, 0))
    for removal in np.flatnonzero(stamps & 1).tolist():
        edges[removal] = edges[removal][:8]
    return edges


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


def count_and_rank(edges: Edges) -> tuple[int, bytes]:
    """How many are made, and the rank of the newest of those."""
    count, newest = 0, b""
    for edge in edges.values():
        if not edge[7] & 1:
            count += 1
            if edge > newest:
                newest = edge
    return count, newest and edge_rank(newest)


def with_origin(edge: bytes) -> bytes:
    """Version 1 stored none."""
    return edge + origin_of(edge_time(edge), 0) if len(edge) == 8 and is_made(edge) else edge
