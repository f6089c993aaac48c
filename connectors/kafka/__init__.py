"""The event log and dead letters on Apache Kafka."""

from connectors.kafka.dead_letters import KafkaDeadLetters
from connectors.kafka.log import KafkaLog
from connectors.kafka.settings import KafkaSettings

__all__ = ["KafkaDeadLetters", "KafkaLog", "KafkaSettings"]
