"""The control plane: what workers, servers and commands tell each other."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from connectors.log import Offsets
from schemas.errors import FeedloomError

# A joining worker answers queries, and waits for its peers before it applies anything.
WorkerState = Literal["joining", "running", "paused", "stopped", "failed"]
Stats = dict[str, int | float]

# Stands for the partition in the position of an event that is not known to have left the outbox.
OUTBOX = -1
MAIN_REPLICA = "main"


class ControlUnavailable(FeedloomError):
    """The control plane cannot be reached just now."""


class LeaseLost(FeedloomError):
    """Another process holds this worker's lease."""


class ShardProgress(Struct):
    offsets: Offsets
    stats: Stats
    # Steps of maintenance, which blocks consuming but moves no offset, since the worker started.
    upkeep_steps: int = 0
    # The number of its `ChangeFeed`.
    changes: int = 0


class TaskProgress(Struct, frozen=True):
    id: str
    share: float = 0
    # As MessagePack, once it is done.
    result: bytes = b""
    error: str | None = None


class WorkerReport(Struct, kw_only=True):
    """A worker's latest heartbeat: where it answers queries, and what its shards have committed."""

    projection: str
    version: int
    generation: int
    replica: str = MAIN_REPLICA
    worker: int = 0
    workers: int = 1
    # Changes with each start. Queries name it, so a restarted worker whose state may be older
    # than this report never answers in its place.
    incarnation: str
    # Names the incarnations that it runs with, or proposes to.
    ensemble: str = ""
    address: str
    log_id: str
    state: WorkerState
    started_at: int
    reported_at: int
    # Counts the incarnation's reports, which may reach a server by two ways.
    number: int
    shard_count: int
    shards: dict[int, ShardProgress]
    # How far its source has read. A pause is in effect once every shard has applied that much.
    read_to: Offsets
    error: str | None = None
    task: TaskProgress | None = None
    # On the disk that holds its shards.
    free_bytes: int | None = None
    # How many Avro schemas its release reads.
    known_schemas: int = 0

    @property
    def place(self) -> str:
        """The key of the worker's lease, which at most one process holds."""
        return f"{self.projection}/{self.generation}/{self.replica}/{self.worker}"

    def as_of(self, reported_at: int) -> "WorkerReport":
        """The report, with its times shifted to a clock on which it was made at that time."""
        started_at = self.started_at + reported_at - self.reported_at
        return replace(self, reported_at=reported_at, started_at=started_at)


class Document(Struct, array_like=True, frozen=True):
    """Of two copies, the higher revision is the right one. A missing document has revision 0."""

    revision: int
    value: bytes


class SafetyEntry(Struct, array_like=True):
    """An event that hides something, in Avro, and a log position at or past it."""

    message: bytes
    position: Offsets
    added_at: int


class SafetyPage(Struct):
    # Changes whenever entries may have been lost. Sequence numbers hold only within one channel.
    channel: str
    # Entries are numbered from 1, without gaps.
    first_sequence: int
    entries: list[SafetyEntry]


class Control(Protocol):
    def publish(self, report: WorkerReport) -> None:
        """Also takes or renews the lease on the report's place, or raises `LeaseLost`."""

    def reports(self) -> list[WorkerReport]:
        """Their times are on the caller's clock."""

    def forget(self, place: str) -> None: ...

    def reports_version(self) -> int | None:
        """Changes before any change to the reports returns, and never blocks. None if remote."""

    def version(self) -> int | None:
        """The same, for the documents and the safety channel."""

    def documents(self) -> Mapping[str, Document]:
        """The last good ones, if the control plane is down or has lost them."""

    def swap_document(self, key: str, document: Document, replacing: int) -> bool:
        """Stores it only if the present one has the revision `replacing`."""

    def add_safety(self, entries: Sequence[SafetyEntry]) -> None: ...

    def safety_after(self, sequence: int, limit: int) -> SafetyPage:
        """The oldest entries with a greater sequence number."""

    def safety_size(self) -> int: ...

    def trim_safety(self, channel: str, through_sequence: int) -> None: ...

    def close(self) -> None: ...
