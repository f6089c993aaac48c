"""Likes, reposts and follows as stored: 8 bytes of stamp, then the origin if it was ever made."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence

from flows.notifications.origins import BIAS, PROMPT, origin_of
from flows.state.edges import edge_stamps, stamp_time
from schemas.events import Engagement, Relationship

# By actor, the edges of one kind to one post or account.
Edges = dict[bytes, bytes]

# A rank is this less half of the stamp.
_RANK_BASE = BIAS - stamp_time(0)
_pack_made = struct.Struct(">QQQ").pack


def edges_by_target(
    events: Sequence[Engagement | Relationship],
    targets: Iterable[str],
    appended_at: Iterable[int],
) -> dict[str, Edges]:
    found: defaultdict[str, Edges] = defaultdict(dict)
    stamps = edge_stamps(events)
    for event, target, stamp, arrived in zip(events, targets, stamps, appended_at, strict=True):
        if stamp & 1:
            edge = stamp.to_bytes(8)
        else:  # With `origin_of`, but without a call for each.
            edge = _pack_made(stamp, event.at + BIAS, arrived if arrived > event.at + PROMPT else 0)
        edges, actor = found[target], event.actor_id.encode()
        edges[actor] = merged(edges[actor], edge) if actor in edges else edge
    return found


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
