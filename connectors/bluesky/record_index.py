"""What each record said, and each stream's cursor, in SQLite.

A delete names only its record, so without this an unfollow could not say whom it unfollows.

| kind | subject | list |
|---|---|---|
| like, repost, retweet | the post | |
| follow, block | the account | |
| member | the account | its list |
| list_block | the list | |
| post | the post that it quotes, if any | |
| postgate | | the quotes that it detaches, between spaces |
| list | only its delete is kept | |
| sync | always empty | the kinds that it replaces |

Every row has a time: `at`, or `deleted_at` if only its delete was seen. The rows of likes, reposts
and posts are needed for no longer than their events.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from connectors.embedded.database import Database

FORMAT_VERSION = 2
_VERSION_1 = """
CREATE TABLE records (
    did TEXT, kind TEXT, rkey TEXT, subject TEXT, list TEXT, at INTEGER, deleted_at INTEGER,
    PRIMARY KEY (did, kind, rkey)
) WITHOUT ROWID;
CREATE TABLE cursors (stream TEXT PRIMARY KEY, seen_at INTEGER, server TEXT, seq INTEGER);
"""
_UPGRADE = """
ALTER TABLE records ADD COLUMN seen_at INTEGER;
CREATE INDEX by_subject ON records (did, kind, subject) WHERE subject IS NOT NULL;
CREATE TABLE gaps (stream TEXT, since INTEGER, until INTEGER, PRIMARY KEY (stream, since));
"""
_COLUMNS = "subject, list, at, deleted_at, coalesce(seen_at, at)"
_GET = f"SELECT {_COLUMNS} FROM records WHERE did = ? AND kind = ? AND rkey = ?"
_OF_KIND = f"SELECT rkey, {_COLUMNS} FROM records WHERE did = ? AND kind = ?"
_NAMING = _OF_KIND.replace("WHERE", "INDEXED BY by_subject WHERE") + " AND subject = ?"
_NEXT_OF_KIND = f"{_OF_KIND} AND rkey > ? ORDER BY rkey LIMIT ?"
_LAST_ACT = """
SELECT max(max(coalesce(seen_at, at), coalesce(deleted_at, 0))) FROM records WHERE did = ?
"""
_MAX_UNSAVED = 10_000
_SAVE_SECONDS = 2

# An account, a kind and a record key.
Key = tuple[str, str, str]


class IndexedRecord(NamedTuple):
    subject: str | None = None
    list: str | None = None
    # The time of its event.
    at: int = 0
    deleted_at: int | None = None
    # When it was last written. Zero if only its delete has been seen.
    seen_at: int = 0

    @property
    def is_live(self) -> bool:
        return self.seen_at > (self.deleted_at or 0)

    def deleted(self, at: int | None) -> "IndexedRecord":
        """It stays live if it was written after that."""
        is_later = at is not None and (self.deleted_at is None or at > self.deleted_at)
        return self._replace(deleted_at=at) if is_later else self


class Cursor(NamedTuple):
    seen_at: int
    server: str = ""
    seq: int | None = None


class Gap(NamedTuple):
    """A stretch of a stream that was never read."""

    since: int
    until: int


_UNKNOWN = IndexedRecord()


class RecordIndex:
    """It is never ahead of the log, or a message that is read again might seem to change nothing.

    So `flush_events` is called before each save, and the rows of a message are saved only once
    the next has begun, or all have ended.
    """

    def __init__(self, path: Path, flush_events: Callable[[], None] = lambda: None) -> None:
        self._database = Database(path, _VERSION_1 + _UPGRADE, FORMAT_VERSION, upgrade=_UPGRADE)
        self._flush_events = flush_events
        self._unsaved: dict[Key, IndexedRecord] = {}
        # By account, kind and subject: the unsaved records that name it, or did.
        self._unsaved_naming: defaultdict[Key, set[str]] = defaultdict(set)
        # What `_unsaved` had before the present message.
        self._undo: dict[Key, IndexedRecord | None] = {}
        self._saved_at = time.monotonic()

    def begin_message(self) -> None:
        """The events of the earlier ones have been handed on."""
        self._undo.clear()
        if len(self._unsaved) >= _MAX_UNSAVED or time.monotonic() > self._saved_at + _SAVE_SECONDS:
            self.save()

    def _undo_message(self) -> None:
        for key, before in self._undo.items():
            if before is None:
                self._unsaved.pop(key, None)
            else:
                self._unsaved[key] = before
        self._undo.clear()

    def get(self, key: Key) -> IndexedRecord:
        if (known := self._unsaved.get(key)) is not None:
            return known
        rows = self._database.select(_GET, key)
        return IndexedRecord(*rows[0]) if rows else _UNKNOWN

    def put(self, key: Key, known: IndexedRecord) -> None:
        self._undo.setdefault(key, self._unsaved.get(key))
        self._unsaved[key] = known
        if known.subject is not None:
            self._unsaved_naming[key[0], key[1], known.subject].add(key[2])

    def naming(self, did: str, kind: str, subject: str) -> dict[str, IndexedRecord]:
        """The account's records of that subject, deleted ones too, by record key."""
        found = {}
        for rkey, *row in self._database.select(_NAMING, (did, kind, subject)):
            if (did, kind, rkey) not in self._unsaved:
                found[rkey] = IndexedRecord(*row)
        for rkey in self._unsaved_naming.get((did, kind, subject), ()):
            if (known := self._unsaved.get((did, kind, rkey))) and known.subject == subject:
                found[rkey] = known
        return found

    def of_kind(self, did: str, kind: str) -> Iterator[tuple[str, IndexedRecord]]:
        """By record key. It saves as it goes, so hand on each one's events before the next."""
        after = ""
        while True:
            self.save()
            rows = self._database.select(_NEXT_OF_KIND, (did, kind, after, _MAX_UNSAVED))
            yield from ((rkey, IndexedRecord(*row)) for rkey, *row in rows)
            if len(rows) < _MAX_UNSAVED:
                return
            after = rows[-1][0]

    def last_act(self, did: str) -> int:
        """When any record of the account was last written or deleted. It saves first."""
        self.save()
        [(at,)] = self._database.select(_LAST_ACT, (did,))
        return int(at or 0)

    def forget(self, did: str) -> None:
        """Only before the message's first `put`."""
        self.save()
        self._database.execute("DELETE FROM records WHERE did = ?", (did,))

    def cursor(self, stream: str) -> Cursor | None:
        rows = self._database.select(
            "SELECT seen_at, server, seq FROM cursors WHERE stream = ?", (stream,)
        )
        return Cursor(*rows[0]) if rows else None

    def last_followed(self) -> int | None:
        """The latest time that any stream has reached."""
        [(seen_at,)] = self._database.select("SELECT max(seen_at) FROM cursors")
        return None if seen_at is None else int(seen_at)

    def gaps(self, stream: str) -> list[Gap]:
        """Oldest first."""
        sql = "SELECT since, until FROM gaps WHERE stream = ? ORDER BY since"
        return [Gap(*row) for row in self._database.select(sql, (stream,))]

    def set_gaps(self, stream: str, gaps: list[Gap]) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM gaps WHERE stream = ?", (stream,))
            rows = ((stream, *gap) for gap in gaps)
            connection.executemany("REPLACE INTO gaps VALUES (?, ?, ?)", rows)

    def save(self, cursor: tuple[str, Cursor] | None = None) -> None:
        """Only between messages. A stream's cursor is saved with the records."""
        if self._unsaved or cursor:
            self._flush_events()
            with self._database.transaction() as connection:
                connection.executemany(
                    "REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (key + known for key, known in self._unsaved.items()),
                )
                if cursor:
                    stream, place = cursor
                    connection.execute("REPLACE INTO cursors VALUES (?, ?, ?, ?)", (stream, *place))
        self._unsaved.clear()
        self._unsaved_naming.clear()
        self._undo.clear()
        self._saved_at = time.monotonic()

    def close(self) -> None:
        try:
            self.save()
        finally:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:  # Some of the last message's events may not have been handed on.
            self._undo_message()
        self.close()
