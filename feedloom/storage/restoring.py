"""Brings back projections, or a whole embedded data directory, from a snapshot."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from connectors.control import Document
from connectors.embedded.control import EmbeddedControl
from connectors.embedded.log import EmbeddedLog
from connectors.storage.archive import Archives
from connectors.storage.objects import download, open_objects, sync
from connectors.storage.snapshots import Manifest, Snapshots
from feedloom import rebuilds
from feedloom.configuration import FILE_NAME
from feedloom.data_directory import IDENTITY, LOG
from feedloom.settings import Settings
from feedloom.shared_settings import SHARED
from feedloom.starting_points import require_room, why_unusable
from feedloom.storage.replacing import replace_live, replaceable
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from flows.runtime.plans import Generation, Plan, plan_of
from flows.runtime.state_directory import StateDirectory
from schemas import times
from schemas.errors import FeedloomError

_STAGING = "restoring"
_MAY_BE_THERE = {FILE_NAME, "storage", "lost+found", _STAGING}


def restore_projections(
    settings: Settings, backend: Backend, manifest: Manifest, names: Sequence[str]
) -> None:
    """Each becomes a new generation, which catches up from the log. All are checked first."""
    require_room(backend)
    generations = {}
    for name in names:
        new = rebuilds.next_generation(name, replaceable(settings, backend, name))
        if reason := why_unusable(backend, manifest, name, new.version):
            raise FeedloomError(f"cannot restore {name} from {manifest.id}: {reason}")
        copy = manifest.projections[name]
        backend.snapshots.check([it for shard in copy.shards for it in shard.files])
        generations[name] = replace(
            new, shards=len(copy.shards), snapshot=manifest.id, skipped_to=copy.skipped_to
        )
    for name, new in generations.items():
        replace_live(settings, backend, name, new, keep_previous=True)


def restore_directory(settings: Settings, source: Snapshots, manifest: Manifest) -> None:
    """Nothing is in place until every checksum has held."""
    target, copy = settings.data, manifest.directory
    if copy is None or settings.kafka.bootstrap_servers is not None:
        why = "has no copy of a log" if copy is None else "is of an embedded log, not Kafka's"
        raise FeedloomError(f"snapshot {manifest.id} {why}: name the projections to restore")
    if settings.region.name is not None:
        raise FeedloomError(
            "a region's votes and replay point must not go back in time: start it on an empty"
            " directory, and it copies the others"
        )
    if target.exists() and {it.name for it in target.iterdir()} - _MAY_BE_THERE:
        raise FeedloomError(
            f"{target} is not empty: give --data a new directory, or name projections to restore"
        )
    staging = target / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        (staging / IDENTITY).touch(mode=0o600)
        for stored in copy.files:
            download(source.objects, stored, staging)
        with closing(EmbeddedLog(staging / LOG)) as log:
            log.renew_identity()
        with closing(EmbeddedControl(staging)) as control:
            if copy.shared_settings:
                control.swap_document(SHARED.key, Document(times.now(), copy.shared_settings), 0)
            for name in manifest.projections:
                plan = _restore_shards(settings, staging, name, log.log_id, source, manifest)
                plan_of(name).write(control, plan)
        if copy.archive is not None:
            archives = Archives(open_objects(settings.storage, target), log.log_id)
            archives.adopt(copy.archive, source.objects)
        # The log last, so that no worker accepts a directory that a kill left half moved.
        for path in sorted(staging.iterdir(), key=lambda it: it.name == LOG):
            path.rename(target / path.name)
        sync(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _restore_shards(
    settings: Settings, data: Path, name: str, log_id: str, source: Snapshots, manifest: Manifest
) -> Plan:
    if name not in PROJECTIONS:
        raise FeedloomError(f"snapshot {manifest.id} has a projection {name!r}: upgrade Feedloom")
    copy = manifest.projections[name]
    generation = Generation(1, copy.version, len(copy.shards), skipped_to=copy.skipped_to)
    state = StateDirectory(data / "state", PROJECTIONS[name], settings.projection(name))
    for number in range(generation.shards):
        state.restore_shard(generation, number, log_id, source, manifest)
    return Plan(generation, last_number=1)
