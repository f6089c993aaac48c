"""CHANGELOG.md's steps, on deployments that 0.1.0 itself has written and is still running."""

from contextlib import closing
from uuid import uuid4

import pytest

from tests.cluster.rig import Cluster, free_addresses
from tests.releases.upgrade.history import (
    LATER_FORMAT,
    SETTINGS,
    History,
    projections,
    signed_in,
    stop,
)
from tests.support.api import update
from tests.support.deployment import ids, ndjson, post
from tests.support.processes import FEEDLOOM, Cli, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
REFUSAL = "run an earlier release"


def assert_writes_nothing(cli):
    late = ndjson([post("refused", "ann", text="#all")]).decode()
    assert REFUSAL in cli.run("ingest", "-", input=late, status=2).stderr
    assert cli.json("status")["projections"]["posts"]["state"] == "running"


def test_an_embedded_deployment_is_upgraded(earlier, tmp_path, keep):
    cli, history = keep(Cli(tmp_path, SETTINGS, earlier)), History()
    history.configure(cli)
    old = signed_in(cli.up())
    history.make(cli, old)
    history.assert_whole(old)

    cli.program = list(FEEDLOOM)
    assert_writes_nothing(cli)
    history.write(old)
    stop(old)
    history.finish_upgrade(cli, signed_in(cli.up()))


def test_it_can_be_gone_back_to_until_this_release_has_written(earlier, tmp_path, keep):
    cli, history = keep(Cli(tmp_path, SETTINGS, earlier)), History()
    old = signed_in(cli.up())
    history.begin(cli, old)
    before = {name: each["version"] for name, each in projections(old).items()}
    stop(old)

    cli.program = list(FEEDLOOM)
    new = signed_in(cli.up())
    history.wait_for_rebuilds(new)
    cli.settings["rebuild.rollback_window_seconds"] = 0  # Or 0.1.0 tries to run the newer ones.
    for name, version in before.items():
        if projections(new)[name]["version"] != version:
            cli.run("rollback", name)
    wait_until(lambda: not any(each["previous"] for each in projections(new).values()))
    stop(new)

    cli.program = earlier
    old = signed_in(cli.up())
    history.write(old)
    history.assert_whole(old)
    assert cli.json("verify", "graph", "home", "search", "trends")["ok"]


def test_it_refuses_a_directory_that_this_release_has_written_to(earlier, tmp_path, keep):
    old, new = keep(Cli(tmp_path, program=earlier)), keep(Cli(tmp_path))
    old.run("ingest", "-", input=ndjson([post("1", "ann")]).decode())
    old.run("run", "posts", "graph", "--once")
    new.run("status")
    snapshot = old.json("snapshot")["id"]
    new.run("ingest", "-", input=ndjson([update("ann", 1, protected=True)]).decode())
    for command in ("up --port 0", "run --once", "home ann", "purge --unreadable"):
        assert LATER_FORMAT in old.run(*command.split(), status=2).stderr

    back = Cli(tmp_path / "back", program=earlier)
    back.run("restore", snapshot, "--from", old.data / "storage")
    assert ids(back.json("home", "ann")["items"]) == ["1"]


@pytest.fixture
def cluster(tmp_path, kafka, redis_server, postgres):
    shared = {
        "postgres.url": postgres.url,
        "postgres.schema_name": f"test_{uuid4().hex}",
        "storage.location": tmp_path / "storage",
        "cluster.watchdog_seconds": 120,
    }
    with closing(Cluster(tmp_path, kafka, redis_server, SETTINGS | shared, ())) as made:
        yield made


def test_a_cluster_is_upgraded_even_if_a_server_is_started_too_soon(earlier, cluster):
    replicas = {"main": ["main-0"], "standby": ["standby-0"]}
    for name in (*replicas["main"], *replicas["standby"], "old", "client"):
        cluster.node(name).program = earlier
    addresses, history = free_addresses(2), History()
    history.configure(cluster.client)
    cluster.start_workers(addresses[:1])
    cluster.start_workers(addresses[1:], "standby")
    old = signed_in(cluster.serve("old"))

    def is_up(replica):
        found = (each["replicas"].get(replica, {}) for each in projections(old).values())
        return all(each.get("state") in ("running", "paused") for each in found)

    wait_until(lambda: is_up("main") and is_up("standby"), "the workers", 300)
    history.make(cluster.client, old)
    history.assert_whole(old)

    # Kubernetes replaces the servers first.
    cluster.client.program = list(FEEDLOOM)
    new = cluster.node("new").start("serve", "--port", 0, "--json")
    wait_until(lambda: REFUSAL in new.log, "the new server to wait")
    for replica in ("standby", "main"):
        assert_writes_nothing(cluster.client)
        cluster.stop(*replicas[replica])
        history.write(old)
        history.assert_no_leak(old)
        for name in replicas[replica]:
            cluster.node(name, **{"cluster.replica": replica}).program = list(FEEDLOOM)
            cluster.start(name)
        wait_until(lambda replica=replica: is_up(replica), f"the new {replica}", 300)
        history.write(old)
        history.assert_no_leak(old)

    history.assert_whole(signed_in(new.listening()))
    history.write(old)
    new.command("PUT", "admin/withheld/posts/p5", {"countries": ["*"], "reason": "a test"})
    assert old.http.get("/v1/posts/p5").status_code == 503
    new.command("DELETE", "admin/withheld/posts/p5")
    stop(old)
    history.finish_upgrade(cluster.client, new)
