"""`sort=latest`: the newest matches first."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from flows.places import TOP, Place
from flows.search.hits import past
from flows.search.shard import SearchShard
from serving.paging.items import VisiblePost
from serving.paging.pages import Candidates, Filled, fill
from serving.reads.search.matches import Search
from serving.tokens import Cursors


class Position(Struct, array_like=True, frozen=True, gc=False):
    """How far a traversal has come, and the hit that took it there."""

    # No place before this one is left.
    start: Place
    post_id: str = ""
    at: int = 0


def page(search: Search, cursors: Cursors, cursor: str | None, limit: int) -> Filled[Position]:
    after = cursors.read(cursor, Position) if cursor else Position(TOP)
    return fill(search.context, partial(_newest, search), partial(_admit, search), after, limit)


def _newest(search: Search, after: Position, count: int) -> Candidates[Position]:
    found = search.ask(SearchShard.latest, start=after.start, count=count)
    hits = [Position(past(place), place.post_id, place.at) for place in found.places]
    resume = None if found.resume is None else Position(found.resume)
    return Candidates(hits, resume, found.is_partial or search.is_scatter_spent())


def _admit(search: Search, hits: Sequence[Position]) -> list[VisiblePost | None]:
    return search.admit([Place(-hit.at, hit.post_id) for hit in hits])
