"""The control plane of one machine."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import msgpack

from connectors.control import ControlUnavailable, SafetyEntry, WorkerReport
from connectors.embedded.database import Database

FORMAT_VERSION = 1
_REPORTS = """
    CREATE TABLE reports (
        projection TEXT, generation INTEGER, worker INTEGER, report BLOB NOT NULL,
        PRIMARY KEY (projection, generation, worker)
    );
"""
_ORDERS = """
    CREATE TABLE paused (projection TEXT PRIMARY KEY);
    CREATE TABLE safety (sequence INTEGER PRIMARY KEY AUTOINCREMENT, entry BLOB NOT NULL);
"""
_decode_report = msgpack.Decoder(WorkerReport).decode
_decode_entry = msgpack.Decoder(SafetyEntry).decode


class EmbeddedControl:
    def __init__(self, directory: Path) -> None:
        def database(name: str, tables: str, *, survive_power_loss: bool) -> Database:
            return Database(
                directory / name,
                tables=tables,
                format_version=FORMAT_VERSION,
                unavailable=ControlUnavailable,
                survive_power_loss=survive_power_loss,
            )

        # Reports follow every commit and are soon sent again, so they are not worth an fsync.
        self._reports = database("reports.sqlite", _REPORTS, survive_power_loss=False)
        self._orders = database("control.sqlite", _ORDERS, survive_power_loss=True)

    def publish(self, report: WorkerReport) -> None:
        with self._reports.transaction() as connection:
            connection.execute(
                "REPLACE INTO reports VALUES (?, ?, ?, ?)",
                (report.projection, report.generation, report.worker, msgpack.encode(report)),
            )

    def reports(self) -> list[WorkerReport]:
        return [
            _decode_report(row[0]) for row in self._reports.select("SELECT report FROM reports")
        ]

    def set_paused(self, projection: str, paused: bool) -> None:
        sql = (
            "REPLACE INTO paused VALUES (?)" if paused else "DELETE FROM paused WHERE projection=?"
        )
        with self._orders.transaction() as connection:
            connection.execute(sql, (projection,))

    def paused(self) -> set[str]:
        return {row[0] for row in self._orders.select("SELECT projection FROM paused")}

    def add_safety(self, entries: Sequence[SafetyEntry]) -> None:
        rows = [(msgpack.encode(entry),) for entry in entries]
        with self._orders.transaction() as connection:
            connection.executemany("INSERT INTO safety VALUES (NULL, ?)", rows)

    def safety_after(self, sequence: int, limit: int) -> list[tuple[int, SafetyEntry]]:
        rows = self._orders.select(
            "SELECT * FROM safety WHERE sequence > ? ORDER BY sequence LIMIT ?", (sequence, limit)
        )
        return [(number, _decode_entry(entry)) for number, entry in rows]

    def safety_size(self) -> int:
        [(size,)] = self._orders.select(
            "SELECT (SELECT max(sequence) FROM safety) - (SELECT min(sequence) FROM safety) + 1"
        )
        return size or 0

    def trim_safety(self, through_sequence: int) -> None:
        with self._orders.transaction() as connection:
            connection.execute("DELETE FROM safety WHERE sequence <= ?", (through_sequence,))

    def close(self) -> None:
        self._reports.close()
        self._orders.close()
