"""`verify`, `dead-letters`, `log tail` and `trace`, as commands in this process."""

import json
import threading

import psutil
import pytest
from msgspec import msgpack
from msgspec.structs import replace
from typer.testing import CliRunner

from connectors.dead_letters import DeadLetter
from connectors.log import Record
from feedloom.cli import app
from feedloom.monitoring import log_records
from feedloom.processes.tasks import verify_process
from flows.runtime.tasks import TaskCancelled, TaskContext
from schemas.codec import Codec
from schemas.errors import FeedloomError
from schemas.events import PostPublished
from tests.support.deployment import START, event, follow, ids, post, repost

RUBBISH = Record(b"key", b"\x1b[2Jrubbish")


@pytest.fixture
def deployment(deploy):
    return deploy({"log.partitions": 1})


@pytest.fixture
def run(deployment):
    """The deployment's workers stop for the command, which runs those that it needs itself."""

    def run(*arguments, status=0):
        for name in list(deployment.workers):
            deployment.stop(name)
        command = [*map(str, arguments), "--data", str(deployment.settings.data)]
        done = CliRunner().invoke(app, command, catch_exceptions=False)
        assert done.exit_code == status, done.output
        assert "\x1b" not in done.output
        return (
            json.loads(done.stdout) if "--json" in command and "log" not in command else done.stdout
        )

    return run


def test_verify_lists_damage_and_leaves_nothing_behind(deployment, run):
    deployment.apply([post("p1", "bo", text="one"), post("p\x1b2", "bo")])
    with deployment.workers["posts"].shards[0].transaction() as writes:
        writes.delete(b"Pp1")
        writes.delete(b"Pp\x1b2")
    found = run("verify", "posts", "graph", "--json", status=1)
    assert (found["ok"], found["difference_count"]) == (False, 2)
    assert found["projections"]["graph"]["differences"] == []
    damage = found["projections"]["posts"]["differences"][1]
    assert (damage["what"], damage["key"], damage["found"]) == ("post", "p1", None)
    assert "'one'" in damage["expected"]
    assert "and 1 more" in run("verify", "posts", "--limit", 1, status=1)
    assert not list(deployment.settings.data.rglob("feedloom-scratch-*"))


def test_verify_that_is_no_longer_wanted_ends_its_child_and_its_copies(deployment):
    worker, children = deployment.workers["posts"], []

    def drop(share):
        children.extend(it for it in psutil.Process().children() if it not in earlier)
        assert list(deployment.settings.data.rglob("feedloom-scratch-*"))
        raise TaskCancelled

    earlier, place = psutil.Process().children(), (worker.projection, worker.generation)
    site = TaskContext(*place, worker.shards, deployment.backend, threading.Lock(), drop)
    with pytest.raises(TaskCancelled):
        verify_process.verify(deployment.settings, site, msgpack.encode(1))
    assert [it.is_running() for it in children] == [False]
    assert not list(deployment.settings.data.rglob("feedloom-scratch-*"))


def test_dead_letters_are_listed_shown_retried_and_skipped(deployment, run):
    good = Codec().encode(PostPublished(at=START, post_id="late", author_id="bo", text="hello"))
    backend = deployment.backend
    backend.log.append([RUBBISH, Record(b"key", good)])
    # As a release that could not read the second record would have left things.
    deployment.workers["posts"].shards[0].skip_to({0: 2})
    backend.dead_letters.add(
        [
            DeadLetter("posts", 0, n, "unknown", it, START)
            for n, it in enumerate([RUBBISH.value, good])
        ]
    )
    deployment.catch_up("graph", "author")
    assert deployment.user_posts("bo") == []

    assert run("dead-letters", "list", "--json")["counts"] == {"posts": 2, "graph": 1, "author": 1}
    listed = run("dead-letters", "list", "--projection", "posts", "--limit", 1)
    assert "2 records set aside" in listed and "0:0" in listed and "0:1" not in listed
    assert ".[2Jrubbish" in run("dead-letters", "show", "0:0")
    assert run("dead-letters", "show", "0:1", "--json")["event"]["post_id"] == "late"

    done = run("dead-letters", "retry", "--all", "--projection", "posts", "--json", status=1)
    assert (done["applied"], done["rejected"], done["letters"][0]["position"]) == (1, 1, "0:0")
    assert run("dead-letters", "skip", "0:0", "--projection", "graph") == "1 skipped.\n"
    assert backend.dead_letters.counts() == {"posts": 1, "author": 1}
    assert run("dead-letters", "skip", "--all", "--json") == {"skipped": 1}
    assert run("dead-letters", "list") == "No dead letters.\n"
    deployment.restart()
    assert ids(deployment.user_posts("bo")) == ["late"]


def test_letter_is_kept_while_a_standby_that_lacks_its_event_is_down(deployment, run):
    good = Codec().encode(PostPublished(at=START, post_id="late", author_id="bo", text="hello"))
    backend, worker = deployment.backend, deployment.workers["posts"]
    backend.log.append([Record(b"key", good)])
    worker.shards[0].skip_to({0: 1})
    backend.dead_letters.add([DeadLetter("posts", 0, 0, "unknown", good, START)])
    backend.control.publish(replace(worker.report(), replica="standby", state="stopped"))

    [kept] = run("dead-letters", "retry", "0:0", "--json", status=1)["letters"]
    assert "generation 1 of replica standby is not running" in kept["reason"]
    run("retire", "standby")
    assert run("dead-letters", "retry", "0:0") == "1 applied, 0 still rejected.\n"


def test_letter_that_its_projection_has_not_reached_is_kept(deployment, run):
    deployment.backend.dead_letters.add([DeadLetter("posts", 0, 5, "unknown", b"", START)])
    assert run("dead-letters", "retry", "0:5", status=1) == "0 applied, 1 still rejected.\n"
    assert deployment.backend.dead_letters.counts() == {"posts": 1}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("verify hom", "did you mean 'home'"),
        ("dead-letters show 7", "PARTITION:OFFSET"),
        ("dead-letters skip 0:7", "no dead letter at 0:7"),
        ("dead-letters skip", "or --all"),
        ("log tail --type post.delete", "did you mean 'post.deleted'"),
        ("log tail --from-offset 9", "past the log"),
        ("trace p1 --reader @nobody", "no account has the handle"),
    ],
)
def test_bad_arguments_are_named(run, command, words):
    with pytest.raises(FeedloomError, match=words):
        run(*command.split())


def test_tail_gives_the_records_asked_for(deployment, run):
    deployment.send([follow("ada", "bo"), *(post(f"p{n}", "bo", n, "\x1b[0m") for n in range(20))])
    deployment.backend.log.append([RUBBISH])

    def tail(*arguments):
        return list(map(json.loads, run("log", "tail", "--json", *arguments).splitlines()))

    def offsets(*arguments):
        return [it["offset"] for it in tail(*arguments)]

    assert offsets() == list(range(12, 22))
    assert offsets("--from-offset", 19) == [19, 20, 21]
    assert offsets("--from-offset", "0:3", "-n", 2) == [3, 4]
    assert offsets("--from-offset", 3, "-n", 2, "--follow") == [3, 4]
    assert offsets("--type", "follow", "-n", 3) == [0, 21]
    good, bad = tail("-n", 2)
    assert good["event"]["post_id"] == "p19"
    assert "not in Avro" in bad["undecodable"]
    lines = run("log", "tail", "-n", 2).splitlines()
    assert lines[0].startswith("0:20 ") and '"post_id":"p19"' in lines[0]
    assert "undecodable (11 bytes" in lines[1]


def test_newest_and_arriving_records_come_from_every_partition(deploy):
    deployment = deploy(projections=())
    for number in range(24):
        deployment.send([post(f"p{number}", f"u{number}"), *[follow(f"u{number}", "bo")] * 3])
    backend, types = deployment.backend, {"post.published"}
    newest = log_records.newest(backend, backend.log.head(), 5, types)
    assert [it.event.post_id for it in newest] == [f"p{number}" for number in range(19, 24)]
    stopping = threading.Event()
    arriving = log_records.arriving(backend, backend.log.head(), types, stopping)
    deployment.send([post("new", "bo")])
    assert next(arriving).event.post_id == "new"
    stopping.set()
    assert list(arriving) == []


def test_trace_shows_events_progress_and_verdict(deployment, run):
    handle = event("account.updated", account_id="ada", handle="Ada")
    deployment.apply(
        [handle, follow("ada", "cy"), post("p1", "bo", event_id="e1"), post("p10", "bo")]
    )
    deployment.send([repost("cy", "p1", 5)])
    deployment.catch_up("posts")
    found = run("trace", "p1", "--reader", "@ada", "--json")
    assert [(it["offset"], it["event"]["type"]) for it in found["events"]] == [
        (2, "post.published"),
        (4, "repost.created"),
    ]
    assert (found["events"][0]["event_id"], found["events"][0]["origin"]["region"]) == (
        "e1",
        "local",
    )
    progress = {it["projection"]: (it["applied"], it["events"]) for it in found["projections"]}
    assert [progress[it] for it in ("posts", "graph", "home", "search")] == [
        (2, 2),
        (0, 0),
        (1, 2),
        (0, 1),
    ]
    assert (found["reader"], found["verdict"]["reposted_by"]) == ("ada", "cy")
    assert run("trace", "p1", "--reader", "dee").endswith("Visible to dee; not in their home.\n")
    assert "no event of this post" in run("trace", "p2")
    found = run("trace", "p1", "--search", "from:cy")
    assert found.endswith("Visible to the public; not found by the search.\n")
    assert run("trace", "p1", "--reader", "ada", "--for-you", "--json")["verdict"]["in_for_you"]


def test_a_read_warns_of_an_account_that_is_mistyped_or_suspended(deployment, run):
    suspended = event("account.updated", account_id="1", handle="ada", status="suspended")
    deployment.apply([suspended, follow("1", "@bo"), post("p1", "@bo")])
    run("home", "1")  # It stops the deployment's workers.
    for command, words in {
        "home ada": "The id ada has no profile, posts or follows: did you mean @ada?",
        "posts @ada": "@ada is suspended",
        "search post --viewer eve": "The id eve has no profile or follows.",
        "search post --viewer @bo": "",
    }.items():
        done = CliRunner().invoke(app, [*command.split(), "--data", str(deployment.settings.data)])
        assert done.exit_code == 0 and words in done.stderr and bool(done.stderr) == bool(words)
