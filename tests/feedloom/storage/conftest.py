import json

import pytest
from typer.testing import CliRunner

from feedloom.cli import app
from tests.logs import kafka_settings
from tests.processes import variables


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.cluster)])
def either_log(request):
    """The settings that choose the log."""
    if request.param == "embedded":
        return {}
    made = kafka_settings(request.getfixturevalue("kafka"))
    names = ("bootstrap_servers", "topic", "group_prefix", "partitions", "timeout_seconds")
    return {f"kafka.{name}": getattr(made, name) for name in names}


@pytest.fixture
def command():
    """Runs one in this process, with settings by dotted name, and gives its JSON."""

    def run(settings, *arguments):
        words = [*map(str, arguments), "--json"]
        done = CliRunner().invoke(app, words, env=variables(settings), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run
