"""Takes snapshots, and removes those that are no longer wanted."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from connectors.embedded.database import copy_database
from connectors.storage.archive import copy_chunks
from connectors.storage.objects import (
    ObjectDamaged,
    ObjectMissing,
    StoreUnavailable,
    remove_unfinished,
    upload,
)
from connectors.storage.snapshots import (
    DirectoryCopy,
    Manifest,
    ProjectionCopy,
    ShardCopy,
    Snapshots,
    folder_of,
    new_snapshot_id,
)
from feedloom.data_directory import BLUESKY, CANONICAL, DEAD_LETTERS, IDENTITY, LOG
from feedloom.processes.tasks.submit import run_task
from feedloom.settings import Settings
from feedloom.shared_settings import SHARED
from feedloom.storage.checking import check_copy, check_snapshot
from feedloom.storage.lease import storage_lease
from feedloom.storage.log_access import archived_log
from feedloom.storage.settings_checks import SNAPSHOT_LOCATION
from feedloom.store_record import is_in_postgres, missing_store
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.plans import plan_of
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError

logger = logging.getLogger(__name__)


def take_snapshot(
    settings: Settings,
    backend: Backend,
    names: Sequence[str],
    *,
    with_directory: bool,
    is_scheduled: bool = False,
) -> Manifest:
    """The projections' workers must be running. Kafka's log is never copied."""
    with storage_lease(settings, backend, "snapshot") as lease:
        snapshot_id, taken_at, directory = new_snapshot_id(), times.now(), None
        try:
            copies = {name: _copy_projection(backend, name, snapshot_id) for name in names}
            # After the shards, so that the log has all that they have.
            if with_directory and not backend.is_remote:
                directory = _copy_directory(backend, settings.data, lease.scratch, snapshot_id)
            log_id = backend.log.log_id
            manifest = Manifest(
                snapshot_id, taken_at, log_id, is_scheduled, copies, directory, is_checked=True
            )
            lease.renew()
            SNAPSHOT_LOCATION.write(backend.control, backend.snapshots.objects.location)
            backend.snapshots.seal(manifest)
        except BaseException:
            with suppress(StoreUnavailable):
                backend.snapshots.remove(snapshot_id)
            raise
    return manifest


def _copy_projection(backend: Backend, name: str, snapshot_id: str) -> ProjectionCopy:
    cluster = ClusterState(backend)
    if (plan := cluster.plan(name)) is None:
        raise FeedloomError(f"{name} has never run")
    results = run_task(backend, [cluster.of(name)], "snapshot", snapshot_id, list[ShardCopy])
    shards = sorted(chain.from_iterable(results), key=lambda shard: shard.number)
    if [shard.number for shard in shards] != list(range(plan.live.shards)):
        raise FeedloomError(f"the workers of {name} changed during the snapshot: try again")
    return ProjectionCopy(plan.live.version, shards, plan.live.skipped_to, plan.live.horizon)


def _copy_directory(backend: Backend, data: Path, scratch: Path, snapshot_id: str) -> DirectoryCopy:
    objects, folder = backend.snapshots.objects, folder_of(snapshot_id)
    files = [upload(objects, f"{folder}/{IDENTITY}", data / IDENTITY)]
    archive = archived_log(backend).archives.current()
    # A file beside a store in PostgreSQL is a stray, and a restore must not take it for the store.
    store = [] if is_in_postgres(backend.documents()) else [CANONICAL]
    if store and not (data / CANONICAL).exists():
        raise missing_store(data / CANONICAL)
    # The log last, so that no relayed row or stream's cursor is past the end of its copy.
    for name in filter(lambda file: (data / file).exists(), (BLUESKY, *store, DEAD_LETTERS, LOG)):
        copy_database(data / name, scratch / name)
        check_copy(scratch / name, archive, str(data / name))
        files.append(upload(objects, f"{folder}/{name}", scratch / name))
    if archive is not None:
        archive = copy_chunks(archive, objects, objects, f"{folder}/archive")
    shared = backend.documents().get(SHARED.key)
    return DirectoryCopy(files, archive, shared.value if shared else b"")


def in_use(backend: Backend) -> set[str]:
    """The snapshots that rebuilds are starting from."""
    documents = backend.documents()
    plans = (plan_of(name).read(documents) for name in PROJECTIONS)
    return {plan.rebuild.generation.snapshot or "" for plan in plans if plan and plan.rebuild}


def prune(backend: Backend, kept: int, data: Path) -> None:
    """Only scheduled snapshots of this log go, and what a kill left over a week ago.

    One stays until all that it holds is also in newer ones that have been read back intact.
    """
    snapshots, needed = backend.snapshots, in_use(backend)
    manifests = snapshots.newest_first(backend.log.log_id)
    scheduled = [manifest for manifest in manifests if manifest.is_scheduled]
    surplus = {manifest.id for manifest in scheduled[kept:]} - needed
    safe: set[str] = set()
    for manifest in scheduled if surplus else ():
        parts = manifest.projections.keys() & PROJECTIONS.keys()
        parts |= {LOG} if manifest.directory else set()
        if parts - safe and _is_intact(snapshots, manifest, data):
            safe |= parts
        elif manifest.id in surplus:
            snapshots.remove(manifest.id)
    long_ago = f"{datetime.now(UTC) - timedelta(days=7):%Y%m%d}"
    for snapshot_id in (other for other in snapshots.ids() if other < long_ago):
        remove_unfinished(snapshots.objects, folder_of(snapshot_id))


def _is_intact(snapshots: Snapshots, manifest: Manifest, data: Path) -> bool:
    try:
        check_snapshot(snapshots, manifest, data)
    except (ObjectDamaged, ObjectMissing) as damage:
        logger.warning("snapshot %s is damaged: %s", manifest.id, damage)
        return False
    return True
