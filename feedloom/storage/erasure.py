"""What a purge takes out of each record."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from connectors.log import Offsets, RecordBatch
from feedloom.storage.winners import decoded
from flows.future_times import ALLOWED_SKEW
from schemas.codec import Codec, event_id
from schemas.events import AccountUpdated, Event, PostDeleted, PostEdited, PostPublished, actor_of

# A shorter text could be in an unreadable record by chance.
_SHORTEST_TELLING_BYTES = 8


class Erasure:
    """Give it the log up to `end` twice: first to `survey`, then to `trace`."""

    def __init__(self, codec: Codec, end: Offsets, *, all_unreadable: bool) -> None:
        self._codec = codec
        self._end = end
        self._all_unreadable = all_unreadable
        # As (post id, claimed author).
        self.posts: set[tuple[str, str]] = set()
        self.accounts: set[str] = set()
        self._unreadable: set[bytes] = set()
        self._telling: set[bytes] = set()

    def survey(self, batches: Iterable[RecordBatch]) -> None:
        statuses: dict[str, tuple[int, bool]] = {}
        replaced_times: dict[str, int] = {}
        for batch in batches:
            for arrived, value in zip(batch.appended_at, batch.values, strict=True):
                if (event := decoded(self._codec, value)) is None:
                    self._unreadable.add(value)
                elif isinstance(event, PostDeleted):
                    self.posts.add((event.post_id, event.author_id))
                elif isinstance(event, AccountUpdated) and event.status is not None:
                    content = event_id(replace(event, event_id=None))
                    if event.at > arrived + ALLOWED_SKEW:
                        replaced_times.setdefault(content, arrived)
                    claim = replaced_times.get(content, event.at), event.status == "deleted"
                    statuses[event.account_id] = max(claim, statuses.get(event.account_id, claim))
        self.accounts = {account for account, (_, is_deleted) in statuses.items() if is_deleted}

    def trace(self, batches: Iterable[RecordBatch], now: int) -> Iterator[PostDeleted]:
        """Gives the deletes that deleted accounts' posts lack. They must be appended.

        An account may come back, and its posts must not then come back blank.
        """
        unreadable = b"\0".join(self._unreadable)
        for batch in batches:
            for value in batch.values:
                if not isinstance(event := decoded(self._codec, value), PostPublished | PostEdited):
                    continue
                post = event.post_id, event.author_id
                if event.author_id in self.accounts and post not in self.posts:
                    self.posts.add(post)
                    yield PostDeleted(at=now, post_id=event.post_id, author_id=event.author_id)
                text = (event.text or "").encode()
                is_telling = post in self.posts and len(text) >= _SHORTEST_TELLING_BYTES
                if is_telling and text in unreadable:
                    self._telling.update(it for it in self._unreadable if text in it)

    def revise(self, partition: int, offset: int, value: bytes) -> bytes | None:
        if offset >= self._end.get(partition, 0):
            return value
        if (event := decoded(self._codec, value)) is None:
            return None if self._all_unreadable or value in self._telling else value
        if (rest := self.rest_of(event)) is None:
            return None
        return value if rest == event else self._codec.encode(rest)

    def rest_of(self, event: Event) -> Event | None:
        if isinstance(event, PostPublished | PostEdited):
            if (event.post_id, event.author_id) not in self.posts:
                return event
            if isinstance(event, PostEdited):
                return None
            # Replies still need its author and its target, and ties are settled by `lang`.
            return replace(event, text="", mentions=(), links=(), media=())
        if actor_of(event) not in self.accounts or event.type.endswith(("removed", "deleted")):
            return event
        if isinstance(event, AccountUpdated) and (event.status or event.protected is not None):
            return replace(event, handle=None)
        return None
