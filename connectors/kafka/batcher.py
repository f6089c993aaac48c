"""Sorts one read's messages into batches, a column at a time so that the loops run in C."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from confluent_kafka import Message

from connectors.kafka.messages import arrivals_of, have_headers, origin_of
from connectors.log import Origin, RecordBatch


class Batcher:
    def __init__(self) -> None:
        self.batches: list[RecordBatch] = []
        self.records = self.size_bytes = 0
        self._open: dict[int, RecordBatch] = {}

    def add(self, messages: Iterable[Message]) -> None:
        # A fetch gives each partition's messages together, so the runs are long.
        for run in (list(each) for _, each in groupby(messages, Message.partition)):
            if have_headers(run):
                for origin, part in groupby(run, origin_of):
                    self._extend(list(part), origin)
            else:
                self._extend(run, Origin())

    def _extend(self, messages: list[Any], origin: Origin) -> None:
        partition = messages[0].partition()
        batch: Any = self._open.get(partition)
        if batch is None or batch.origin != origin:
            batch = self._begin(partition, origin)
        values: list[Any] = list(map(Message.value, messages))
        if not all(values):  # A tombstone has no value, and becomes a dead letter.
            values = [value or b"" for value in values]
        batch.values += values
        batch.offsets += map(Message.offset, messages)
        batch.appended_at += arrivals_of(messages)
        batch.next_offset = batch.offsets[-1] + 1
        self.records += len(values)
        self.size_bytes += sum(map(len, values))

    def reach(self, partition: int, offset: int) -> None:
        batch = self._open.get(partition) or self._begin(partition, Origin())
        batch.next_offset = max(batch.next_offset, offset)

    def _begin(self, partition: int, origin: Origin) -> RecordBatch:
        batch = self._open[partition] = RecordBatch(partition, [], [], [], 0, origin)
        self.batches.append(batch)
        return batch
