"""An edge (a follow, block, mute or repost) as one number, so that the greater always wins."""

from schemas.events import Engagement, Relationship
from schemas.times import EARLIEST

NEVER = 0


def edge_stamp(event: Relationship | Engagement) -> int:
    """Later is greater. At one time, removed is greater than created."""
    return (event.at - EARLIEST + 1) * 2 + event.type.endswith(".removed")


def is_present(stamp: int) -> bool:
    return stamp != NEVER and not stamp & 1


def stamp_time(stamp: int) -> int:
    return (stamp >> 1) + EARLIEST - 1
