"""The answers that speak for all of a server's processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct, json

from connectors.log import Offsets
from feedloom.api.operations.exposition import Exposition
from feedloom.api.operations.process_report import ProcessReport
from feedloom.monitoring.monitor import Observation
from feedloom.monitoring.status import status_of
from feedloom.server import Server
from serving.http.request_metrics import hot_keys


class Question(Struct):
    topic: Literal["status", "history", "hot keys", "metrics"]
    limit: int = 0


@dataclass(frozen=True)
class Overview:
    """Answers for a whole server. With several API processes, their parent has the only one."""

    server: Server
    # Each process's, given the offsets that `search` has applied.
    reports: Callable[[Offsets], Sequence[ProcessReport]]
    others_store_trouble: Callable[[], str | None] = lambda: None

    def answer(self, question: Question) -> bytes:
        """The response's body."""
        match question.topic:
            case "status":
                max_lag = self.server.settings.safety.max_lag_seconds
                return json.encode(status_of(self.server.backend, self._observe(), max_lag))
            case "history":
                return json.encode(self.server.monitor.history(question.limit))
            case "hot keys":
                return json.encode(hot_keys(report.recent_keys for report in self.reports({})))
            case "metrics":
                observation = self._observe()
                reports = self.reports(observation.cluster.of("search").applied)
                return Exposition(self.server, observation, reports).text()

    def _observe(self) -> Observation:
        observation = self.server.monitor.observe()
        observation.store_trouble = observation.store_trouble or self.others_store_trouble()
        return observation
