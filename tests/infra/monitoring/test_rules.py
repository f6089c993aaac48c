"""The names that the rules and the dashboard use, and the edges of each rule, on made-up series."""

import json
import re

import pytest
import yaml

from infra.references import DOCS
from serving.metrics import Metric
from tests.infra.monitoring.promtool import ALERTS, FOLDER, RULES, evaluate, promtool
from tests.support.metrics import full_deployment, samples

QUERIES = [
    re.sub(r"\$__\w+", "5m", target["expr"]).replace("$job", "feedloom")
    for panel in json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    for target in panel.get("targets", [])
]


def test_every_query_names_metrics_labels_and_values_that_exist(deploy):
    series = [(it.name, it.labels) for it in samples(full_deployment(deploy))]
    records = [rule for rule in RULES if "record" in rule]
    objectives = [rule["labels"] for rule in records if "labels" in rule]
    series += [(rule["record"], labels) for rule in records for labels in objectives]
    # Only one of several regions has these, and only a feed generator that route.
    of_regions = [metric for metric in Metric if metric.name.startswith("REGION_")]
    series += [(metric.full_name, dict.fromkeys(metric.value.labels)) for metric in of_regions]
    series += [
        (name, {**labels, "route": "interactions"})
        for name, labels in series
        if labels.get("route") == "admin"
    ]
    series += [("up", {}), ("ALERTS", {"alertname": "", "alertstate": "firing"})]
    for query in [*QUERIES, *(rule["expr"] for rule in RULES)]:
        selectors = re.findall(r"\b(feedloom[\w:]+|up|ALERTS)\b(?:\{(.*?)\})?", query)
        offered = {"job"}
        assert selectors, query
        for name, matchers in selectors:
            found = [labels | {"job": "feedloom"} for each, labels in series if each == name]
            assert found, f"{name} in {query}"
            offered |= found[0].keys()
            for label, choices in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
                assert set(choices.split("|")) <= {it[label] for it in found}, query
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"(?:by|on) \((.*?)\)", query))))
        assert grouped <= offered, query


def test_the_manual_says_what_to_do_for_every_alert():
    assert set(re.findall(r"`(Feedloom\w+)`", (DOCS / "operate/runbook.md").read_text())) == ALERTS


@pytest.mark.cluster
def test_promtool_accepts_the_metrics_the_rules_and_the_dashboard(deploy, tmp_path):
    promtool("check", "metrics", input=full_deployment(deploy).http.get("/metrics").text)
    promtool("check", "config", FOLDER / "prometheus.yaml")
    rules = [{"record": f"panel{number}", "expr": it} for number, it in enumerate(QUERIES)]
    (path := tmp_path / "panels.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]})
    )
    promtool("check", "rules", path)


def verdict(name, projection="home", values="1x60"):
    return {f'verdict{{projection="{projection}", verdict="{name}"}}': values}


def requests(route, bound, quick, slow=0, failed=0, rejected=0):
    """So many of each in every minute."""
    return {
        f'request_seconds_bucket{{route="{route}", le="{bound}"}}': f"0+{quick}x240",
        f'requests_total{{route="{route}", outcome="ok"}}': f"0+{quick + slow}x240",
        f'requests_total{{route="{route}", outcome="failed"}}': f"0+{failed}x240",
        f'requests_total{{route="{route}", outcome="rejected"}}': f"0+{rejected}x240",
    }


def lag(projection, values):
    return {f'lag_seconds{{projection="{projection}"}}': values}


def limit(seconds):
    return {"safety_max_lag_seconds{}": f"{seconds}x60"}


def expiry(round_seconds):
    return {"expiry_round_seconds{}": round_seconds, "expiry_age_seconds{}": "600x60"}


def letters(projection):
    return {f'dead_letters{{projection="{projection}"}}': "1x60"}


def disk(values):
    return {'storage_free_bytes{node="main/1"}': values, "storage_min_free_bytes{}": "100x60"}


def replicas(main, standby):
    return {
        'replica_up{projection="home", replica="main"}': f"{main}x60",
        'replica_up{projection="home", replica="standby"}': f"{standby}x60",
    }


def fast(objective):
    return {"ObjectiveBurningFast": {"objective": objective}}


HOME, TRENDS, NODE = {"projection": "home"}, {"projection": "trends"}, {"node": "main/1"}
# The series, a minute apart; the minute to look at; and all that fires then, with its labels.
CASES = [
    ({"outbox_age_seconds{}": "0 3 63 0"}, 2, {}),
    ({"outbox_age_seconds{}": "0 3 63 123"}, 3, {"OutboxWaiting": {}}),
    ({'relay_up{relay="app"}': "1 0 1"}, 2, {}),
    ({'relay_up{relay="app"}': "1 0 0"}, 2, {"RelayDown": {"relay": "app"}}),
    ({'relay_age_seconds{relay="app"}': "0 5 65"}, 1, {}),
    ({'relay_age_seconds{relay="app"}': "0 5 65"}, 2, {"RelayBehind": {"relay": "app"}}),
    ({'relay_set_aside_rows{relay="app"}': "0 1"}, 1, {"RelayRowsSetAside": {"relay": "app"}}),
    ({"webhook_up{}": "1 0 0 0"}, 3, {"WebhookDown": {}}),
    ({"webhook_lag_seconds{}": "0+60x9"}, 5, {}),
    ({"webhook_lag_seconds{}": "0+60x9"}, 7, {"WebhookBehind": {}}),
    ({"webhook_dropped_total{}": "0 0 1x30"}, 3, {"WebhookDropping": {}}),
    ({"webhook_dropped_total{}": "0 0 1x30"}, 20, {}),
    ({"canonical_up{}": "1 0 0 0"}, 3, {"CanonicalStoreDown": {}}),
    (verdict("stopped"), 2, {"ProjectionStopped": HOME}),
    (verdict("stopped", values="0 0 1 0 0"), 2, {}),
    (verdict("stopped", values="1 1 1 0 1"), 4, {"ProjectionStopped": HOME}),
    (verdict("stalled"), 2, {"ProjectionStalled": HOME}),
    (verdict("paused"), 29, {}),
    (verdict("paused"), 31, {"ProjectionLeftPaused": HOME}),
    (verdict("rebuilding") | verdict("catching up", "search"), 40, {}),
    (verdict("catching up", "trends") | lag("trends", "301x60"), 16, {"ProjectionBehind": TRENDS}),
    (verdict("catching up", "trends") | lag("trends", "299x60"), 16, {}),
    (lag("graph", "0x30 16 16") | limit(30), 32, {"AuthorityLagging": {"projection": "graph"}}),
    (lag("graph", "0x30 16 16") | limit(40), 32, {}),
    (letters("posts"), 0, {"AuthorityDeadLetters": {"projection": "posts"}}),
    (letters("graph"), 20, {"AuthorityDeadLetters": {"projection": "graph"}}),
    (letters("home"), 11, {"DeadLetters": HOME}),
    (disk("99x60"), 0, {"DiskFull": NODE}),
    (disk("101x60"), 40, {}),
    (disk("10000-100x60"), 40, {"DiskFilling": NODE}),
    ({"log_damaged{}": "1x9"}, 2, {"LogDamaged": {}}),
    ({'storage_job_failed{kind="trim"}': "1x20"}, 16, {"StorageJobFailed": {"kind": "trim"}}),
    (expiry("0+60x60"), 20, {}),
    (expiry("0+60x60"), 27, {"ExpiryOverdue": {}}),
    ({"log_up{}": "0x9"}, 2, {"LogDown": {}}),
    ({"log_problems{}": "1x9"}, 6, {"LogAtRisk": {}}),
    ({"log_problems{}": "1 1 0x7"}, 6, {}),
    ({"control_up{}": "0x9"}, 2, {"ControlPlaneDown": {}}),
    ({"log_up{}": "1 stale"}, 5, {"Unwatched": {"job": ""}}),
    (replicas(1, 0), 7, {"ReplicaDown": HOME | {"replica": "standby"}}),
    (replicas(0, 0), 7, {}),
    ({"region_writable{}": "0x9"}, 2, {"RegionRefusesWrites": {}}),
    ({'region_peer_up{peer="us"}': "0x9"}, 4, {}),
    ({'region_peer_up{peer="us"}': "0x9"}, 6, {"RegionPeerDown": {"peer": "us"}}),
    ({'rebuild_up{projection="home"}': "0x60"}, 17, {"RebuildStuck": HOME}),
    ({'rebuild_up{projection="home"}': "0 0 0 1 " * 9}, 17, {"RebuildStuck": HOME}),
    ({'generation_partial{projection="home"}': "0 0 1"}, 1, {}),
    ({'generation_partial{projection="home"}': "0 0 1"}, 2, {"ProjectionPartial": HOME}),
    (requests("publish", 0.5, 80, slow=20), 10, fast("publish_acknowledgement")),
    (requests("upload", 0.25, 0, slow=50), 10, {}),
    (requests("publish", 0.5, 0, failed=5), 10, fast("publish_acknowledgement")),
    (requests("publish", 0.5, 99, slow=1, rejected=500), 10, {}),
    (requests("publish", 0.5, 0), 10, {}),
    (requests("search", 0.25, 80, failed=20), 10, fast("read_latency")),
    (
        requests("home", 0.25, 95, slow=5),
        190,
        {"ObjectiveBurningSlowly": {"objective": "read_latency"}},
    ),
    (lag("home", "3x60") | lag("search", "3x60"), 12, fast("home_freshness")),
    (lag("home", "1x60") | lag("search", "6x60"), 12, fast("search_freshness")),
    (lag("home", "3x20 0x20"), 30, {}),
]


def as_unit_test(series, minute, firing):
    inputs = [
        {
            "series": f"feedloom_{name}".replace("{", f'{{job="f", instance="{server}", '),
            "values": values,
        }
        for name, values in ({"log_up{}": "1x240"} | series).items()
        for server in "ab"
    ]
    expected = []
    for alert, labels in firing.items():
        labels = {"alertname": f"Feedloom{alert}", "job": "f"} | labels
        pairs = ", ".join(f'{key}="{it}"' for key, it in labels.items() if it)
        expected.append({"labels": f"{{{pairs}}}", "value": 1})
    query = 'count without (alertstate, severity) (ALERTS{alertstate="firing"})'
    check = {"expr": query, "eval_time": f"{minute}m", "exp_samples": expected}
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


@pytest.mark.cluster
def test_each_alert_fires_when_it_should_and_no_other_does(tmp_path):
    tested = {f"Feedloom{alert}" for *_, firing in CASES for alert in firing}
    assert tested == ALERTS - {"FeedloomServerDown", "FeedloomStreamsFull"}  # Of single servers.
    evaluate([as_unit_test(*case) for case in CASES], 60, tmp_path)
