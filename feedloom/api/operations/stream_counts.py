"""Tells the status of a server's streams, from what its API processes count."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from feedloom.api.operations.process_report import ProcessReport
from feedloom.monitoring.reports.streams import REPORT_SECONDS, StreamReporter
from feedloom.periodic import PeriodicJob
from feedloom.server import Server
from serving.metrics import Metric


def _total(reports: Sequence[ProcessReport], metric: Metric, **labels: str) -> int:
    families = (family for report in reports for family in report.families.values())
    return sum(
        int(value)
        for family in families
        for (name, own_labels), value in family.samples.items()
        if name == metric.full_name and labels.items() <= set(own_labels)
    )


@contextmanager
def reporting_streams(
    server: Server, gather: Callable[[], Sequence[ProcessReport]]
) -> Iterator[None]:
    def report() -> None:
        reports = gather()
        reporter.report(
            _total(reports, Metric.OPEN_STREAMS),
            _total(reports, Metric.STREAM_EVENTS, event="gap"),
            server.settings.streams.max_per_server,
        )

    with (
        closing(StreamReporter(server.backend.control)) as reporter,
        closing(PeriodicJob(report, REPORT_SECONDS)),
    ):
        yield
