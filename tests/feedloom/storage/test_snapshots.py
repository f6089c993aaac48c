import json
import shutil
import sys
from random import Random
from subprocess import PIPE, Popen

import pytest
from msgspec.structs import replace

from connectors.storage.objects import ObjectDamaged
from feedloom.processes.tasks.submit import replay_span
from feedloom.rebuild import stages
from feedloom.rebuild.starting_points import starting_point, why_unusable
from feedloom.settings import dump_settings
from feedloom.storage import schedule, scheduled_jobs
from feedloom.storage.lease import storage_lease
from feedloom.storage.snapshots import prune
from flows.control.plans import Generation, Rebuild, plan_of
from flows.registry import PROJECTIONS
from flows.runtime.replaying import Span
from schemas import times
from schemas.errors import FeedloomError
from tests.feedloom.storage.rig import (
    assert_right,
    flip_a_byte,
    snapshot_of,
    stopped,
    table_of,
    unchecked_snapshot_of,
)
from tests.model.scenarios import random_history
from tests.model.timelines import Model
from tests.support.deployment import Deployment, event, ids, ndjson, post
from tests.support.verifying import differences


def posts(first, last):
    return [post(f"p{number}", f"author{number % 7}", number) for number in range(first, last)]


def start_of(deployment, point, *, shards=1, version=None, is_partial=False):
    new = Generation(2, version or PROJECTIONS["posts"].version, shards)
    return starting_point(deployment.backend, "posts", new, point, is_partial)


def test_a_running_directory_is_restored_elsewhere_and_goes_on(deploy, command, tmp_path, keep):
    rng = Random(1)
    events = random_history(rng, 300)
    original = deploy(
        {"storage.location": str(tmp_path / "store")}, projections=[*PROJECTIONS], shards=2
    )
    original.apply(events[:150], finish=False)
    original.send(events[150:200])  # The log is ahead of the shards.
    cursor = original.get("/v1/users/ada/posts", viewer="ada", limit=1)["next_cursor"]
    taken = snapshot_of(original)
    original.apply([post("too-late", "ada")])

    target = {"data": tmp_path / "restored"}
    assert (
        command(target, "restore", "latest", "--from", tmp_path / "store")["snapshot"] == taken.id
    )
    restored = keep(Deployment(target["data"], projections=[*PROJECTIONS], shards=2))
    assert restored.backend.log.log_id != original.backend.log.log_id
    assert {sum(it.applied.values()) for it in restored.workers.values()} == {150}
    restored.apply(events[200:])
    assert_right(restored, Model(events), rng)
    assert cursor and restored.get("/v1/users/ada/posts", viewer="ada", cursor=cursor)
    assert [it for name in PROJECTIONS for it in differences(restored, name)] == []
    with pytest.raises(FeedloomError, match="is not empty"):
        command(target, "restore", taken.id, "--from", tmp_path / "store")


def test_restored_shards_need_no_history_from_before_their_snapshot(deploy, either_log, command):
    deployment = deploy(either_log, projections=["posts", "graph"], shards=2)
    deployment.apply(posts(0, 20))
    deployment.apply(posts(20, 40))
    taken, log = snapshot_of(deployment, ["posts"]), deployment.backend.log
    deployment.apply(posts(40, 60))
    log.live.trim(taken.projections["posts"].resumes_at)

    for is_partial in (False, True):
        with pytest.raises(FeedloomError, match=r"posts needs is gone.*partial posts is refused"):
            start_of(deployment, None, is_partial=is_partial)
    author = deployment.backend, "author", Generation(2, PROJECTIONS["author"].version, 1), None
    with pytest.raises(FeedloomError, match=r"history that author needs is gone.*--partial"):
        starting_point(*author, is_partial=False)
    assert starting_point(*author, is_partial=True)[0].skipped_to == log.earliest() != {}
    assert start_of(deployment, log.head(), shards=2)[0].snapshot == taken.id
    with stopped(deployment) as flags:
        command(flags, "restore", taken.id, "posts")
    assert deployment.workers["posts"].generation.snapshot == taken.id
    assert all(deployment.post(f"p{number}") for number in (0, 19, 39, 59))


def test_a_rebuild_starts_from_the_newest_fitting_snapshot_before_its_point(deploy, either_log):
    deployment, points = deploy(either_log, projections=["posts"]), []
    for stage in range(2):
        deployment.apply(posts(stage * 20, stage * 20 + 20))
        taken = snapshot_of(deployment, ["posts"])
        points.append((taken.id, taken.projections["posts"].reaches, times.now()))
    deployment.apply(posts(40, 60))
    for snapshot_id, offsets, time in points:
        for point in (offsets, time):
            new, start = start_of(deployment, point)
            assert (new.snapshot, start) == (snapshot_id, offsets)
    partition, offset = max(points[1][1].items())
    assert start_of(deployment, {partition: offset - 1})[0].snapshot == points[0][0]
    head = deployment.backend.log.head()
    for point, shape in [(None, {}), (0, {}), (head, {"shards": 2}), (head, {"version": 99})]:
        new, start = start_of(deployment, point, **shape)
        assert (new.snapshot, start) == (None, {})
    assert "another log" in why_unusable(deployment.backend, replace(taken, log_id="x"), "posts", 1)


def test_damage_is_found_before_anything_is_restored(deploy, command, tmp_path):
    deployment = deploy(projections=["posts", "graph"])
    deployment.apply(posts(0, 20))
    taken, store = snapshot_of(deployment), deployment.settings.data / "storage"
    table = store / next(it.key for it in taken.files if it.key.endswith(".sst"))
    table.write_bytes(table.read_bytes()[::-1])
    target = {"data": tmp_path / "restored"}
    for flags, *arguments in [
        (target, "restore", taken.id, "--from", store),
        (deployment.flags, "restore", taken.id, "posts"),
        (deployment.flags, "snapshots", "--check", taken.id),
    ]:
        with pytest.raises(ObjectDamaged, match=f"{table.name} fails its checksum"):
            command(flags, *arguments)
    assert {path.name for path in target["data"].iterdir()} == {"locks", "unfinished-restore"}

    # A worker whose plan names it builds from the log instead.
    plan = stages._change(
        deployment.backend.control,
        "posts",
        lambda it: replace(it, live=replace(it.live, number=2, snapshot=taken.id)),
    )
    deployment.restart()
    assert (deployment.workers["posts"].generation, deployment.workers["posts"].applied) == (
        plan.live,
        {},
    )
    deployment.catch_up()
    assert deployment.post("p3")


def test_a_snapshot_that_copied_a_flipped_byte_is_given_up_for_the_log(deploy):
    deployment = deploy(projections=["posts"])
    deployment.apply(posts(0, 900))
    deployment.restart()  # Which flushes the rows to a file.
    flip_a_byte(table_of(deployment, "posts"))
    taken = unchecked_snapshot_of(deployment, ["posts"])
    head = deployment.backend.log.head()
    stages._change(
        deployment.backend.control,
        "posts",
        lambda it: replace(it, live=replace(it.live, number=2, snapshot=taken.id)),
    )
    for _ in range(2):
        deployment.restart()
        assert deployment.workers["posts"].applied == taken.projections["posts"].reaches
        with pytest.raises(FeedloomError, match="is corrupt"):
            replay_span(deployment.backend, "posts", Span(dict.fromkeys(head, 0), head))
    deployment.restart()
    deployment.catch_up()
    assert differences(deployment, "posts") == []


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda text: text[:-9], "is damaged"),
        (lambda text: text.replace('"number":0', '"number":1'), "fails its checksum"),
        (lambda text: json.dumps({"format_version": 2}), "upgrade Feedloom"),
    ],
)
def test_a_bad_manifest_is_refused(deploy, spoil, complaint):
    deployment = deploy(projections=["posts"])
    taken = snapshot_of(deployment, ["posts"])
    path = deployment.settings.data / "storage" / "snapshots" / taken.id / "manifest.json"
    path.write_text(spoil(path.read_text()))
    with pytest.raises(FeedloomError, match=complaint):
        deployment.backend.snapshots.read(taken.id)
    with pytest.raises(FeedloomError, match="no snapshot's id"):
        deployment.backend.snapshots.read("../elsewhere")


def test_the_schedule_keeps_the_newest_and_whatever_is_needed_or_taken_by_hand(deploy):
    flags = {"storage.snapshot_every_seconds": 3_600, "storage.snapshots_kept": 2}
    deployment = deploy(flags, projections=["posts"])
    settings, backend = deployment.settings, deployment.backend
    by_hand, needed, surplus = (
        snapshot_of(deployment, ["posts"], is_scheduled=n > 0) for n in range(3)
    )
    stages.begin_rebuild(backend.control, "posts", Rebuild(Generation(2, 1, 1, 1, needed.id), 0))
    unfinished = settings.data / "storage" / "snapshots" / "20200101T000000Z-00000000"
    unfinished.mkdir()
    assert schedule.due_job(settings, backend, times.now()) == "snapshot"
    for _ in range(2):
        scheduled_jobs.do_job(settings, backend, "snapshot")
    assert schedule.due_job(settings, backend, times.now()) is None
    assert schedule.due_job(settings, backend, times.now() + 3_600 * times.SECOND) == "snapshot"
    left = [it.id for it in backend.snapshots.newest_first()]
    assert left[2:] == [needed.id, by_hand.id] and surplus.id not in left
    assert not unfinished.exists()
    stages.cancel(backend.control, "posts")
    prune(backend, 1, deployment.settings.data)
    assert [it.id for it in backend.snapshots.newest_first()] == [left[0], by_hand.id]
    with (
        storage_lease(settings, backend, "purge"),
        pytest.raises(FeedloomError, match="during a purge"),
    ):
        snapshot_of(deployment)


def test_a_scheduled_job_logs_in_the_format_of_its_parent(deploy):
    settings = deploy({"monitoring.log_format": "json"}, projections=["posts"]).settings
    command = [sys.executable, "-P", "-m", "feedloom.processes", scheduled_jobs.__name__, "trim"]
    with Popen(command, stdin=PIPE, stderr=PIPE, text=True) as child:
        print(dump_settings(settings), file=child.stdin, flush=True)
        assert "retention is off" in json.loads(child.stderr.readline())["message"]


def test_a_restore_keeps_the_previous_generation_for_the_shared_window(deploy, command):
    deployment = deploy(projections=["posts"])
    snapshot_of(deployment, ["posts"])
    with stopped(deployment) as flags:
        command(flags, "settings", "set", "rebuild.rollback_window_seconds", 86_400)
        command(flags, "restore", "latest", "posts")
    plan = plan_of("posts").read(deployment.backend.documents())
    assert plan.retire_at > times.now() + 80_000 * times.SECOND


def test_a_lost_shard_refills_from_the_snapshot_that_its_generation_began_as(deploy, command):
    deployment = deploy(projections=["posts"])
    deployment.apply(posts(0, 20))
    snapshot_of(deployment, ["posts"])
    with stopped(deployment) as flags:
        command(flags, "restore", "latest", "posts")
        shutil.rmtree(deployment.settings.data / "state" / "posts" / "generation-2")
    assert sum(deployment.workers["posts"].applied.values()) == 20


def test_a_full_disk_refuses_writes_and_rebuilds_but_not_reads(deploy):
    deployment = deploy()
    deployment.apply([post("p1", "ada")])
    assert deployment.get("/v1/status")["warnings"] == []
    deployment.restart({"storage.min_free_bytes": 2**62})
    headers = {"Content-Type": "application/x-ndjson"}
    refusal = deployment.http.post(
        "/v1/events", content=ndjson([post("p2", "ada")]), headers=headers
    )
    assert refusal.status_code == 503 and "storage.min_free_bytes" in refusal.json()["detail"]
    assert sum(deployment.backend.log.head().values()) == 1
    with pytest.raises(FeedloomError, match="no room"):
        start_of(deployment, None)
    assert "storage.min_free_bytes" in deployment.get("/v1/status")["warnings"][0]
    assert ids(deployment.home("ada")) == ["p1"]


def test_a_partial_rebuild_forgets_no_protection_that_the_log_still_has(deploy, command):
    deployment = deploy(projections=["posts", "graph"])
    deployment.apply([event("account.updated", account_id="ada", protected=True)])
    deployment.apply([post("p1", "ada")])
    with stopped(deployment) as flags:
        done = command(flags, "rebuild", "graph", "--from-offset", 1, "--partial")
    deployment.catch_up()
    assert deployment.post("p1") is None and deployment.post("p1", viewer="ada")
    assert not done["partial"]


@pytest.mark.parametrize("word", ["snapshot", "verify", "purge"])
def test_a_mistyped_data_directory_is_no_success(command, tmp_path, word):
    with pytest.raises(FeedloomError, match=r"typo has no events.*--data"):
        command({"data": tmp_path / "typo"}, word)


def test_the_latest_snapshot_can_be_checked_by_that_name(deploy, cli):
    deployment = deploy()
    cli.data = deployment.settings.data
    assert "has no snapshot" in cli.run("snapshots", "--check", "latest", status=2).stderr
    snapshot_of(deployment)
    newest = snapshot_of(deployment, ["posts"])
    assert f"{newest.id} holds" in cli.run("snapshots", "--check", "latest").stderr
