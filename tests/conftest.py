import itertools
import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from feedloom.cli import app
from feedloom.process import collect_garbage_seldom
from tests.deployment import Deployment
from tests.processes import Cli, variables

pytest_plugins = ["tests.closing", "tests.services", "tests.stores"]

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def equal_priorities():
    """Some workers lower their own priority, and would starve behind another test's processes."""
    os.nice(19)


@pytest.fixture(scope="session", autouse=True)
def garbage_as_in_a_server():
    collect_garbage_seldom()


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for variable in list(os.environ):
        if variable.startswith("FEEDLOOM_"):
            monkeypatch.delenv(variable)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data, which are not redistributed")
    return SHARED_DATA


@pytest.fixture
def deploy(tmp_path):
    """Makes a `Deployment` on a new data directory at each call, and closes them all."""
    made, numbers = [], itertools.count()

    def make(settings=None, **options):
        made.append(Deployment(tmp_path / f"data-{next(numbers)}", settings, **options))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture
def cli(tmp_path):
    commands = Cli(tmp_path / "cli")
    yield commands
    commands.close()


@pytest.fixture
def command():
    """Runs one in this process, with settings by dotted name, and gives its JSON."""

    def run(settings, *arguments):
        words = [*map(str, arguments), "--json"]
        done = CliRunner().invoke(app, words, env=variables(settings), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run
