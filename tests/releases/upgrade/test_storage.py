"""CHANGELOG.md's steps for what 0.1.0 has backed up, purged, set aside and rebuilt."""

import json
import stat
from contextlib import closing
from io import BytesIO

import fastavro
import pytest

from connectors.log import read_through
from schemas import times
from tests.releases.upgrade.history import append_junk, are_current, stop
from tests.support.api import delete, edit, update
from tests.support.deployment import event, follow, ids, ndjson, post
from tests.support.processes import FEEDLOOM, Cli, wait_until
from tests.support.rebuilding import backend_of

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def ingest(cli, *events):
    cli.run("ingest", "-", input=ndjson(events).decode())


def restored(cli, snapshot, program, name):
    """The posts in Ann's home, in a new directory."""
    other = Cli(cli.directory / name, program=program)
    other.run("restore", snapshot, "--from", cli.data / "storage")
    return [item["post_id"] for item in other.json("home", "ann")["items"]]


def test_its_snapshot_restores_in_both_releases_and_stays_purged_in_this(earlier, tmp_path, keep):
    cli = keep(Cli(tmp_path, program=earlier))
    ingest(cli, post("kept", "ann", 1), post("purged", "ann", 2))
    cli.run("run", "posts", "graph", "--once")
    snapshot = cli.json("snapshot")["id"]
    ingest(cli, delete("purged", "ann", 3))
    assert cli.json("purge")["deleted_posts"] == 1

    cli.program = list(FEEDLOOM)
    ingest(cli, update("ann", display_name="Ann"))
    cli.run("purge")
    assert restored(cli, snapshot, FEEDLOOM, "forward") == ["kept"]
    assert "kept" in restored(cli, snapshot, earlier, "back")


@pytest.fixture
def cli(earlier, tmp_path, keep):
    """Of 0.1.0, which has Ann's post."""
    cli = keep(Cli(tmp_path, {"reads.deadline_seconds": 60}, earlier))
    ingest(cli, post("first", "ann", 1, "an early text"), follow("bo", "ann"))
    return cli


def upgrade(cli):
    cli.program = list(FEEDLOOM)


def rebuild_by_itself(cli, *names):
    def statuses():
        return cli.json("status")["projections"]

    running = cli.start("run", *names)
    wait_until(lambda: are_current(statuses(), names))
    stop(running)


def test_its_folders_are_closed_to_other_users(cli, tmp_path):
    cli.settings["storage.location"] = tmp_path / "backups"
    cli.run("run", "posts", "--once")
    cli.run("snapshot")
    folders = [cli.data, tmp_path / "backups/snapshots"]
    assert all(folder.stat().st_mode & stat.S_IROTH for folder in folders)
    upgrade(cli)
    cli.run("snapshot")
    cli.run("export", tmp_path / "exported", "--format", "avro")
    assert {stat.S_IMODE(each.stat().st_mode) for each in (*folders, tmp_path / "exported")} == {
        0o700
    }


def test_a_purge_erases_the_texts_that_its_edits_replaced(cli):
    ingest(cli, edit("first", "ann", 2, text="a later text"))
    cli.run("run", "posts", "graph", "--once")
    cli.run("purge")
    upgrade(cli)
    assert "an early text" in cli.run("log", "tail", "-n", 100, "--json").stdout  # To copy it.
    cli.run("purge")
    files = (path for path in cli.data.rglob("*") if path.is_file())
    assert not any(b"an early text" in path.read_bytes() for path in files)
    assert [item["text"] for item in cli.json("home", "bo")["items"]] == ["a later text"]


def test_a_purge_and_a_trim_need_the_location_of_its_snapshots(cli, tmp_path):
    cli.settings["storage.retention_seconds"] = 0.001
    shared = {"storage.location": tmp_path / "backups"}
    cli.run("run", "posts", "graph", "--once")
    Cli(tmp_path, cli.settings | shared, cli.program).run("snapshot")
    upgrade(cli)
    Cli(tmp_path, cli.settings | shared).run("snapshot")
    for command in ("purge", "trim"):
        assert "storage.location" in cli.run(command, status=2).stderr
    cli.settings |= shared
    assert cli.json("trim")["archived_records"]
    cli.run("purge")


def test_its_snapshot_restores_each_projection_alone_but_one(cli):
    names = "posts", "graph", "counters", "search", "trends", "notifications"
    cli.run("run", *names, "--once")
    snapshot = cli.json("snapshot")["id"]
    upgrade(cli)
    rebuild_by_itself(cli, *names)
    cli.run("restore", snapshot, *names[:-1])
    assert "version" in cli.run("restore", snapshot, "notifications", status=2).stderr
    cli.run("restore", cli.json("snapshot")["id"], "notifications")
    assert ids(cli.json("search", "early")["items"]) == ["first"]


def test_a_rebuild_that_it_has_cancelled_holds_nothing_up(cli):
    running = cli.start("run", "posts", "graph", "search")
    wait_until(lambda: cli.json("status")["projections"]["search"]["state"] == "running")
    cli.run("rebuild", "search", "--canary", 50)
    cli.run("rebuild", "search", "--cancel")
    stop(running)
    upgrade(cli)
    rebuild_by_itself(cli, "posts", "graph", "search")


def test_its_partial_generations_are_a_problem_until_they_are_rebuilt(cli):
    def partial():
        problems = cli.json("status")["problems"]
        return {each.split()[0] for each in problems if " is partial" in each}

    cli.run("run", "posts", "graph", "author", "--once")
    now = times.format_time(times.now())
    ingest(cli, post("second", "ann", 2))
    for name in ("posts", "author"):
        cli.run("rebuild", name, "--from-time", now, "--partial")
    upgrade(cli)
    assert partial() == {"posts", "author"}
    running = cli.start("run", "posts", "graph")
    wait_until(lambda: partial() == {"author"}, "the rebuild of posts")
    stop(running)
    cli.run("rebuild", "author")
    assert (partial(), ids(cli.json("home", "bo")["items"])) == (set(), ["second", "first"])


def test_bad_records_that_it_was_let_past_stop_a_rebuild_until_that_is_too(cli):
    append_junk(cli, 1_500)
    ingest(cli, event("like.created", 5, actor_id="bo", post_id="first"))
    names = "posts", "graph", "counters"
    lenient = {f"{name}.max_rejected_share": 1 for name in names}
    Cli(cli.directory, lenient, cli.program).run("run", *names, "--once", status=1)
    upgrade(cli)
    running = cli.start("run", "counters")
    wait_until(lambda: "counters.max_rejected_share" in running.log, "the rebuild to stop")
    running.close()
    cli.settings |= lenient
    rebuild_by_itself(cli, *names)
    listed = cli.json("dead-letters", "list")
    assert sorted(listed["letters"][0]["projections"]) == sorted(names)
    cli.run("dead-letters", "skip", "--all")
    assert cli.json("dead-letters", "list")["letters"] == []


def test_a_consumer_with_the_new_schemas_reads_the_events_of_both(cli):
    upgrade(cli)
    ingest(cli, post("second", "ann", 2, tags=["new"]))
    cli.run("schemas", "export", folder := cli.directory / "schemas")
    by_fingerprint = {}
    for path in folder.rglob("*.avsc"):
        schema = json.loads(path.read_text())
        canonical = fastavro.schema.to_parsing_canonical_form(schema)
        by_fingerprint[bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))] = (
            schema
        )
    with closing(backend_of(cli)) as backend:
        messages = [
            each for batch in read_through(backend.log, backend.log.head()) for each in batch.values
        ]
    events = [
        fastavro.schemaless_reader(BytesIO(each[10:]), by_fingerprint[each[2:10]])
        for each in messages
    ]
    posts = {each["post_id"]: each.get("tags") for each in events if "post_id" in each}
    assert posts == {"first": None, "second": ["new"]}
