"""Takes what has expired out of the canonical store, and lets go of expired posts' uploads."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from msgspec import msgpack
from msgspec.structs import replace

from connectors.canonical.store import CanonicalStore, Change, Conflict, Fact, Put, Subject
from connectors.canonical.subjects import FEEDBACK, POST_KINDS
from feedloom.media import uploads
from feedloom.media.attaching import attach_all
from feedloom.storage.expiry.survey import Survey
from flows.backend import Backend
from schemas import times
from schemas.events import APP_EVENTS
from schemas.horizon import Horizon

# Publishes go first, so that a kill leaves none without its delete or edits.
_EVENT_KINDS = (*POST_KINDS, "repost", "like", "bookmark", APP_EVENTS)
_FACTS_PER_COMMIT = 200

# Gives what to put in a fact's place, or None to leave it.
Revise = Callable[[Fact], Put | None]


def expire_facts(backend: Backend, store: CanonicalStore, horizon: Horizon, survey: Survey) -> None:
    def has_expired(message: bytes) -> bool:
        event = backend.codec.decode(message)
        return horizon.has_passed(event, event.at)

    def of_event(fact: Fact) -> Put | None:
        return Put(None, fact.revision) if has_expired(fact.value) else None

    def of_feedback(fact: Fact) -> Put | None:
        messages = msgpack.decode(fact.value)
        if (kept := [message for message in messages if not has_expired(message)]) == messages:
            return None
        return Put(msgpack.encode(kept) if kept else None, fact.revision)

    for kind in _EVENT_KINDS:
        _revise_all(store, kind, of_event)
    _revise_all(store, FEEDBACK, of_feedback)
    attach_all(backend)  # To know every post that names an upload.
    _revise_all(store, uploads.KIND, partial(_released, survey))


def _released(survey: Survey, fact: Fact) -> Put | None:
    """An upload that nothing names any more is past its time, and a server removes its files."""
    upload = msgpack.decode(fact.value, type=uploads.Media)
    left = tuple(post for post in upload.post_ids if not survey.has_ended(post, upload.owner_id))
    if left == upload.post_ids:
        return None
    rest = replace(upload, post_id=left[0] if left else None, later_post_ids=left[1:])
    expires_at = None if left or upload.is_avatar else times.now()
    return Put(msgpack.encode(rest), fact.revision, expires_at)


def _revise_all(store: CanonicalStore, kind: str, revise: Revise) -> None:
    facts: Iterator[tuple[Subject, Fact]] = store.scan((kind,))
    while page := dict(islice(facts, _FACTS_PER_COMMIT)):
        while puts := {subject: put for subject in page if (put := revise(page[subject]))}:
            # A fact that is put back must not seem older than its events.
            with suppress(Conflict):
                row = max(page[subject].outbox_row for subject in puts)
                store.commit(Change("\0expiry", puts, outbox_row=row))
                break
            page = store.facts(puts)  # A command has just come between.
