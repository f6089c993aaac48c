"""Which events have expired. One rule serves projections, the log and the canonical store."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from schemas.events import (
    EVENT_CLASSES,
    POST_SWITCHES,
    Bookmark,
    Engagement,
    Event,
    Feedback,
    PostEdited,
    PostEvent,
)

EXPIRING_TYPES = frozenset(
    name
    for name, event_class in EVENT_CLASSES.items()
    if issubclass(event_class, PostEvent | Engagement | Bookmark | Feedback)
)


def switches_of(event: Event) -> dict[str, bool]:
    names = POST_SWITCHES if isinstance(event, PostEdited) else ()
    return {name: value for name in names if (value := getattr(event, name)) is not None}


class Horizon(Struct, frozen=True):
    """Posts, and what is done to them, have expired if they are dated before `before`.

    It goes by an event's own date, so a repeat has expired whenever it comes.
    """

    before: int
    # The `x.NAME` events that are about posts.
    app_types: tuple[str, ...] = ()

    @property
    def event_types(self) -> frozenset[str]:
        return EXPIRING_TYPES.union(self.app_types)

    def with_types(self, event_types: Collection[str]) -> "Horizon":
        return Horizon(self.before, tuple(sorted({*self.app_types, *event_types})))

    def bears_on(self, event_types: Collection[str]) -> bool:
        return not self.event_types.isdisjoint(event_types)

    def has_passed(self, event: Event | None, appended_at: int) -> bool:
        """None is a record that is no event, which has no date but its arrival."""
        if event is None:
            return appended_at < self.before
        if event.at >= self.before:
            return False
        if event.type == "post.deleted" or switches_of(event):  # These beat a publish of any date.
            return appended_at < self.before
        return event.type in EXPIRING_TYPES or event.type in self.app_types

    def sift(self, events: list[Event | None], appended_at: Sequence[int]) -> list[Event | None]:
        """With None in place of those that have expired."""
        before = self.before
        return [
            None if event and event.at < before and self.has_passed(event, arrived) else event
            for event, arrived in zip(events, appended_at, strict=True)
        ]
