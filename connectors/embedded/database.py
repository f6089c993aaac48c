"""One SQLite file that several processes and threads share."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from connectors.filesystem.locks import FileLock
from connectors.filesystem.shared_counter import SharedCounter
from connectors.filesystem.shared_note import SharedNote
from connectors.greenlets import in_thread
from schemas.errors import FeedloomError, refuse_later_format

_BUSY_SECONDS = 30
_VERSION_SECONDS = 0.25
# In the lock file, past the count of commits.
_NOTE_OFFSET = 8


class Database:
    """`mirrored` are small queries that servers repeat after each commit. The writer runs them once
    and leaves their rows in shared memory, for `select_mirrored`. `upgrade` is the script that
    brings a file of an earlier format to this one."""

    def __init__(
        self,
        path: Path,
        tables: str,
        format_version: int,
        unavailable: type[FeedloomError] = FeedloomError,
        *,
        survive_power_loss: bool = True,
        mirrored: Sequence[str] = (),
        upgrade: str = "",
    ) -> None:
        self.path = path
        self._mirrored = mirrored
        self._unavailable = unavailable
        # Two connections, so that a read never waits behind a write's fsync.
        self._read_lock, self._write_lock = threading.Lock(), threading.Lock()
        # SQLite's own busy handler polls, which lets one eager writer starve the others.
        self._file_lock = FileLock(lock_path := path.with_suffix(".lock"))
        try:
            with self._file_lock:
                self._writer = self._connect()
                self._create(tables, format_version, upgrade)
                self._commits = SharedCounter(lock_path)
                self._mirror = SharedNote(lock_path, _NOTE_OFFSET) if mirrored else None
                self._update_mirror()  # A power cut or a restore may have left another's.
            sync = "FULL" if survive_power_loss else "NORMAL"
            self._writer.execute(f"PRAGMA synchronous = {sync}")
            self._reader = self._connect()
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )

    def _create(self, tables: str, format_version: int, upgrade: str) -> None:
        (found,) = self._writer.execute("PRAGMA user_version").fetchone()
        refuse_later_format(self.path, found, format_version)
        if found == 0 or (upgrade and found < format_version):
            self._writer.execute("PRAGMA journal_mode = WAL")
            script = upgrade if found else tables
            self._writer.executescript(
                f"BEGIN; {script} PRAGMA user_version = {format_version}; COMMIT;"
            )

    def _explain(self, error: Exception) -> FeedloomError:
        return self._unavailable(f"{self.path}: {error}")

    def version(self) -> int:
        """Any process's transaction changes it, after its commit and before it returns.

        Reading it takes no lock and no system call, unlike `PRAGMA data_version`.
        """
        # It also moves with the clock, as a writer may be killed between its commit and its count.
        return self._commits.value() + int(time.monotonic() / _VERSION_SECONDS)

    def wait_for_change(self, version: int, seconds: float) -> None:
        """Sleeps while that is its version, for at most that long. It may end sooner."""
        commits = self._commits.value()
        if self.version() == version:
            self._commits.wait(commits, min(seconds, _VERSION_SECONDS))

    def select(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            with self._read_lock:
                return self._reader.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def select_mirrored(self, sql: str) -> list[Any]:
        """With every transaction that has returned, but perhaps not one that `select` sees."""
        assert self._mirror is not None
        results: list[list[Any]] | None = self._mirror.read()
        return results[self._mirrored.index(sql)] if results else in_thread(self.select, sql)

    def _update_mirror(self) -> None:
        if self._mirror is not None:
            self._mirror.write([self._writer.execute(sql).fetchall() for sql in self._mirrored])

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._write_lock, self._file_lock:
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    yield self._writer
                    if self._mirror is not None:
                        self._mirror.expire_in(_VERSION_SECONDS)
                self._update_mirror()
                self._commits.increment()
            self._commits.wake()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def execute(self, sql: str, parameters: Sequence[Any]) -> int:
        """In a transaction of its own. Gives the number of rows changed."""
        return self.execute_many(sql, [parameters])

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> int:
        with self.transaction() as connection:
            return connection.executemany(sql, rows).rowcount

    def scrub(self) -> None:
        """Leaves no trace of deleted rows in the file or its write-ahead log. Writers wait."""
        try:
            with self._write_lock, self._file_lock:
                self._writer.execute("VACUUM")
                is_busy, *_ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.Error as error:
            raise self._explain(error) from error
        if is_busy:
            raise self._unavailable(f"{self.path}: a long read keeps its write-ahead log in use")

    def close(self) -> None:
        with self._read_lock, self._write_lock:
            self._reader.close()
            self._writer.close()
            self._commits.close()
            if self._mirror is not None:
                self._mirror.close()
            self._file_lock.close()


def open_existing(path: Path) -> Database:
    """For upkeep of a file that is there, whatever its tables and their format."""
    return Database(path, tables="", format_version=2**31)


def copy_database(source: Path, target: Path) -> None:
    """As of one moment, and without its free pages. Writers go on meanwhile."""
    try:
        with closing(sqlite3.connect(source, timeout=_BUSY_SECONDS)) as connection:
            connection.execute("VACUUM INTO ?", (str(target),))
        with closing(sqlite3.connect(target)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise FeedloomError(f"cannot copy {source}: {error}") from error


def connect_to_read(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", _BUSY_SECONDS, uri=True)


def check_database(path: Path) -> str | None:
    """The first fault in its pages and indexes, if there is one."""
    try:
        with closing(connect_to_read(path)) as connection:
            [(verdict,)] = connection.execute("PRAGMA integrity_check(1)")
    except sqlite3.Error as error:
        return str(error)
    return None if verdict == "ok" else str(verdict)
