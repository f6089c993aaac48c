"""What every projection's shard has in common: one lock, one checkpoint, atomic commits."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import msgpack
from pydantic import Field

from connectors.control import ShardProgress, Stats
from connectors.filesystem.locks import FairLock
from connectors.log import LogTruncated, Offsets, covers, highest
from connectors.section import Section
from connectors.shard_store import ShardStore, Writes
from connectors.truncation import Epoch, Epochs, LeaderEpochs
from flows.state.change_feed import ChangeFeed
from flows.state.checkpoint import CHECKPOINT_KEY, Checkpoint, ShardIdentity, open_checkpoint
from flows.state.future_times import FutureTimes
from flows.state.keys import shard_of
from schemas.events import Event
from schemas.horizon import EXPIRING_TYPES

MAX_SHARDS = 1_024
_BATCH_EVENTS = "About how many events one commit takes at most."


class ProjectionSettings(Section):
    shards: int | None = Field(
        None,
        ge=1,
        le=MAX_SHARDS,
        description="How many RocksDB shards a new generation has. Unset: one for each worker"
        " process at the first start, and unchanged by a rebuild.",
    )
    cache_mib: int = Field(
        64, ge=8, description="RocksDB block cache of one worker, shared out among its shards."
    )
    write_mib_per_second: float | None = Field(
        None,
        gt=0,
        description="How many MiB a second one worker may write before it slows down. Unset: no"
        " limit.",
    )
    batch_events: int = Field(4_096, ge=1, le=1_000_000, description=_BATCH_EVENTS)
    linger_seconds: float = Field(
        0.08,
        ge=0,
        le=1,
        description="Under steady traffic, how long events may gather for one commit."
        " Less is fresher, and costs more CPU.",
    )
    max_rejected_share: float = Field(
        0.25,
        ge=0,
        le=1,
        description="The flow stops if it rejects more than this share of the last 10,000 records,"
        " and at least 1,000. With 1 it never does.",
    )
    max_dead_letters: int = Field(
        100_000,
        ge=1,
        description="With this many dead letters, the flow stops at the next record it rejects.",
    )


class LargeBatchSettings(ProjectionSettings):
    # Under a backlog each event then costs less, but queries wait longer for a commit.
    batch_events: int = Field(16_384, ge=1, le=1_000_000, description=_BATCH_EVENTS)


Transaction = Callable[[], AbstractContextManager[Writes]]
SettingsT = TypeVar("SettingsT", bound=ProjectionSettings)
MethodT = TypeVar("MethodT", bound=Callable[..., Any])


def query(method: MethodT) -> MethodT:
    """Lets other processes call a shard's method. Its annotations define the wire types."""
    method.is_query = True  # type: ignore[attr-defined]
    return method


@dataclass(slots=True)
class Delivery:
    """One shard's part of a batch from the log. With no events it only marks progress."""

    shard: int
    # The batch runs from the first offsets to the second.
    after: Offsets
    offsets: Offsets
    events: list[Event]
    appended_at: list[int]
    analyses: list[Any]
    # Of the last records in the batch.
    epochs: Epochs = field(default_factory=dict)

    def keep_expiring(self) -> None:
        is_kept = [event.type in EXPIRING_TYPES for event in self.events]
        self.events = list(compress(self.events, is_kept))
        self.appended_at = list(compress(self.appended_at, is_kept))
        self.analyses = list(compress(self.analyses, is_kept))


class Shard(ABC, Generic[SettingsT]):
    """One thread at a time applies and maintains. Queries come on others, under the lock.

    Queries go on while `apply` runs, as the store shows nothing of a batch until it commits. They
    wait only while the commit, and what it changes in memory, are published together.

    An exception on the applying thread ends the worker, so memory never outlives a failed commit.
    """

    # For a shard that keeps memory (see `load`): its `apply` calls `lock_queries` before it touches
    # any that queries use. Otherwise they wait for all of its `apply`.
    locks_late: ClassVar[bool] = False

    def __init__(self, store: ShardStore, identity: ShardIdentity, settings: SettingsT) -> None:
        checkpoint = open_checkpoint(store.get(CHECKPOINT_KEY), identity, store.path)
        self.store = store
        self.identity = identity
        self.settings = settings
        self.lock = FairLock()
        self._until_commit = ExitStack()
        self._holds_lock = False
        self.offsets = checkpoint.offsets
        self.epochs = checkpoint.epochs
        self._seeded_to = checkpoint.seeded_to
        # Committed with the state, and shown in the status as sums over shards.
        self.counters = Counter(checkpoint.counters)
        self.is_intact = True
        # Found by a query or a task. The dataflow raises it at its next commit.
        self.corruption: Exception | None = None
        self.written_bytes = 0
        self.upkeep_steps = 0
        # Of a shard whose rows servers cache.
        self.change_feed = ChangeFeed()
        self.future_times = FutureTimes(store)
        # When the log took each of the events that `apply` is given.
        self.appended_at: Sequence[int] = ()
        self.load()
        self.progress = self._measure()

    def load(self) -> None:
        """Set up what the shard keeps in memory."""

    @abstractmethod
    def apply(self, events: list[Event], analyses: list[Any], writes: Writes) -> None:
        """Take events in any order. One that was applied before must change nothing.

        `analyses` has what the projection's `analyse` gave for these events, if it has one.
        """

    def maintain(self) -> None:
        """Deferred work, in short transactions. Runs after each commit, and when idle."""

    @property
    def has_backlog(self) -> bool:
        """Some event's effect is not whole yet. `maintain` is called with no rest until it is."""
        return False

    def step_backlog(self, seconds: float) -> None:
        """A `maintain` for a shard whose `apply` takes one step when it is given no events."""
        until = time.monotonic() + seconds
        while self.has_backlog:
            self.upkeep_steps += 1
            with self._applying() as writes:
                self._apply_appended([], [], [], writes)
            if time.monotonic() >= until:
                return

    def finish(self) -> None:
        """Last work before a clean stop. A kill skips it, so no answer may depend on it."""

    def gauges(self) -> Stats:
        """Figures of the moment for the status, beside the counters."""
        return {}

    def holds(self, identifier: str) -> bool:
        identity = self.identity
        return identity.count == 1 or shard_of(identifier, identity.count) == identity.number

    @contextmanager
    def transaction(self, *, locks_late: bool = False) -> Iterator[Writes]:
        """Queries see all the changes or none. So does a restart.

        They wait from the start, or with `locks_late` only from `lock_queries` or the commit.
        """
        if not self.is_intact:
            raise RuntimeError("the shard's last commit failed")
        with self._until_commit:
            try:
                if not locks_late:
                    self.lock_queries()
                writes = self.store.new_writes()
                yield writes
                checkpoint = Checkpoint(
                    self.identity, self.offsets, self.counters, self.epochs, self._seeded_to
                )
                writes.put(CHECKPOINT_KEY, msgpack.encode(checkpoint))
                self.written_bytes += writes.size_in_bytes()
                self.lock_queries()
                self.store.commit(writes)
                self.progress = self._measure()
            except BaseException:
                self.is_intact = False
                raise
            finally:
                self._holds_lock = False

    def lock_queries(self) -> None:
        """Makes queries wait from here until the open transaction has committed."""
        if not self._holds_lock:
            self._until_commit.enter_context(self.lock)
            self._holds_lock = True

    def _applying(self) -> AbstractContextManager[Writes]:
        keeps_memory = type(self).load is not Shard.load
        return self.transaction(locks_late=self.locks_late or not keeps_memory)

    def accept(self, deliveries: Sequence[Delivery]) -> None:
        """Commit whatever the checkpoint does not cover yet."""
        epochs = self._epochs_after(deliveries)
        fresh = [each for each in deliveries if not covers(self.offsets, each.offsets)]
        if not fresh:
            return
        reached = self.offsets
        for each in fresh:
            if not covers(reached, each.after):
                raise RuntimeError(f"the shard is at {reached}, and was sent {each.after} onwards")
            reached = highest([reached, each.offsets])
            if self._seeded_to and covers(self._seeded_to, each.offsets):
                each.keep_expiring()
        events = list(chain.from_iterable(each.events for each in fresh))
        appended_at = list(chain.from_iterable(each.appended_at for each in fresh))
        analyses = list(chain.from_iterable(each.analyses for each in fresh))
        with self._applying() as writes:
            if events:
                self._apply_appended(events, appended_at, analyses, writes)
            self.lock_queries()
            self.offsets, self.epochs = reached, epochs

    def _epochs_after(self, deliveries: Sequence[Delivery]) -> Epochs:
        epochs = dict(self.epochs)
        for delivery in deliveries:
            for partition, epoch in delivery.epochs.items():
                known, offset = epochs.get(partition), self.offsets.get(partition, 0)
                if known and epoch.number > known.number and epoch.since < offset:
                    # The reader cannot tell, as it began behind this shard.
                    raise LogTruncated(f"partition {partition} has a new record at {epoch.since}")
                is_new = known is None or known.number != epoch.number
                if is_new and delivery.offsets[partition] > offset:
                    epochs[partition] = epoch
        return epochs

    def rewind(self, offsets: Offsets, leader_epochs: LeaderEpochs) -> None:
        """Moves those partitions back, and notes that the checkpoint holds under these leaders."""
        rewound, epochs = self.offsets | offsets, dict(self.epochs)
        for partition, number in leader_epochs.items():
            known = epochs.get(partition)
            if partition in offsets or known is None or known.number != number:
                epochs[partition] = Epoch(number, rewound.get(partition, 0))
        if (rewound, epochs) != (self.offsets, self.epochs):
            with self.transaction():
                self.offsets, self.epochs = rewound, epochs

    def reapply(self, delivery: Delivery) -> None:
        """Commit events again. The checkpoint stays where it is."""
        if delivery.events:
            with self._applying() as writes:
                self._apply_appended(
                    delivery.events, delivery.appended_at, delivery.analyses, writes
                )

    def _apply_appended(
        self, events: list[Event], appended_at: list[int], analyses: list[Any], writes: Writes
    ) -> None:
        self.appended_at = appended_at
        self.apply(self.future_times.settle(events, appended_at, writes), analyses, writes)

    def skip_to(self, offsets: Offsets) -> None:
        if not covers(self.offsets, offsets):
            with self.transaction():
                self.offsets = highest([self.offsets, offsets])

    def _measure(self) -> ShardProgress:
        stats = {**self.counters, **self.gauges()}
        return ShardProgress(self.offsets, stats, self.upkeep_steps, self.change_feed.number)
