"""The Grafana dashboard, from which `python -m infra.references` writes dashboard.json."""

import json
from itertools import count
from typing import NamedTuple

_JOB = 'job="$job"'
_SOURCE = {"type": "prometheus", "uid": "${source}"}
_COLUMNS, _WIDTH, _HEIGHT = 3, 8, 8


class Panel(NamedTuple):
    title: str
    unit: str
    query: str


def _series(name: str, where: str = "") -> str:
    return f"feedloom_{name}{{{', '.join(filter(None, [_JOB, where]))}}}"


def _level(name: str, by: str = "", fold: str = "max") -> str:
    return f"{fold} by ({by}) ({_series(name)})"


def _rate(name: str, by: str = "", where: str = "") -> str:
    """Of something that each server counts for itself."""
    return f"sum by ({by}) (rate({_series(name, where)}[$__rate_interval]))"


def _shard_rate(name: str, by: str = "") -> str:
    """Of something that every server reports of each shard."""
    once = f"max without (instance) (rate({_series(name)}[$__rate_interval]))"
    return f"sum by ({by}) ({once})"


def _quantile(share: float) -> str:
    return f"histogram_quantile({share}, {_rate('request_seconds_bucket', 'route, le')})"


def _misses(objective: str) -> Panel:
    query = f'max(feedloom:objective_misses:ratio5m{{{_JOB}, objective="{objective}"}})'
    return Panel(f"Misses of {objective.replace('_', ' ')} (1% allowed)", "percentunit", query)


_OBJECTIVES = ("publish_acknowledgement", "read_latency", "home_freshness", "search_freshness")
_ROWS = {
    "Objectives": [_misses(it) for it in _OBJECTIVES],
    "Lag": [
        Panel("Lag in seconds", "s", _level("lag_seconds", "projection")),
        Panel("Lag in events", "short", _level("lag_events", "projection")),
        Panel("Verdicts", "short", f"{_level('verdict', 'projection, verdict')} == 1"),
        Panel(
            "Slowest shards", "s", f"topk(8, {_level('shard_lag_seconds', 'projection, shard')})"
        ),
        Panel(
            "Slowest partitions",
            "s",
            f"topk(8, {_level('partition_lag_seconds', 'projection, partition')})",
        ),
        Panel("Replica divergence", "short", _level("replica_divergence_events", "projection")),
        Panel("Rebuilds", "percentunit", _level("rebuild_progress_ratio", "projection")),
        Panel("Dead letters", "short", _level("dead_letters", "projection")),
        Panel("Free disk", "bytes", _level("storage_free_bytes", "node", "min")),
    ],
    "Requests": [
        Panel("Requests", "reqps", _rate("requests_total", "route")),
        Panel("Median latency", "s", _quantile(0.5)),
        Panel("99th percentile of latency", "s", _quantile(0.99)),
        Panel("Failures", "reqps", _rate("requests_total", "route", 'outcome="failed"')),
        Panel("Shed", "reqps", _rate("shed_requests_total", "lane, cause")),
        Panel("Partial results", "reqps", _rate("partial_results_total", "route")),
        Panel("Events published", "ops", _rate("published_events_total")),
        Panel("Hottest key", "percentunit", _level("hot_key_share", "route")),
        Panel("Safety channel", "short", _level("safety_entries")),
        Panel("Commands", "reqps", _rate("commands_total", "outcome")),
        Panel("Outbox age", "s", _level("outbox_age_seconds")),
        Panel("Relay backlog", "short", _level("relay_waiting_rows", "relay")),
        Panel("Relay rows set aside", "short", _level("relay_set_aside_rows", "relay")),
        Panel("Webhook lag", "s", _level("webhook_lag_seconds")),
        Panel("Over quota", "reqps", _rate("over_quota_requests_total", "quota")),
    ],
    "Timelines": [
        Panel("Fan-out jobs", "ops", _shard_rate("fanout_jobs_total", "outcome")),
        Panel("References written", "ops", _shard_rate("fanout_refs_total")),
        Panel("Candidates", "ops", _rate("timeline_candidates_total", "source")),
        Panel("Candidates dropped", "ops", _rate("timeline_filtered_total", "route")),
        Panel("Duplicates", "ops", _rate("timeline_duplicates_total")),
        Panel("Fallbacks", "reqps", _rate("timeline_fallbacks_total", "cause")),
    ],
    "Search": [
        Panel("Tombstone lag", "s", _level("search_tombstone_lag_seconds")),
        Panel("Segments", "short", _level("search_segments", "shard")),
        Panel("Oldest segment", "s", _level("search_oldest_segment_age_seconds", "shard")),
        Panel(
            "Scatter width",
            "short",
            f"{_rate('search_scatter_shards_total')} / {_rate('search_scatters_total')}",
        ),
    ],
}


def _chart(panel: Panel) -> dict[str, object]:
    target = {"refId": "A", "datasource": _SOURCE, "expr": panel.query, "legendFormat": "__auto"}
    return {
        "type": "timeseries",
        "title": panel.title,
        "datasource": _SOURCE,
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": [target],
    }


def dashboard() -> str:
    panels: list[dict[str, object]] = []
    numbers, top = count(1), 0
    for title, row in _ROWS.items():
        heading = {"x": 0, "y": top, "w": _COLUMNS * _WIDTH, "h": 1}
        panels.append({"id": next(numbers), "type": "row", "title": title, "gridPos": heading})
        columns = _COLUMNS if len(row) % _COLUMNS == 0 else len(row)
        width = _COLUMNS * _WIDTH // columns
        for index, panel in enumerate(row):
            line, column = divmod(index, columns)
            place = {"x": column * width, "y": top + 1 + line * _HEIGHT, "w": width, "h": _HEIGHT}
            panels.append({"id": next(numbers), "gridPos": place, **_chart(panel)})
        top += 1 + len(row) // columns * _HEIGHT
    jobs = "label_values(feedloom_log_up, job)"
    head = {
        "uid": "feedloom",
        "title": "Feedloom",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {
            "list": [
                {"name": "source", "type": "datasource", "query": "prometheus"},
                {
                    "name": "job",
                    "type": "query",
                    "datasource": _SOURCE,
                    "query": jobs,
                    "refresh": 1,
                },
            ]
        },
    }
    # One panel a line keeps the file short, and its changes readable.
    fields = "".join(f"{json.dumps(key)}: {json.dumps(it)},\n" for key, it in head.items())
    return f'{{\n{fields}"panels": [\n' + ",\n".join(map(json.dumps, panels)) + "\n]\n}\n"
