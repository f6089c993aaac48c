"""Snapshots as they lie in a store: `snapshots/ID/`, whole once it has a manifest."""

import logging
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from connectors.log import Offsets, highest, lowest
from connectors.storage.archive import Archive
from connectors.storage.objects import (
    ObjectDamaged,
    ObjectMissing,
    Objects,
    Stored,
    checked,
    read_manifest,
    write_manifest,
)
from schemas.errors import FeedloomError
from schemas.horizon import Horizon

_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}", re.ASCII)

logger = logging.getLogger(__name__)


class ShardCopy(Struct, frozen=True):
    number: int
    offsets: Offsets
    files: list[Stored]


class ProjectionCopy(Struct, frozen=True):
    version: int
    # In the order of their numbers. Each has its own offsets, as in a live generation.
    shards: list[ShardCopy]
    skipped_to: Offsets
    horizon: Horizon | None = None

    @property
    def resumes_at(self) -> Offsets:
        return lowest([shard.offsets for shard in self.shards])

    @property
    def reaches(self) -> Offsets:
        return highest(shard.offsets for shard in self.shards)


class DirectoryCopy(Struct, frozen=True):
    """All that an embedded data directory needs besides shards."""

    files: list[Stored]
    archive: Archive | None
    shared_settings: bytes


class Manifest(Struct, frozen=True):
    id: str
    taken_at: int
    log_id: str
    is_scheduled: bool
    projections: dict[str, ProjectionCopy]
    directory: DirectoryCopy | None
    # Its records and blocks were checked as they were copied.
    is_checked: bool = False

    @property
    def files(self) -> list[Stored]:
        shards = (shard for copy in self.projections.values() for shard in copy.shards)
        files = [file for shard in shards for file in shard.files]
        if (directory := self.directory) is not None:
            files += directory.files
            if directory.archive:
                files += [chunk.stored for chunk in directory.archive.chunks]
        return files


def new_snapshot_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def folder_of(snapshot_id: str) -> str:
    if not _ID.fullmatch(snapshot_id):
        raise FeedloomError(f"{snapshot_id!r} is no snapshot's id: `feedloom snapshots` lists them")
    return f"snapshots/{snapshot_id}"


class Snapshots:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects

    def ids(self) -> list[str]:
        """Unfinished ones too."""
        return list(filter(_ID.fullmatch, self.objects.folders("snapshots")))

    def read(self, snapshot_id: str) -> Manifest:
        try:
            return read_manifest(self.objects, folder_of(snapshot_id), Manifest)
        except ObjectMissing:
            raise ObjectMissing(f"{self.objects.location} has no snapshot {snapshot_id}") from None

    def newest_first(self, log_id: str | None = None) -> list[Manifest]:
        found = []
        for snapshot_id in self.ids():
            try:
                with suppress(ObjectMissing):
                    found.append(self.read(snapshot_id))
            except ObjectDamaged as damage:
                logger.warning("passing over a snapshot: %s", damage)
        found = [manifest for manifest in found if log_id in (None, manifest.log_id)]
        return sorted(found, key=lambda manifest: -manifest.taken_at)

    def find(
        self, snapshot_id: str, log_id: str | None = None, names: Sequence[str] = ()
    ) -> Manifest:
        """`latest` is the newest that holds the named projections, or else a whole directory."""
        if snapshot_id != "latest":
            return self.read(snapshot_id)
        found = [
            manifest
            for manifest in self.newest_first(log_id)
            if (manifest.projections.keys() >= set(names) if names else manifest.directory)
        ]
        if not found:
            what = ", ".join(names) or "a whole directory"
            raise FeedloomError(f"{self.objects.location} has no snapshot of {what}")
        if len({manifest.log_id for manifest in found}) > 1:
            raise FeedloomError(
                f"{self.objects.location} has snapshots of several logs: give an id"
            )
        return found[0]

    def seal(self, manifest: Manifest) -> None:
        sizes = self.objects.sizes(folder_of(manifest.id))
        for stored in manifest.files:
            if sizes.get(stored.key) != stored.size:
                raise FeedloomError(
                    f"a worker stored {stored.key}, but {self.objects.location} lacks it:"
                    " storage.location must be the same place for every process"
                )
        write_manifest(self.objects, folder_of(manifest.id), manifest)

    def check(self, files: list[Stored]) -> None:
        for stored in files:
            for _ in checked(self.objects, stored):
                pass

    def remove(self, snapshot_id: str) -> None:
        self.objects.remove(folder_of(snapshot_id))
