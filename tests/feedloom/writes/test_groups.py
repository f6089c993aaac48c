"""Commands that share their reads and their commit, and keep their own outcomes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import AuditRecord, Change, Put
from connectors.control import ControlUnavailable
from feedloom.api import command_batcher
from feedloom.writes import engine
from feedloom.writes.command import Answer, Submission
from feedloom.writes.commands import accounts, edges, posts
from flows.query.client import Pending
from serving.access.callers import LOCAL
from serving.http.admission import Admission
from serving.metrics import Metric
from serving.settings import OverloadSettings
from tests.support.api import update
from tests.support.deployment import follow, ids, post
from tests.support.processes import wait_until


@pytest.fixture
def api(deploy, store):
    settings = store | {"commands.settle_seconds": 0}
    return deploy(settings, projections=("posts", "graph", "author", "home", "counters"))


def posting(api, author_id, key=None, text="hello", **fields):
    body = posts.NewPost(author_id=author_id, text=text, **fields)
    make = partial(posts.create_post, body, LOCAL, api.server.writes.new_post_id)
    return Submission(make, LOCAL, key, text.encode())


def asking(make, *arguments):
    return Submission(partial(make, *arguments), LOCAL, None, b"")


def run(api, *group):
    """Each one's status."""
    runner = engine.Engine(api.server.writes)
    runner.run_group(group)
    for submission in filter(engine.must_run_alone, group):
        runner.run_alone(submission)
    outcomes = [submission.outcome for submission in group]
    return [(each.result if isinstance(each, Answer) else each).status for each in outcomes]


def watching(owner, name):
    return patch.object(owner, name, wraps=getattr(owner, name))


def waiting_events(api):
    return [api.backend.codec.decode(row[1]) for row in api.backend.canonical.outbox.waiting()]


def test_a_group_costs_no_more_queries_requests_or_commits_for_being_larger(api, monkeypatch):
    monkeypatch.setattr(engine, "_GROUP_SECONDS", 60)
    monkeypatch.setattr("feedloom.writes.group_reads._OPTIONAL_SECONDS", 60)
    api.apply([post(f"p{n}", f"author{n}") for n in range(20)])
    api.write("ada")  # It leases post ids.
    store = api.backend.canonical

    def cost(numbers):
        group = [posting(api, f"a{n}", key="k") for n in numbers]
        group += [asking(edges.set_edge, "like", f"b{n}", f"p{n}", True) for n in numbers]
        group += [asking(edges.set_edge, "follow", f"c{n}", f"d{n}", True) for n in numbers]
        group += [asking(edges.set_edge, "repost", f"e{n}", f"p{n}", True) for n in numbers]
        group += [posting(api, f"f{n}", reply_to=f"p{n}") for n in numbers]
        with (
            watching(engine, "decide") as attempts,
            watching(store, "facts") as queries,
            watching(store, "commit_group") as commits,
            patch.object(Pending, "send", autospec=True, side_effect=Pending.send) as requests,
        ):
            assert set(run(api, *group)) == {200, 201}
        assert attempts.call_count == len(group)
        groups = [call for call in commits.call_args_list if call.args[0][0].messages]
        # The server's watch of the policy asks by the clock, whatever the group.
        own = [call for call in queries.call_args_list if list(call.args[0]) != [("policy",)]]
        return len(own), requests.call_count, len(groups)

    assert cost(range(1, 20)) == cost([0]) == (1, 8, 1)


def test_each_command_of_a_group_has_its_own_outcome(api):
    api.apply([post("1", "ada"), update("banned", status="suspended")])
    first, repeat = posting(api, "bo", "k"), posting(api, "bo", "k")
    assert run(api, first, posting(api, "cy", "k")) == [201, 201]
    expected = {
        repeat: 201,
        posting(api, "cy", "k", text="another"): 422,
        posting(api, "di", "k"): 201,
        posting(api, "di", "k"): 409,
        posting(api, "banned"): 403,
        posting(api, "ed", reply_to="absent"): 422,
        asking(edges.set_edge, "like", "flo", "1", True): 200,
        asking(edges.set_edge, "like", "gus", "absent", True): 404,
        asking(accounts.update_account, "hal", accounts.AccountChanges(handle="ada")): 200,
        asking(accounts.update_account, "ivy", accounts.AccountChanges(handle="\u0430da")): 409,
    }
    assert run(api, *expected) == list(expected.values())
    assert repeat.outcome == first.outcome
    assert len(waiting_events(api)) == 5


def test_one_actors_commands_in_a_group_each_see_the_last(api):
    wishes = [True, True, False, True]
    group = [asking(edges.set_edge, "mute", "ada", "bo", is_wanted) for is_wanted in wishes]
    assert run(api, *group) == [200] * 4
    events = waiting_events(api)
    assert [event.type for event in events] == ["mute.created", "mute.removed", "mute.created"]
    assert events[0].at < events[1].at < events[2].at


def test_a_group_hides_at_once_and_only_within_the_safety_channels_limit(api):
    api.restart({"safety.max_entries": 2})
    api.apply([post(name, name) for name in "abc"])
    deletes = [asking(posts.delete_post, name, posts.Deletion(), LOCAL) for name in "abc"]
    assert run(api, *deletes, posting(api, "di")) == [200, 200, 503, 201]
    assert [api.post(name) is None for name in "abc"] == [True, True, False]


@pytest.mark.parametrize(
    ("part", "method", "error", "statuses"),
    [
        ("canonical", "commit_group", CanonicalUnavailable, [503, 503, 200]),
        ("control", "add_safety", ControlUnavailable, [200, 503, 200]),
    ],
)
def test_an_outage_fails_only_the_commands_that_it_touches(api, part, method, error, statuses):
    group = [
        asking(edges.set_edge, "follow", "ada", "bo", True),
        asking(edges.set_edge, "block", "cy", "bo", True),
        asking(edges.set_edge, "follow", "di", "bo", False),
    ]
    with patch.object(getattr(api.backend, part), method, side_effect=error("it is down")):
        assert run(api, *group) == statuses


def test_commands_leave_a_slow_group_and_are_charged_once(api, monkeypatch):
    def slow_admit(group, member, admit=engine._Group._admit):
        admit(group, member)
        if not group._is_alone:
            group._leave_at = 0

    monkeypatch.setattr(engine._Group, "_admit", slow_admit)
    with watching(api.service, "charge") as charge:
        assert run(api, posting(api, "ada", "k"), posting(api, "bo", "k")) == [201, 201]
    assert charge.call_count == len(waiting_events(api)) == 2


def test_requests_that_come_during_a_commit_share_the_next_and_wait_for_it(api, monkeypatch):
    monkeypatch.setattr(command_batcher, "_LINGER_SECONDS", 60)
    authors = [f"a{n}" for n in range(9)]
    api.apply([follow("reader", author) for author in authors])
    api.write("ada")
    store, go_on, sizes = api.backend.canonical, threading.Semaphore(0), []

    def commit_group(changes, commit=store.commit_group):
        if changes[0].messages:
            sizes.append(len(changes))
            assert go_on.acquire(timeout=60)
        return commit(changes)

    def admitted():
        name = Metric.ADMITTED_REQUESTS.full_name
        return api.service.metrics.registry.get_sample_value(name, {"lane": "writes"})

    before = admitted()
    monkeypatch.setattr(store, "commit_group", commit_group)
    with ThreadPoolExecutor(9) as pool:
        first = pool.submit(api.write, authors[0])
        wait_until(lambda: sizes)
        others = [pool.submit(api.write, author) for author in authors[1:]]
        wait_until(lambda: api.http.app.state.admission.parked["writes"] == 9)
        go_on.release()
        wait_until(lambda: len(sizes) == 2)
        assert not any(other.done() for other in others)
        go_on.release()
    assert sizes == [1, 8]
    assert admitted() - before == 9
    api.catch_up()
    assert sorted(ids(api.home("reader"))) == sorted(each.result() for each in (first, *others))


@pytest.fixture
def batcher():
    """Its groups do nothing, and each takes a minute by its clock."""

    def run_group(group):
        batcher.sizes.append(len(group))
        for submission in group:
            submission.outcome = "done"

    service = MagicMock(settings=SimpleNamespace(overload=OverloadSettings()))
    runner = SimpleNamespace(run_group=run_group)
    batcher = command_batcher.CommandBatcher(runner, Admission(service), "writes")
    batcher.sizes = []
    with patch.object(command_batcher, "time", SimpleNamespace(monotonic=count(0, 60).__next__)):
        yield batcher


async def send_commands(batcher, how_many, turns_apart=0):
    for _ in range(how_many):
        for _ in range(turns_apart):
            await asyncio.sleep(0)
        await batcher.run(asking(print))


def run_clients(*clients):
    async def run_all():
        await asyncio.wait_for(asyncio.gather(*clients), 30)

    asyncio.run(run_all())


@pytest.mark.parametrize("clients", [1, 5])
def test_a_group_starts_as_soon_as_the_clients_of_the_last_are_back(batcher, monkeypatch, clients):
    async def client(number):
        await send_commands(batcher, 1)
        await send_commands(batcher, 3, turns_apart=10 * number)

    monkeypatch.setattr(command_batcher, "_RETURN_SECONDS", 60)
    run_clients(*map(client, range(1, clients + 1)))
    assert batcher.sizes == [clients] * 4


def test_a_group_starts_without_the_clients_that_do_not_come_back(batcher):
    run_clients(send_commands(batcher, 1), send_commands(batcher, 1), send_commands(batcher, 3))
    assert batcher.sizes == [3, 1, 1]


def test_a_change_that_conflicts_leaves_nothing_and_the_others_commit(api):
    def change(actor, name, value=b"new", replacing=0):
        puts = {("note", name): Put(value, replacing), ("own", actor): Put(b"", 0)}
        audited = AuditRecord(actor, "test")
        return Change(actor, puts, [actor.encode()], audited, payloads=[("q", actor.encode())])

    store = api.backend.canonical
    store.commit(Change("setup", {("note", name): Put(b"old", 0) for name in ("x", "y", "z")}))
    rows = store.commit_group(
        [
            change("a", "x", replacing=1),
            change("stale", "y", None, replacing=7),
            change("same fact", "x", replacing=1),
            change("gone", "w", None, replacing=1),
            change("b", "z", None, replacing=1),
            change("b", "v"),
        ]
    )
    assert [row is not None for row in rows] == [True, False, False, False, True, False]
    assert list(store.outbox.waiting()) == [(rows[0], b"a"), (rows[4], b"b")]
    notes = {name: fact.value for (_, name), fact in store.scan(("note",))}
    assert notes == {"x": b"new", "y": b"old"}
    assert [fact.outbox_row for _, fact in store.scan(("own",))] == [rows[0], rows[4]]
    assert list(store.replication_queues.waiting("q").values()) == [b"a", b"b"]
    assert [entry.caller for _, _, entry in store.audit_log(None, 9)] == ["b", "a"]


@pytest.mark.cluster
@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_an_actor_that_a_frozen_server_has_locked_holds_up_no_other(api):
    store = api.backend.canonical
    with store.sql.transaction(b"b", is_durable=True):
        rows = store.commit_group([Change(actor, messages=[b"event"]) for actor in "abc"])
    assert [row is None for row in rows] == [False, True, False]
