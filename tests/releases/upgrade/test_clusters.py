"""CHANGELOG.md's rows for clusters, with few projections."""

import shutil
from contextlib import closing
from io import BytesIO
from uuid import uuid4

import pytest
from PIL import Image

from tests.cluster.rig import Cluster, cluster_settings, free_addresses
from tests.releases.upgrade.history import (
    LATER_FORMAT,
    SETTINGS,
    are_current,
    projections,
    signed_in,
    stop,
)
from tests.support.api import delete, update
from tests.support.deployment import follow, ids, ndjson, post
from tests.support.processes import FEEDLOOM, Cli, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
NAMES, WORKERS = ("posts", "graph", "author"), ("main-0", "main-1")


@pytest.fixture
def cluster(earlier, tmp_path, kafka, redis_server, postgres):
    """0.1.0 runs it: one replica of two processes, and no `storage.location`."""
    shared = {
        "postgres.url": postgres.url,
        "postgres.schema_name": f"test_{uuid4().hex}",
        "cluster.watchdog_seconds": 120,
        "home.mode": "pull",
    }
    with closing(Cluster(tmp_path, kafka, redis_server, SETTINGS | shared, NAMES)) as made:
        for name in (*WORKERS, "server", "client"):
            made.node(name).program = earlier
        made.start_workers(free_addresses(2))
        yield made


def restart(cluster, program, *names):
    cluster.stop(*names)
    for name in names:
        cluster.node(name).program = list(program)
        cluster.start(name)


def serve(cluster, program, **settings):
    (node := cluster.node("server", **settings)).program = list(program)
    return signed_in(node.up("serve"))


def assert_home(server, post_ids):
    def home():
        return ids(server.http.get("/v1/users/bo/home").json().get("items", ()))

    wait_until(lambda: home() == post_ids, f"a home of {post_ids}")


def test_a_replica_of_two_goes_forward_back_and_forward_for_good(earlier, cluster, tmp_path):
    client, old = cluster.client, serve(cluster, earlier)
    authors = [f"a{number}" for number in range(6)]  # Enough to be on both shards.
    old.send([follow("bo", author) for author in authors])
    old.send([post(author, author, -number) for number, author in enumerate(authors)])
    assert_home(old, authors)
    Image.new("RGB", (8, 8)).save(image := BytesIO(), "PNG")
    media_id = old.command("POST", "media", {"owner_id": "cy"})["media_id"]
    reference = old.http.put(f"/v1/media/{media_id}", content=image.getvalue()).json()["reference"]
    old.write("cy", media=[reference])

    # One process at a time is not the way, but must harm nothing.
    restart(cluster, FEEDLOOM, WORKERS[0])
    old.send([delete("a0", "a0")])
    assert "a0" not in ids(old.http.get("/v1/users/bo/home").json().get("items", ()))
    restart(cluster, FEEDLOOM, WORKERS[1])
    client.program = list(FEEDLOOM)
    wait_until(lambda: are_current(client.json("status")["projections"], NAMES), "the rebuild", 300)

    cluster.node("client", **{"rebuild.rollback_window_seconds": 0}).run("rollback", "graph")
    wait_until(lambda: not client.json("status")["projections"]["graph"]["previous"])
    restart(cluster, earlier, *WORKERS)
    old.send([delete("a1", "a1")])
    assert_home(old, authors[2:])

    restart(cluster, FEEDLOOM, *WORKERS)
    stop(old)
    storeless = cluster.node("client", **{"storage.location": tmp_path / "storage"})
    del storeless.settings["postgres.url"]
    wait_until(lambda: "postgres.url" in storeless.run("export", "out", status=2).stderr)
    new = serve(cluster, FEEDLOOM)
    assert_home(new, authors[2:])
    new.command("POST", "media", {"owner_id": "cy"}, 501)
    stop(new)
    shutil.move(cluster.node("server").data / "storage", tmp_path / "storage")
    cluster.settings["storage.location"] = tmp_path / "storage"
    new = serve(cluster, FEEDLOOM)
    assert new.http.get(f"/v1/media/{reference}").status_code == 200
    new.command("POST", "media", {"owner_id": "cy"}, 201)
    assert "postgres.url" in storeless.run("audit", status=2).stderr

    # The version that was rolled back is rebuilt only when asked for.
    assert not are_current(projections(new), NAMES)
    cluster.node("client").run("rebuild", "graph")
    new.send([update("a2", protected=True), update("a3", status="suspended")])
    assert_home(new, ["a2", "a4", "a5"])
    assert client.json("verify", *NAMES)["ok"]

    cluster.stop()
    for name in WORKERS:
        cluster.node(name).program = earlier
        assert LATER_FORMAT in cluster.node(name).run("run", *NAMES, status=2).stderr
    elsewhere = cluster.node("elsewhere", **{"storage.retention_seconds": 1})
    elsewhere.program = earlier
    for command in ("purge", "trim"):
        assert f"the canonical store {LATER_FORMAT}" in elsewhere.run(command, status=2).stderr


def test_its_topics_on_three_brokers_are_a_problem_unless_one_copy_is_chosen(
    earlier, tmp_path, kafka_cluster, redis_server
):
    def problems():
        return [each for each in cli.json("status")["problems"] if each.startswith("topic")]

    cli = Cli(tmp_path, cluster_settings(kafka_cluster.start(), redis_server), earlier)
    cli.run("ingest", "-", input=ndjson([post("1", "ann")]).decode())
    assert problems() == []
    cli.program = list(FEEDLOOM)
    assert sum("has one copy" in each for each in problems()) == 2
    cli.settings["kafka.replication_factor"] = 1
    assert problems() == []
