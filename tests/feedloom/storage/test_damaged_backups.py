from contextlib import closing

import pytest
from typer.testing import CliRunner

from connectors.shard_store import FamilyLayout, ShardStore, StoreTuning, read_every_block
from connectors.storage.objects import ObjectDamaged
from feedloom.cli import app
from feedloom.storage import schedule, scheduled_jobs
from feedloom.storage.retention import trim
from feedloom.storage.scrubbing import scrub
from feedloom.storage.snapshots import prune
from flows.control.storage_health import scrub_of
from flows.registry import PROJECTIONS
from schemas.errors import FeedloomError
from tests.feedloom.storage.rig import (
    flip_a_byte,
    flip_a_byte_in_a_record,
    in_the_log,
    snapshot_of,
    stopped,
    table_of,
    unchecked_snapshot_of,
)
from tests.support.deployment import post
from tests.support.processes import variables, wait_until


@pytest.fixture
def site(deploy):
    """Its log has five rows in one partition."""
    deployment = deploy({"storage.retention_seconds": 0}, projections=["posts", "graph"])
    for number in range(5):
        deployment.apply([post(f"p{number}", "ada", number, f"unrepeatable{number}")])
    return deployment


def kept(deployment):
    return [manifest.id for manifest in deployment.backend.snapshots.newest_first()]


DAMAGE = {
    "flipped": (flip_a_byte_in_a_record, "offset 2 fails its checksum"),
    "first row lost": ("DELETE FROM batches WHERE sequence = 1", "begins at offset 1"),
    "middle row lost": ("DELETE FROM batches WHERE sequence = 3", "offset 2 is missing"),
    "last row lost": ("DELETE FROM batches WHERE sequence = 5", "last records"),
    "head lost": ("DELETE FROM heads", "last records"),
}


@pytest.mark.parametrize(("damage", "complaint"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_log_is_never_called_sound(site, command, tmp_path, damage, complaint):
    damage(site) if callable(damage) else in_the_log(site, damage)
    with pytest.raises(FeedloomError, match=complaint):
        snapshot_of(site)
    assert site.backend.snapshots.ids() == []
    sealed = unchecked_snapshot_of(site)
    with pytest.raises(ObjectDamaged, match=f"{sealed.id}.*{complaint}"):
        command(site.flags, "snapshots", "--check", sealed.id)
    restore = (
        {"data": tmp_path / "new"},
        "restore",
        "latest",
        "--from",
        site.settings.data / "storage",
    )
    with pytest.raises(ObjectDamaged, match=f"{complaint}.*--allow-damage"):
        command(*restore)
    assert command(*restore, "--allow-damage")["snapshot"] == sealed.id
    scrub(site.settings, site.backend, 2**20)
    assert any(complaint in problem for problem in site.get("/v1/status")["problems"])


def test_status_check_reads_the_log_and_passes_again_once_it_is_mended(deploy):
    deployment = deploy(projections=[*PROJECTIONS])
    deployment.apply([post("p2", "ada", text="unrepeatable2")])

    def check():
        return CliRunner().invoke(app, ["status", "--check"], env=variables(deployment.flags))

    assert check().exit_code == 0
    flip_a_byte_in_a_record(deployment)
    assert (done := check()).exit_code == 1 and "fails its checksum" in done.output
    assert "feedloom_log_damaged 1" in deployment.http.get("/metrics").text
    flip_a_byte_in_a_record(deployment)
    assert (done := check()).exit_code == 0 and "last read through" in done.output


def test_the_scrub_keeps_to_its_budget_and_goes_on_where_it_stopped(site):
    for sequence in range(1, 6):
        scrub(site.settings, site.backend, 1)
        assert scrub_of(site.backend.documents()).sequence == sequence
        assert site.get("/v1/status")["log"]["scrubbed_at"] is None
    scrub(site.settings, site.backend, 1)
    assert site.get("/v1/status")["log"]["scrubbed_at"]


def test_a_running_site_finds_damage_by_itself(site):
    flip_a_byte_in_a_record(site)
    site.restart({"storage.retention_seconds": None})
    with closing(schedule.Schedule(site.settings, site.backend, ["posts"])):
        wait_until(lambda: scrub_of(site.backend.documents()).corruption, "the scrub")


def test_damage_is_not_archived_and_a_damaged_archive_is_not_copied(site):
    flip_a_byte_in_a_record(site)
    site.restart()
    with pytest.raises(FeedloomError, match="fails its checksum"):
        trim(site.settings, site.backend)
    flip_a_byte_in_a_record(site)
    site.restart()
    trim(site.settings, site.backend)
    scrub(site.settings, site.backend, 2**20)
    assert scrub_of(site.backend.documents()).finished_at
    [chunk] = (site.settings.data / "storage" / "archives").rglob("00000000")
    flip_a_byte(chunk)
    with pytest.raises(ObjectDamaged, match="00000000 fails its checksum"):
        snapshot_of(site)
    scrub(site.settings, site.backend, 2**20)
    assert "00000000 fails its checksum" in scrub_of(site.backend.documents()).corruption


def test_a_corrupt_shard_is_not_copied_but_built_again(site, command):
    site.apply([post(f"more{number}", "bo", number) for number in range(900)])
    site.restart()  # Which flushes the rows to a file.
    flip_a_byte(table_of(site, "posts"))
    sealed = unchecked_snapshot_of(site)
    with pytest.raises(ObjectDamaged, match=r"shard 0 of posts .* is corrupt"):
        command(site.flags, "snapshots", "--check", sealed.id)
    with pytest.raises(FeedloomError, match="is corrupt, and will be built again"):
        snapshot_of(site)
    with stopped(site) as flags:
        command(flags, "snapshots", "--check", command(flags, "snapshot")["id"])
    assert site.post("more300")


@pytest.mark.parametrize("pattern", ["*.sst", "*.blob"])
def test_every_family_and_blob_of_a_shard_is_read(tmp_path, pattern):
    tuning = StoreTuning(families=(FamilyLayout("large", blob_bytes=100),))
    with closing(ShardStore(tmp_path / "shard", tuning)) as store:
        writes = store.new_writes()
        for number in range(2_000):
            writes.put(b"%d" % number, bytes(200), store.families["large"].handle)
        store.commit(writes)
        store.checkpoint(copy := tmp_path / "copy")
    read_every_block(copy)
    flip_a_byte(next(copy.glob(pattern)))
    with pytest.raises(Exception, match="Corruption"):
        read_every_block(copy)


def test_the_last_good_snapshot_outlives_damaged_and_partial_ones(site):
    older, good, rotten = (snapshot_of(site, is_scheduled=True) for _ in range(3))
    flip_a_byte(site.settings.data / "storage" / rotten.directory.files[-1].key)
    flip_a_byte_in_a_record(site)
    sealed = unchecked_snapshot_of(site, is_scheduled=True)
    partial = snapshot_of(site, ["posts"], is_scheduled=True)
    prune(site.backend, 2, site.settings.data)
    assert kept(site) == [partial.id, sealed.id, good.id] and older.id not in kept(site)


def test_a_scheduled_snapshot_that_fails_removes_none_and_shows_in_the_status(site):
    site.restart({"storage.snapshots_kept": 1})

    def failures():
        return [line for line in site.get("/v1/status")["problems"] if "scheduled" in line]

    scheduled_jobs.do_job(site.settings, site.backend, "snapshot")
    good = kept(site)
    flip_a_byte_in_a_record(site)
    with pytest.raises(FeedloomError):
        scheduled_jobs.do_job(site.settings, site.backend, "snapshot")
    assert kept(site) == good and "fails its checksum" in failures()[0]
    assert 'storage_job_failed{kind="snapshot"} 1' in site.http.get("/metrics").text
    flip_a_byte_in_a_record(site)
    scheduled_jobs.do_job(site.settings, site.backend, "snapshot")
    assert failures() == [] and len(kept(site)) == 1 and kept(site) != good


def test_a_directory_that_has_lost_its_canonical_store_is_not_copied(site):
    (site.settings.data / "canonical.sqlite").unlink()
    with pytest.raises(FeedloomError, match=r"canonical\.sqlite is missing"):
        snapshot_of(site)
    assert kept(site) == []
