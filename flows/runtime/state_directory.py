"""Where a projection's shards lie: `STATE/NAME/generation-G/NUMBER-of-COUNT`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from connectors.control import Control
from connectors.shard_store import MIB, ShardStore, StoreTuning
from flows.checkpoint import ShardIdentity
from flows.projection import Projection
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
        first = Plan(Generation(number, self._projection.version, count))
        plan = plan_of(name).settle(control, first)
        if wanted not in (None, *(it.shards for it in plan.generations)):
            logger.warning(
                "%s keeps its %d shards: `feedloom rebuild %s` makes %s.shards = %d take effect",
                *(name, plan.live.shards, name, name, wanted),
            )
        return plan

    def shard_path(self, generation: Generation, number: int) -> Path:
        return self.path / f"generation-{generation.number}/{number:04d}-of-{generation.shards:04d}"

    def open_shards(
        self, generation: Generation, numbers: list[int], log_id: str, closing: ExitStack
    ) -> dict[int, Shard[Any]]:
        projection, settings, shards = self._projection, self._settings, {}
        for number in numbers:
            tuning = StoreTuning(
                cache_bytes=max(settings.cache_mib * MIB // len(numbers), _SMALLEST_BYTES),
                write_buffer_bytes=max(_WRITE_BUFFER_BYTES // len(numbers), _SMALLEST_BYTES),
                blob_bytes=projection.blob_bytes,
                families=projection.families,
            )
            store = ShardStore(self.shard_path(generation, number), tuning)
            closing.callback(store.close)
            identity = ShardIdentity(
                projection.name,
                projection.version,
                generation.number,
                number,
                generation.shards,
                log_id,
            )
            shards[number] = projection.shard_class(store, identity, settings)
        return shards
