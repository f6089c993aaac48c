"""Takes out of the canonical store, and out of media storage, what a purge takes out of the log."""

from contextlib import suppress
from typing import Any

from msgspec import msgpack

from connectors.canonical.store import CanonicalStore, Change, Conflict, Fact, Put, Subject
from connectors.canonical.subjects import (
    EDIT_KINDS,
    EVENT_KINDS,
    FEEDBACK,
    POST_KINDS,
    UPDATE_KINDS,
)
from connectors.log import covers, read_through
from feedloom.media import uploads
from feedloom.media.attaching import attach_all
from feedloom.regions.replication.replicator import Payload
from feedloom.storage.log_access import decoded
from feedloom.storage.purge.deletion_scan import erasable_values
from feedloom.storage.purge.erasure import Erasure
from flows.backend import Backend
from flows.graph.accounts import fold_handle
from flows.graph.accounts.skeletons import skeletons
from schemas import times
from schemas.events import (
    AccountUpdated,
    ListUpdated,
    PostDeleted,
    PostEdited,
    PostPublished,
    actor_of,
)
from serving.canonical_reader import CanonicalReader, skeleton_subject


def erase_from_store(backend: Backend, store: CanonicalStore, erasure: Erasure) -> None:
    # To know every post that names an upload, while the log still says so.
    attach_all(backend)
    eraser = _StoreEraser(backend, store, erasure)
    for subject, fact in store.scan(()):
        eraser.erase(subject, fact)
    store.replication_queues.revise(eraser.redact_payload)
    store.sql.scrub()


class _StoreEraser:
    def __init__(self, backend: Backend, store: CanonicalStore, erasure: Erasure) -> None:
        self._backend = backend
        self._store = store
        self._codec = backend.codec
        self._erasure = erasure
        self._accounts = erasure.targets.accounts
        # The accounts that the log has made active since the purge began, up to these offsets.
        self._returned: set[str] = set()
        self._read_to = erasure.end

    def erase(self, subject: Subject, fact: Fact | None) -> None:
        while fact is not None:
            if (rest := self._redact_fact(subject, fact.value, fact.outbox_row)) == fact.value:
                return
            puts = {subject: Put(rest, fact.revision, fact.expires_at)}
            puts |= self._replacement(subject, fact)
            with suppress(Conflict):
                self._store.commit(Change("\0purge", puts, outbox_row=fact.outbox_row))
                return
            fact = self._store.facts([subject]).get(subject)  # A command has just come between.

    def redact_payload(self, packed: bytes) -> bytes:
        """A payload awaiting replication. Its region gets from the log what is erased here."""
        payload = msgpack.decode(packed, type=Payload)
        if payload.at >= self._erasure.began_at:
            return packed
        payload.facts = [
            (subject, rest, expires_at)
            for subject, value, expires_at in payload.facts
            if (rest := value and self._redact_fact(subject, value, 0)) is not None or value is None
        ]
        payload.messages = self._redact_record(payload.messages, 0)
        return msgpack.encode(payload)

    def _redact_fact(self, subject: Subject, value: bytes, row: int) -> bytes | None:
        """`row` is the outbox row that it was written with, or 0."""
        kind = subject[0]
        if kind in EVENT_KINDS:
            return self._redact_event(value, row, is_of_post=kind in POST_KINDS)
        if kind == FEEDBACK:
            kept = self._redact_record(msgpack.decode(value), row)
            return msgpack.encode(kept) if kept else None
        if kind == "key":
            if subject[1] in self._accounts and self._is_from_before(row):
                return None
            record = msgpack.decode(value)
            rest = self._redact_record(record, row)
            return value if rest == record else msgpack.encode(rest)
        if kind in ("holder", "list"):  # 0.1.0 stored the owner of each list id.
            owner_id = msgpack.decode(value)
            is_erased = owner_id in self._accounts or self._is_past_handle(subject, owner_id)
            is_erased = is_erased and self._is_from_before(row)
        elif kind == uploads.KIND:
            upload = msgpack.decode(value, type=uploads.Media)
            is_erased = self._is_dropped(upload, row)
            if is_erased := is_erased or self._is_gone(upload.owner_id):
                self._backend.snapshots.objects.remove(uploads.folder_of(upload.media_id))
        else:
            names_accounts = kind in ("request", "request.reposts", "asked", "read")
            is_erased = names_accounts and any(map(self._is_gone, subject[1:]))
        return None if is_erased else value

    def _is_past_handle(self, subject: Subject, account_id: str) -> bool:
        if (
            subject[0] != "holder"
            or (key := ("handle", account_id)) not in self._erasure.targets.edits
        ):
            return False
        if (handle := self._erasure.standing(key)) is None:
            return True
        return subject not in (
            ("holder", fold_handle(handle)),
            *map(skeleton_subject, skeletons(handle)),
        )

    def _is_dropped(self, upload: uploads.Media, row: int) -> bool:
        """Something named it, and nothing does any more."""
        erasure, reference = self._erasure, upload.reference or ""
        posts = [(post_id, upload.owner_id) for post_id in upload.post_ids]
        if any(erasure.may_name(post, reference) for post in posts):
            return False
        if not upload.is_avatar and erasure.targets.posts.issuperset(posts):
            return bool(posts)
        avatar = erasure.standing(("avatar", upload.owner_id)) if upload.is_avatar else ""
        # A later command may have named it again.
        return avatar not in (None, reference) and self._is_from_before(row)

    def _redact_event(self, message: bytes, row: int, *, is_of_post: bool) -> bytes | None:
        event = self._codec.decode(message)
        rest = self._erasure.redact(event)
        if rest == event or not (is_of_post or self._is_from_before(row)):
            return message
        return None if rest is None else self._codec.encode(rest)

    def _redact_record(self, value: Any, row: int) -> Any:
        """An idempotency record, or a part of one, with every event in it revised."""
        if isinstance(value, list):
            parts = [(part, self._redact_record(part, row)) for part in value]
            return [rest for part, rest in parts if rest is not None or part is None]
        if isinstance(value, bytes) and (event := decoded(self._codec, value)):
            is_of_post = isinstance(event, PostPublished | PostEdited)
            return self._redact_event(value, row, is_of_post=is_of_post)
        return value

    def _is_from_before(self, row: int) -> bool:
        """Whether its event is in the part of the log that is erased. Its facts go with it."""
        position = self._store.outbox.position_of(row, self._backend.log.log_id)
        return position is not None and covers(self._erasure.end, position)

    def _is_gone(self, account_id: str) -> bool:
        """For facts that have no event. The account may have come back since the purge began."""
        if account_id not in self._accounts:
            return False
        status = CanonicalReader(self._backend)["status", account_id]
        if status is not None and not self._is_from_before(status.outbox_row):
            return False
        head = self._backend.log.head()
        for batch in read_through(self._backend.log, head, self._read_to):
            for event in (decoded(self._codec, value) for value in batch.values):
                if isinstance(event, AccountUpdated) and event.status not in (None, "deleted"):
                    self._returned.add(actor_of(event))
        self._read_to = head
        return account_id not in self._returned

    def _replacement(self, subject: Subject, fact: Fact) -> dict[Subject, Put]:
        """The delete, edit or update that erased a value, or `republish` would leave it blank."""
        event = self._codec.decode(fact.value) if subject[0] in EVENT_KINDS else None
        if isinstance(event, ListUpdated):
            renamed = next(map(self._erasure.replacement, erasable_values(event)), None)
            return {subject: Put(self._codec.encode(renamed), fact.revision)} if renamed else {}
        if not isinstance(event, PostPublished | PostEdited | AccountUpdated):
            return {}
        facts, subject_id, author_id = CanonicalReader(self._backend), subject[1], actor_of(event)
        is_of_post = not isinstance(event, AccountUpdated)
        if is_of_post and (subject_id, author_id) in self._erasure.targets.posts:
            if subject[0] != "post" or facts["delete", subject_id]:
                return {}
            delete = PostDeleted(at=times.now(), post_id=subject_id, author_id=author_id)
            return {("delete", subject_id): Put(self._codec.encode(delete), 0)}
        puts: dict[Subject, Put] = {}
        for key in erasable_values(event):
            if (winner := self._erasure.replacement(key)) is None:
                continue
            own = (EDIT_KINDS if is_of_post else UPDATE_KINDS)[key[0]], subject_id
            if (stored := facts.event(own)) is None or self._erasure.redact(stored) != stored:
                revision = replaced.revision if (replaced := facts[own]) else 0
                puts[own] = Put(self._codec.encode(winner), revision)
        return puts
