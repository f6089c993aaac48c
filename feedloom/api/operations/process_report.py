"""What one API process alone knows of its server's metrics, and how several add up."""

import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import get_args

from msgspec import Struct
from prometheus_client import ProcessCollector, disable_created_metrics
from prometheus_client.core import Metric as PrometheusFamily

from connectors.log import Offsets
from connectors.siblings import Number
from feedloom.publishing.post_ids import IdGenerator
from feedloom.server import Server
from feedloom.writes.decision import Outcome
from serving.access.quotas import Quota, RequestClass
from serving.for_you.page import Outcome as RankingOutcome
from serving.freshness.coverage import Fallback
from serving.http.admission import Admission, ShedCause
from serving.http.request_metrics import RecentKeys, RequestMetrics
from serving.metrics import Metric, Reading

# The values of each label. Every series starts at zero, or `increase` would miss its first rise.
_LABEL_VALUES: dict[Metric, list[tuple[str, ...]]] = {
    Metric.COMMANDS: [get_args(Outcome)],
    Metric.OVER_QUOTA_REQUESTS: [get_args(Quota)],
    Metric.ADMITTED_REQUESTS: [get_args(RequestClass)],
    Metric.SHED_REQUESTS: [get_args(RequestClass), get_args(ShedCause)],
    Metric.READ_RETRIES: [("made", "refused")],
    Metric.TIMELINE_FALLBACKS: [get_args(Fallback)],
    Metric.RANKINGS: [get_args(RankingOutcome)],
    Metric.SEARCH_SCATTER_SHARDS: [("answered", "missing")],
}
# All other metrics are summed over the processes.
_NOT_SUMMED: dict[str, Callable[[float, float], float]] = {
    Metric.ID_GENERATOR.full_name: max,
    Metric.ID_LEASE_SECONDS.full_name: max,
    Metric.ID_CLOCK_BEHIND_SECONDS.full_name: max,
    Metric.SEARCH_TOMBSTONE_LAG_SECONDS.full_name: max,
    "process_start_time_seconds": min,
}


class Family(Struct, array_like=True):
    kind: str
    help: str
    # By a sample's name and labels.
    samples: dict[tuple[str, tuple[tuple[str, str], ...]], float]


Families = dict[str, Family]


class ProcessReport(Struct):
    families: Families
    recent_keys: RecentKeys = {}
    store_trouble: str | None = None


def combine(parts: Iterable[Families]) -> Families:
    whole: Families = {}
    for families in parts:
        for name, family in families.items():
            samples = whole.setdefault(name, Family(family.kind, family.help, {})).samples
            merge = _NOT_SUMMED.get(name, operator.add)
            for key, value in family.samples.items():
                samples[key] = merge(samples[key], value) if key in samples else value
    return whole


def families_of(readings: Iterable[Reading]) -> Families:
    """Every collected metric, with or without samples."""
    families = {
        metric: Family(spec.kind, spec.help, {})
        for metric in Metric
        if (spec := metric.value).is_collected
    }
    for metric, values, value in readings:
        labels = tuple(zip(metric.value.labels, map(str, values), strict=True))
        families[metric].samples[metric.full_name, labels] = float(value)
    return {metric.full_name.removesuffix("_total"): family for metric, family in families.items()}


def process_families() -> Families:
    return _plain(ProcessCollector(registry=None).collect())


def _plain(collected: Iterable[PrometheusFamily]) -> Families:
    return {
        family.name: Family(
            family.type,
            family.documentation,
            {(row.name, tuple(row.labels.items())): float(row.value) for row in family.samples},
        )
        for family in collected
    }


class Reporter:
    def __init__(self, server: Server, admission: Admission, requests: RequestMetrics) -> None:
        self._server = server
        self._admission = admission
        self._requests = requests
        for metric, values in _LABEL_VALUES.items():
            for labels in product(*values):
                server.reads.metrics.count(metric, *labels, amount=0)
        disable_created_metrics()  # type: ignore[no-untyped-call]

    def report(self, searched: Offsets | None) -> ProcessReport:
        """`searched` is what `search` has applied. Without it, recent keys are left out too."""
        reads = self._server.reads
        families = _plain(reads.metrics.registry.collect()) | families_of(self._readings(searched))
        keys = {} if searched is None else self._requests.recent_keys()
        return ProcessReport(families | process_families(), keys, reads.outbox.store_trouble)

    def _readings(self, searched: Offsets | None) -> Iterator[Reading]:
        for request_class, queue in self._admission.waiting.items():
            yield Metric.WAITING_REQUESTS, (request_class,), len(queue)
        yield Metric.OPEN_STREAMS, (), self._server.backend.siblings.own(Number.STREAMS)
        if self._server.writes.ids:
            yield from _of_ids(self._server.writes.ids)
        if searched is not None:
            delete_lag = self._server.monitor.pending_deletes.lag_seconds(searched)
            yield Metric.SEARCH_TOMBSTONE_LAG_SECONDS, (), delete_lag


def _of_ids(ids: IdGenerator) -> Iterator[Reading]:
    yield Metric.ID_GENERATOR, (), -1 if ids.number is None else ids.number
    yield Metric.ID_LEASE_SECONDS, (), ids.lease_seconds
    yield Metric.ID_CLOCK_BEHIND_SECONDS, (), ids.clock_behind_seconds
    yield Metric.ID_CLOCK_STEPS_BACK, (), ids.steps_back
