"""What a page says of its own age, and waiting for a write with `min_position`."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas import times
from tests.support.api import CONTENT_READS, EVERYTHING, pause, problem
from tests.support.clock import appending_at
from tests.support.deployment import TIMELINES, follow, ids, post

HOME = "/v1/users/ada/home"
NO_LAG = {"lag_events": 0, "lag_seconds": 0.0}


@pytest.fixture
def short_wait(monkeypatch):
    monkeypatch.setattr("serving.http.reading.POSITION_WAIT_SECONDS", 0.02)


def at_position(api, path, position):
    return api.http.get(f"{path}{'&' if '?' in path else '?'}min_position={position}")


def test_idle_is_fresh_on_every_read_however_old_the_last_event(shared):
    with appending_at(times.now() - 3_600 * times.SECOND):
        shared.apply([post("1", "ada")])
    for path, names in CONTENT_READS.items():
        shared.catch_up("posts", "graph", *names)  # A heartbeat, were the machine to stall.
        freshness = shared.http.get(path).json()["freshness"]
        used = freshness.pop("projections")
        assert freshness == {"stale": False, "lag_seconds": 0.0, "degraded": [], "partial": []}
        assert all(it == NO_LAG for it in used.values())
        extras = {"counters", "trends"} | ({"engagements"} if "for-you" in path else set())
        assert {"posts", "graph"} <= used.keys() <= {"posts", "graph", *extras, *names}


def test_lag_is_the_age_of_the_oldest_unapplied_event_and_marks_only_reads_that_use_it(deploy):
    deployment = deploy()
    with appending_at(times.now() - 100 * times.SECOND):
        deployment.send([post("1", "ada")])
    deployment.send([post("2", "ada")])
    deployment.catch_up("posts", "graph", "author")
    assert not deployment.get("/v1/users/ada/posts")["freshness"]["stale"]
    freshness = deployment.get(HOME)["freshness"]
    assert freshness["stale"] and freshness["projections"]["posts"] == NO_LAG
    assert freshness["projections"]["home"]["lag_events"] == 2
    assert 100 <= freshness["lag_seconds"] == freshness["projections"]["home"]["lag_seconds"] < 400


def test_slight_lag_is_fresh_unless_the_projection_is_paused(deploy):
    deployment = deploy({"reads.stale_after_seconds": 600})
    pause(deployment, "home")
    assert not deployment.get(HOME)["freshness"]["stale"]
    deployment.send([post("1", "ada")])
    assert not deployment.get("/v1/users/ada/posts")["freshness"]["stale"]
    assert deployment.get(HOME)["freshness"]["stale"]


def test_home_without_its_worker_is_whole_but_stale_and_degraded(deploy):
    deployment = deploy()
    deployment.apply([follow("ada", "bo"), post("1", "bo")])
    deployment.stop("home")
    page = deployment.get(HOME)
    assert (ids(page["items"]), page["next_cursor"]) == (["1"], None)
    assert (page["freshness"]["stale"], page["freshness"]["degraded"]) == (True, ["home"])


@pytest.mark.parametrize(
    ("absent", "path", "parameters"),
    [
        ("author", "/v1/users/ada/posts", {}),
        ("search", "/v1/search", {"q": "post"}),
        ("search", "/v1/search", {"q": "post", "sort": "top"}),
    ],
)
def test_traversal_keeps_its_place_while_its_index_is_away(shared, absent, path, parameters):
    shared.apply([post(n, "ada", n) for n in range(1, 6)])
    whole = ids(shared.traverse(path, **parameters))
    first = shared.get(path, limit=2, **parameters)
    shared.stop(absent)
    gap = shared.get(path, cursor=first["next_cursor"], **parameters)
    shared.start(absent)
    assert (gap["items"], gap["freshness"]["degraded"]) == ([], [absent])
    rest = shared.get(path, cursor=gap["next_cursor"], **parameters)
    assert ids(first["items"] + rest["items"]) == whole


def test_read_waits_for_the_write(shared, monkeypatch):
    monkeypatch.setattr("serving.http.reading.POSITION_WAIT_SECONDS", 60)
    position = shared.send([follow("cy", "dee"), post("awaited", "dee")])
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(shared.home, "cy", min_position=position)
        time.sleep(0.1)
        was_waiting = not reading.done()
        shared.catch_up(*TIMELINES)
    assert was_waiting and ids(reading.result()) == ["awaited"]


@pytest.mark.parametrize(("patience", "status"), [(600, 503), (0, 200)])
def test_read_waits_for_counts_only_while_they_are_nearly_there(
    deploy, short_wait, monkeypatch, patience, status
):
    monkeypatch.setattr("serving.service._COUNTS_WAIT_SECONDS", patience)
    deployment = deploy(projections=("posts", "graph", "counters"))
    deployment.catch_up()
    position = deployment.send([post("1", "ada")])
    deployment.catch_up("posts", "graph")
    assert at_position(deployment, "/v1/posts/1", position).status_code == status


def test_read_is_503_until_each_projection_that_it_uses_has_the_write(
    deploy, short_wait, monkeypatch
):
    monkeypatch.setattr("serving.service._COUNTS_WAIT_SECONDS", 0)
    deployment = deploy({"reads.home_lag_seconds": 600}, projections=EVERYTHING)
    position = deployment.send([post("1", "ada")])
    applied = set()
    for name in EVERYTHING:
        deployment.catch_up(name)
        applied.add(name)
        for path, names in CONTENT_READS.items():
            response = at_position(deployment, path, position)
            if applied >= {"posts", "graph", *names}:
                assert response.status_code == 200, path
            else:
                assert "min_position" in problem(response, 503)["detail"]


def test_partition_and_offset_name_one_record(deploy, short_wait):
    deployment = deploy({"log.partitions": 1})
    deployment.apply([post("1", "ada")])
    deployment.send([post("2", "ada")])
    assert ids(deployment.home("ada", min_position="0:0")) == ["1"]
    problem(at_position(deployment, HOME, "0:1"), 503)
    deployment.catch_up()
    assert ids(deployment.home("ada", min_position="0:1")) == ["1", "2"]


def test_position_that_is_damaged_or_of_another_log_is_400(shared, deploy):
    own = shared.apply([post("1", "ada")])
    for bad in ("soon", "0:-1", "0:", "1:2:3", "p1.", "p2" + own[2:], own[:-3], "0:" + "9" * 30):
        assert "min_position" in problem(at_position(shared, HOME, bad), 400)["detail"]
    foreign = deploy(projections=()).send([post("1", "ada")])
    assert "another log" in problem(at_position(shared, HOME, foreign), 400)["detail"]
