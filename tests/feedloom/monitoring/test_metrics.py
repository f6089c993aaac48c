"""`/metrics`, after real requests."""

import pytest

from feedloom.monitoring import pending_deletes
from schemas import times
from serving.catalog import READS
from serving.metrics import Metric
from tests.support.api import EVERYTHING, SEARCH, delete, post_body
from tests.support.clock import appending_at
from tests.support.deployment import follow, post, repost
from tests.support.metrics import full_deployment, scrape


def test_every_listed_metric_has_a_source(deploy):
    deployment = full_deployment(deploy)
    found = scrape(deployment)
    names = {f"feedloom_{key[0]}".removesuffix("_count") for key in found}
    assert {it.full_name for it in Metric if not it.name.startswith("REGION_")} <= names
    assert found["log_head_offset", "0"] == found["applied_offset", "0", "home"] == 70
    assert found["verdict", "home", "rebuilding"] == 1 and found["verdict", "home", "ok"] == 0
    assert (found["rebuild_shadow_differences", "home"], found["rebuild_up", "home"]) == (3, 0)
    assert found["replica_divergence_events", "posts"] == 10
    assert (found["dead_letters", "graph"], found["dead_letters", "posts"]) == (1, 0)
    assert found["storage_free_bytes", "standby/0"] == 123
    assert found["storage_free_bytes", "main/0"] > 0 < found["storage_free_bytes", "server"]
    assert (found["search_posts", "0"], found["search_segments", "0"]) == (70, 1)
    assert 0 <= found["search_oldest_segment_age_seconds", "0"] < 3_600
    hours = [round(found[f"expiry_{name}_seconds",] / 3_600) for name in ("round", "age", "kept")]
    assert hours == [1, 24, 49] and found["expiry_waiting_projections",] == len(EVERYTHING) - 1


def test_requests_are_counted_by_what_came_of_them(deploy):
    deployment = deploy({"home.mode": "push"})
    deployment.apply([follow("bo", "ada"), follow("bo", "cy")])
    deployment.apply([post("1", "ada", 1), repost("cy", "1", 2), post("2", "ada", 3)])
    deployment.send([delete("2", "ada", 4)])
    post_body(deployment, b"{}")
    assert len(deployment.home("bo")) == 1
    assert deployment.post("2") is None
    deployment.stop("home")
    deployment.home("bo")
    found = scrape(deployment)
    deployment.stop("posts")
    assert deployment.http.get("/v1/users/bo/home").status_code == 503

    expected = {
        ("requests_total", "ok", "publish"): 3,
        ("requests_total", "rejected", "publish"): 1,
        ("requests_total", "rejected", "post"): 1,
        ("requests_total", "failed", "home"): 0,
        ("request_seconds_count", "home"): 2,
        ("request_seconds_bucket", "+Inf", "publish"): 3,
        ("published_events_total",): 6,
        ("timeline_sources_total", "home"): 6,
        ("timeline_candidates_total", "home", "inbox"): 3,
        ("timeline_filtered_total", "home"): 4,
        ("timeline_duplicates_total",): 2,
        ("timeline_fallbacks_total", "home_unavailable"): 1,
        ("partial_results_total", "home"): 1,
        ("fanout_jobs_total", "1", "admitted", "main", "0"): 3,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["request_seconds_sum", "home"] > 0
    assert scrape(deployment)["requests_total", "failed", "home"] == 1


def test_each_server_counts_only_its_own_requests_from_zero(deploy):
    busy, idle = deploy(projections=("posts", "graph")), deploy(projections=())
    busy.post("1")
    assert scrape(busy)["requests_total", "rejected", "post"] == 1
    found = scrape(idle)
    assert {found["requests_total", "rejected", read.route] for read in READS} == {0}
    assert (
        found["shed_requests_total", "age", "writes"] == found["stale_results_total", "list"] == 0
    )
    assert not [key for key in found if key[0].endswith("_created")]


def test_search_shows_its_ingest_lag_tombstone_lag_and_scatter(deploy):
    deployment = deploy(projections=SEARCH, shards=2)
    with appending_at(times.now() - 9 * times.SECOND):
        deployment.send([post("1", "ada")])
    found = scrape(deployment)
    assert found["lag_seconds", "search"] >= 9 and found["search_tombstone_lag_seconds",] == 0
    deployment.catch_up()
    deployment.send([delete("1", "ada", 1)])
    assert scrape(deployment)["search_tombstone_lag_seconds",] > 0
    deployment.catch_up()
    deployment.get("/v1/search", q="post")
    found = scrape(deployment)
    assert (found["search_tombstone_lag_seconds",], found["lag_seconds", "search"]) == (0, 0)
    assert found["search_scatters_total",] == 1
    assert found["search_scatter_shards_total", "answered"] == 2


def test_a_hot_key_is_measured_but_never_becomes_a_label(deploy):
    deployment = deploy(projections=("posts", "graph"))
    deployment.apply([post(str(it), "loud" if it % 4 else f"quiet{it}") for it in range(40)])
    before = scrape(deployment)
    for number in range(20):
        deployment.post("viral" if number % 2 else f"other{number}")
    found = scrape(deployment)
    assert found.keys() == before.keys()
    assert (found["hot_key_share", "post"], found["hot_key_share", "publish"]) == (0.5, 0.75)
    routes = deployment.get("/v1/status/hot-keys")["routes"]
    assert (routes["post"][0]["key"], routes["publish"][0]["key"]) == ("viral", "loud")
    assert routes["home"] == []


def test_deletes_past_the_bound_are_merged_and_none_is_forgotten(monkeypatch):
    monkeypatch.setattr(pending_deletes, "_MAX_DELETES", 4)
    deletes = pending_deletes.PendingDeletes()
    for offset in range(1, 21):
        deletes.add({offset % 2: offset})
    assert deletes.lag_seconds({0: 20, 1: 18}) > 0
    assert deletes.lag_seconds({0: 20, 1: 19}) == 0


@pytest.mark.parametrize("path", ["/metrics", "/v1/status/history", "/v1/status/hot-keys"])
def test_they_need_the_key_like_any_other_route(deploy, path):
    http = deploy({"auth.api_key": "sesame"}, projections=()).http
    assert http.get(path).status_code == 401
    assert http.get(path, headers={"Authorization": "Bearer sesame"}).status_code == 200
