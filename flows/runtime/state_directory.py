"""Where a projection's shards lie: `STATE/NAME/generation-G/NUMBER-of-COUNT`."""

import logging
import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from msgspec import msgpack

from connectors.log import lowest
from connectors.shard_store import MIB, ShardStore, StoreTuning
from connectors.storage.objects import ObjectDamaged, ObjectMissing, download, sync
from connectors.storage.snapshots import Manifest, Snapshots
from flows.backend import Backend
from flows.control.expiry import latest_horizon
from flows.control.plans import Generation, Plan, plan_of
from flows.projection import Projection
from flows.shard import ProjectionSettings, Shard
from flows.state.checkpoint import CHECKPOINT_KEY, Checkpoint, ShardIdentity, reassigned
from flows.state.corruption import is_corruption, marking_corruption, set_aside_if_marked
from schemas.horizon import Horizon

_WRITE_BUFFER_BYTES = 32 * MIB
_SMALLEST_BYTES = 4 * MIB

logger = logging.getLogger(__name__)


def _close(store: ShardStore) -> None:
    """Closing flushes, so it may be the first to hear that a compaction met corruption."""
    with marking_corruption(store.path):
        store.close()


def _save(store: ShardStore, checkpoint: Checkpoint) -> None:
    writes = store.new_writes()
    writes.put(CHECKPOINT_KEY, msgpack.encode(checkpoint))
    store.commit(writes)


def _move_in(staging: Path, path: Path) -> None:
    for each in (*staging.iterdir(), staging):
        sync(each)
    staging.rename(path)


def seed_path(shard_path: Path, heir: int | str) -> Path:
    """Where a shard leaves its copy for the generation with that number."""
    return shard_path.with_name(f"{shard_path.name}-for-{heir}")


class StateDirectory:
    def __init__(self, state: Path, projection: Projection, settings: ProjectionSettings) -> None:
        self._projection = projection
        self._settings = settings
        self.path = state / projection.name

    def _stored_shard_counts(self) -> dict[int, int]:
        """By generation."""
        return {
            int(shard.parent.name.rpartition("-")[2]): int(shard.name[-4:])
            for shard in self.path.glob("generation-[0-9]*/[0-9][0-9][0-9][0-9]-of-????")
        }

    def plan(self, backend: Backend, workers: int) -> Plan:
        """The control plane's plan. The first is made here, from what is on disk if anything is."""
        name, wanted = self._projection.name, self._settings.shards
        number, count = min(self._stored_shard_counts().items(), default=(1, wanted or workers))
        may_skip = not self._projection.needs_history and not self.stored_generations()
        lost = backend.log.earliest() if may_skip else {}
        horizon = self._first_horizon(backend)
        first = Generation(
            number, self._projection.version, count, skipped_to=lost, horizon=horizon
        )
        plan = plan_of(name).settle(backend.control, Plan(first, last_number=number))
        if wanted not in (None, *(generation.shards for generation in plan.generations)):
            logger.warning(
                "%s keeps its %d shards: `feedloom rebuild %s` makes %s.shards = %d take effect",
                *(name, plan.live.shards, name, name, wanted),
            )
        return plan

    def _first_horizon(self, backend: Backend) -> Horizon | None:
        if plan_of(self._projection.name).read(documents := backend.documents()) is not None:
            return None  # It is not needed, and the archive may be out of reach.
        horizon = latest_horizon(documents, backend.log)
        return horizon if horizon and horizon.bears_on(self._projection.event_types) else None

    def _generation_path(self, number: int) -> Path:
        return self.path / f"generation-{number}"

    def shard_path(self, generation: Generation, number: int) -> Path:
        return self._generation_path(generation.number) / f"{number:04d}-of-{generation.shards:04d}"

    def stored_generations(self) -> list[int]:
        paths = self.path.glob("generation-[0-9]*")
        return sorted(int(path.name.rpartition("-")[2]) for path in paths)

    def remove(self, generation: int) -> None:
        """Shards that were set aside go too, or they would outlast a purge."""
        shutil.rmtree(self.path / "damaged", ignore_errors=True)
        shutil.rmtree(self._generation_path(generation))

    def _identity(self, generation: Generation, number: int, log_id: str) -> ShardIdentity:
        place = generation.version, generation.number, number, generation.shards
        return ShardIdentity(self._projection.name, *place, log_id)

    def _tuning(self, generation: Generation, shards_here: int) -> StoreTuning:
        projection = self._projection.at_version(generation.version)
        return StoreTuning(
            cache_bytes=max(self._settings.cache_mib * MIB // shards_here, _SMALLEST_BYTES),
            write_buffer_bytes=max(_WRITE_BUFFER_BYTES // shards_here, _SMALLEST_BYTES),
            blob_bytes=projection.blob_bytes,
            is_tiered=projection.is_tiered,
            families=projection.families,
        )

    def restore_shard(
        self, generation: Generation, number: int, log_id: str, source: Snapshots, taken: Manifest
    ) -> None:
        """It appears whole or not at all, and a download that was cut off goes on."""
        path = self.shard_path(generation, number)
        staging = path.with_name(f"incoming-{number}")
        staging.mkdir(parents=True, exist_ok=True)
        files = taken.projections[self._projection.name].shards[number].files
        for stray in {entry.name for entry in staging.iterdir()} - {file.name for file in files}:
            (staging / stray).unlink()
        for stored in files:
            download(source.objects, stored, staging)
        identity = self._identity(generation, number, log_id)
        with closing(ShardStore(staging, self._tuning(generation, 1))) as store:
            _save(store, reassigned(store.get(CHECKPOINT_KEY), identity, taken.log_id, staging))
        _move_in(staging, path)

    def _take_seed(self, generation: Generation, identity: ShardIdentity) -> None:
        """Without one, or with a corrupt one, the shard is built from the log alone."""
        seed, drop_posts = generation.seed, self._projection.drop_posts
        path = self.shard_path(generation, identity.number)
        if seed is None or drop_posts is None or path.exists():
            return
        copy = seed_path(self._generation_path(seed.generation) / path.name, generation.number)
        if not copy.exists():
            return
        try:
            with closing(ShardStore(copy, self._tuning(generation, 1))) as store:
                found = reassigned(store.get(CHECKPOINT_KEY), identity, identity.log_id, copy)
                drop_posts(store)
                seeded_to = lowest([found.offsets, seed.archived_to])
                _save(store, Checkpoint(identity, seeded_to=seeded_to))
        except Exception as error:
            if not is_corruption(error):
                raise
            logger.warning("building %s from the log, as its seed is corrupt: %s", path, error)
        else:
            path.parent.mkdir(exist_ok=True)
            _move_in(copy, path)

    def _restore_if_missing(
        self, generation: Generation, number: int, log_id: str, source: Snapshots, was_corrupt: bool
    ) -> None:
        path = self.shard_path(generation, number)
        if generation.snapshot is None or path.exists():
            return
        if was_corrupt:
            # The snapshot may hold the same flipped byte, so it gets one more try and no more.
            if (retried := path.with_name(f"retried-{number}")).exists():
                logger.warning("building %s from the log, as it was corrupt twice", path)
                return
            retried.touch()
        try:
            self.restore_shard(generation, number, log_id, source, source.read(generation.snapshot))
        except Exception as loss:
            if not (isinstance(loss, ObjectMissing | ObjectDamaged) or is_corruption(loss)):
                raise
            logger.warning("building %s from the log, as %s", path, loss)
            shutil.rmtree(path.with_name(f"incoming-{number}"), ignore_errors=True)

    def open_shards(
        self,
        generation: Generation,
        numbers: list[int],
        log_id: str,
        opened: ExitStack,
        snapshots: Snapshots | None = None,
    ) -> dict[int, Shard[Any]]:
        projection, settings = self._projection.at_version(generation.version), self._settings
        shards = {}
        for number in numbers:
            identity = self._identity(generation, number, log_id)
            path = self.shard_path(generation, number)
            was_corrupt = set_aside_if_marked(path, self.path / "damaged")
            if snapshots is not None:
                self._restore_if_missing(generation, number, log_id, snapshots, was_corrupt)
            self._take_seed(generation, identity)
            with marking_corruption(path):
                store = ShardStore(path, self._tuning(generation, len(numbers)))
                opened.callback(_close, store)
                shards[number] = projection.shard_class(store, identity, settings)
                shards[number].skip_to(generation.skipped_to)
        return shards
