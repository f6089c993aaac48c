"""Shows a viewer their own commands that the store has acknowledged and projections lack."""

from collections.abc import Collection
from itertools import chain

from connectors.canonical.store import Subject
from connectors.canonical.subjects import FEEDBACK, POST_KINDS
from connectors.greenlets import in_thread
from connectors.log import Offsets, covers, lowest
from flows.backend import Backend
from flows.places import Place
from flows.query.routing import Routing
from flows.state.post_rules import Post
from schemas import times
from schemas.events import Feedback
from serving.canonical_reader import Actor, CanonicalReader

_OF_POSTS = ("posts", "author", "home")
# For clocks that differ, and for the time that an event spent in the outbox.
_MARGIN = 600 * times.SECOND


class OwnWrites:
    def __init__(
        self,
        canonical: CanonicalReader,
        post_ids: tuple[str, ...],
        applied: Offsets,
        has_unapplied_acts: bool,
    ) -> None:
        subjects = [(kind, post_id) for post_id in post_ids for kind in POST_KINDS]
        canonical.fetch(*subjects)
        for subject in subjects:  # Here, off the event loop, as a new schema takes the registry.
            canonical.event(subject)
        self.post_ids = frozenset(post_ids)
        # `counters` lacks some command of theirs, such as a like, a bookmark or feedback.
        self.has_unapplied_acts = has_unapplied_acts
        self._canonical = canonical
        self._applied = applied

    def over(self, post_id: str, projected: Post | None) -> Post | None:
        return self._canonical.post_over(post_id, projected, self._applied)

    def stamps(self, edges: Collection[Subject]) -> dict[Subject, int]:
        return self._canonical.stamps(edges)

    def feedback(self, actor_id: str) -> list[Feedback]:
        subjects = [(FEEDBACK, actor_id, part) for part in ("seen", "opinions")]
        self._canonical.fetch(*subjects)
        events = chain.from_iterable(map(self._canonical.events, subjects))
        return [event for event in events if isinstance(event, Feedback)]

    def places(self) -> list[Place]:
        events = ((post_id, self._canonical.event(("post", post_id))) for post_id in self.post_ids)
        return [Place(-event.at, post_id) for post_id, event in events if event is not None]


def own_writes(
    backend: Backend, routing: Routing, viewer_id: str, relayed_to: Offsets | None
) -> OwnWrites | None:
    """None if projections have them all. `relayed_to` is past every command of anyone, if known."""
    names = (*_OF_POSTS, "counters") if routing.of("counters").is_alive else _OF_POSTS
    if relayed_to is not None and all(
        covers(routing.of(name).applied, relayed_to) for name in names
    ):
        return None
    return in_thread(_from_store, backend, routing, viewer_id)


def _from_store(backend: Backend, routing: Routing, viewer_id: str) -> OwnWrites | None:
    canonical, subject = CanonicalReader(backend), ("actor", viewer_id)
    if (actor := canonical.value(subject, Actor)) is None:
        return None

    def is_lacking(*names: str) -> bool:
        replicas = list(map(routing.of, names))
        lag = max(progress.lag_seconds for progress in replicas) * times.SECOND
        return actor.at >= times.now() - lag - _MARGIN and not canonical.is_applied(
            subject, lowest([progress.applied for progress in replicas])
        )

    post_ids = actor.post_ids if actor.post_ids and is_lacking(*_OF_POSTS) else ()
    has_unapplied_acts = routing.of("counters").is_alive and is_lacking("counters")
    if not post_ids and not has_unapplied_acts:
        return None
    return OwnWrites(canonical, post_ids, routing.of("posts").applied, has_unapplied_acts)
