"""Events that this region accepted, and that a forced promotion went on without."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from connectors.log import Share, covers, lowest
from flows.runtime.backend import Backend
from schemas.events import Event, actor_of
from schemas.validation import InvalidEvent
from serving.hiding import as_applied
from serving.regions.replay import short
from serving.regions.seats import Cut

_READ = 10_000, 16 * 1024 * 1024, 0.1


class Stranded(NamedTuple):
    partition: int
    offset: int
    epoch: int
    event: Event


def stranded(backend: Backend, cuts: Sequence[Cut]) -> Iterator[Stranded]:
    log, head = short(backend.log.log_id), backend.log.head()
    reached = lowest([it.offsets if it.log == log else {} for it in cuts])
    with closing(backend.log.reader(reached, Share())) as reader:
        while cuts and not covers(reached, head):
            for batch in reader.read(*_READ):
                reached[batch.partition], epoch = batch.next_offset, batch.origin.epoch
                records = zip(batch.offsets, batch.appended_at, batch.values, strict=True)
                for offset, at, message in () if batch.origin.log else records:
                    with suppress(InvalidEvent):
                        event = as_applied(backend.codec.decode(message), at)
                        place = log, batch.partition, offset, actor_of(event), epoch
                        if any(it.strands(*place) for it in cuts):
                            yield Stranded(batch.partition, offset, epoch, event)
