"""Where a projection's shards lie: `STATE/NAME/generation-G/NUMBER-of-COUNT`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from connectors.log import Share
from connectors.shard_store import MIB, ShardStore, StoreTuning
from flows.checkpoint import ShardIdentity
from flows.projection import Projection
from flows.shard import ProjectionSettings, Shard

GENERATION = 1
_WRITE_BUFFER_BYTES = 32 * MIB
_SMALLEST_BYTES = 4 * MIB

logger = logging.getLogger(__name__)


class StateDirectory:
    def __init__(self, state: Path, projection: Projection, settings: ProjectionSettings) -> None:
        self._projection = projection
        self._settings = settings
        self._path = state / projection.name / f"generation-{GENERATION}"
        stored = next(self._path.glob("[0-9]*-of-[0-9]*"), None)
        self.shard_count = int(stored.name.rpartition("-")[2]) if stored else settings.shards
        if "shards" in settings.model_fields_set and settings.shards != self.shard_count:
            logger.warning(
                "%s keeps the %d shards that it was built with; %s.shards = %d is for new state",
                *(projection.name, self.shard_count, projection.name, settings.shards),
            )

    def open_shards(self, share: Share, log_id: str, closing: ExitStack) -> dict[int, Shard[Any]]:
        projection, count = self._projection, self.shard_count
        numbers = [number for number in range(count) if share.includes(number)]
        shards = {}
        for number in numbers:
            tuning = StoreTuning(
                cache_bytes=max(self._settings.cache_mib * MIB // len(numbers), _SMALLEST_BYTES),
                write_buffer_bytes=max(_WRITE_BUFFER_BYTES // len(numbers), _SMALLEST_BYTES),
                blob_bytes=projection.blob_bytes,
            )
            store = ShardStore(self._path / f"{number:04d}-of-{count:04d}", tuning)
            closing.callback(store.close)
            identity = ShardIdentity(
                projection.name, projection.version, GENERATION, number, count, log_id
            )
            shards[number] = projection.shard_class(store, identity, self._settings)
        return shards
