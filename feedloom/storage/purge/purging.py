"""Physically removes deleted posts, replaced values, and deleted accounts' data."""

from contextlib import closing
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from connectors.embedded.database import open_existing
from connectors.embedded.log import EmbeddedLog
from connectors.log import Offsets, covers, read_through
from connectors.storage.objects import remove_unfinished
from connectors.storage.snapshots import folder_of
from feedloom.data_directory import BLUESKY, DEAD_LETTERS, LOG, DataDirectory, state_of
from feedloom.publishing.relay import drain
from feedloom.rebuild import stages
from feedloom.rebuild.starting_points import PURGED_AT, require_disk_space
from feedloom.settings import Settings
from feedloom.storage.lease import StorageLease, storage_lease
from feedloom.storage.log_access import append, archived_log
from feedloom.storage.purge.canonical_erasure import erase_from_store
from feedloom.storage.purge.deletion_scan import DeletionScan
from feedloom.storage.purge.erasure import Erasure
from feedloom.storage.purge.records import record_purge
from feedloom.storage.replacing import replace_live, replaceable
from feedloom.storage.retention import write_archive
from feedloom.storage.settings_checks import require_schema_registry, require_snapshot_location
from feedloom.writes.purge_marks import mark_purging, unmark_purging
from flows.backend import Backend
from flows.control.plans import plan_of
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError
from serving.access.policy import refuse_under_hold
from serving.visibility.suppressions import on_the_log

_PAGE_ENTRIES = 1_000


class Purged(Struct):
    deleted_posts: int
    edited_posts: int
    deleted_accounts: int
    dead_letters: int
    rebuilt: list[str]
    # They still hold what was removed.
    snapshots: list[str]


def purge(settings: Settings, backend: Backend, *, all_unreadable: bool, snapshots: bool) -> Purged:
    """Every step can be repeated, so a purge that was cut off is simply run again."""
    if backend.is_remote and settings.storage.retention_seconds is None:
        raise FeedloomError(
            "Kafka cannot rewrite a record, so a purge moves the whole topic to the archive and"
            " trims it. To allow that, turn on retention (storage.retention_seconds)"
        )
    require_disk_space(backend)
    require_snapshot_location(backend)
    refuse_under_hold(backend.canonical, "a purge")
    with storage_lease(settings, backend, "purge") as lease:
        names = [name for name in PROJECTIONS if _has_run(settings, backend, name)]
        for name in names:
            replaceable(settings, backend, name)
        erasure = _plan_erasure(settings, backend, all_unreadable)
        deletes = erasure.trace(read_through(backend.log, erasure.end))
        append(settings, backend, deletes)
        refuse_under_hold(backend.canonical, "a purge")  # One may have come during the search.
        PURGED_AT.write(backend.control, now := times.now())
        if not backend.is_remote:  # No snapshot holds Kafka's log.
            directory_id, objects = DataDirectory(settings.data).node_id, backend.snapshots.objects
            record_purge(objects, directory_id, backend.log.log_id, erasure.targets, now)
        # The store first: a fact that outlived its event would make a command seem done already.
        if backend.canonical is not None:
            erase_from_store(backend, backend.canonical, erasure)
        erase_from_log(lease, erasure)
        rebuilt_to = backend.log.head()
        for name in names:
            new = stages.next_generation(name, replaceable(settings, backend, name))
            replace_live(settings, backend, name, new, keep_previous=False)
        letters = erase_dead_letters(backend, erasure)
        _empty_safety_channel(backend, rebuilt_to)
        scrub_databases(settings.data)
        if backend.canonical is not None:
            unmark_purging(backend.canonical)
        for snapshot_id in backend.snapshots.ids():
            remove_unfinished(backend.snapshots.objects, folder_of(snapshot_id))
        held = [manifest.id for manifest in backend.snapshots.newest_first(backend.log.log_id)]
        while snapshots and held:
            refuse_under_hold(backend.canonical, "deleting snapshots")
            backend.snapshots.remove(held.pop())
    targets = erasure.targets
    edited = len(erasure.edited_posts)
    return Purged(len(targets.posts), edited, len(targets.accounts), letters, names, held)


def _has_run(settings: Settings, backend: Backend, name: str) -> bool:
    has_plan = plan_of(name).read(backend.documents()) is not None
    return has_plan or bool(state_of(settings, name).stored_generations())


def _plan_erasure(settings: Settings, backend: Backend, all_unreadable: bool) -> Erasure:
    """An account that comes back before it is marked is spared; after that, its commands know."""
    scan = DeletionScan(backend.codec)
    scan.read(read_through(backend.log, first_end := _head_with_commands(backend)))
    require_schema_registry(settings, backend, scan.unreadable)
    marked = scan.deleted_accounts()
    if backend.canonical is not None:
        mark_purging(backend.canonical, marked)
    scan.read(read_through(backend.log, end := _head_with_commands(backend), first_end))
    targets = scan.targets()
    targets.accounts = {name: at for name, at in targets.accounts.items() if name in marked}
    return Erasure(scan, targets, end, all_unreadable=all_unreadable)


def _head_with_commands(backend: Backend) -> Offsets:
    """The log's head, once it holds every acknowledged command."""
    began_at = times.now()
    drain(backend)
    oldest_at = backend.canonical.outbox.backlog().oldest_at if backend.canonical else None
    if oldest_at is not None and oldest_at < began_at:
        raise FeedloomError("commands are stuck in the outbox, so nothing was purged: try again")
    return backend.log.head()


def erase_from_log(lease: StorageLease, erasure: Erasure) -> None:
    log = archived_log(lease.backend)
    if not isinstance(log.live, EmbeddedLog):
        log.trim(write_archive(lease, erasure.end, erasure.revise).through)
        return
    log.live.revise(erasure.revise)
    log.archives.tidy()
    if (archive := log.archives.current()) is not None:
        write_archive(lease, archive.through, erasure.revise)


def erase_dead_letters(backend: Backend, erasure: Erasure) -> int:
    keys = {
        (letter.projection, letter.partition, letter.offset)
        for letter in backend.dead_letters.scan()
        if erasure.revise(letter.partition, letter.offset, letter.message) != letter.message
    }
    for projection, partition, offset in keys:
        backend.dead_letters.remove(projection, [(partition, offset)])
    return len(keys)


def scrub_databases(data: Path) -> None:
    for path in (data / name for name in (LOG, DEAD_LETTERS, BLUESKY, "control.sqlite")):
        if path.exists():
            with closing(open_existing(path)) as database:
                database.scrub()


def _empty_safety_channel(backend: Backend, end: Offsets) -> None:
    """Trims what the new generations have. A server that misses an entry reads the log's tail."""
    while True:
        page = backend.control.safety_after(0, _PAGE_ENTRIES)
        positions = (on_the_log(backend, entry.position) for entry in page.entries)
        old = list(takewhile(lambda at: at is not None and covers(end, at), positions))
        if not old:
            return
        backend.control.trim_safety(page.channel, page.first_sequence + len(old) - 1)
