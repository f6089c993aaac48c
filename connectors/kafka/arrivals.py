"""Finds out when the record at an offset arrived. Kafka has no request for that but a fetch."""

import threading
from collections import OrderedDict

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from connectors.kafka.clients import Clients, log_error, seconds_until
from connectors.kafka.messages import arrival_of

_CACHED_OFFSETS = 4_096
_POLL_SECONDS = 0.1


class Arrivals:
    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients = clients
        self._topic = topic
        self._known: OrderedDict[tuple[int, int], int] = OrderedDict()
        self._consumer: Consumer | None = None
        self._turn = threading.Lock()

    def at(self, partition: int, offset: int) -> int | None:
        if (known := self._known.get((partition, offset))) is not None:
            return known
        deadline = self._clients.deadline()
        if not self._turn.acquire(timeout=seconds_until(deadline)):
            raise self._clients.unavailable(TimeoutError())
        try:
            arrival = self._known.get((partition, offset)) or self._fetch(
                partition, offset, deadline
            )
            if arrival is not None:
                self._known[partition, offset] = arrival
                if len(self._known) > _CACHED_OFFSETS:
                    self._known.popitem(last=False)
            return arrival
        except (KafkaException, TimeoutError) as error:
            raise self._clients.unavailable(error) from None
        finally:
            self._turn.release()

    def _fetch(self, partition: int, offset: int, deadline: float) -> int | None:
        if self._consumer is None:
            self._consumer = self._clients.consumer(
                {
                    # Records that wait behind an open transaction are lag too.
                    "isolation.level": "read_uncommitted",
                    "auto.offset.reset": "earliest",
                    "fetch.wait.max.ms": 5,
                    "max.partition.fetch.bytes": 16 * 1024,
                    "queued.min.messages": 1,
                    "log_level": 3,  # An offset out of range is no news here.
                }
            )
        self._consumer.assign([TopicPartition(self._topic, partition, offset)])
        try:
            while (left := seconds_until(deadline)) > 0.001:
                if (message := self._consumer.poll(min(left, _POLL_SECONDS))) is None:
                    continue
                if (error := message.error()) is None:
                    # An offset past the end was reset to the earliest.
                    return arrival_of(message) if (message.offset() or 0) >= offset else None
                if error.code() == KafkaError._PARTITION_EOF:
                    return None
                log_error(error)
            raise TimeoutError
        finally:
            self._consumer.unassign()

    def close(self) -> None:
        with self._turn:
            if self._consumer is not None:
                self._consumer.close()
                self._consumer = None
