"""The steps of every dataflow, as plain functions on batches."""

from dataclasses import dataclass, field
from itertools import chain, compress, groupby

from connectors.dead_letters import DeadLetter
from connectors.log import Offsets, RecordBatch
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
    runs = groupby(log_batch.batches, lambda batch: projection.is_regional and batch.origin.log)
    for is_replicated, run in runs:
        wanted = projection.event_types - ({"post.published"} if is_replicated else set())
        _decode_run(projection.name, codec, horizon, wanted, list(run), decoded)
    for batch in log_batch.batches:
        decoded.records += len(batch.values)
        decoded.offsets[batch.partition] = batch.next_offset
        if batch.leader_epoch is not None:
            last = decoded.epochs.get(batch.partition)
            if last is None or last.number != batch.leader_epoch:
                decoded.epochs[batch.partition] = Epoch(batch.leader_epoch, batch.offsets[0])
    return decoded


def _decode_run(
    name: str,
    codec: Codec,
    horizon: Horizon | None,
    wanted: frozenset[str],
    batches: list[RecordBatch],
    decoded: Decoded,
) -> None:
    """In one call, as the codec takes less for each message the more it is given."""
    values = list(chain.from_iterable(batch.values for batch in batches))
    arrivals = list(chain.from_iterable(batch.appended_at for batch in batches))
    events, faults = codec.decode_many(values, wanted)
    if horizon is not None:
        events = horizon.sift(events, arrivals)
        faults = {n: faults[n] for n in faults if not horizon.has_passed(None, arrivals[n])}
    decoded.events += filter(None, events)
    decoded.appended_at += compress(arrivals, events)
    if faults:
        places = [(batch.partition, offset) for batch in batches for offset in batch.offsets]
        for index, fault in faults.items():
            letter = DeadLetter(name, *places[index], str(fault), values[index], times.now())
            decoded.rejects.append(letter)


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
