"""Finds reposts' own URIs, which their events lack, in the importer's index of records."""

import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from connectors.atproto.syntax import REPOST, record_in
from connectors.embedded.database import connect_to_read

_LATEST = """
SELECT rkey FROM records INDEXED BY by_subject WHERE did = ? AND kind = 'repost' AND subject = ?
AND coalesce(seen_at, at) > coalesce(deleted_at, 0) ORDER BY at DESC LIMIT 1
"""

# An account, and the post that it reposted.
Repost = tuple[str, str]


def repost_uris(index: Path, reposts: Collection[Repost]) -> dict[Repost, str]:
    """Of those that it has. A host that has imported nothing has no index."""
    uris: dict[Repost, str] = {}
    if reposts:
        with suppress(sqlite3.OperationalError), closing(connect_to_read(index)) as connection:
            for did, post_id in reposts:
                for (key,) in connection.execute(_LATEST, (did, post_id)):
                    if record_in(REPOST, uri := f"at://{did}/{REPOST}/{key}"):
                        uris[did, post_id] = uri
    return uris
