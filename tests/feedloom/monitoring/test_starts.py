"""A worker that is being started is not reported as stopped, and one that crashes is."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from feedloom.cli.operate import status as command
from feedloom.configuration import load_settings
from feedloom.data_directory import DataDirectory, open_backend
from feedloom.monitoring.reports.starts import STARTS, Start
from feedloom.monitoring.status import status
from feedloom.processes.supervisor import Supervisor
from feedloom.rebuild import stages
from feedloom.webhook.checkpoint import CHECKPOINT, Checkpoint, turn_on
from flows.control.cluster_state import ClusterState
from flows.control.plans import Rebuild
from schemas import times
from tests.cluster.rig import cluster_settings
from tests.support.api import EVERYTHING
from tests.support.deployment import ndjson, post
from tests.support.processes import wait_until


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine a note may lapse before it is renewed."""
    monkeypatch.setattr(STARTS, "lifetime", 600 * times.SECOND)


def verdict(deployment):
    return deployment.get("/v1/status")["projections"]["author"]["verdict"]


def test_a_supervisor_tells_of_a_start_but_not_of_a_crash(deploy, cli, patient):
    deployment = deploy(projections=())
    cli.data, seen = deployment.settings.data, []

    def comes_to(wanted):
        supervisor.poll()
        if (now := verdict(deployment)) not in seen[-1:]:
            seen.append(now)
        return now == wanted

    with closing(Supervisor(deployment.settings, deployment.backend, ["author"])) as supervisor:
        assert verdict(deployment) == "stopped"
        supervisor.claim()
        status = deployment.get("/v1/status")
        assert status["projections"]["author"]["verdict"] == "starting"
        assert "author is starting" not in status["problems"] and not status["caught_up"]
        supervisor.start()
        wait_until(lambda: comes_to("ok"))
        assert "stopped" not in seen
    assert verdict(deployment) == "stopped"

    # Its shard cannot be opened now.
    [shard] = (DataDirectory(cli.data).state / "author").glob("generation-1/*-of-*")
    shard.rename(shard.with_name("aside"))
    shard.touch()
    with closing(Supervisor(deployment.settings, deployment.backend, ["author"])) as supervisor:
        supervisor.claim()
        supervisor.start()
        wait_until(lambda: comes_to("stopped"))
        assert supervisor.crashed == {"author"}


@pytest.mark.parametrize(
    "noted, began, replica, expected",
    [
        (-60, 0, "main", "starting"),
        (4, 4, "main", "stopped"),
        (-60, 61, "main", "stopped"),
        (-60, 0, "standby", "stopped"),
    ],
)
def test_a_start_counts_while_it_is_renewed_for_a_minute_and_its_own_replica(
    deploy, noted, began, replica, expected
):
    deployment, now = deploy(projections=("author",)), times.now()
    deployment.stop("author")
    start = Start("author", 1, replica, now - began * times.SECOND)
    STARTS.write(deployment.backend.control, "one", (start,), now - noted * times.SECOND)
    assert verdict(deployment) == expected


def test_a_rebuild_may_take_long_to_open_while_its_supervisor_tells_of_it(deploy, patient):
    deployment, began = deploy(projections=("author",)), times.now() - 600 * times.SECOND
    control, plan = deployment.backend.control, ClusterState(deployment.backend).plan("author")
    stages.begin_rebuild(control, "author", Rebuild(stages.next_generation("author", plan), began))

    def problems():
        return [each for each in deployment.get("/v1/status")["problems"] if "author" in each]

    assert problems() == ["the rebuild of author is stopped"]
    STARTS.write(control, "one", (Start("author", 2, "main", began),), times.now())
    wait_until(lambda: not problems())


def test_check_waits_for_a_start_to_end(deploy, cli, patient, monkeypatch):
    deployment, is_waiting = deploy(projections=EVERYTHING), threading.Event()
    cli.data = deployment.settings.data
    deployment.stop("author")
    start = Start("author", 1, "main", times.now())
    STARTS.write(deployment.backend.control, "one", (start,), times.now())
    assert "starting" in cli.run("status").stdout

    def finish_starting():
        assert is_waiting.wait(120)
        deployment.start("author")

    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: is_waiting.set())
    monkeypatch.setattr(command, "time", clock)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(finish_starting)
        assert cli.json("status", "--check")["projections"]["author"]["verdict"] == "ok"


def test_the_webhook_has_time_to_start_after_a_clean_stop_but_not_after_a_kill(deploy):
    deployment = deploy(projections=())
    backend = deployment.backend
    for sender, is_up in (("", True), ("killed", False)):
        old = {"since": 0, "offsets": {}, "reported_at": 0, "sender": sender}
        CHECKPOINT.write(backend.control, Checkpoint(log_id=backend.log.log_id, **old))
        turn_on(backend)
        assert deployment.get("/v1/status")["webhook"]["up"] == is_up


@pytest.mark.long
@pytest.mark.parametrize("is_clustered", [False, True])
def test_nothing_stops_in_a_start_an_expiry_a_rebuild_or_a_change_of_settings(
    request, cli, keep, is_clustered
):
    if is_clustered:
        kafka, redis, postgres = map(request.getfixturevalue, ("kafka", "redis_server", "postgres"))
        cli.settings = cluster_settings(kafka, redis) | {"postgres.url": postgres.url}
        cli.settings["storage.location"] = str(cli.directory / "objects")
        cli.settings["postgres.schema_name"] = "starts"
    cli.run("ingest", "-", input=ndjson(post(str(n), "ada", n) for n in range(500)).decode())
    cli.settings["storage.expire_after_seconds"] = 3_600
    backend = keep(open_backend(load_settings({"data": cli.data, **cli.settings})))
    problems, verdicts = set(), set()

    def look():
        current = status(backend)
        problems.update(current.problems)
        verdicts.update((name, each.verdict) for name, each in current.projections.items())
        return current

    cli.start("up", "--port", 0)
    wait_until(lambda: "posts is stopped" not in status(backend).problems)
    wait_until(lambda: (expiry := look().expiry) and expiry.expired_before, "the round's end")
    rebuilding = cli.start("rebuild", "search")
    wait_until(lambda: look() and rebuilding.process.poll() is not None)
    verdicts.clear()
    cli.run("settings", "set", "author.batch_events", 100)
    wait_until(lambda: look().caught_up and ("author", "starting") in verdicts)
    assert [problem for problem in problems if "catching up" not in problem] == []
