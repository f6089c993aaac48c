"""The ids of what purges erased, kept beside the snapshots that still hold it.

Each log has one record, in `erased/DIRECTORY/LOG/`. A restored data directory has a new log but
its original's id, so it shares the folder with it, and with no other deployment.
"""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from connectors.storage.objects import ObjectMissing, Objects, read_manifest, write_manifest
from feedloom.storage.purge.deletion_scan import FieldKey, PostKey, Targets


class _Account(Struct, array_like=True):
    deleted_at: int
    # The last purge that found it deleted. It may have come back since.
    purged_at: int


class _Record(Struct):
    purged_at: int
    posts: list[PostKey]
    accounts: dict[str, _Account]
    fields: list[tuple[FieldKey, int]]


def record_purge(
    objects: Objects, directory_id: str, log_id: str, erased: Targets, at: int
) -> None:
    """The last record carries over: an account may be back, and a delete or an edit expired."""
    folder, last = f"erased/{directory_id}/{log_id}", _Record(0, [], {}, [])
    with suppress(ObjectMissing):
        last = read_manifest(objects, folder, _Record)
    accounts = {name: _Account(deleted_at, at) for name, deleted_at in erased.accounts.items()}
    earlier = Targets()
    _add(earlier, last, since=0)
    posts, edits = earlier.posts | erased.posts, earlier.edits | erased.edits
    fields = [(key, at) for key, at in edits.items() if key[1:] not in posts]
    write_manifest(objects, folder, _Record(at, sorted(posts), last.accounts | accounts, fields))


def erased_since(locations: Iterable[Objects], directory_id: str, since: int) -> Targets | None:
    """What a snapshot of that time may hold. None if nothing has been erased since."""
    erased = Targets()
    for objects in locations:
        for log_id in objects.folders(prefix := f"erased/{directory_id}"):
            with suppress(ObjectMissing):  # Its first purge was killed before it erased anything.
                _add(erased, read_manifest(objects, f"{prefix}/{log_id}", _Record), since)
    return None if erased == Targets() else erased


def _add(erased: Targets, record: _Record, since: int) -> None:
    if record.purged_at < since:
        return
    erased.posts.update(record.posts)
    for name, account in record.accounts.items():
        if account.purged_at >= since:
            at = account.deleted_at
            erased.accounts[name] = max(at, erased.accounts.get(name, at))
    for key, at in record.fields:
        erased.edits[key] = max(at, erased.edits.get(key, at))
