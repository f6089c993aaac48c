"""SQLite as working space, for what need not fit in memory."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path


def scratch_database(path: Path, tables: str = "") -> sqlite3.Connection:
    """It has no journal and is never synced, as nothing in it outlives its job."""
    connection = sqlite3.connect(path)
    connection.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {tables}")
    return connection


def spill_into(directory: Path) -> None:
    """Where this process's sorts and VACUUMs keep their nameless files. `/tmp` is often small."""
    if "SQLITE_TMPDIR" in os.environ:
        return
    # SQLite reads that variable only as it loads, and a PRAGMA takes no parameters.
    quoted = str(directory.absolute()).replace("'", "''")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA temp_store_directory = '{quoted}'")
