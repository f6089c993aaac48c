"""Reads the canonical store for one request. `connectors.canonical.subjects` lists its facts."""

from collections.abc import Collection
from typing import TypeVar

from msgspec import Struct, msgpack

from connectors.canonical.store import CanonicalStore, Fact, Subject
from connectors.canonical.subjects import POST_KINDS
from connectors.greenlets import in_thread
from connectors.log import Offsets, covers
from flows.backend import Backend
from flows.state.edges import edge_stamp
from flows.state.post_rules import Changes, Post, published
from schemas import times
from schemas.events import EdgeEvent, Event, PostDeleted, PostEdited, PostPublished
from serving.errors import NotConfigured

T = TypeVar("T")


class Actor(Struct, array_like=True, frozen=True):
    # No later command of this account is dated earlier.
    at: int = times.EARLIEST
    # The last posts that it wrote or edited, oldest first.
    post_ids: tuple[str, ...] = ()


class LastRead(Struct, array_like=True, frozen=True):
    """Notifications are read if they are dated up to `until`, and had arrived by `set_at`."""

    until: int = times.EARLIEST - 1
    set_at: int = times.LATEST


def skeleton_subject(skeleton: str) -> Subject:
    return "holder", "skeleton", skeleton


def store_of(backend: Backend) -> CanonicalStore:
    if backend.canonical is None:
        raise NotConfigured("on a cluster this needs a canonical store: set postgres.url")
    return backend.canonical


class CanonicalReader:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._store = store_of(backend)
        self._known: dict[Subject, Fact | None] = {}

    def fetch(self, *subjects: Subject) -> None:
        if wanted := [subject for subject in subjects if subject not in self._known]:
            self._known |= dict.fromkeys(wanted) | in_thread(self._store.facts, wanted)

    def __getitem__(self, subject: Subject) -> Fact | None:
        if subject not in self._known:
            self.fetch(subject)
        return self._known[subject]

    def value(self, subject: Subject, kind: type[T]) -> T | None:
        fact = self[subject]
        if fact is None or (fact.expires_at is not None and fact.expires_at <= times.now()):
            return None
        return msgpack.decode(fact.value, type=kind)

    def last_read(self, account_id: str) -> LastRead:
        """0.1.0 stored `until` alone."""
        mark = self.value(("read", account_id), LastRead | int)  # type: ignore[arg-type]
        return LastRead(mark) if isinstance(mark, int) else mark or LastRead()

    def event(self, subject: Subject) -> Event | None:
        fact = self[subject]
        return None if fact is None else self._backend.codec.decode(fact.value)

    def events(self, subject: Subject) -> list[Event]:
        """Of a fact that is a list of them."""
        return list(map(self._backend.codec.decode, self.value(subject, list[bytes]) or ()))

    def stamps(self, edges: Collection[Subject]) -> dict[Subject, int]:
        """Of those that a command has made or removed."""

        def read() -> dict[Subject, int]:
            self.fetch(*edges)
            events = zip(edges, map(self.event, edges), strict=True)
            return {
                edge: edge_stamp(event) for edge, event in events if isinstance(event, EdgeEvent)
            }

        return in_thread(read)  # Decoding may have to ask the schema registry.

    def is_applied(self, subject: Subject, applied: Offsets) -> bool:
        fact = self[subject]
        row = fact.outbox_row if fact else 0
        position = in_thread(lambda: self._store.outbox.position_of(row, self._backend.log.log_id))
        return position is not None and covers(applied, position)

    def post_over(self, post_id: str, projected: Post | None, applied: Offsets) -> Post | None:
        """`projected` is as `posts` has it, which has applied at least those offsets."""
        self.fetch(*((kind, post_id) for kind in POST_KINDS))
        post, changes = projected, Changes()
        for kind in POST_KINDS:
            event = self.event((kind, post_id))
            if isinstance(event, PostPublished):
                post = post or published(event)
            # Once `posts` has an edit it knows better: a raw event may have followed.
            elif isinstance(event, PostDeleted) or (
                isinstance(event, PostEdited)
                and not (projected and self.is_applied((kind, post_id), applied))
            ):
                changes.take(event)
        return None if post is None else changes.applied_to(post)
