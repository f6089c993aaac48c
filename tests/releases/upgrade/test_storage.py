"""CHANGELOG.md's steps for what 0.1.0 has backed up and purged."""

import pytest

from tests.support.api import delete, update
from tests.support.deployment import ndjson, post
from tests.support.processes import FEEDLOOM, Cli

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
