"""The steps of every dataflow, as plain functions on batches."""

from dataclasses import dataclass, field
from itertools import compress

from connectors.dead_letters import DeadLetter
from connectors.log import Offsets
from connectors.truncation import Epoch, Epochs
from flows.projection import Projection
from flows.runtime.intake import LogBatch
from flows.shard import Delivery
from flows.state.keys import shard_of
from schemas import times
from schemas.codec import Codec
from schemas.events import Event
from schemas.horizon import Horizon


@dataclass(slots=True)
class Decoded:
    after: Offsets
    offsets: Offsets = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    appended_at: list[int] = field(default_factory=list)
    rejects: list[DeadLetter] = field(default_factory=list)
    # Of any type.
    records: int = 0
    epochs: Epochs = field(default_factory=dict)


def decode(
    projection: Projection, codec: Codec, horizon: Horizon | None, log_batch: LogBatch
) -> Decoded:
    """The events of the projection's types, and the records that are no events at all."""
    decoded = Decoded(log_batch.after)
    horizon = horizon and horizon.with_types(projection.also_expiring)
    for batch in log_batch.batches:
        wanted = projection.event_types
        if projection.is_regional and batch.origin.log:
            wanted -= {"post.published"}
        events, faults = codec.decode_many(batch.values, wanted)
        if horizon is not None:
            events = horizon.sift(events, arrivals := batch.appended_at)
            faults = {n: faults[n] for n in faults if not horizon.has_passed(None, arrivals[n])}
        decoded.events += filter(None, events)
        decoded.appended_at += compress(batch.appended_at, events)
        for index, fault in faults.items():
            place = projection.name, batch.partition, batch.offsets[index]
            decoded.rejects.append(DeadLetter(*place, str(fault), batch.values[index], times.now()))
        decoded.records += len(batch.values)
        decoded.offsets[batch.partition] = batch.next_offset
        if batch.leader_epoch is not None:
            last = decoded.epochs.get(batch.partition)
            if last is None or last.number != batch.leader_epoch:
                decoded.epochs[batch.partition] = Epoch(batch.leader_epoch, batch.offsets[0])
    return decoded


def route(projection: Projection, shard_count: int, decoded: Decoded) -> list[Delivery]:
    """Every shard gets a delivery, even an empty one: a quiet shard must not pin the offsets."""
    span = decoded.after, decoded.offsets
    if shard_count == 1:
        return [Delivery(0, *span, decoded.events, decoded.appended_at, [], decoded.epochs)]
    shards = range(shard_count)
    deliveries = [Delivery(shard, *span, [], [], [], decoded.epochs) for shard in shards]
    for event, appended_at in zip(decoded.events, decoded.appended_at, strict=True):
        owners = projection.owners(event)
        for shard in shards if owners is None else {shard_of(o, shard_count) for o in owners}:
            deliveries[shard].events.append(event)
            deliveries[shard].appended_at.append(appended_at)
    return deliveries


def analyse(projection: Projection, delivery: Delivery) -> Delivery:
    if projection.analyse is not None and delivery.events:
        delivery.analyses = projection.analyse(delivery.events)
    return delivery
