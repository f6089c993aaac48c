"""Removes from the record index the rows whose events have expired."""

from contextlib import closing
from pathlib import Path

from connectors.embedded.database import open_existing

# The importer waits for one step at most.
_ROWS_PER_STEP = 5_000
_KEY = "(did, kind, rkey)"
_STEP_END = f"""
    SELECT did, kind, rkey FROM records WHERE {_KEY} > (?, ?, ?)
    ORDER BY did, kind, rkey LIMIT 1 OFFSET {_ROWS_PER_STEP}
"""
_REMOVE = f"""
    DELETE FROM records WHERE {_KEY} > (?, ?, ?) AND {_KEY} <= (?, ?, ?)
    AND kind IN ('like', 'repost', 'retweet', 'post', 'postgate')
    AND max(at, coalesce(deleted_at, at)) < ?
"""
# SQLite sorts a blob after all text.
_PAST_ALL = b"", "", ""


def expire_records(path: Path, before: int) -> None:
    """It walks the whole table, as an index by time would slow every import."""
    if not path.exists():
        return
    with closing(open_existing(path)) as database:
        start: tuple[object, ...] = "", "", ""
        while start != _PAST_ALL:
            [end] = database.select(_STEP_END, start) or [_PAST_ALL]
            database.execute(_REMOVE, (*start, *end, before))
            start = end
