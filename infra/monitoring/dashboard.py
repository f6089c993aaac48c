"""The Grafana dashboard, from which `python -m infra.references` writes dashboard.json."""

import json
from itertools import count
from typing import get_args

from feedloom.monitoring.verdicts import Verdict
from infra.monitoring.panels import SOURCE, Panel, chart, tile, timeline
from serving.metrics import Metric

_JOB = 'job="$job"'
_WIDTH, _HEIGHT, _TILE_HEIGHT = 24, 8, 3
_MOST_LINES = 8
# The worst first, as it wins where servers disagree.
_COLOURS = {
    "stopped": "dark-red",
    "stalled": "orange",
    "paused": "purple",
    "catching up": "yellow",
    "starting": "super-light-blue",
    "rebuilding": "blue",
    "ok": "green",
}
_NO_WEBHOOK, _NO_RELAY, _NO_REGION = "No webhook seen", "No relay seen", "No other region seen"
_NUMBERED = {"shard": "shard ", "partition": "partition "}
_NO_ROUND = "No round of expiry seen"


def _series(metric: Metric, where: str = "", suffix: str = "") -> str:
    return f"{metric.full_name}{suffix}{{{', '.join(filter(None, [_JOB, where]))}}}"


def _legend(by: str) -> str:
    labels = by.split(", ")
    return " ".join(f"{_NUMBERED.get(label, '')}{{{{{label}}}}}" for label in labels)


def _level(metric: Metric, by: str = "", fold: str = "max") -> str:
    return f"{fold} by ({by}) ({_series(metric)})"


def _rate(metric: Metric, by: str = "", where: str = "", suffix: str = "") -> str:
    rate = f"rate({_series(metric, where, suffix)}[$__rate_interval])"
    # Every server reports the same of what it collects, and counts the rest for itself.
    once = f"max without (instance) ({rate})" if metric.value.is_collected else rate
    return f"sum by ({by}) ({once})"


def _highest(query: str, by: str, over_range: str, metric: Metric, where: str = "") -> str:
    """Only the lines that rose highest in the time shown. Those that stayed at zero are noise."""
    peaks = f"max by ({by}) ({over_range}({_series(metric, where)}[$__range] @ end()))"
    return f"{query} and topk({_MOST_LINES}, {peaks} > 0)"


def _levels(
    title: str, unit: str, metric: Metric, by: str = "", if_empty: str = "Unknown"
) -> Panel:
    lines = {_legend(by) if by else title.lower(): _level(metric, by)}
    return chart(title, unit, metric.value.help, lines, if_empty)


def _peaks(title: str, unit: str, metric: Metric, by: str) -> Panel:
    highest = _highest(_level(metric, by), by, "max_over_time", metric)
    return chart(title, unit, metric.value.help, {"highest": _level(metric), _legend(by): highest})


def _rates(
    title: str, metric: Metric, by: str = "", where: str = "", if_empty: str = "Unknown"
) -> Panel:
    lines = {"all": _rate(metric, where=where)}
    if by:
        lines[_legend(by)] = _highest(_rate(metric, by, where), by, "increase", metric, where)
    return chart(title, "count:/s", metric.value.help, lines, if_empty)


def _latency(title: str, share: float) -> Panel:
    metric = Metric.REQUEST_SECONDS
    query = f"histogram_quantile({share}, {_rate(metric, 'route, le', suffix='_bucket')}) > 0"
    return chart(title, "s", metric.value.help, {"{{route}}": query}, "No request seen")


def _misses(title: str, objective: str, about: str, if_empty: str = "Unknown") -> Panel:
    query = f'max(feedloom:objective_misses:ratio5m{{{_JOB}, objective="{objective}"}})'
    lines = {"allowed": f"{query} * 0 + 0.01", "missed": query}
    about = f"{about}, over five minutes. It needs the rules of objectives.yaml."
    return chart(title, "percentunit", about, lines, if_empty)


def _is_up(title: str, metric: Metric) -> Panel:
    states = {0: ("Down", "red"), 1: ("Up", "green")}
    return tile(title, metric.value.help, _level(metric, fold="min"), states)


def _tiles() -> list[Panel]:
    up, none = f"up{{{_JOB}}}", {0: ("None", "green")}
    firing = f'count(ALERTS{{{_JOB}, alertstate="firing"}}) or 0 * max({up})'
    return [
        tile("Servers answering", "At the last scrape.", f"sum({up})", {0: ("None", "red")}),
        tile("Servers silent", "At the last scrape.", f"sum(1 - {up})", none, "red"),
        tile("Alerts firing", "It needs the rules of alerts.yaml.", firing, none, "red"),
        _is_up("Log", Metric.LOG_UP),
        _is_up("Control plane", Metric.CONTROL_UP),
        _is_up("Canonical store", Metric.CANONICAL_UP),
    ]


def _verdicts() -> Panel:
    verdicts = sorted(get_args(Verdict), key=list(_COLOURS).index)
    states = {number: (verdict, _COLOURS[verdict]) for number, verdict in enumerate(verdicts)}
    series = (_series(Metric.VERDICT, f'verdict="{verdict}"') for verdict in verdicts)
    numbered = (f"max by (projection) ({each} == 1) * {n}" for n, each in enumerate(series))
    lines = {"{{projection}}": " or ".join(numbered)}
    return timeline("Verdicts", "As in `feedloom status`. A gap is unknown.", lines, states)


def _alerts() -> Panel:
    firing = f'count by (alertname) (ALERTS{{{_JOB}, alertstate="firing"}}) ^ 0'
    lines = {"{{alert}}": f'label_replace({firing}, "alert", "$1", "alertname", "Feedloom(.*)")'}
    about = "The runbook says what to do about each."
    return timeline("Alerts", about, lines, {1: ("firing", "red")}, "No alert seen")


def _appends() -> Panel:
    growth = f"deriv({_series(Metric.LOG_HEAD_OFFSET)}[$__rate_interval])"
    lines = {
        "from any producer": f"sum(max by (partition) ({growth}))",
        "raw, over HTTP": _rate(Metric.PUBLISHED_EVENTS),
    }
    about = "The log's growth. On Kafka that includes transaction markers."
    return chart("Events appended", "count:/s", about, lines)


def _disks() -> Panel:
    lines = {
        "{{node}}": _level(Metric.STORAGE_FREE_BYTES, "node", "min"),
        "writes stop below": _level(Metric.STORAGE_MIN_FREE_BYTES),
    }
    return chart("Free disk", "bytes", Metric.STORAGE_FREE_BYTES.value.help, lines)


def _storage_jobs() -> Panel:
    lines = {
        "scrub": _level(Metric.LOG_DAMAGED),
        "{{kind}}": _level(Metric.STORAGE_JOB_FAILED, "kind"),
    }
    # Not green, which would vouch for backups that nobody has turned on.
    states = {0: ("off, or no failure", "#808080"), 1: ("failed", "red")}
    return timeline("Storage jobs", "Of each one's last try.", lines, states)


def _open_streams() -> Panel:
    lines = {"open": _level(Metric.OPEN_STREAMS, fold="sum")}
    return chart("Open streams", "short", "Of all the servers together.", lines)


def _room_for_streams() -> Panel:
    lines = {"{{instance}}": f"{_series(Metric.OPEN_STREAMS)} / {_series(Metric.MAX_STREAMS)}"}
    about = "Each server's share of `streams.max_per_server`."
    return chart("Streams against their limit", "percentunit", about, lines)


def _expiry_round() -> Panel:
    lines = {
        "so far": _level(Metric.EXPIRY_ROUND_SECONDS),
        "overdue at": _level(Metric.EXPIRY_AGE_SECONDS),
    }
    return chart("Round under way", "s", Metric.EXPIRY_ROUND_SECONDS.value.help, lines, _NO_ROUND)


def _scatter_width() -> Panel:
    query = f"{_rate(Metric.SEARCH_SCATTER_SHARDS)} / ({_rate(Metric.SEARCH_SCATTERS)} > 0)"
    about = "Shards asked in each round of a search."
    return chart("Scatter width", "short", about, {"shards": query}, "No search seen")


def _sections() -> dict[str, list[list[Panel]]]:
    """By heading, the rows of panels."""
    return {
        "Health": [_tiles(), [_verdicts(), _alerts()]],
        "Objectives": [
            [
                _misses(
                    "Slow or failed writes",
                    "publish_acknowledgement",
                    "Over 0.5 s or 5xx",
                    "No write seen",
                ),
                _misses(
                    "Slow or failed reads", "read_latency", "Over 0.25 s or 5xx", "No read seen"
                ),
                _misses("Time that home was stale", "home_freshness", "By over 2 s"),
                _misses("Time that search was stale", "search_freshness", "By over 5 s"),
            ]
        ],
        "Lag": [
            [
                _levels("Lag in seconds", "s", Metric.LAG_SECONDS, "projection"),
                _levels("Lag in events", "short", Metric.LAG_EVENTS, "projection"),
                _peaks("Dead letters", "short", Metric.DEAD_LETTERS, "projection"),
            ],
            [
                _peaks("Slowest shards", "s", Metric.SHARD_LAG_SECONDS, "projection, shard"),
                _peaks(
                    "Slowest partitions", "s", Metric.PARTITION_LAG_SECONDS, "projection, partition"
                ),
                _peaks(
                    "Replica divergence", "short", Metric.REPLICA_DIVERGENCE_EVENTS, "projection"
                ),
                _levels(
                    "Rebuilds",
                    "percentunit",
                    Metric.REBUILD_PROGRESS_RATIO,
                    "projection",
                    "No rebuild seen",
                ),
            ],
        ],
        "Requests": [
            [
                _rates("Requests", Metric.REQUESTS, "route"),
                _latency("Median latency", 0.5),
                _latency("99th percentile of latency", 0.99),
            ],
            [
                _rates("Failures (5xx)", Metric.REQUESTS, "route", 'outcome="failed"'),
                _rates("Shed", Metric.SHED_REQUESTS, "lane, cause"),
                _rates("Over quota", Metric.OVER_QUOTA_REQUESTS, "quota"),
            ],
            [
                _rates("Stale results", Metric.STALE_RESULTS, "route"),
                _rates("Degraded results", Metric.PARTIAL_RESULTS, "route"),
                _peaks("Hottest key", "percentunit", Metric.HOT_KEY_SHARE, "route"),
            ],
        ],
        "Writes": [
            [
                _appends(),
                _rates("Commands", Metric.COMMANDS, "outcome"),
                _levels("Outbox age", "s", Metric.OUTBOX_AGE_SECONDS),
            ],
            [
                _levels("Safety channel", "short", Metric.SAFETY_ENTRIES),
                _levels("Relay backlog", "short", Metric.RELAY_WAITING_ROWS, "relay", _NO_RELAY),
                _levels(
                    "Relay rows set aside", "short", Metric.RELAY_SET_ASIDE_ROWS, "relay", _NO_RELAY
                ),
            ],
        ],
        "Timelines": [
            [
                _rates(
                    "Posts pushed or left to pull",
                    Metric.FANOUT_JOBS,
                    "outcome",
                    'outcome=~"admitted|declined"',
                ),
                _rates(
                    "Fan-out in trouble",
                    Metric.FANOUT_JOBS,
                    "outcome",
                    'outcome=~"converted|retried|abandoned"',
                ),
                _rates("References written", Metric.FANOUT_REFS),
                _rates("For You pages", Metric.RANKINGS, "outcome"),
            ],
            [
                _rates("Candidates", Metric.TIMELINE_CANDIDATES, "source"),
                _rates("Candidates dropped", Metric.TIMELINE_FILTERED, "route"),
                _rates("Duplicates", Metric.TIMELINE_DUPLICATES),
                _rates("Fallbacks", Metric.TIMELINE_FALLBACKS, "cause"),
            ],
        ],
        "Search": [
            [
                _levels("Tombstone lag", "s", Metric.SEARCH_TOMBSTONE_LAG_SECONDS),
                _levels("Segments", "short", Metric.SEARCH_SEGMENTS, "shard"),
                _levels(
                    "Oldest segment",
                    "s",
                    Metric.SEARCH_OLDEST_SEGMENT_AGE_SECONDS,
                    "shard",
                    "No sealed segment seen",
                ),
                _scatter_width(),
            ]
        ],
        "Streams": [
            [
                _open_streams(),
                _room_for_streams(),
                _rates("Events streamed", Metric.STREAM_EVENTS, "route, event"),
                _rates("Reads for streams", Metric.STREAM_READS, "route, kind"),
            ]
        ],
        "Webhook": [
            [
                _levels("Webhook lag", "s", Metric.WEBHOOK_LAG_SECONDS, if_empty=_NO_WEBHOOK),
                _levels(
                    "Notifications waiting", "short", Metric.WEBHOOK_WAITING, if_empty=_NO_WEBHOOK
                ),
                _rates(
                    "Webhook requests", Metric.WEBHOOK_REQUESTS, "outcome", if_empty=_NO_WEBHOOK
                ),
                _rates("Notifications dropped", Metric.WEBHOOK_DROPPED, if_empty=_NO_WEBHOOK),
            ]
        ],
        "Storage and expiry": [
            [_disks(), _storage_jobs()],
            [
                _levels("History kept", "s", Metric.EXPIRY_KEPT_SECONDS, if_empty=_NO_ROUND),
                _expiry_round(),
                _levels(
                    "Projections left in the round",
                    "short",
                    Metric.EXPIRY_WAITING_PROJECTIONS,
                    if_empty=_NO_ROUND,
                ),
            ],
        ],
        "Regions": [
            [
                _levels("Replication lag", "s", Metric.REGION_LAG_SECONDS, "peer", _NO_REGION),
                _levels(
                    "Lag of suppressions", "s", Metric.REGION_SAFETY_LAG_SECONDS, "peer", _NO_REGION
                ),
            ]
        ],
    }


def _laid_out() -> list[Panel]:
    panels: list[Panel] = []
    numbers, top = count(1), 0
    for title, rows in _sections().items():
        heading: Panel = {"type": "row", "title": title}
        for row in [[heading], *rows]:
            width = _WIDTH // len(row)
            height = {"row": 1, "stat": _TILE_HEIGHT}.get(row[0]["type"], _HEIGHT)
            for column, panel in enumerate(row):
                place = {"x": column * width, "y": top, "w": width, "h": height}
                panels.append({"id": next(numbers), "gridPos": place, **panel})
            top += height
    return panels


def dashboard() -> str:
    jobs = {"datasource": SOURCE, "query": "label_values(feedloom_log_up, job)", "refresh": 2}
    head = {
        "uid": "feedloom",
        "title": "Feedloom",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "graphTooltip": 1,  # One crosshair for all the panels.
        "templating": {
            "list": [
                {"name": "source", "type": "datasource", "query": "prometheus"},
                {"name": "job", "type": "query", **jobs},
            ]
        },
    }
    # One panel a line keeps the file short, and its changes readable.
    fields = "".join(f"{json.dumps(key)}: {json.dumps(value)},\n" for key, value in head.items())
    return f'{{\n{fields}"panels": [\n' + ",\n".join(map(json.dumps, _laid_out())) + "\n]\n}\n"
