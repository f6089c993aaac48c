"""One bad record is one entry, however many projections reject it."""

import pytest

from connectors.log import Record
from tests.support.api import problem
from tests.support.deployment import TIMELINES

PATH = "/v1/status/dead-letters"


@pytest.fixture
def deployment(deploy, cli):
    deployment = deploy({"log.partitions": 1})
    deployment.backend.log.append([Record(b"key", b"no event")] * 3)
    deployment.catch_up()
    deployment.backend.dead_letters.remove("posts", [(0, 1)])
    cli.data = deployment.settings.data
    return deployment


def test_the_api_pages_through_records_and_a_skip_moves_no_page(deployment):
    listed = deployment.traverse(PATH, limit=1)
    assert [(item["position"], item["projection"], item["projections"]) for item in listed] == [
        ("0:0", "posts", [*TIMELINES]),
        ("0:1", "graph", [*TIMELINES[1:]]),
        ("0:2", "posts", [*TIMELINES]),
    ]
    assert deployment.get(PATH, limit=3) == {"items": listed, "records": 3, "next_cursor": None}
    cursor = deployment.get(PATH, limit=2)["next_cursor"]
    for name in TIMELINES:
        deployment.backend.dead_letters.remove(name, [(0, 0), (0, 1)])
    assert deployment.get(PATH, cursor=cursor)["items"] == listed[2:]
    assert "PARTITION:OFFSET" in problem(deployment.http.get(f"{PATH}?cursor=x"), 400)["detail"]


def test_the_commands_list_and_count_records(deployment, cli):
    first = cli.run("dead-letters", "list", "--limit", 2)
    assert first.stdout.count("0:0") == 1 and "3 records set aside" in first.stdout
    assert "--cursor 0:1" in first.stderr
    rest = cli.json("dead-letters", "list", "--cursor", "0:1")
    assert ([each["position"] for each in rest["letters"]], rest["next_cursor"]) == (["0:2"], None)
    assert cli.json("dead-letters", "list", "--projection", "posts")["records"] == 2

    for name in TIMELINES:
        deployment.stop(name)
    retried = cli.run("dead-letters", "retry", "--all", status=1)
    assert retried.stdout == "0 applied, 3 still rejected.\n"
    assert retried.stderr.count("0:0 (posts, graph, author, home): not in Avro") == 1
    assert cli.run("dead-letters", "skip", "--all").stdout == "3 skipped.\n"
