"""What a shard answers a search with, and how several shards' answers become one."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from flows.places import TOP, Place


class Hit(Struct, array_like=True, frozen=True, order=True, gc=False):
    """A place in the order of relevance. Hits of any shards compare."""

    # The summed weight of the query's words that the post lacks.
    lacking: int
    rank: int
    post_id: str

    @property
    def place(self) -> Place:
        return Place(self.rank, self.post_id)


# Before every real hit.
BEST = Hit(0, TOP.rank, TOP.post_id)

PlaceT = TypeVar("PlaceT", Place, Hit)


class Matches(Struct, Generic[PlaceT], array_like=True, gc=False):
    places: list[PlaceT]
    # The first place that was not looked at. None when there is no more.
    resume: PlaceT | None
    # The walk stopped short: not at the end, and not because it had enough.
    is_partial: bool = False


def combine(parts: Iterable[Matches[PlaceT]], count: int) -> Matches[PlaceT]:
    """Several shards' matches, as far as all of them have looked."""
    parts = list(parts)
    stopped = [(part.resume, part.is_partial) for part in parts if part.resume is not None]
    resume, is_partial = min(stopped, default=(None, False))
    places = sorted(
        place for part in parts for place in part.places if resume is None or place < resume
    )
    if len(places) > count:
        return Matches(places[:count], places[count])
    return Matches(places, resume, is_partial and len(places) < count)


def past(place: PlaceT) -> PlaceT:
    """The very next place."""
    return replace(place, post_id=place.post_id + "\0")
