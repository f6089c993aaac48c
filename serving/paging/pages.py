"""Fills a page from candidates, of which visibility may remove any number."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Struct

from serving.context import Freshness, ReadContext
from serving.paging.items import ItemJson, VisiblePost
from serving.tokens import Cursors

DEFAULT_LIMIT = 50
MAX_LIMIT = 200
_MAX_BATCH = 1_000

# A place in the page's order, which a cursor can hold.
PlaceT = TypeVar("PlaceT")


class Page(Struct):
    items: list[ItemJson]
    next_cursor: str | None
    freshness: Freshness
    lossy: bool = False

    def drop_diagnostics(self) -> None:
        """Takes out whatever counts the candidates that were filtered, which only keys may know."""


@dataclass(slots=True)
class Candidates(Generic[PlaceT]):
    places: Sequence[PlaceT]
    # Where the source goes on, at or past the last place. None only at its true end.
    resume_after: PlaceT | None
    # Asking again now would not help: a shard is missing or has used up its time.
    is_cut_short: bool = False


@dataclass(slots=True)
class Batch(Generic[PlaceT]):
    """Candidates, and what each one shows, if anything."""

    candidates: Candidates[PlaceT]
    admitted: Sequence[VisiblePost | None]

    def first(self, count: int) -> "Batch[PlaceT]":
        if len(places := self.candidates.places) <= count:
            return self
        head = Candidates(places[:count], places[count - 1], self.candidates.is_cut_short)
        return Batch(head, self.admitted[:count])


@dataclass(slots=True)
class Filled(Generic[PlaceT]):
    shown: list[VisiblePost]
    resume_after: PlaceT | None

    def next_cursor(self, cursors: Cursors) -> str | None:
        return None if self.resume_after is None else cursors.write(self.resume_after)


def batch_for(limit: int) -> int:
    """Spare candidates cost far less than another round."""
    return limit + limit // 3 + 2


def _budget(context: ReadContext, limit: int) -> int:
    return max(context.settings.reads.max_candidates, limit + 1)


def first_batch_for(context: ReadContext, limit: int) -> int:
    return min(batch_for(limit), _budget(context, limit))


def fill(
    context: ReadContext,
    source: Callable[[PlaceT, int], Candidates[PlaceT]],
    admit: Callable[[Sequence[PlaceT]], Sequence[VisiblePost | None]],
    after: PlaceT,
    limit: int,
    at_hand: Batch[PlaceT] | None = None,
    first_batch: int | None = None,
) -> Filled[PlaceT]:
    """`admit` says what each candidate shows. `at_hand` is the first batch, if the caller has it.

    It looks for one post more than the limit, so that a last page is known to be the last.
    A full page resumes after its own last post, so its cursor says nothing of the hidden ones.
    """
    shown: list[VisiblePost] = []
    budget = _budget(context, limit)
    # Half the time is kept for the batch under way and for rendering the page.
    stop_at = context.deadline - context.settings.reads.deadline_seconds / 2
    wanted, last_shown = first_batch or batch_for(limit), after
    while True:
        if at_hand is None:
            candidates = source(after, min(wanted, budget))
            at_hand = Batch(candidates, admit(candidates.places))
        candidates, verdicts, at_hand = at_hand.candidates, at_hand.admitted, None
        for place, admitted in zip(candidates.places, verdicts, strict=True):
            if admitted is not None:
                if len(shown) == limit:
                    return Filled(shown, last_shown)
                shown.append(admitted)
                last_shown = place
        budget -= wanted
        is_spent = budget <= 0 or candidates.is_cut_short or time.monotonic() > stop_at
        if candidates.resume_after is None:
            return Filled(shown, None)
        if is_spent:
            return Filled(shown, last_shown if len(shown) == limit else candidates.resume_after)
        after = candidates.resume_after
        wanted = min(wanted * 2 if len(shown) <= limit // 2 else wanted, _MAX_BATCH)
