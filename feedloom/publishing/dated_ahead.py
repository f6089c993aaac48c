"""Notes in the canonical store until when raw events of each kind are dated ahead of the clock.

A command that cannot see every event is dated now, and would lose for good to such an event.
"""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import msgpack

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import Change, Conflict, Put, Subject
from flows.backend import Backend
from flows.state.future_times import ALLOWED_SKEW
from schemas import times
from schemas.events import Event, PostDeleted, PostPublished
from serving.canonical_reader import CanonicalReader

# Good clocks differ by less.
_TOLERANCE = times.SECOND
# A note lasts this much longer, so that a producer with a fast clock seldom costs a commit.
_SLACK = 10 * times.SECOND


def _subject_of(event: Event) -> Subject | None:
    """None for an event that no later one replaces."""
    if isinstance(event, PostPublished | PostDeleted):
        return None
    return "ahead", event.type.partition(".")[0]


def note_dated_ahead(backend: Backend, events: Iterable[Event]) -> None:
    """Raw events are taken while the store is down, and then go without a note."""
    now, latest = times.now(), dict[Subject, int]()
    for event in events:
        if _TOLERANCE < event.at - now <= ALLOWED_SKEW and (subject := _subject_of(event)):
            latest[subject] = max(event.at, latest.get(subject, event.at))
    with suppress(CanonicalUnavailable):
        while latest and backend.canonical is not None:
            facts, puts = CanonicalReader(backend), {}
            for subject, at in latest.items():
                if at > (facts.value(subject, int) or 0):
                    fact, until = facts[subject], at + _SLACK
                    puts[subject] = Put(msgpack.encode(until), fact.revision if fact else 0, until)
            with suppress(Conflict):
                if puts:
                    backend.canonical.commit(Change("\0ahead", puts))
                return


def dated_ahead_until(facts: CanonicalReader, kind: str) -> int:
    """No acknowledged event of that kind is dated later, unless by less than clocks differ."""
    return min(facts.value(("ahead", kind), int) or 0, times.now() + ALLOWED_SKEW - _TOLERANCE)


def may_be_overridden(facts: CanonicalReader, event: Event) -> bool:
    """Whether an event of its kind that was acknowledged earlier may be dated later."""
    subject = _subject_of(event)
    return subject is not None and (facts.value(subject, int) or 0) >= event.at
