"""The event log and dead letters on Apache Kafka."""
