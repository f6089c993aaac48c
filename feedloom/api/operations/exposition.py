"""`/metrics`: what the server's processes report, and what is collected at each scrape."""

from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import generate_latest
from prometheus_client.core import Metric as PrometheusFamily
from prometheus_client.registry import Collector

from feedloom.api.operations.process_report import ProcessReport, combine, families_of
from feedloom.monitoring.monitor import Observation
from feedloom.monitoring.pipeline_readings import pipeline_readings
from feedloom.monitoring.status import status_of
from feedloom.regions.status import region_readings
from feedloom.server import Server
from serving.http.request_metrics import hot_keys
from serving.metrics import Metric, Reading

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Exposition(Collector):
    """One scrape."""

    def __init__(
        self, server: Server, observation: Observation, reports: Sequence[ProcessReport]
    ) -> None:
        self._server = server
        self._observation = observation
        self._reports = reports

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[PrometheusFamily]:
        parts = [*(report.families for report in self._reports), families_of(self._readings())]
        for name, family in combine(parts).items():
            collected = PrometheusFamily(name, family.help, family.kind)
            for (sample, labels), value in family.samples.items():
                collected.add_sample(sample, dict(labels), value)
            yield collected

    def _readings(self) -> Iterator[Reading]:
        server, observation = self._server, self._observation
        status = status_of(server.backend, observation)
        yield from pipeline_readings(observation, status, server.settings.data)
        for route, keys in hot_keys(report.recent_keys for report in self._reports).routes.items():
            yield Metric.HOT_KEY_SHARE, (route,), keys[0].share if keys else 0
        if server.region and not server.reads.outbox.store_trouble:
            yield from region_readings(server.region)
        yield Metric.STORAGE_MIN_FREE_BYTES, (), server.settings.storage.min_free_bytes
        yield Metric.SAFETY_MAX_LAG_SECONDS, (), server.settings.safety.max_lag_seconds
        yield Metric.MAX_STREAMS, (), server.settings.streams.max_per_server
