"""The control plane: what workers, servers and commands tell each other."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from connectors.log import Offsets
from schemas.errors import FeedloomError

WorkerState = Literal["running", "paused", "stopped", "failed"]
Stats = dict[str, int | float]


class ControlUnavailable(FeedloomError):
    """The control plane cannot be reached just now."""


class ShardProgress(Struct):
    offsets: Offsets
    stats: Stats


class WorkerReport(Struct):
    """A worker's last word: where it answers queries, and what its shards have committed."""

    projection: str
    version: int
    generation: int
    worker: int
    # Changes with each start. Queries name it, so a restarted worker whose state may be older
    # than this report never answers in its place.
    incarnation: str
    address: str
    state: WorkerState
    started_at: int
    reported_at: int
    shard_count: int
    shards: dict[int, ShardProgress]
    # How far its source has read. A pause is in effect once every shard has applied that much.
    read_to: Offsets
    error: str | None = None


class SafetyEntry(Struct, array_like=True):
    """An event that hides something, in Avro, and a log position at or past it."""

    message: bytes
    position: Offsets
    added_at: int


class Control(Protocol):
    def publish(self, report: WorkerReport) -> None: ...

    def reports(self) -> list[WorkerReport]: ...

    def set_paused(self, projection: str, paused: bool) -> None: ...

    def paused(self) -> set[str]: ...

    def add_safety(self, entries: Sequence[SafetyEntry]) -> None: ...

    def safety_after(self, sequence: int, limit: int) -> list[tuple[int, SafetyEntry]]:
        """Entries with a greater sequence number, oldest first."""

    def safety_size(self) -> int: ...

    def trim_safety(self, through_sequence: int) -> None: ...

    def close(self) -> None: ...
