"""Takes out of the canonical store, and out of media storage, what a purge takes out of the log."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec import msgpack

from connectors.canonical.store import CanonicalStore, Change, Conflict, Fact, Put, Subject
from connectors.log import Offsets
from feedloom.storage.erasure import Erasure
from flows.runtime.backend import Backend
from schemas import times
from schemas.events import PostDeleted, PostPublished, actor_of
from serving.commands import media
from serving.commands.facts import EVENT_KINDS, POST_KINDS, Facts


@dataclass(frozen=True)
class _Sweep:
    backend: Backend
    erasure: Erasure
    end: Offsets

    def _is_gone(self, account_id: str) -> bool:
        """A command may have brought it back since the purge began."""
        if account_id not in self.erasure.accounts:
            return False
        return Facts(self.backend).is_applied(("status", account_id), self.end)

    def rest_of(self, subject: Subject, fact: Fact) -> bytes | None:
        kind, codec = subject[0], self.backend.codec
        if kind in EVENT_KINDS:
            rest = self.erasure.rest_of(event := codec.decode(fact.value))
            if rest != event and (kind in POST_KINDS or self._is_gone(actor_of(event))):
                return None if rest is None else codec.encode(rest)
        if kind == media.KIND:
            it = msgpack.decode(fact.value, type=media.Media)
            if (it.post_id, it.owner_id) in self.erasure.posts or self._is_gone(it.owner_id):
                self.backend.snapshots.objects.remove(media.folder_of(it.media_id))
                return None
        if kind == "holder" and self._is_gone(msgpack.decode(fact.value)):
            return None
        if kind == "request" and any(map(self._is_gone, subject[1:])):
            return None
        return fact.value

    def missing_delete(self, subject: Subject, fact: Fact) -> dict[Subject, Put]:
        """Without one, `republish` would bring an erased post back blank."""
        if subject[0] != "post" or Facts(self.backend)["delete", subject[1]]:
            return {}
        post = self.backend.codec.decode(fact.value)
        assert isinstance(post, PostPublished)
        delete = PostDeleted(at=times.now(), post_id=post.post_id, author_id=post.author_id)
        return {("delete", post.post_id): Put(self.backend.codec.encode(delete), 0)}


def erase_from_store(
    backend: Backend, store: CanonicalStore, erasure: Erasure, end: Offsets
) -> None:
    sweep = _Sweep(backend, erasure, end)
    for subject, fact in store.scan(()):
        if (rest := sweep.rest_of(subject, fact)) != fact.value:
            puts = sweep.missing_delete(subject, fact)
            puts[subject] = Put(rest, fact.revision, fact.expires_at)
            with suppress(Conflict):  # A command has just replaced it.
                store.commit(Change("\0purge", puts, outbox_row=fact.outbox_row))
    store.sql.scrub()
