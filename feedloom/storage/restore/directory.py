"""Restores a whole embedded data directory from a snapshot."""

from contextlib import closing
from pathlib import Path

from connectors.control import Document
from connectors.embedded.control import EmbeddedControl
from connectors.embedded.log import EmbeddedLog
from connectors.storage.archive import Archive, Archives
from connectors.storage.location import open_objects
from connectors.storage.objects import ObjectDamaged, download
from connectors.storage.snapshots import Manifest, Snapshots
from feedloom.data_directory import (
    CANONICAL,
    IDENTITY,
    LOG,
    UNFINISHED_RESTORE,
    DataDirectory,
    open_backend,
)
from feedloom.settings import Settings
from feedloom.shared_settings import SHARED
from feedloom.storage.checking import check_copy
from feedloom.storage.purge.after_restore import purge_again
from feedloom.storage.purge.records import erased_since
from feedloom.storage.restore.media_copy import copy_media
from feedloom.storage.restore.staging import staged
from flows.control.plans import Generation, Plan, plan_of
from flows.maintenance.republishing import republish_facts
from flows.registry import PROJECTIONS
from flows.runtime.state_directory import StateDirectory
from schemas import times
from schemas.errors import FeedloomError
from serving.canonical_reader import store_of


def restore_directory(
    settings: Settings, source: Snapshots, snapshot_id: str, *, allow_damage: bool = False
) -> Manifest:
    """No process opens the directory until all of it is in place."""
    if settings.kafka.bootstrap_servers is not None:
        raise FeedloomError(
            "no snapshot has a copy of Kafka's log: name the projections to restore"
        )
    if settings.region.name is not None:
        raise FeedloomError(
            "a region's votes and replay point must not go back in time: start it on an empty"
            " directory, and it copies the others"
        )
    with staged(settings.data) as staging:
        manifest = source.find(snapshot_id)
        _fill(settings, staging, source, manifest, allow_damage)
        if settings.postgres.url is not None:
            # It has the commands that came after the snapshot, and would take them for applied.
            with closing(open_backend(settings.model_copy(update={"data": staging}))) as backend:
                republish_facts(backend, store_of(backend))
    return manifest


def _fill(
    settings: Settings, staging: Path, source: Snapshots, manifest: Manifest, allow_damage: bool
) -> None:
    if (copy := manifest.directory) is None:
        raise FeedloomError(
            f"snapshot {manifest.id} has no copy of a log: name the projections to restore"
        )
    has_store = any(stored.name == CANONICAL for stored in copy.files)
    # In an unchecked snapshot, which 0.1.0 took, that file may be a stray beside PostgreSQL.
    if settings.postgres.url is not None and has_store and manifest.is_checked:
        raise FeedloomError(
            f"snapshot {manifest.id} has its own canonical store: unset postgres.url"
        )
    if settings.postgres.url is None and not has_store:
        raise FeedloomError(
            f"snapshot {manifest.id} is of a deployment whose canonical store is in PostgreSQL:"
            " set postgres.url (FEEDLOOM_POSTGRES__URL)"
        )
    (staging / IDENTITY).touch(mode=0o600)
    for stored in copy.files:
        download(source.objects, stored, staging)
    if not (manifest.is_checked or allow_damage):
        _check_databases(staging, manifest.id, copy.archive)
    with closing(EmbeddedLog(staging / LOG)) as log:
        log.renew_identity()
    objects = open_objects(settings.storage, settings.data)
    directory_id = DataDirectory(staging).node_id
    erased = erased_since([source.objects, objects], directory_id, manifest.taken_at)
    with closing(EmbeddedControl(staging)) as control:
        if copy.shared_settings:
            control.swap_document(SHARED.key, Document(times.now(), copy.shared_settings), 0)
        for name, shards in manifest.projections.items():
            if name not in PROJECTIONS:
                raise FeedloomError(
                    f"snapshot {manifest.id} has a projection {name!r}: upgrade Feedloom"
                )
            if erased is None:
                generation = _restore_shards(settings, staging, name, log.log_id, source, manifest)
            else:  # Its shards hold what was purged.
                version = PROJECTIONS[name].version
                generation = Generation(1, version, len(shards.shards), horizon=shards.horizon)
            plan_of(name).write(control, Plan(generation, last_number=1))
    # Each try has its own log id, and no purge would find an archive that an earlier one left.
    tries = settings.data / UNFINISHED_RESTORE
    for earlier in tries.iterdir():
        Archives(objects, earlier.name).remove()
    if copy.archive is not None:
        (tries / log.log_id).touch()
        Archives(objects, log.log_id).adopt(copy.archive, source.objects)
    copy_media(staging, source.objects, objects)
    if erased is not None:
        purge_again(settings, staging, erased, list(manifest.projections))


def _check_databases(staging: Path, snapshot_id: str, archive: Archive | None) -> None:
    """Not the shards: a corrupt one is built again from the log."""
    for path in sorted(staging.glob("*.sqlite")):
        try:
            check_copy(path, archive, f"{path.name} in snapshot {snapshot_id}")
        except ObjectDamaged as damage:
            raise ObjectDamaged(
                f"{damage}. Name an earlier snapshot, or if there is none give --allow-damage"
            ) from None


def _restore_shards(
    settings: Settings, data: Path, name: str, log_id: str, source: Snapshots, manifest: Manifest
) -> Generation:
    copy = manifest.projections[name]
    generation = Generation(
        1, copy.version, len(copy.shards), skipped_to=copy.skipped_to, horizon=copy.horizon
    )
    state = StateDirectory(data / "state", PROJECTIONS[name], settings.projection(name))
    for number in range(generation.shards):
        state.restore_shard(generation, number, log_id, source, manifest)
    return generation
