"""Programs that were written for 0.1.0: its Python client, and scripts that read `--json`."""

import json
import re
import subprocess

import pytest

from infra.references import DOCS
from tests.releases.upgrade.history import run_python
from tests.support.deployment import event, follow, ndjson, post
from tests.support.processes import FEEDLOOM, Cli, FreshCli, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
CLIENT = """
import sys
from feedloom.client import Client

with Client(sys.argv[1]) as api:
    api.update_account("ada", handle="Ada")
    api.follow("bo", "ada")
    api.add_to_list("bo", "pals", "ada")
    post_id = api.publish("ada", "hello #world")
    reply = api.publish("bo", "hi", reply_to=post_id)
    api.edit(post_id, text="hello again #world")
    api.like("bo", post_id)
    api.repost("bo", post_id)
    for feed in (api.posts("ada"), api.list_timeline("pals"), api.search("#world")):
        assert [item.text for item in feed] == ["hello again #world"]
    assert [item.post_id for item in api.home("bo")] == [reply, post_id]
    assert [item.post_id for item in api.replies(post_id)] == [reply]
    assert [each.account_id for each in api.followers("ada")] == ["bo"]
    assert {each.kind for each in api.notifications("ada")} == {"follow", "like", "repost", "reply"}
    assert api.profile("ada").handle == "Ada" and api.post(post_id).author_handle == "Ada"
    assert api.for_you("cy").page().freshness and api.trends().freshness and api.status()
    api.delete(post_id)
    assert api.post(post_id) is None
"""
COMMANDS = [
    "run --once",
    "status",
    "home bo",
    "search hello",
    "trends --at latest",
    "trace 0 --reader bo",
    "log tail -n 1",
    "dead-letters list",
    "settings set home.mode pull",
    "settings list",
    "settings history",
    "rebuild home --dry-run",
    "verify posts",
    "snapshot posts",
    "snapshots",
    "audit",
    "capacity",
    "schemas export avro",
    "export exported --format avro",
]


def test_its_client_works_with_this_server(earlier, tmp_path, keep):
    server = keep(Cli(tmp_path)).up()
    subprocess.run([earlier[0], "-P", "-c", CLIENT, server.url], cwd=tmp_path, check=True)


def paths(value, where=""):
    """Of every field, with lists' items taken together."""
    if isinstance(value, list):
        return {path for item in value for path in paths(item, f"{where}[]")}
    if isinstance(value, dict):
        return {where}.union(*(paths(item, f"{where}.{name}") for name, item in value.items()))
    return {where}


def test_commands_print_every_field_that_they_did(earlier, tmp_path, keep):
    events = [follow("bo", "ada"), event("like.created", 9, actor_id="bo", post_id="0")]
    events += [
        post(str(n), author, n, "hello #world") for n, author in enumerate(["ada", *"cdefg"])
    ]

    def printed(name, program):
        cli = keep(Cli(tmp_path / name, program=program))
        outputs = {"ingest": cli.run("ingest", "-", "--json", input=ndjson(events).decode())}
        outputs |= {command: cli.run(*command.split(), "--json") for command in COMMANDS}
        return {
            path
            for command, done in outputs.items()
            for path in paths(list(map(json.loads, done.stdout.splitlines())), command)
        }

    assert printed("old", earlier) - printed("new", FEEDLOOM) == set()


def test_a_projection_from_its_docs_goes_on_with_its_state(earlier, tmp_path, keep, monkeypatch):
    def install(name):
        (info / "entry_points.txt").write_text(
            "[feedloom.projections]\nfans = first_fans:PROJECTION"
        )
        (site / "first_fans.py").write_text(module.replace('name="first_fans"', f'name="{name}"'))

    show = "git", "-C", DOCS, "show", "954d766:./extending.md"
    page = subprocess.check_output(show, text=True)
    module, script = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (info := (site := tmp_path / "site") / "first_fans-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: first-fans\nVersion: 1\n")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    cli = keep(FreshCli(tmp_path, program=earlier))
    cli.run("ingest", "-", input=ndjson([follow("bo", "ada", 2), follow("cy", "ada", 5)]).decode())
    for name in ("streams", "first_fans"):
        install(name)
        cli.run("run", name, "posts", "graph", "--once")
    port = "from flows.registry import number_of; print(4 * number_of('first_fans'))"
    old_port = int(run_python(cli, port))

    cli.program = list(FEEDLOOM)
    install("streams")
    assert "streams" in cli.run("status", status=2).stderr
    install("first_fans")
    assert int(run_python(cli, port)) == old_port + 4
    cli.start("run", "first_fans", "posts", "graph")

    def states():
        statuses = cli.json("status")["projections"]
        return {statuses[name]["state"] for name in ("first_fans", "posts", "graph")}

    wait_until(lambda: states() == {"running"}, "the workers")
    assert run_python(cli, script) == "bo\n"
    assert cli.json("status")["projections"]["first_fans"]["generation"] == 1
