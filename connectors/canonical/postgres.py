"""The canonical store's database on a cluster. It connects at first use: workers never do."""

import math
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool
from xxhash import xxh3_64_intdigest

from connectors.canonical.settings import PostgresSettings
from connectors.canonical.sql import FORMAT_VERSION, TABLES, CanonicalUnavailable, Transaction
from schemas.errors import FeedloomError

# A frozen holder of a lock loses its session after this.
_IDLE_IN_TRANSACTION_MS = 60_000
_APPEND_ONLY = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'the audit log is append-only'; END $$;
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
        EXECUTE FUNCTION refuse();
"""

Connection = psycopg.Connection[Any]


class _Statements:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._connection.execute(sql.replace("?", "%s"), parameters)


class PostgresSql:
    is_remote = True

    def __init__(self, settings: PostgresSettings) -> None:
        assert settings.url is not None
        self._schema, url = settings.schema_name, settings.url.get_secret_value()
        self._timeout_ms = round(settings.timeout_seconds * 1_000)
        try:
            parts = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # Its message may quote the password.
            raise FeedloomError("postgres.url is not a PostgreSQL connection string") from None
        if not re.fullmatch(r"[\d, ]*", str(parts.get("port", ""))):
            raise FeedloomError(
                "postgres.url: the port is not a number; write / in a password as %2F"
            )
        patience = {
            "connect_timeout": math.ceil(settings.timeout_seconds),
            "tcp_user_timeout": self._timeout_ms,
            "keepalives_idle": math.ceil(settings.timeout_seconds),
        }
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            url,
            kwargs={"autocommit": True, **patience},
            min_size=1,
            max_size=settings.connections,
            timeout=settings.timeout_seconds,
            reconnect_timeout=settings.timeout_seconds,
            configure=self._configure,
            open=False,
        )

    def _lock_number(self, name: bytes) -> int:
        return xxh3_64_intdigest(self._schema.encode() + b"/" + name) >> 1

    def _configure(self, connection: Connection) -> None:
        connection.execute(
            f'SET search_path = "{self._schema}"; SET statement_timeout = {self._timeout_ms};'
            f" SET idle_in_transaction_session_timeout = {_IDLE_IN_TRANSACTION_MS}"
        )
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [self._lock_number(b"")])
            made = "SELECT FROM pg_tables WHERE schemaname = %s AND tablename = 'identity'"
            if not connection.execute(made, [self._schema]).rowcount:
                tables = TABLES.format(
                    bytes="BYTEA",
                    serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
                    clustered="",
                    store_id=secrets.token_hex(16),
                    format_version=FORMAT_VERSION,
                )
                # Even with IF NOT EXISTS, it would take the right to create in the database.
                known = "SELECT FROM pg_namespace WHERE nspname = %s"
                if not connection.execute(known, [self._schema]).rowcount:
                    connection.execute(f'CREATE SCHEMA "{self._schema}"')
                connection.execute(tables + _APPEND_ONLY)
            # The search path silently skips a schema that the user may not use. This says so.
            connection.execute(f'SELECT FROM "{self._schema}".identity')

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            self._pool.open()
            connection = self._pool.getconn()
            try:
                yield connection
            finally:
                is_lost = connection.closed
                self._pool.putconn(connection)
                if is_lost:  # After a restart all the kept ones are dead too.
                    self._pool.check()
        except psycopg.Error as error:
            raise CanonicalUnavailable(f"PostgreSQL is unavailable: {error}") from None

    def select(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._connection() as connection:
            rows: list[Any] = _Statements(connection).execute(sql, parameters).fetchall()
            return rows

    @contextmanager
    def transaction(self, lock: bytes, *, is_durable: bool) -> Iterator[Transaction]:
        opening = f"BEGIN; SELECT pg_advisory_xact_lock({self._lock_number(lock)});"
        with self._connection() as connection:
            try:
                connection.execute(
                    opening + "SET LOCAL synchronous_commit = off" * (not is_durable)
                )
                yield _Statements(connection)
                connection.commit()
            finally:
                if not connection.closed:
                    connection.rollback()

    @contextmanager
    def turn(self, name: str) -> Iterator[bool]:
        with self._connection() as connection, connection.transaction():
            taken = "SELECT WHERE pg_try_advisory_xact_lock(%s)"
            yield bool(
                connection.execute(taken, [self._lock_number(b"\0turn " + name.encode())]).rowcount
            )

    def scrub(self) -> None:
        """Autovacuum frees dead rows. The write-ahead log and backups are the operator's."""

    def close(self) -> None:
        self._pool.close(timeout=0.5)
