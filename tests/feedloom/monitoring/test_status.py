"""`/v1/status`, its history and the `status` command."""

import json
from dataclasses import replace

import pytest
from msgspec import structs
from typer.testing import CliRunner

from connectors.dead_letters import DeadLetter
from connectors.log import LogUnavailable, Record
from feedloom.cli import app
from feedloom.monitoring import monitor as monitoring
from feedloom.monitoring.monitor import Monitor
from feedloom.monitoring.status import status_of
from flows.control.plans import Generation, Rebuild, plan_of
from schemas import times
from serving.freshness.cluster_watch import ClusterWatch
from tests.support.api import EVERYTHING, pause
from tests.support.clock import appending_at
from tests.support.deployment import post
from tests.support.outages import Faulty
from tests.support.processes import wait_until
from tests.support.reports import report


def command(deployment, *arguments, **variables):
    arguments = ["status", "--data", str(deployment.settings.data), *arguments]
    return CliRunner().invoke(app, arguments, env=variables)


def test_check_passes_only_while_nothing_needs_an_operator(deploy):
    deployment = deploy(projections=EVERYTHING)
    deployment.apply([post("1", "ada")])
    assert command(deployment, "--check").exit_code == 0

    with appending_at(times.now() - 20 * times.SECOND):
        deployment.send([post("2", "ada")])
    deployment.catch_up(*(name for name in EVERYTHING if name not in ("home", "search")))
    deployment.stop("trends")
    pause(deployment, "author")
    letters = [DeadLetter(name, 0, 0, "bad", b"", 0) for name in ("graph", "search")]
    deployment.backend.dead_letters.add(letters)
    checked = command(deployment, "--check", "--json", FEEDLOOM_MONITORING__STALL_SECONDS="0.3")
    assert checked.exit_code == 1
    assert checked.stderr.splitlines() == json.loads(checked.stdout)["problems"]
    assert checked.stderr.splitlines() == [
        "graph has dead letters, so it may show what should be hidden",
        "author is paused",
        "home is stalled",
        "search is stalled",
        "trends is stopped",
    ]
    plain = command(deployment, FEEDLOOM_MONITORING__STALL_SECONDS="0.01")
    assert plain.exit_code == 0 and "stalled" in plain.stdout
    assert "give one of them" in str(command(deployment, "--check", "--watch").exception)


def test_a_disk_below_its_minimum_is_a_problem(deploy):
    status = deploy({"storage.min_free_bytes": 10**18}, projections=()).get("/v1/status")
    assert "storage.min_free_bytes" in status["problems"][0]
    assert status["problems"][0] in status["warnings"]


def test_the_history_is_bounded_and_tells_where_the_lag_was(deploy, caplog):
    deployment = deploy({"monitoring.history_samples": 3, "log.partitions": 1}, shards=2)
    for number in range(5):
        deployment.send([post(str(number), "ada")])
        deployment.server.monitor.sample()
    deployment.catch_up()
    deployment.stop("home")
    deployment.server.monitor.sample()
    samples = deployment.get("/v1/status/history")["samples"]
    homes = [it["projections"]["home"] for it in samples]
    assert [it["lag_events"] for it in homes] == [4, 5, 0]
    assert [(len(it["shard_lags"]), len(it["partition_lags"])) for it in homes[1:]] == [
        (2, 1),
        (0, 0),
    ]
    assert deployment.get("/v1/status/history", limit=1)["samples"] == samples[-1:]
    assert [it for it in caplog.messages if "stopped" in it] == ["home is stopped"]


def test_a_rebuild_and_the_previous_generation_are_shown(deploy):
    deployment = deploy({"log.partitions": 1}, projections=("posts",))
    deployment.apply([post(str(it), "ada") for it in range(4)])
    control, order, second = deployment.backend.control, plan_of("posts"), Generation(2, 1, 1, 1)
    order.change(control, lambda it: structs.replace(it, rebuild=Rebuild(second, times.now())))
    status = deployment.get("/v1/status")
    assert status["projections"]["posts"]["rebuild"]["verdict"] == "starting"
    assert not [problem for problem in status["problems"] if "posts" in problem]
    assert "posts: generation 2 is starting\n" in command(deployment).stdout
    overdue = Rebuild(second, times.now() - 61 * times.SECOND)
    order.change(control, lambda plan: structs.replace(plan, rebuild=overdue))
    assert "the rebuild of posts is stopped" in deployment.get("/v1/status")["problems"]
    control.publish(report({0: 1}, generation=2, age_seconds=-60))
    posts = deployment.get("/v1/status")["projections"]["posts"]
    assert (posts["verdict"], posts["generation"], posts["lag_events"]) == ("rebuilding", 1, 0)
    assert (posts["rebuild"]["stage"], posts["rebuild"]["progress"]) == ("building", 0.25)
    shown = command(deployment, FEEDLOOM_MONITORING__STALL_SECONDS="0.01").stdout
    assert "posts: generation 2 is building, 25%" in shown

    order.change(control, lambda it: structs.replace(it, rebuild=None, previous=second))
    posts = deployment.get("/v1/status")["projections"]["posts"]
    assert (posts["verdict"], posts["rebuild"], posts["previous"]["lag_events"]) == ("ok", None, 3)


@pytest.mark.parametrize(
    "changes, line, warning",
    [
        ({"stage": "canary", "canary_percent": 10}, "a canary, not yet live", "10% of readers"),
        ({"stage": "held"}, "held", "shadow reads did not agree"),
        ({"is_expiring": True}, "building for expiry, 100%", None),
    ],
)
def test_a_rebuild_that_has_caught_up_says_what_it_waits_for(deploy, changes, line, warning):
    deployment = deploy(projections=("posts",))
    control, rebuild = deployment.backend.control, Rebuild(Generation(2, 1, 1, 1), 0, **changes)
    plan_of("posts").change(control, lambda plan: structs.replace(plan, rebuild=rebuild))
    control.publish(report(generation=2, age_seconds=-600))
    assert f"posts: generation 2 is {line}\n" in command(deployment).stdout
    warnings = deployment.get("/v1/status")["warnings"]
    assert [warning in each and "--promote" in each for each in warnings] == [True] * bool(warning)


def test_refused_reads_are_the_first_problem(deploy):
    deployment = deploy({"safety.max_lag_seconds": None})
    pause(deployment, "graph")
    with appending_at(times.now() - 3_600 * times.SECOND):
        deployment.send([post("1", "ada")])
    deployment.catch_up("posts")
    assert deployment.http.get("/v1/users/ada/home").status_code == 503
    said = "reads answer 503: the lag of graph is past safety.max_lag_seconds"
    assert deployment.get("/v1/status")["problems"][0].startswith(said)
    assert said in command(deployment, FEEDLOOM_MONITORING__STALL_SECONDS="0.01").stdout


class Remote:
    """A monitor that treats the embedded log as one across a network, which can be made to hang."""

    def __init__(self, deployment, keep):
        real = deployment.backend
        self.log, self.letters = Faulty(real.log), Faulty(real.dead_letters)
        self.backend = replace(real, log=self.log, dead_letters=self.letters)
        self.watch = keep(ClusterWatch(self.backend))
        self.monitor = Monitor(self.backend, deployment.settings.monitoring, self.watch)

    def status(self):
        return status_of(self.backend, self.monitor.observe())


def test_status_does_not_wait_for_a_log_that_has_just_hung(deploy, keep, monkeypatch):
    deployment = deploy(projections=("posts",))
    deployment.send([post("1", "ada")])
    deployment.backend.dead_letters.add([DeadLetter("posts", 0, 0, "bad", b"", 0)])
    remote = Remote(deployment, keep)
    wait_until(lambda: remote.monitor.observe().dead_letters)
    monkeypatch.setattr(monitoring, "TIMEOUT_SECONDS", 0.05)
    with remote.log.hanging("head", "warnings", "appended_at"), remote.letters.hanging("counts"):
        remote.watch.log.note(deployment.backend.log.append([Record(b"ada", b"")]))
        calls = remote.letters.calls["counts"]
        for _ in range(3):
            status = remote.status()
            assert status.warnings[0].startswith("the log has not answered")
            assert not status.log.up
            posts = status.projections["posts"]
            assert (status.caught_up, posts.lag_events, posts.dead_letters) == (False, 2, 1)
        assert remote.letters.calls["counts"] <= calls + 1
    wait_until(lambda: remote.status().warnings == [])


def test_a_write_through_another_server_counts_as_lag_at_once(deploy, keep, monkeypatch):
    monkeypatch.setattr(monitoring, "TIMEOUT_SECONDS", 60)
    deployment = deploy(projections=())
    remote = Remote(deployment, keep)
    for number in range(1, 6):
        deployment.send([post(str(number), "ada")])
        assert remote.status().projections["posts"].lag_events == number
    with remote.letters.failing(LogUnavailable("refused"), "counts"):
        assert remote.status().warnings == ["the count of dead letters may be wrong: refused"]
