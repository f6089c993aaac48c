"""Applies a range of the log to shards outside a dataflow, whatever their checkpoints say."""

from collections.abc import Container, Iterator

from msgspec import Struct, msgpack

from connectors.log import EventLog, Offsets, distance, highest, reads_between
from flows.backend import Backend
from flows.projection import Projection
from flows.runtime import steps
from flows.runtime.intake import LogBatch
from flows.runtime.tasks import TaskContext
from flows.shard import Delivery
from schemas.horizon import Horizon

MAX_REJECTS = 100


class Span(Struct, frozen=True):
    """Of the partitions that `end` names."""

    start: Offsets
    end: Offsets


class Replayed(Struct):
    events: int = 0
    # (partition, offset, reason) of the first records that are no events.
    rejects: list[tuple[int, int, str]] = []


def read_batches(log: EventLog, span: Span) -> Iterator[tuple[LogBatch, float]]:
    """Its records a read at a time, some empty, with the share of the span that is read."""
    reached, total = dict(span.start), distance(span.start, span.end)
    for batches in reads_between(log, span.start, span.end):
        after = {batch.partition: reached.get(batch.partition, 0) for batch in batches}
        reached |= {batch.partition: batch.next_offset for batch in batches}
        yield LogBatch(batches, after), 1 - distance(reached, span.end) / total


def read_span(
    projection: Projection, backend: Backend, span: Span, horizon: Horizon | None = None
) -> Iterator[tuple[steps.Decoded, float]]:
    """As `read_batches`, with the projection's events decoded."""
    for log_batch, share in read_batches(backend.log, span):
        yield steps.decode(projection, backend.codec, horizon, log_batch), share


def deliveries(
    projection: Projection, shard_count: int, wanted: Container[int], decoded: steps.Decoded
) -> Iterator[Delivery]:
    """Routed and analysed, for the wanted shards alone."""
    for delivery in steps.route(projection, shard_count, decoded):
        if delivery.shard in wanted:
            yield steps.analyse(projection, delivery)


def replay(context: TaskContext, arguments: bytes) -> Replayed:
    """Each worker reads the whole span for its own shards, so no peer has to take part."""
    done, span = Replayed(), msgpack.decode(arguments, type=Span)
    projection, generation = context.projection, context.generation
    # A partial generation would otherwise gain some of the history that it says it lacks.
    span = Span(highest([span.start, generation.skipped_to]), span.end)
    for decoded, share in read_span(projection, context.backend, span, generation.horizon):
        for delivery in deliveries(projection, generation.shards, context.shards, decoded):
            with context.exclusive(shard := context.shards[delivery.shard]):
                shard.reapply(delivery)
                shard.maintain()
        done.events += len(decoded.events)
        done.rejects += [(each.partition, each.offset, each.reason) for each in decoded.rejects]
        del done.rejects[MAX_REJECTS:]
        context.report_progress(share)
    return done
