"""One topic as the admin API sees it: its identity, partitions, offsets and settings."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]  # Public, but not in __all__.
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from connectors.kafka.clients import Clients, error_of, seconds_until
from connectors.log import LogDamaged, LogUnavailable, Offsets
from schemas.errors import FeedloomError

_Answer = TypeVar("_Answer")
_RETRY_SECONDS = 0.05
_EARLIEST, _LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
# Asking again changes nothing.
_REFUSALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_CONFIG,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
}


class Refused(FeedloomError):
    """Kafka is up, and said no."""


class Topic:
    """Makes the topic if it is missing. `partitions` and `config` apply only then."""

    def __init__(
        self, clients: Clients, name: str, partitions: int, config: Mapping[str, str]
    ) -> None:
        self.name = name
        self._clients = clients
        self._client: AdminClient | None = clients.make(AdminClient, {})
        new = NewTopic(name, partitions, clients.settings.replication_factor, config=dict(config))
        try:
            description = self._ask(lambda deadline: self._find_or_create(new, deadline))
        except FeedloomError:
            self.close()
            raise
        self.id = str(description.topic_id)
        self.partition_count = len(description.partitions)

    @property
    def _admin(self) -> AdminClient:
        if (client := self._client) is None:
            raise LogUnavailable(f"the connection to topic {self.name} is closed")
        client.poll(0)  # Its logs and errors queue up until then.
        return client

    def _ask(self, question: Callable[[float], _Answer]) -> _Answer:
        """Tries until the timeout, as leaders move and new topics take a moment to appear."""
        deadline = self._clients.deadline()
        while True:
            try:
                return question(deadline)
            except (KafkaException, TimeoutError) as error:
                if isinstance(error, KafkaException) and error_of(error).code() in _REFUSALS:
                    cause = error_of(error).str()
                    raise Refused(f"Kafka refuses a request on {self.name}: {cause}") from None
                if seconds_until(deadline) <= 2 * _RETRY_SECONDS:
                    self._admin.poll(0)
                    raise self._clients.unavailable(error) from None
            time.sleep(_RETRY_SECONDS)

    def _find_or_create(self, new: NewTopic, deadline: float) -> Any:
        try:
            return self.describe(deadline).result(seconds_until(deadline))
        except KafkaException as error:
            if error_of(error).code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
        # If another process is first, this fails, and the next try finds its topic.
        created = self._admin.create_topics([new], request_timeout=seconds_until(deadline))
        created[self.name].result(seconds_until(deadline))
        return self.describe(deadline).result(seconds_until(deadline))

    def describe(self, deadline: float) -> Future[Any]:
        """Does not wait. The result is for `notice`."""
        topics = TopicCollection([self.name])
        return self._admin.describe_topics(topics, request_timeout=seconds_until(deadline))[
            self.name
        ]

    def notice(self, description: Any) -> None:
        if str(description.topic_id) != self.id:
            raise LogDamaged(
                f"topic {self.name} was deleted and made again (its id was {self.id} and is now"
                f" {description.topic_id}), so offsets into the old one mean nothing"
            )
        self.partition_count = max(self.partition_count, len(description.partitions))

    def head(self) -> Offsets:
        """High watermarks. Records held up by an open transaction must count as lag."""
        return self._ask(lambda deadline: self._offsets(_LATEST, deadline))

    def earliest(self) -> Offsets:
        return self._ask(lambda deadline: self._offsets(_EARLIEST, deadline))

    def offsets_at(self, time: int) -> Offsets:
        # Kafka's times are whole milliseconds, and a negative one is a code.
        which = OffsetSpec.for_timestamp(max(time // 1_000, 0))
        head = self.head()
        found = self._ask(lambda deadline: self._offsets(which, deadline))
        return {p: end if found.get(p, 0) < 0 else found.get(p, 0) for p, end in head.items()}

    def delete_before(self, offsets: Offsets) -> None:
        def ask(deadline: float) -> None:
            asked = self._admin.delete_records(places, request_timeout=seconds_until(deadline))
            for answer in asked.values():
                answer.result(seconds_until(deadline))

        if places := [TopicPartition(self.name, p, at) for p, at in offsets.items() if at > 0]:
            self._ask(ask)

    def _offsets(self, which: OffsetSpec, deadline: float) -> Offsets:
        while True:
            count = self.partition_count
            # Both requests are in flight at once.
            description = self.describe(deadline)
            answers = self._admin.list_offsets(
                {TopicPartition(self.name, partition): which for partition in range(count)},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=seconds_until(deadline),
            )
            self.notice(description.result(seconds_until(deadline)))
            if self.partition_count == count:
                offsets = {
                    place.partition: answer.result(seconds_until(deadline)).offset
                    for place, answer in answers.items()
                }
                return {partition: offset for partition, offset in offsets.items() if offset}

    def config(self) -> dict[str, str]:
        def ask(deadline: float) -> dict[str, str]:
            resource = ConfigResource(ResourceType.TOPIC, self.name)
            asked = self._admin.describe_configs(
                [resource], request_timeout=seconds_until(deadline)
            )
            entries = asked[resource].result(seconds_until(deadline))
            return {name: entry.value for name, entry in entries.items()}

        return self._ask(ask)

    def close(self) -> None:
        self._client = None  # It has no close of its own, and ends with its last reference.
