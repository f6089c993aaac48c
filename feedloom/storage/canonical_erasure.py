"""Takes out of the canonical store, and out of media storage, what a purge takes out of the log."""

from contextlib import suppress

from msgspec import msgpack

from connectors.canonical.store import CanonicalStore, Change, Conflict, Fact, Put, Subject
from feedloom.storage.erasure import Erasure
from flows.runtime.backend import Backend
from serving.commands import media
from serving.commands.facts import EVENT_KINDS


def _rest_of(backend: Backend, erasure: Erasure, subject: Subject, fact: Fact) -> bytes | None:
    kind = subject[0]
    if kind in EVENT_KINDS:
        rest = erasure.rest_of(event := backend.codec.decode(fact.value))
        return fact.value if rest == event else None if rest is None else backend.codec.encode(rest)
    if kind == media.KIND:
        it = msgpack.decode(fact.value, type=media.Media)
        if it.owner_id in erasure.accounts or (it.post_id, it.owner_id) in erasure.posts:
            backend.snapshots.objects.remove(media.folder_of(it.media_id))
            return None
    if kind == "holder" and msgpack.decode(fact.value) in erasure.accounts:
        return None
    if kind == "request" and not erasure.accounts.isdisjoint(subject[1:]):
        return None
    return fact.value


def erase_from_store(backend: Backend, store: CanonicalStore, erasure: Erasure) -> None:
    for subject, fact in store.scan(()):
        if (rest := _rest_of(backend, erasure, subject, fact)) != fact.value:
            with suppress(Conflict):  # A command has just replaced it.
                put = Put(rest, fact.revision, fact.expires_at)
                store.commit(Change("\0purge", {subject: put}, outbox_row=fact.outbox_row))
    store.sql.scrub()
