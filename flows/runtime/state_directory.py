"""Where a projection's shards lie: `STATE/NAME/generation-G/NUMBER-of-COUNT`."""

import logging
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from connectors.control import Control
from connectors.shard_store import MIB, ShardStore, StoreTuning
from flows.checkpoint import ShardIdentity
from flows.projection import Projection
from flows.runtime.damage import marking_damage, set_aside_if_marked
from flows.runtime.plans import Generation, Plan, plan_of
from flows.shard import ProjectionSettings, Shard

_WRITE_BUFFER_BYTES = 32 * MIB
_SMALLEST_BYTES = 4 * MIB

logger = logging.getLogger(__name__)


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

    def plan(self, control: Control, workers: int) -> Plan:
        """The control plane's plan. The first is made here, from what is on disk if anything is."""
        name, wanted = self._projection.name, self._settings.shards
        number, count = min(self._stored_shard_counts().items(), default=(1, wanted or workers))
        first = Plan(Generation(number, self._projection.version, count), last_number=number)
        plan = plan_of(name).settle(control, first)
        if wanted not in (None, *(it.shards for it in plan.generations)):
            logger.warning(
                "%s keeps its %d shards: `feedloom rebuild %s` makes %s.shards = %d take effect",
                *(name, plan.live.shards, name, name, wanted),
            )
        return plan

    def _generation_path(self, number: int) -> Path:
        return self.path / f"generation-{number}"

    def shard_path(self, generation: Generation, number: int) -> Path:
        return self._generation_path(generation.number) / f"{number:04d}-of-{generation.shards:04d}"

    def stored_generations(self) -> list[int]:
        return sorted(int(it.name.rpartition("-")[2]) for it in self.path.glob("generation-[0-9]*"))

    def remove(self, generation: int) -> None:
        shutil.rmtree(self._generation_path(generation))

    def open_shards(
        self, generation: Generation, numbers: list[int], log_id: str, closing: ExitStack
    ) -> dict[int, Shard[Any]]:
        projection, settings = self._projection.at_version(generation.version), self._settings
        shards = {}
        for number in numbers:
            tuning = StoreTuning(
                cache_bytes=max(settings.cache_mib * MIB // len(numbers), _SMALLEST_BYTES),
                write_buffer_bytes=max(_WRITE_BUFFER_BYTES // len(numbers), _SMALLEST_BYTES),
                blob_bytes=projection.blob_bytes,
                families=projection.families,
            )
            identity = ShardIdentity(
                projection.name,
                generation.version,
                generation.number,
                number,
                generation.shards,
                log_id,
            )
            path = self.shard_path(generation, number)
            set_aside_if_marked(path, self.path / "damaged")
            with marking_damage(path):
                store = ShardStore(path, tuning)
                closing.callback(store.close)
                shards[number] = projection.shard_class(store, identity, settings)
                shards[number].skip_to(generation.skipped_to)
        return shards
