"""tests/releases/upgrade has the same with the real workers of an earlier release."""

from contextlib import closing

import pytest

from flows.control.outdated_workers import known_schemas
from tests.support.deployment import ndjson, post
from tests.support.processes import wait_until
from tests.support.rebuilding import backend_of
from tests.support.reports import report

POST = ndjson([post("1", "ada")]).decode()


@pytest.fixture
def backend(cli):
    with closing(backend_of(cli)) as opened:
        yield opened


def outdated(**changes):
    # Dated ahead, so that it stays recent however slowly the test runs.
    return report(**{"known_schemas": known_schemas() - 1, "age_seconds": -600} | changes)


@pytest.mark.parametrize("state", ["running", "paused"])
def test_no_command_but_status_works_beside_them(cli, backend, state):
    backend.control.publish(outdated(state=state, replica="standby"))
    refusal = cli.run("ingest", "-", input=POST, status=2).stderr
    assert "workers of standby run an earlier release" in refusal
    assert cli.json("status")["log"]["events"] == 0


@pytest.mark.parametrize(
    "changes", [{"state": "stopped"}, {"age_seconds": 11}, {"known_schemas": known_schemas() + 1}]
)
def test_one_that_has_ended_or_is_newer_holds_nothing_up(cli, backend, changes):
    backend.control.publish(outdated(**changes))
    cli.run("ingest", "-", input=POST)
    assert sum(backend.log.head().values()) == 1


@pytest.mark.slow
def test_a_server_takes_no_request_until_they_have_stopped(cli, backend):
    backend.control.publish(outdated())
    server = cli.start("serve", "--port", 0, "--json")
    wait_until(lambda: "run an earlier release" in server.log, "the server to wait")
    backend.control.publish(outdated(state="stopped"))
    assert server.listening().send([post("1", "ada")])
