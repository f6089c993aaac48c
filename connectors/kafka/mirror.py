"""Copies applied offsets to consumer groups, for Kafka's own tools. Feedloom never reads them."""

import threading

from confluent_kafka import KafkaException

from connectors.kafka.clients import logger
from connectors.kafka.topic import Topic
from connectors.log import Offsets

_INTERVAL_SECONDS = 1.0
_CLOSE_SECONDS = 1.0


class Mirror:
    def __init__(self, topic: Topic, timeout_seconds: float) -> None:
        self._topic = topic
        self._timeout_seconds = timeout_seconds
        self._unsent: dict[str, Offsets] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def note(self, group: str, offsets: Offsets) -> None:
        if not offsets or self._closing.is_set():
            return
        with self._lock:
            self._unsent.setdefault(group, {}).update(offsets)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="kafka-mirror", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        while not self._closing.wait(_INTERVAL_SECONDS):
            self._send()
        self._send()

    def _send(self) -> None:
        with self._lock:
            sending, self._unsent = self._unsent, {}
        for group, offsets in sending.items():
            try:
                answer = self._topic.commit(group, offsets).result(self._timeout_seconds)
                for place in answer.topic_partitions:
                    if place.error is not None:
                        raise KafkaException(place.error)
            except Exception as error:  # A lag chart is not worth stopping a flow for.
                if self._closing.is_set():
                    return
                logger.warning("cannot mirror offsets to the consumer group %s: %s", group, error)
                with self._lock:
                    self._unsent[group] = offsets | self._unsent.get(group, {})

    def close(self) -> None:
        self._closing.set()
        if self._thread is not None:
            self._thread.join(_CLOSE_SECONDS)
