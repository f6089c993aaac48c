"""Dead letters on one machine."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import astuple

from connectors.dead_letters import MAX_MESSAGE_BYTES, DeadLetter, DeadLetterSummary, Position
from connectors.embedded.database import Database

FORMAT_VERSION = 1
_SCAN_ROWS = 64
_TABLES = """
    CREATE TABLE letters (
        projection TEXT, partition INTEGER, offset INTEGER,
        reason TEXT NOT NULL, message BLOB NOT NULL, rejected_at INTEGER NOT NULL,
        PRIMARY KEY (projection, partition, offset)
    );
"""


class EmbeddedDeadLetters:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _TABLES, FORMAT_VERSION)

    def add(self, letters: Sequence[DeadLetter]) -> None:
        rows = (astuple(letter.cut_to(MAX_MESSAGE_BYTES)) for letter in letters)
        self._database.execute_many("INSERT OR IGNORE INTO letters VALUES (?, ?, ?, ?, ?, ?)", rows)

    def counts(self) -> dict[str, int]:
        return dict(self._database.select("SELECT projection, count(*) FROM letters GROUP BY 1"))

    def count_records(self) -> int:
        sql = "SELECT count(*) FROM (SELECT DISTINCT partition, offset FROM letters)"
        [(count,)] = self._database.select(sql)
        return int(count)

    def summaries(self, wanted: Sequence[tuple[str, int, int]]) -> list[DeadLetterSummary]:
        sql = (
            "SELECT projection, partition, offset, reason, length(message), rejected_at"
            " FROM letters WHERE projection = ? AND partition = ? AND offset = ?"
        )
        return [
            DeadLetterSummary(*row) for key in wanted for row in self._database.select(sql, key)
        ]

    def read(
        self, limit: int, projection: str | None = None, position: Position | None = None
    ) -> list[DeadLetter]:
        rows = self._database.select(
            "SELECT * FROM letters WHERE projection = coalesce(?, projection)"
            " AND partition = coalesce(?, partition) AND offset = coalesce(?, offset)"
            " ORDER BY rowid LIMIT ?",
            (projection, *(position or (None, None)), limit),
        )
        return [DeadLetter(*row) for row in rows]

    def scan(self) -> Iterator[DeadLetter]:
        sql, after = "SELECT rowid, * FROM letters WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
        while rows := self._database.select(sql, (after, _SCAN_ROWS)):
            yield from (DeadLetter(*row[1:]) for row in rows)
            after = rows[-1][0]

    def positions(self, projection: str, after: Position, limit: int) -> list[Position]:
        return self._database.select(
            "SELECT partition, offset FROM letters WHERE projection = ?"
            " AND (partition, offset) > (?, ?) ORDER BY 1, 2 LIMIT ?",
            (projection, *after, limit),
        )

    def remove(self, projection: str, positions: Sequence[Position]) -> None:
        self._database.execute_many(
            "DELETE FROM letters WHERE projection = ? AND partition = ? AND offset = ?",
            ((projection, *position) for position in positions),
        )

    def close(self) -> None:
        self._database.close()
