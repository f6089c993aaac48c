"""Reads an inbox, which is in order of arrival, as a timeline in order of time."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter, eq

from flows.home.follows import Sources
from flows.home.inbox.entries import Entries, Entry
from flows.home.layout import Meta
from flows.places import TOP, Burst, Place
from flows.sampling import Sample

_SPARE_ENTRIES = 8
_REF_MASK = 0xFFFFFFFF
_place_of = attrgetter("place")


def entry_numbers(in_tail: list[int], runs: Iterable[Sequence[int]], meta: Meta) -> Iterator[int]:
    """The inbox's entry numbers, falling, from those in the tail and its stored runs."""
    return chain(reversed(in_tail), chain.from_iterable(_stored_numbers(runs, meta)))


def _stored_numbers(runs: Iterable[Sequence[int]], meta: Meta) -> Iterator[Iterable[int]]:
    previous, first, end = meta.written_to, meta.first_kept, meta.next_entry
    for refs in runs:
        if end <= _REF_MASK and first <= refs[-1] and refs[0] < previous:
            previous = refs[-1]
            yield refs  # Nearly always, so that no Python runs for each.
            continue
        for ref in refs:
            number = end - (end - ref & _REF_MASK)
            if number < first:
                return
            if number < previous:  # A block that is being written is in the tail and some buckets.
                yield (previous := number,)


def for_reader(
    reader_id: str, sources: Sources, sample: Sample | None, entries: list[Entry]
) -> list[Entry]:
    """Their own, and those in their sample that are no replies to someone who is not a source."""
    return [
        entry
        for entry in entries
        if (
            (entry.addressee is None or entry.addressee in sources)
            and (sample is None or sample.keeps(entry.post_id))
        )
        or entry.actor_id == reader_id
    ]


def newest_places(
    entries: Entries,
    numbers: Iterator[int],
    ceiling: int,
    after: Place,
    limit: int,
    select: Callable[[list[Entry]], list[Entry]],
    burst: Burst | None,
) -> tuple[list[Place], list[str], int]:
    """The first places after the given one, their actors, and a time that no entry left unread is
    newer than."""
    kept: list[Entry] = []
    places: list[Place] = []
    wanted, step, read = limit, limit + limit // 8 + 1, 0
    while fetched := entries.get_many(list(islice(numbers, step))):
        ceiling, read, expected = fetched[-1].ceiling, read + len(fetched), limit
        if len(places) >= wanted:  # Only entries that arrived out of order can still get in.
            last_rank = places[wanted - 1].rank
            fetched = [entry for entry in fetched if entry.place.rank <= last_rank]
        if after != TOP:
            fetched = [entry for entry in fetched if entry.place > after]
        kept = sorted(kept + select(fetched), key=_place_of)
        places = list(map(_place_of, kept))
        if any(map(eq, places, places[1:])):  # Seldom, and quicker to see than to hash them all.
            kept = list(dict(zip(places, kept, strict=True)).values())
            places = list(map(_place_of, kept))
        if burst is not None and places:
            # One place past the span shows that it has ended.
            recent = bisect_left(places, Place(places[0].rank + burst.span, ""))
            wanted = max(limit, min(recent + 1, burst.most))
            expected = max(limit, burst.most) if recent == len(places) else wanted
        if len(places) >= wanted and places[wanted - 1].at > ceiling:
            break
        step += step // 2
        if 0 < len(places) < expected:  # Only as many as the share kept so far suggests.
            step = min(step, (expected - len(places)) * read // len(places) + _SPARE_ENTRIES)
    return places[:wanted], [entry.actor_id for entry in kept[:wanted]], ceiling
