"""The control plane of one machine, where file locks do the work of leases."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import msgpack

from connectors.control import ControlUnavailable, Document, SafetyEntry, SafetyPage, WorkerReport
from connectors.embedded.database import Database

FORMAT_VERSION = 1
_REPORTS = "CREATE TABLE reports (place TEXT PRIMARY KEY, report BLOB NOT NULL);"
_CONTROL = """
    CREATE TABLE documents (key TEXT PRIMARY KEY, revision INTEGER NOT NULL, value BLOB NOT NULL);
    CREATE TABLE safety (sequence INTEGER PRIMARY KEY AUTOINCREMENT, entry BLOB NOT NULL);
    CREATE TABLE channel (name TEXT NOT NULL);
    INSERT INTO channel VALUES (lower(hex(randomblob(8))));
"""
_SAFETY_PAGE = """
    SELECT coalesce((SELECT seq FROM sqlite_sequence), 0) + 1, NULL
    UNION ALL SELECT * FROM (SELECT * FROM safety WHERE sequence > ? ORDER BY sequence LIMIT ?)
"""
_ALL_REPORTS = "SELECT report FROM reports"
_decode_report = msgpack.Decoder(WorkerReport).decode
_decode_entry = msgpack.Decoder(SafetyEntry).decode


class EmbeddedControl:
    def __init__(self, directory: Path) -> None:
        database = partial(Database, format_version=FORMAT_VERSION, unavailable=ControlUnavailable)
        # Reports follow every commit and are soon sent again, so they are not worth an fsync.
        self._reports = database(
            directory / "reports.sqlite",
            _REPORTS,
            survive_power_loss=False,
            mirrored=[_ALL_REPORTS],
        )
        self._control = database(directory / "control.sqlite", _CONTROL)
        [(self._channel,)] = self._control.select("SELECT name FROM channel")
        # Servers ask whenever one report changes, and the others are as they last were.
        self._decoded: dict[bytes, WorkerReport] = {}

    def publish(self, report: WorkerReport) -> None:
        row = report.place, msgpack.encode(report)
        self._reports.execute("REPLACE INTO reports VALUES (?, ?)", row)

    def reports(self) -> list[WorkerReport]:
        rows, decoded = self._reports.select_mirrored(_ALL_REPORTS), self._decoded
        reports = {packed: decoded.get(packed) or _decode_report(packed) for (packed,) in rows}
        self._decoded = reports
        return list(reports.values())

    def forget(self, place: str) -> None:
        self._reports.execute("DELETE FROM reports WHERE place = ?", (place,))

    def reports_version(self) -> int:
        return self._reports.version()

    def version(self) -> int:
        return self._control.version()

    def documents(self) -> Mapping[str, Document]:
        rows = self._control.select("SELECT * FROM documents")
        return {key: Document(revision, value) for key, revision, value in rows}

    def swap_document(self, key: str, document: Document, replacing: int) -> bool:
        with self._control.transaction() as connection:
            found = connection.execute("SELECT revision FROM documents WHERE key = ?", (key,))
            if (found.fetchone() or (0,)) != (replacing,):
                return False
            connection.execute(
                "REPLACE INTO documents VALUES (?, ?, ?)", (key, document.revision, document.value)
            )
        return True

    def add_safety(self, entries: Sequence[SafetyEntry]) -> None:
        rows = [(msgpack.encode(entry),) for entry in entries]
        self._control.execute_many("INSERT INTO safety VALUES (NULL, ?)", rows)

    def safety_after(self, sequence: int, limit: int) -> SafetyPage:
        (next_sequence, _), *rows = self._control.select(_SAFETY_PAGE, (sequence, limit))
        first = rows[0][0] if rows else next_sequence
        return SafetyPage(self._channel, first, [_decode_entry(entry) for _, entry in rows])

    def safety_size(self) -> int:
        [(size,)] = self._control.select(
            "SELECT (SELECT max(sequence) FROM safety) - (SELECT min(sequence) FROM safety) + 1"
        )
        return size or 0

    def trim_safety(self, channel: str, through_sequence: int) -> None:
        if channel == self._channel:
            self._control.execute("DELETE FROM safety WHERE sequence <= ?", (through_sequence,))

    def close(self) -> None:
        self._reports.close()
        self._control.close()
