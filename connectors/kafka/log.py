"""The event log as one Kafka topic."""

from collections.abc import Sequence

from connectors.kafka.appender import Appender, Entry
from connectors.kafka.clients import Clients
from connectors.kafka.consuming.arrivals import Arrivals
from connectors.kafka.consuming.reader import KafkaLogReader
from connectors.kafka.messages import origin_headers
from connectors.kafka.mirror import Mirror
from connectors.kafka.settings import KafkaSettings
from connectors.kafka.topics.setup import durability_problems, topic_warnings
from connectors.kafka.topics.topic import Topic
from connectors.kafka.truncations import KafkaTruncations
from connectors.log import Offsets, Origin, Record, Share
from connectors.truncation import LeaderEpochs

# What the topic needs, and what goes wrong otherwise.
_REQUIRED = {
    "retention.ms": ("-1", "old events are deleted, and a rebuild needs them all"),
    "retention.bytes": ("-1", "old events are deleted, and a rebuild needs them all"),
    "cleanup.policy": ("delete", "compaction keeps only the last event of each account"),
    "message.timestamp.type": ("LogAppendTime", "lag and future times rest on producers' clocks"),
    "compression.type": ("lz4", "one fetch can unpack to more than a worker's memory"),
}
_REQUIRED_OF_DEAD_LETTERS = {"cleanup.policy": ("compact", "dead letters expire unseen")}


def open_log_topic(clients: Clients) -> Topic:
    config = {name: value for name, (value, _) in _REQUIRED.items()}
    return Topic(clients, clients.settings.topic, clients.settings.partitions, config)


class KafkaLog:
    """Holds one admin client. Producers, consumers and threads are made when first needed."""

    def __init__(self, settings: KafkaSettings, origin: Origin | None = None) -> None:
        self._clients = clients = Clients(settings)
        self._topic = open_log_topic(clients)
        self.log_id = self._topic.id
        self.origin = origin or Origin()
        self._headers = origin_headers(self.origin) or None
        # One record is atomic by itself, and is spared a transaction's round trips.
        self._singles = Appender(clients, settings.topic, atomic=False)
        self._batches = Appender(clients, settings.topic, atomic=True)
        self.truncations = KafkaTruncations(clients, self._topic, self._batches)
        self._arrivals = Arrivals(clients, settings.topic)
        self._mirror = Mirror(clients, settings.topic)

    def append(self, records: Sequence[Record]) -> Offsets:
        """After `LogUnavailable` the records may still turn out to be stored, but all of them."""
        if not records:
            return {}
        appender = self._singles if len(records) == 1 else self._batches
        reached = appender.append(list(map(self._entry, records)))
        self.truncations.note_appended(reached)
        return reached

    def _entry(self, record: Record) -> Entry:
        key, value, origin, offset = record
        if origin is None:
            return Entry(key, value, self._headers)
        entry = Entry(key, value, origin_headers(origin._replace(shift=offset)))
        partition = origin.partition % self._topic.partition_count
        return entry._replace(partition=partition) if origin.log else entry

    def version(self) -> None:
        """Only the brokers know."""

    def head(self) -> Offsets:
        return self.truncations.head()

    def acknowledged_head(self) -> Offsets:
        return self.head()

    def earliest(self) -> Offsets:
        return self._topic.earliest()

    def offsets_at(self, time: int) -> Offsets:
        return self._topic.offsets_at(time)

    def trim(self, before: Offsets) -> None:
        self._topic.delete_before(before)

    def appended_at(self, partition: int, offset: int) -> int | None:
        if partition >= self._topic.partition_count and partition not in self.head():
            return None
        return self._arrivals.at(partition, offset)

    def reader(
        self, start: Offsets, share: Share, epochs: LeaderEpochs | None = None
    ) -> KafkaLogReader:
        return KafkaLogReader(self._clients, self._topic, start, share, epochs or {})

    def warnings(self) -> list[str]:
        admin, settings = self._topic.admin, self._clients.settings
        return [
            *topic_warnings(admin, settings.topic, _REQUIRED),
            *topic_warnings(admin, settings.dead_letter_topic, _REQUIRED_OF_DEAD_LETTERS),
        ]

    def problems(self) -> list[str]:
        admin, settings = self._topic.admin, self._clients.settings
        return [
            *durability_problems(admin, settings, settings.topic),
            *durability_problems(admin, settings, settings.dead_letter_topic),
        ]

    def mirror_progress(self, name: str, offsets: Offsets) -> None:
        self._mirror.note(f"{self._clients.settings.group_prefix}.{name}", offsets)

    def close(self) -> None:
        for part in (self._singles, self._batches, self._arrivals, self._mirror, self._topic):
            part.close()
