"""Erases from a directory that is being restored what has been purged since its snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from connectors.log import read_through
from connectors.storage.location import open_objects
from feedloom.data_directory import open_backend
from feedloom.processes.catching_up import caught_up
from feedloom.publishing.relay import drain
from feedloom.settings import Settings
from feedloom.storage.lease import storage_lease
from feedloom.storage.log_access import append
from feedloom.storage.purge import purging
from feedloom.storage.purge.canonical_erasure import erase_from_store
from feedloom.storage.purge.deletion_scan import DeletionScan, Targets
from feedloom.storage.purge.erasure import Erasure
from schemas import times
from schemas.events import AccountUpdated, Event, PostDeleted


def purge_again(settings: Settings, staging: Path, erased: Targets, names: Sequence[str]) -> None:
    """The named projections must have no shards yet: they are built from what is left."""
    location = settings.storage.location or open_objects(settings.storage, settings.data).location
    storage = settings.storage.model_copy(update={"location": location})
    settings = settings.model_copy(update={"data": staging, "storage": storage})
    with closing(open_backend(settings)) as backend:
        # PostgreSQL is not restored, and the purge itself has reached it.
        store = backend.canonical if settings.postgres.url is None else None
        drain(replace(backend, canonical=store))
        scan = DeletionScan(backend.codec)
        scan.read(read_through(backend.log, end := backend.log.head()))
        erasure = Erasure(scan, erased, end)
        deletions = list(_missing_deletions(scan, erased))
        traced = erasure.trace(read_through(backend.log, end))
        append(settings, backend, chain(deletions, traced))
        if store is not None:
            erase_from_store(backend, store, erasure)
        # A legal hold in the snapshot's store is no obstacle: the purge came after its release.
        storeless = replace(backend, canonical=None)
        with storage_lease(settings, storeless, "restore") as lease:
            purging.erase_from_log(lease, erasure)
        purging.erase_dead_letters(backend, erasure)
        with caught_up(settings, storeless, names):
            pass
    purging.scrub_databases(staging)


def _missing_deletions(scan: DeletionScan, erased: Targets) -> Iterator[Event]:
    for post_id, author_id in erased.posts - scan.deleted_posts:
        yield PostDeleted(at=times.now(), post_id=post_id, author_id=author_id)
    for account_id, at in erased.accounts.items() - scan.deleted_accounts().items():
        yield AccountUpdated(at=at, account_id=account_id, status="deleted")
