"""The little that the store needs of a database. Statements mark their parameters with `?`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from schemas.errors import FeedloomError

FORMAT_VERSION = 2
# `{serial}` never gives a number twice, even after its row has gone.
TABLES = """
    CREATE TABLE identity (store_id TEXT NOT NULL, format_version BIGINT NOT NULL);
    CREATE TABLE facts (
        subject {bytes} PRIMARY KEY,
        value {bytes} NOT NULL,
        revision BIGINT NOT NULL,
        outbox_row BIGINT NOT NULL,
        expires_at BIGINT
    ) {clustered};
    CREATE INDEX facts_by_expiry ON facts (expires_at) WHERE expires_at IS NOT NULL;
    CREATE TABLE outbox (
        id {serial},
        actor {bytes} NOT NULL,
        message {bytes} NOT NULL,
        epoch BIGINT NOT NULL DEFAULT 0,
        added_at BIGINT NOT NULL
    );
    CREATE TABLE shipments (
        id {serial}, lane TEXT NOT NULL, parcel {bytes} NOT NULL, added_at BIGINT NOT NULL
    );
    CREATE INDEX shipments_by_lane ON shipments (lane, id);
    CREATE TABLE relayed (
        last_row BIGINT PRIMARY KEY, log_id TEXT NOT NULL, offsets {bytes} NOT NULL
    );
    CREATE TABLE audit (id {serial}, at BIGINT NOT NULL, entry {bytes} NOT NULL);
    INSERT INTO identity VALUES ('{store_id}', {format_version});
"""


class CanonicalUnavailable(FeedloomError):
    """A commit that ends so may or may not have happened."""


class LocksHeld(Exception):
    """Other transactions have some of the locks that one asked for. It has not begun."""

    def __init__(self, locks: list[bytes]) -> None:
        self.locks = locks


class Transaction(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        """Gives a cursor."""


class Sql(Protocol):
    is_remote: bool

    def version(self) -> int | None:
        """Changes before any transaction returns, and never blocks. None if it is remote."""

    def select(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def transaction(self, *locks: bytes, is_durable: bool) -> AbstractContextManager[Transaction]:
        """Transactions that share a lock run one at a time.

        It waits for a single lock. Of several it may raise `LocksHeld` instead, so that one stuck
        holder does not hold up what the other locks stand for.
        """

    def require_writable(self) -> None:
        """Raises `CanonicalUnavailable` if commits have been failing, and one still does."""

    def try_lock(self, name: str) -> AbstractContextManager[bool]:
        """Yields whether it got the lock, held until the block ends or the process dies."""

    def scrub(self) -> None:
        """Leaves as little trace of deleted rows as the database allows."""

    def close(self) -> None: ...
