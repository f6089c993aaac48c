"""A test that takes `demo` or `site` runs twice: embedded, and on Kafka, Redis and PostgreSQL.

The second is `long`, unless the test is marked with `tests.support.chromium.on_both_in_ci`.
"""

from contextlib import closing

import pytest

from tests.cluster.rig import cluster_settings
from tests.support.chromium import chromium, look, visit  # noqa: F401
from tests.support.processes import Cli, InProcessCli


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(
    scope="package", params=["embedded", pytest.param("cluster", marks=pytest.mark.long)]
)
def new_settings(request):
    """Gives those of an empty deployment at each call."""
    if request.param == "embedded":
        return dict
    kafka, redis, postgres = map(request.getfixturevalue, ("kafka", "redis_server", "postgres"))

    def on_the_cluster():
        settings = cluster_settings(kafka, redis)
        schema = settings["kafka.topic"].replace("-", "_")
        return settings | {"postgres.url": postgres.url, "postgres.schema_name": schema}

    return on_the_cluster


@pytest.fixture(scope="package")
def demo(new_settings, tmp_path_factory):
    """Live traffic, for all the files. A test may add to it, but must leave it healthy."""
    with closing(Cli(tmp_path_factory.mktemp("demo"), new_settings())) as cli:
        server = cli.up("demo", "--accounts", 300, "--rate", 6)
        server.cli = cli
        yield server.caught_up()


@pytest.fixture
def site(new_settings, tmp_path):
    """The command line of an empty deployment. Add to its `settings`, then call `up`."""
    with closing(InProcessCli(tmp_path / "site", new_settings())) as cli:
        yield cli
