"""Snapshots, restoring, purging and expiry on two workers, each with a disk of its own."""

import pytest

from feedloom.configuration import load_settings
from feedloom.storage.purge.purging import purge
from feedloom.storage.restore.projections import restore_projections
from schemas import times
from schemas.errors import FeedloomError
from tests.cluster.rig import free_addresses
from tests.support.deployment import event, post
from tests.support.processes import wait_until

pytestmark = pytest.mark.cluster


def test_a_cluster_is_copied_restored_and_purged_while_it_serves(make_cluster, deploy, tmp_path):
    storage = {"storage.location": f"{tmp_path}/store", "storage.snapshot_every_seconds": 3_600}
    cluster = make_cluster(storage, projections=("posts", "graph"))
    server = deploy(cluster.settings, projections=[])
    settings, backend = server.settings, server.backend
    server.send([post(f"p{n}", f"author{n}", n, f"unrepeatable{n:02}") for n in range(20)])
    cluster.start_workers(free_addresses(2))
    [taken] = wait_until(backend.snapshots.newest_first, "the schedule")
    assert {name: len(it.shards) for name, it in taken.projections.items()} == {
        "posts": 2,
        "graph": 2,
    }

    restore_projections(settings, backend, taken, ["posts"])
    cluster.caught_up(server)
    assert server.get("/v1/status")["projections"]["posts"]["generation"] == 2
    assert all(server.post(f"p{n}") for n in range(20))
    assert not any("from the log, as" in it.log for it in cluster.workers.values())

    server.send([event("post.deleted", 30, post_id="p7", author_id="author7")])
    with pytest.raises(FeedloomError, match="turn on retention"):
        purge(settings, backend, all_unreadable=False, snapshots=True)
    settings = load_settings(server.flags | {"storage.retention_seconds": 0})
    purge(settings, backend, all_unreadable=False, snapshots=True)
    wait_until(
        lambda: len(list(cluster.directory.glob("*/data/state/*/generation-*"))) == 4,
        "the old generations to go",
    )
    cluster.caught_up(server)
    assert [n for n in range(20) if server.post(f"p{n}") is None] == [7]
    on_disk = b"".join(it.read_bytes() for it in cluster.directory.glob("*/data/state/*/*/*/*"))
    assert b"unrepeatable08" in on_disk and b"unrepeatable07" not in on_disk


def test_posts_expire_by_themselves_while_a_cluster_serves(make_cluster, deploy, tmp_path):
    storage = {"storage.location": f"{tmp_path}/store", "storage.expire_after_seconds": 3_600}
    cluster = make_cluster(storage, projections=("posts", "graph"))
    server = deploy(cluster.settings, projections=[])
    now = {"at": times.format_time(times.now())}
    server.send([post(f"p{n}", f"author{n}") | (now if n % 2 else {}) for n in range(8)])
    cluster.start_workers(free_addresses(2))

    def has_expired():
        return (server.get("/v1/status")["expiry"] or {}).get("expired_before")

    cluster.caught_up(server)
    wait_until(lambda: server.post("p1") and has_expired(), "a round")
    cluster.caught_up(server)
    assert [n for n in range(8) if server.post(f"p{n}")] == [1, 3, 5, 7]
    projections = server.get("/v1/status")["projections"]
    assert (projections["posts"]["generation"], projections["graph"]["generation"]) == (2, 1)
