"""The Bytewax dataflow of a projection. No other module imports Bytewax.

Bytewax's own recovery stays off: the checkpoint that a shard commits is the only one.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, ParamSpec, TypeVar

import bytewax.operators as op
from bytewax.dataflow import Dataflow, Stream
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import FixedPartitionedSink, StatefulSinkPartition
from bytewax.testing import cluster_main, run_main

from connectors.log import LogUnavailable
from flows.backend import Backend
from flows.projection import Projection
from flows.runtime import steps
from flows.runtime.cluster.links import Links
from flows.runtime.cluster.peers import PeerLost
from flows.runtime.intake import Intake, LogBatch
from flows.shard import Delivery, Shard
from flows.state.corruption import marking_corruption
from schemas.errors import FeedloomError
from schemas.horizon import Horizon
from schemas.writers.registered import RegistryUnavailable

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

# Epochs serve Bytewax's recovery and backpressure, and checkpoints and the window do both.
_EPOCH = timedelta(hours=1)


@dataclass
class Wiring:
    projection: Projection
    shard_count: int
    horizon: Horizon | None
    local_shards: Mapping[int, Shard[Any]]
    intake: Intake
    backend: Backend
    # Raises if too much is being rejected.
    check_rejects: Callable[[steps.Decoded], None]
    on_commit: Callable[[], None]
    # Told why a step must be tried again, and waits; told None once the step has worked.
    on_stall: Callable[[FeedloomError | None], None]
    # Held while a shard changes.
    commit_lock: threading.Lock
    # What a step raised. It ends the dataflow, and nothing is committed after it.
    failure: Exception | None = None

    def unless_failed(self, step: Callable[P, R]) -> Callable[P, R | None]:
        """An exception that reached Bytewax would be a Rust panic, which buries or loses it."""

        def guarded(*args: P.args, **kwargs: P.kwargs) -> R | None:
            try:
                return step(*args, **kwargs) if self.failure is None else None
            except Exception as error:
                self.failure = error
                return None

        return guarded


def _with_retries(wiring: Wiring, step: Callable[[T], R], value: T) -> R:
    """An outage says nothing about a record, so it stalls the flow and rejects nothing."""
    while True:
        try:
            result = step(value)
        except (LogUnavailable, RegistryUnavailable) as outage:
            wiring.on_stall(outage)
        else:
            wiring.on_stall(None)
            return result


def build_dataflow(wiring: Wiring) -> Dataflow:
    projection, backend = wiring.projection, wiring.backend

    def set_aside(decoded: steps.Decoded) -> steps.Decoded:
        _with_retries(wiring, wiring.check_rejects, decoded)
        # In line, not a stream of its own: letters must be stored before a checkpoint passes them.
        if decoded.rejects:
            _with_retries(wiring, backend.dead_letters.add, decoded.rejects)
        return decoded

    def add(name: str, upstream: Stream[T], step: Callable[[T], list[R]]) -> Stream[R]:
        # Bytewax's other operators wrap this one, and take three times as long to build.
        guarded = wiring.unless_failed(step)
        return op.flat_map_batch(
            name, upstream, lambda items: [made for item in items for made in guarded(item) or ()]
        )

    decode_once = partial(steps.decode, projection, backend.codec, wiring.horizon)
    decode = partial(_with_retries, wiring, decode_once)

    flow = Dataflow(projection.name)
    batches = op.input("read", flow, _LogSource(wiring))
    decoded = add("decode", batches, lambda batch: [set_aside(decode(batch))])
    routed = add("route", decoded, partial(steps.route, projection, wiring.shard_count))
    keyed = add("analyse", routed, lambda each: [_addressed(steps.analyse(projection, each))])
    op.output("commit", keyed, _ShardSink(wiring))
    return flow


def run_dataflow(wiring: Wiring) -> None:
    run_main(build_dataflow(wiring), epoch_interval=_EPOCH)
    if wiring.failure is not None:
        raise wiring.failure


class ClusterRun:
    """One process of a dataflow, on a thread: Bytewax waits for a lost peer without end."""

    def __init__(self, wiring: Wiring, links: Links) -> None:
        self._wiring = wiring
        self._error: BaseException | None = None
        flow = build_dataflow(wiring)

        def run() -> None:
            try:
                cluster_main(flow, links.open(), links.process_id, epoch_interval=_EPOCH)
                links.drain()
            except PeerLost as loss:
                self._error = loss
            except BaseException as error:  # A lost connection is a Rust panic.
                self._error = PeerLost(f"the dataflow broke off: {error}")

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def has_ended(self, wait_seconds: float) -> bool:
        self._thread.join(wait_seconds)
        if (error := self._wiring.failure or self._error) is not None:
            raise error
        return not self._thread.is_alive()

    def abandon(self) -> None:
        """It changes no shard after this."""
        self._wiring.commit_lock.acquire()


def _part_name(shard: int) -> str:
    return f"{shard:04d}"  # Bytewax sorts the names as strings.


def _addressed(delivery: Delivery) -> tuple[str, Delivery]:
    return _part_name(delivery.shard), delivery


class _LogSource(DynamicSource[LogBatch], StatelessSourcePartition[LogBatch]):
    """One reader a process, over all its partitions, so that a batch is as large as the backlog."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._take = wiring.unless_failed(wiring.intake.take)

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "_LogSource":
        return self

    def next_batch(self) -> list[LogBatch]:
        if self._wiring.failure is not None or self._wiring.intake.is_finished():
            raise StopIteration
        log_batch = self._take()
        return [] if log_batch is None else [log_batch]


class _ShardSink(FixedPartitionedSink[Delivery, None]):
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    def list_parts(self) -> list[str]:
        return [_part_name(shard) for shard in self._wiring.local_shards]

    def part_fn(self, item_key: str) -> int:
        return int(item_key)

    def build_part(self, step_id: str, for_part: str, resume_state: None) -> "_ShardPartition":
        return _ShardPartition(self._wiring.local_shards[int(for_part)], self._wiring)


class _ShardPartition(StatefulSinkPartition[Delivery, None]):
    def __init__(self, shard: Shard[Any], wiring: Wiring) -> None:
        self._shard = shard
        self._wiring = wiring

    def write_batch(self, values: list[Delivery]) -> None:
        self._wiring.unless_failed(self._commit)(values)

    def _commit(self, values: list[Delivery]) -> None:
        number = self._shard.identity.number
        # Bytewax silently misroutes when some shard is listed by no worker.
        if strays := [delivery.shard for delivery in values if delivery.shard != number]:
            raise RuntimeError(f"shard {number} was sent the events of shard {strays[0]}")
        with self._wiring.commit_lock, marking_corruption(self._shard.store.path):
            if self._shard.corruption is not None:
                raise self._shard.corruption
            before = self._shard.progress
            self._shard.accept(values)
            if self._shard.progress is not before:
                self._wiring.on_commit()
            self._shard.maintain()

    def snapshot(self) -> None:
        return None
