"""Facts by subject, changed by compare-and-set in one transaction with their outbox rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from connectors.canonical.outbox import Outbox
from connectors.canonical.replication_queues import ReplicationQueues
from connectors.canonical.sql import FORMAT_VERSION, LocksHeld, Sql, Transaction
from schemas import times
from schemas.errors import refuse_later_format

# A kind of fact, and the ids that it is about.
Subject = tuple[str, ...]

# No UTF-8 holds it, so the keys of one kind, or of one first id, lie together.
_SEPARATOR = b"\xff"
_PAGE = 1_000
_COLUMNS = "subject, value, revision, outbox_row, expires_at"
_TO_OUTBOX = "INSERT INTO outbox (actor, message, epoch, added_at) VALUES {} RETURNING actor, id"
_TO_SHIPMENTS = "INSERT INTO shipments (lane, parcel, added_at) VALUES {} RETURNING id"
_TO_AUDIT = "INSERT INTO audit (at, entry) VALUES {} RETURNING id"
# A negative revision names the one to replace, and stays if that fact has gone.
_TO_FACTS = (
    f"INSERT INTO facts ({_COLUMNS}) VALUES {{}}"
    " ON CONFLICT (subject) DO UPDATE SET value = excluded.value,"
    " revision = facts.revision + 1, outbox_row = excluded.outbox_row,"
    " expires_at = excluded.expires_at WHERE facts.revision = -excluded.revision"
    " RETURNING subject, revision"
)
_REMOVE_FACTS = "DELETE FROM facts WHERE subject IN ({}) RETURNING revision"


class Conflict(Exception):
    """Another commit changed one of the facts first. Nothing was written."""


class _Overtaken(Exception):
    """Rolls back a group in which these actors' changes conflict."""

    def __init__(self, actors: set[bytes]) -> None:
        self.actors = actors


class Fact(NamedTuple):
    value: bytes
    revision: int
    # Its actor's last row in the outbox when it was written, or 0.
    outbox_row: int
    expires_at: int | None


class Put(NamedTuple):
    # None removes the fact.
    value: bytes | None
    # The revision that was read, or 0 if there was no fact.
    replacing: int
    expires_at: int | None = None


class AuditRecord(Struct):
    caller: str
    action: str
    details: dict[str, Any] = {}


@dataclass
class Change:
    actor_id: str
    puts: dict[Subject, Put] = field(default_factory=dict)
    # Events in Avro.
    messages: list[bytes] = field(default_factory=list)
    audited: AuditRecord | None = None
    # The actor's last so far.
    outbox_row: int = 0
    # The epoch in which this region owns the actor, and payloads for other regions by queue.
    epoch: int = 0
    payloads: list[tuple[str, bytes]] = field(default_factory=list)


def _key(subject: Subject) -> bytes:
    return _SEPARATOR.join([*map(str.encode, subject), b""])


def _read(row: Sequence[Any]) -> tuple[Subject, Fact]:
    return tuple(part.decode() for part in row[0].split(_SEPARATOR)[:-1]), Fact(*row[1:])


class CanonicalStore:
    def __init__(self, sql: Sql) -> None:
        self.sql = sql
        self._format_version = 0

    @cached_property
    def store_id(self) -> str:
        [(store_id, self._format_version)] = self.sql.select("SELECT * FROM identity")
        refuse_later_format("the canonical store", self._format_version, FORMAT_VERSION)
        return str(store_id)

    def raise_format(self) -> None:
        """From then on, processes of earlier releases refuse the store at their first use."""
        sql = self._checked_sql
        if self._format_version < FORMAT_VERSION:
            with sql.transaction(b"\0format", is_durable=True) as transaction:
                transaction.execute("UPDATE identity SET format_version = ?", (FORMAT_VERSION,))
            self._format_version = FORMAT_VERSION

    @cached_property
    def _checked_sql(self) -> Sql:
        _ = self.store_id  # A later format is refused before any use.
        return self.sql

    @cached_property
    def outbox(self) -> Outbox:
        return Outbox(self._checked_sql)

    @cached_property
    def replication_queues(self) -> ReplicationQueues:
        return ReplicationQueues(self._checked_sql)

    def _select(self, rest: str, parameters: Sequence[Any]) -> list[tuple[Subject, Fact]]:
        rows = self._checked_sql.select(f"SELECT {_COLUMNS} FROM facts {rest}", parameters)
        return list(map(_read, rows))

    def facts(self, subjects: Collection[Subject]) -> dict[Subject, Fact]:
        by_key = {_key(subject): subject for subject in subjects}
        sql = f"SELECT {_COLUMNS} FROM facts WHERE subject IN ({','.join('?' * len(by_key))})"
        return {by_key[key]: Fact(*rest) for key, *rest in self._checked_sql.select(sql, [*by_key])}

    def scan(self, prefix: Subject, after: Subject = ()) -> Iterator[tuple[Subject, Fact]]:
        """The facts whose subjects have this prefix, a page at a time and not as of one moment."""
        start, end = _key(after or prefix), _key(prefix) + _SEPARATOR
        rest = f"WHERE subject > ? AND subject < ? ORDER BY subject LIMIT {_PAGE}"
        while page := self._select(rest, (start, end)):
            yield from page
            start = _key(page[-1][0])

    def expired(self, now: int) -> list[tuple[Subject, Fact]]:
        """At most one page."""
        return self._select(f"WHERE expires_at < ? LIMIT {_PAGE}", (now,))

    def commit(self, change: Change) -> int:
        """Durable once it returns. Gives the actor's last outbox row, or raises `Conflict`."""
        [row] = self.commit_group([change])
        if row is None:
            raise Conflict
        return row

    def commit_group(self, changes: Sequence[Change]) -> list[int | None]:
        """Commits in one transaction, and gives each change's last outbox row.

        None is for one that was left out, and may be tried again: it conflicts, or shares its actor
        or a fact with an earlier one, or its actor is in another commit just now.
        An actor's lock is taken before a row is numbered, so its rows commit in their order.
        """
        group: dict[bytes, Change] = {}
        subjects: set[Subject] = set()
        for change in changes:
            if (actor := change.actor_id.encode()) not in group and subjects.isdisjoint(
                change.puts
            ):
                group[actor] = change
                subjects.update(change.puts)
        rows = self._commit_without_conflicts(group)
        row_of = {id(group[actor]): row for actor, row in rows.items()}
        return [row_of.get(id(change)) for change in changes]

    def _commit_without_conflicts(self, group: dict[bytes, Change]) -> dict[bytes, int]:
        while group:
            try:
                with self._checked_sql.transaction(*group, is_durable=True) as transaction:
                    return _write(transaction, group)
            except LocksHeld as held:
                left_out = set(held.locks)
            except _Overtaken as overtaken:
                left_out = overtaken.actors
            group = {actor: change for actor, change in group.items() if actor not in left_out}
        return {}

    def audit(self, entry: AuditRecord) -> None:
        self.commit(Change(entry.caller, audited=entry))

    def audit_log(self, before: int | None, limit: int) -> list[tuple[int, int, AuditRecord]]:
        """Each entry's number and time, newest first."""
        sql = "SELECT * FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?"
        rows = self._checked_sql.select(sql, (1 << 62 if before is None else before, limit))
        return [(number, at, msgpack.decode(entry, type=AuditRecord)) for number, at, entry in rows]

    def close(self) -> None:
        self.sql.close()


def _execute(transaction: Transaction, sql: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
    """Runs a statement with the rows in place of its `{}`, a page at a time."""
    returned = []
    for start in range(0, len(rows), _PAGE):
        page = rows[start : start + _PAGE]
        marks = ",".join([f"({','.join('?' * len(page[0]))})"] * len(page))
        values = list(chain.from_iterable(page))
        returned += transaction.execute(sql.format(marks), values).fetchall()
    return returned


def _write(transaction: Transaction, group: dict[bytes, Change]) -> dict[bytes, int]:
    """Gives each actor's last outbox row."""
    now, changes = times.now(), group.values()
    messages = [
        (actor, message, change.epoch, now)
        for actor, change in group.items()
        for message in change.messages
    ]
    last_rows = {actor: change.outbox_row for actor, change in group.items()}
    last_rows.update(sorted(_execute(transaction, _TO_OUTBOX, messages)))
    _write_facts(transaction, group, last_rows)
    payloads = [(queue, payload, now) for change in changes for queue, payload in change.payloads]
    _execute(transaction, _TO_SHIPMENTS, payloads)
    entries = [(now, msgpack.encode(change.audited)) for change in changes if change.audited]
    _execute(transaction, _TO_AUDIT, entries)
    return last_rows


def _write_facts(
    transaction: Transaction, group: dict[bytes, Change], last_rows: dict[bytes, int]
) -> None:
    facts, removed, unwritten = [], [], {}
    for actor, change in group.items():
        for subject, (value, replacing, expires_at) in change.puts.items():
            if value is not None or replacing:
                unwritten[key := _key(subject)] = actor
                facts.append((key, value or b"", -replacing or 1, last_rows[actor], expires_at))
                if value is None:
                    removed.append((key,))
    # Facts to remove too, and in one order everywhere, so that no two commits wait for each other.
    for key, revision in _execute(transaction, _TO_FACTS, sorted(facts)):
        if revision > 0:
            del unwritten[key]
    if unwritten:
        raise _Overtaken(set(unwritten.values()))
    _execute(transaction, _REMOVE_FACTS, removed)
