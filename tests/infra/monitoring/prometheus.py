"""A real Prometheus on loopback, with the shipped configuration, asked as Grafana would ask."""

import httpx2
import yaml

from infra.services import programs
from infra.services.server import Server
from tests.infra.monitoring.promtool import FOLDER


class Prometheus(Server):
    name = "prometheus"

    def __init__(self, directory, targets, scrape_seconds=10):
        super().__init__(directory)
        self._targets = targets
        self._seconds = scrape_seconds

    @classmethod
    def install(cls):
        programs.install("prometheus")

    def _prepare(self):
        config = yaml.safe_load((FOLDER / "prometheus.yaml").read_text())
        config["global"] = dict.fromkeys(config["global"], f"{self._seconds}s")
        config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": self._targets}]
        (path := self.directory / "prometheus.yaml").write_text(yaml.safe_dump(config))
        return [
            programs.find("prometheus"),
            f"--config.file={path}",
            f"--storage.tsdb.path={self.directory / 'data'}",
            f"--web.listen-address={self.address}",
        ]

    def _probe(self):
        return self._exchange(b"GET /-/ready HTTP/1.0\r\n\r\n", b"200 OK")

    def answer(self, target, start, end):
        """The series of one of a panel's targets, between those Unix times."""
        variables = {
            "$job": "feedloom",
            "$__rate_interval": f"{6 * self._seconds}s",
            "$__range": f"{round(end - start)}s",
        }
        query = target["expr"]
        for variable, value in variables.items():
            query = query.replace(variable, value)
        route, span = "query_range", {"start": start, "end": end, "step": self._seconds}
        if target.get("instant"):
            route, span = "query", {"time": end}
        url = f"http://{self.address}/api/v1/{route}"
        response = httpx2.post(url, data={"query": query, **span}, timeout=60, trust_env=False)
        assert response.status_code == 200, response.text
        return response.json()["data"]["result"]
