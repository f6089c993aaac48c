"""What a purge takes out of each record."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from connectors.dead_letters import MAX_MESSAGE_BYTES
from connectors.log import Offsets, RecordBatch
from feedloom.plugins.installed import event_types
from feedloom.storage.compaction import changed_fields
from feedloom.storage.log_access import decoded
from feedloom.storage.purge.deletion_scan import (
    DeletionScan,
    FieldKey,
    PostKey,
    Setting,
    Targets,
    document_key,
    erasable_values,
)
from feedloom.storage.purge.redaction import redacted
from flows.graph.feeds import record_of
from schemas import times
from schemas.events import (
    POST_FIELDS,
    AccountUpdated,
    AppEvent,
    Event,
    FeedUpdated,
    ListUpdated,
    PostDeleted,
    PostEdited,
    PostPublished,
    actor_of,
)

# A shorter text could be in an unreadable record by chance.
_MIN_MATCH_BYTES = 8


class Erasure:
    """`scan` has read the log up to `end`. Give the same records to `trace` before any use."""

    def __init__(
        self, scan: DeletionScan, targets: Targets, end: Offsets, *, all_unreadable: bool = False
    ) -> None:
        self.targets = targets
        self.end = end
        self.began_at = times.now()
        self._scan = scan
        self._codec = scan.codec
        self._all_unreadable = all_unreadable
        self._about_posts = {name for name, kind in event_types().items() if kind.about == "post"}
        # The fields whose published values an edit has replaced.
        self._edited: set[FieldKey] = set()
        # Unreadable records that contain erased text.
        self._tainted: set[bytes] = set()

    @property
    def edited_posts(self) -> set[PostKey]:
        return {(post_id, author_id) for _, post_id, author_id in self._edited} - self.targets.posts

    def trace(self, batches: Iterable[RecordBatch]) -> Iterator[PostDeleted]:
        """Yields the deletes that deleted accounts' posts lack. They must be appended.

        An account may come back, and its posts must not then come back blank.
        """
        targets, unreadable = self.targets, b"\0".join(self._scan.unreadable)
        edited: dict[tuple[str, ...], list[FieldKey]] = {}
        for key in (key for key in targets.edits if len(key) == 3):
            edited.setdefault(key[1:], []).append(key)
        for batch in batches:
            for value in batch.values:
                if not isinstance(event := decoded(self._codec, value), Setting):
                    continue
                if isinstance(event, PostPublished | PostEdited):
                    post = event.post_id, event.author_id
                    if event.author_id in targets.accounts and post not in targets.posts:
                        targets.posts.add(post)
                        yield PostDeleted(at=self.began_at, post_id=post[0], author_id=post[1])
                if isinstance(event, PostPublished) and post in edited:
                    at, keys = self._scan.time_of(event), edited[post]
                    self._edited.update(key for key in keys if at <= targets.edits[key])
                if unreadable:
                    self._taint(event, unreadable)

    def _taint(self, event: Setting, unreadable: bytes) -> None:
        rest = self.redact(event)
        for (name, *_), value in erasable_values(event).items():
            if not isinstance(value, str) or value == getattr(rest, name, None):
                continue
            if len(text := value.encode()) >= _MIN_MATCH_BYTES and text in unreadable:
                matching = [record for record in self._scan.unreadable if text in record]
                # A long record's dead letter has only its start.
                starts = [record[:MAX_MESSAGE_BYTES] for record in matching]
                self._tainted.update(matching, starts)

    def revise(self, partition: int, offset: int, value: bytes) -> bytes | None:
        if offset >= self.end.get(partition, 0):
            return value
        if (event := decoded(self._codec, value)) is None:
            return None if self._all_unreadable or value in self._tainted else value
        if (rest := self.redact(event)) is None:
            return None
        return value if rest == event else self._codec.encode(rest)

    def redact(self, event: Event) -> Event | None:
        if (
            isinstance(event, AppEvent)
            and event.type in self._about_posts
            and (event.subject_id, event.actor_id) in self.targets.posts
        ):
            return None  # What others sent about the post stays, as their replies do.
        if isinstance(event, PostPublished | PostEdited):
            is_deleted = (event.post_id, event.author_id) in self.targets.posts
        else:
            is_deleted = actor_of(event) in self.targets.accounts
        if is_deleted:
            return redacted(event)
        if isinstance(event, FeedUpdated):
            value = record_of(replace(event, at=0))
            return None if self._is_replaced(event, document_key(event), value) else event
        return self._without_replaced(event) if isinstance(event, Setting) else event

    def _without_replaced(self, event: Setting) -> Event | None:
        left: dict[str, Any] = {
            key[0]: self._left_of(event, key, value)
            for key, value in erasable_values(event).items()
            if self._is_replaced(event, key, value)
        }
        if not left:
            return event
        if isinstance(event, PostPublished) or any(
            left.get(name, True) is not None for name in changed_fields(event)
        ):
            return replace(event, **left)
        return None

    def _is_replaced(self, event: Setting | FeedUpdated, key: FieldKey, value: Any) -> bool:
        if isinstance(event, PostPublished):
            return key in self._edited
        if key not in self.targets.edits:
            return False
        at = self._scan.time_of(event)
        if at != self.targets.edits[key]:
            return at < self.targets.edits[key]
        winner_at, winner = self._scan.winners.get(key, (at, value))
        return bool(winner_at == at and value < winner)

    def _left_of(self, event: Setting, key: FieldKey, value: Any) -> Any:
        """A mention that still stands keeps its first time, or it would alert its account again."""
        is_publish = isinstance(event, PostPublished)
        if key[0] == "mentions" and (
            is_publish or self._scan.time_of(event) < self.targets.edits[key]
        ):
            standing = self.standing(key) or ()
            if kept := tuple(account_id for account_id in value if account_id in standing):
                return kept
        return POST_FIELDS[key[0]].erased if is_publish else None

    def standing(self, key: FieldKey) -> Any:
        """The value that has replaced the others, if the log has it."""
        at, value = self._scan.winners.get(key, (None, None))
        return value if key in self.targets.edits and at == self.targets.edits[key] else None

    def replacement(self, key: FieldKey) -> Event | None:
        """An event that sets just that value."""
        if (value := self.standing(key)) is None:
            return None
        fields = {"at": self.targets.edits[key], key[0]: value}
        if len(key) == 2:
            return self.redact(AccountUpdated(account_id=key[1], **fields))
        if len(key) == 4:
            renamed = ListUpdated(actor_id=key[2], list_id=key[3], **fields)
            return self.redact(renamed) if value else None
        return self.redact(PostEdited(post_id=key[1], author_id=key[2], **fields))

    def may_name(self, post: PostKey, reference: str) -> bool:
        """Whether a post that once had this among its media may still have it."""
        if post in self.targets.posts:
            return False
        standing = self.standing(key := ("media", *post))
        return key not in self._edited or standing is None or reference in standing
