"""All nine projections on three brokers, PostgreSQL behind PgBouncer and Redis with a replica."""

import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from itertools import count
from statistics import median

from confluent_kafka import KafkaException

from connectors.redis.control import RedisControl
from connectors.redis.settings import RedisSettings
from flows.control.documents import pause_of
from flows.registry import PROJECTIONS
from infra.services import KafkaCluster, PostgresPair, RedisPair
from tests.cluster.rig import Cluster, free_addresses
from tests.cluster.writer import Writer
from tests.plugins.services import private
from tests.soak.clients import Clients
from tests.soak.outages import Outage
from tests.soak.site import Site
from tests.support.logs import admin_of
from tests.support.processes import Revivable, wait_until

MOST_SECONDS_TO_RESUME = 10


class Replicated(Site):
    projections = tuple(PROJECTIONS)

    def start(self, directory, seed):
        self.kafka, self.postgres, self.redis = (
            self._stack.enter_context(private(kind))
            for kind in (KafkaCluster, PostgresPair, RedisPair)
        )
        settings = {"postgres.url": self.postgres.url}
        cluster = Cluster(directory, self.kafka, self.redis, settings, self.projections)
        del cluster.settings["redis.timeout_seconds"]  # Recovery is timed with the defaults.
        self._stack.enter_context(closing(cluster))
        cluster.start_workers(free_addresses(1))
        self.cli = cluster.node("client")
        self.servers = [Revivable(cluster.node(name), "serve") for name in "ab"]
        writer = Writer(self.servers, seed)
        cluster.caught_up(self.servers[0])
        self.clients = Clients(self.servers, writer, seed)
        log_id = self.servers[0].get("/v1/status")["log"]["id"]
        patient = RedisSettings(url=self.redis.url, timeout_seconds=60)
        control = RedisControl(patient, log_id, "campaign", directory)
        self._control = self._stack.enter_context(closing(control))
        self._serial, self._seconds_to_resume = count(), defaultdict(list)

    def faults(self):
        """With their weights."""
        return {
            self.kill_a_broker: 2,
            self.switch_postgres_over: 1,
            self.crash_postgres: 1,
            self.switch_redis_over: 1,
            self.crash_redis: 1,
        }

    def conclude(self):
        for fault, seconds in self._seconds_to_resume.items():
            spread = f"median {median(seconds):.1f} s, longest {max(seconds):.1f} s"
            print(f"writes resumed after {len(seconds)} of {fault}: {spread}")
        assert max(map(max, self._seconds_to_resume.values())) < MOST_SECONDS_TO_RESUME

    @contextmanager
    def _timed(self, fault):
        """The block ends when the failed service has recovered."""
        with Outage(self.servers, self._serial) as outage:
            yield
        seconds = outage.seconds_to_resume
        print(f"{'':10}resumed in {seconds:.1f} s; last refusal: {outage.last_refusal}", flush=True)
        self._seconds_to_resume[fault].append(seconds)

    def _await_partitions(self, broker, condition):
        """Until it holds for each one, of Kafka's own topics too, as that broker sees them."""
        admin = admin_of(self.kafka.brokers[broker])

        def partitions():
            with suppress(KafkaException):
                topics = admin.list_topics(timeout=1).topics.values()
                found = [each for topic in topics for each in topic.partitions.values()]
                return all(map(condition, found)) and found

        return wait_until(partitions, "Kafka's partitions")

    def kill_a_broker(self):
        """One that leads a partition."""
        partitions = self._await_partitions(0, lambda partition: len(partition.isrs) == 3)
        victim = self.random.choice(sorted({partition.leader for partition in partitions}))
        with self._timed("a broker's crash"):
            self.kafka.brokers[victim].kill()
            witness = (victim + 1) % 3
            self._await_partitions(witness, lambda partition: partition.leader not in (victim, -1))
        self.kafka.start()
        self._await_partitions(witness, lambda partition: len(partition.isrs) == 3)

    def switch_postgres_over(self):
        with self._timed("PostgreSQL's switchover"):
            self.postgres.switch_over()

    def crash_postgres(self):
        with self._timed("PostgreSQL's crash"):
            self.postgres.fail_over()

    @contextmanager
    def _graph_paused(self):
        """So that blocks, mutes and suspensions hang on the safety channel alone."""
        pause_of("graph").write(self._control, True)
        yield
        pause_of("graph").write(self._control, False)

    def switch_redis_over(self):
        """For a while both servers take themselves for the primary."""
        with self._graph_paused(), self._timed("Redis's switchover"):
            self.redis.promote()
        self.redis.start()

    def crash_redis(self):
        """The replica has missed the last seconds."""
        with self._graph_paused(), self._timed("Redis's crash"):
            self.redis.stop_replicating()
            time.sleep(self.random.uniform(1, 3))
            self.redis.primary.kill()
            self.redis.promote()
        self.redis.start()
