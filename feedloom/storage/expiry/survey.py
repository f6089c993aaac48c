"""Finds what a horizon expires, and what would outlive the event that hides it."""

from collections.abc import Iterator
from pathlib import Path

from xxhash import xxh3_128_digest

from connectors.embedded.scratch import scratch_database
from connectors.log import Offsets, RecordBatch, read_through
from flows.backend import Backend
from flows.state.future_times import ALLOWED_SKEW
from flows.state.keys import id_part
from schemas.events import Bookmark, Engagement, Event, PostDeleted, PostEdited, PostPublished
from schemas.horizon import Horizon, switches_of
from schemas.validation import make

_TABLES = """
    CREATE TABLE ended (post BLOB);
    CREATE TABLE switches (post BLOB, name TEXT, at INTEGER, is_on INTEGER);
    CREATE INDEX switches_by_post ON switches (post);
    CREATE TABLE removals (message BLOB);
"""
_ANY_AUTHOR = ""
_UNDONE_BY = {f"{act}.created": f"{act}.removed" for act in ("like", "repost", "bookmark")}


def _key(post_id: str, author_id: str) -> bytes:
    return xxh3_128_digest(id_part(post_id) + author_id.encode())


class Survey:
    """Of the log up to `end`. It works on disk, as the posts need not fit in memory."""

    def __init__(self, backend: Backend, horizon: Horizon, end: Offsets, scratch: Path) -> None:
        self._backend = backend
        self._horizon = horizon
        self._end = end
        self._database = scratch_database(scratch / "survey.sqlite", _TABLES)
        self.finds_expired = False

    def scan(self) -> Iterator[list[bytes]]:
        """Gives each batch's records that are no events."""
        for batch in read_through(self._backend.log, self._end):
            yield self._add(batch)
        self._database.execute("CREATE INDEX by_post ON ended (post)")

    def _add(self, batch: RecordBatch) -> list[bytes]:
        horizon, codec, ended = self._horizon, self._backend.codec, []
        events, faults = codec.decode_many(batch.values, horizon.event_types)
        self.finds_expired |= any(horizon.has_passed(None, batch.appended_at[n]) for n in faults)
        for event, arrived in zip(events, batch.appended_at, strict=True):
            if event is None:
                continue
            if isinstance(event, PostEdited) and event.at < horizon.before:
                key = _key(event.post_id, event.author_id)
                rows = [(key, name, event.at, is_on) for name, is_on in switches_of(event).items()]
                self._database.executemany("INSERT INTO switches VALUES (?, ?, ?, ?)", rows)
            if horizon.has_passed(event, arrived):
                self.finds_expired = True
            # One dated ahead counts from its arrival, but its record stays until its own date.
            elif arrived >= horizon.before or event.at <= arrived + ALLOWED_SKEW:
                continue
            elif isinstance(event, Engagement | Bookmark) and event.type in _UNDONE_BY:
                edge = {"actor_id": event.actor_id, "post_id": event.post_id}
                message = codec.encode(make(_UNDONE_BY[event.type], horizon.before, **edge))
                self._database.execute("INSERT INTO removals VALUES (?)", (message,))
            if isinstance(event, PostPublished):
                ended.append((_key(event.post_id, _ANY_AUTHOR),))
            elif isinstance(event, PostDeleted) and event.at < horizon.before:
                ended.append((_key(event.post_id, event.author_id),))
        self._database.executemany("INSERT INTO ended VALUES (?)", ended)
        return [batch.values[index] for index in faults]

    def has_ended(self, post_id: str, author_id: str) -> bool:
        """Its first publish expires, or its author's delete does."""
        keys = _key(post_id, _ANY_AUTHOR), _key(post_id, author_id)
        found = self._database.execute("SELECT 1 FROM ended WHERE post IN (?, ?)", keys)
        return found.fetchone() is not None

    def withdrawals(self) -> Iterator[Event]:
        """Events that hide, in place of those that expire. Most logs need none.

        A post may have a later publish, which would stand alone once its first publish, a
        narrowing edit or its delete had gone.
        """
        horizon, codec = self._horizon, self._backend.codec
        for (message,) in self._database.execute("SELECT DISTINCT message FROM removals"):
            yield codec.decode(message)
        for batch in read_through(self._backend.log, self._end):
            for post in codec.decode_many(batch.values, {"post.published"})[0]:
                if isinstance(post, PostPublished) and post.at >= horizon.before:
                    yield from self._withdrawals_of(post.post_id, post.author_id)

    def _withdrawals_of(self, post_id: str, author_id: str) -> Iterator[Event]:
        at = self._horizon.before
        if self.has_ended(post_id, author_id):
            yield PostDeleted(at=at, post_id=post_id, author_id=author_id)
        sql = "SELECT name, is_on FROM switches WHERE post = ? ORDER BY at, is_on"
        last = dict(self._database.execute(sql, (_key(post_id, author_id),)))
        if left_on := dict.fromkeys(filter(last.get, last), True):
            yield make("post.edited", at, post_id=post_id, author_id=author_id, **left_on)

    def close(self) -> None:
        self._database.close()
