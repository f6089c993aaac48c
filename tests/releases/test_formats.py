"""Each stored thing says which format it has, so that no release misreads a later one's."""

import json
import re
import sqlite3
import tomllib
from contextlib import closing

import pytest
from msgspec import msgpack

from connectors.control import Document
from feedloom.monitoring.reports.relays import relay_statuses
from feedloom.store_record import STORE
from feedloom.webhook.checkpoint import CHECKPOINT
from flows.control.expiry import EXPIRY
from flows.control.losses import known_losses
from flows.control.storage_health import SCRUB
from schemas.errors import FeedloomError
from tests.releases.recordings import RELEASES, for_releases


def of_database(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def of_manifest(folder):
    return json.loads((folder / "manifest.json").read_text())["format_version"]


# The start of a file's path that names the thing that it belongs to, and how to find its version.
VERSIONS = {
    r"identity\.toml": lambda path: tomllib.loads(path.read_text())["format_version"],
    r"[\w-]+\.sqlite": of_database,
    r"storage/snapshots/[^/]+": of_manifest,
    r"storage/(archives|erased)/[^/]+/[^/]+": of_manifest,
}
# A shard's is in its checkpoint, which tests/flows/state/test_checkpoint.py tries. Uploads are
# plain images. Locks hold nothing that outlasts their processes.
OTHERS = r"state/\w+/generation-\d+/|storage/media/|locks/|[\w-]+\.(lock|relay)$"


@for_releases(RELEASES[-1:])
def test_every_file_belongs_to_something_with_a_format_version(data):
    files = [str(path.relative_to(data)) for path in data.rglob("*") if path.is_file()]
    unversioned = {file for file in files if not re.match(OTHERS, file)}
    for pattern, version_of in VERSIONS.items():
        found = {file: match[0] for file in files if (match := re.match(pattern, file))}
        assert found and all(version_of(data / thing) >= 1 for thing in set(found.values()))
        unversioned -= found.keys()
    assert unversioned == set()


@pytest.mark.parametrize(
    "key, read",
    [
        *((document.key, document.read) for document in (STORE, CHECKPOINT, EXPIRY, SCRUB)),
        ("log/losses", known_losses),
        ("relays", lambda documents: relay_statuses(documents, 0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_later_document_of_the_control_plane_is_refused(key, read):
    with pytest.raises(FeedloomError, match=f"'{key}' has format 2.*upgrade Feedloom"):
        read({key: Document(1, msgpack.encode({"format_version": 2, "more": []}))})
