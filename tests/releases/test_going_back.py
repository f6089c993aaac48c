"""0.1.0 refuses any format but 1. tests/releases/upgrade has the same with 0.1.0 itself."""

import tomllib
from contextlib import closing

import pytest
from rocksdict import Rdict

from feedloom.data_directory import IDENTITY, DataDirectory
from feedloom.processes.store_guard import StoreGuard
from flows.control.first_write import HAS_WRITTEN
from tests.releases.recordings import Release
from tests.releases.test_owners import open_data
from tests.support.deployment import Deployment, post
from tests.support.processes import wait_until

TAKEDOWN = {"countries": ["*"], "reason": "a test"}
WRITES = {
    "event": lambda api, cli: api.send([post("new", "ann")]),
    "command": lambda api, cli: api.write("ann"),
    "takedown": lambda api, cli: api.command("PUT", "admin/withheld/posts/1", TAKEDOWN),
    "denial": lambda api, cli: cli.run("denials", "add", "#hoax"),
}


def identity(data):
    return tomllib.loads((data / IDENTITY).read_text())


def format_of_store(api):
    with closing(StoreGuard(api.backend)):
        return api.backend.canonical.sql.select("SELECT format_version FROM identity")[0][0]


@pytest.fixture
def api(cli, keep):
    return keep(Deployment(Release("0.1.0").unpack(cli.data), projections=()))


@pytest.mark.parametrize("write", WRITES)
def test_the_first_write_raises_the_formats_and_nothing_before_it(api, cli, write):
    before = identity(cli.data)
    cli.run("pause", "trends")
    api.get("/v1/admin/policy")
    assert (identity(cli.data)["format_version"], format_of_store(api)) == (1, 1)
    WRITES[write](api, cli)
    assert (identity(cli.data), format_of_store(api)) == (before | {"format_version": 2}, 2)
    assert DataDirectory(cli.data).secret == api.backend.secret


def test_its_shards_gain_no_column_family(tmp_path, keep):
    def families():
        return {shard: sorted(Rdict.list_cf(str(shard))) for shard in shards}

    data = Release("0.1.0").unpack(tmp_path / "data")
    shards = [current.parent for current in data.glob("state/*/*/*/CURRENT")]
    before = families()
    open_data(data, keep)
    assert families() == before != {}


@pytest.mark.slow
def test_a_worker_raises_its_directory_when_a_server_elsewhere_has_written(api, cli):
    cli.start("run", "author")
    wait_until(lambda: api.get("/v1/status")["projections"]["author"]["state"] == "running")
    assert identity(cli.data)["format_version"] == 1
    HAS_WRITTEN.write(api.backend.control, True)
    wait_until(lambda: identity(cli.data)["format_version"] == 2)
