"""`verify` raises no false alarm, and `replay` changes nothing."""

from dataclasses import replace
from itertools import islice
from random import Random

import pytest

from connectors.log import read_through
from feedloom.processes.tasks.submit import replay_span
from feedloom.storage.retention import trim
from feedloom.traffic.network import Traffic
from flows.contents import Contents
from flows.control.plans import plan_of
from flows.home import activity
from flows.registry import PROJECTIONS
from flows.runtime.replaying import Span
from schemas import times
from tests.model.scenarios import random_history, shuffled_with_repeats
from tests.support.deployment import START, event, follow, ids, post
from tests.support.verifying import differences, verdicts

ALL = tuple(PROJECTIONS)
TINY = {"search.fresh_posts": 5, "search.merge_factor": 2, "trends.five_minute_buckets": 1}


def assert_sound(deployment):
    for name in deployment.workers:
        assert differences(deployment, name) == [], name


@pytest.mark.parametrize(
    ("shards", "settings"),
    [
        (1, {"home.mode": "push", "home.inbox_size": 3, "home.buffer_refs": 10}),
        (3, {"home.push_budget_seconds": 3.5e-7, "home.buffer_refs": 1, "home.max_entries": 20}),
        (2, {"home.reasonable_follows": 3, "home.buffer_refs": 60}),
    ],
)
def test_shuffled_repeated_and_restarted_history_has_no_differences(deploy, shards, settings):
    rng = Random(f"{shards}")
    events = shuffled_with_repeats(rng, random_history(rng, 300))
    if shards != 3:  # Nearly in order: only then do inboxes cover whole pages.
        ats = [it["at"] for it in events]
        events.sort(key=lambda it: it["at"] if rng.random() < 0.95 else rng.choice(ats))
    events.insert(30, post("future", "ada", 10**9))
    deployment = deploy(TINY | settings, projections=ALL, shards=shards)
    for stage in range(6):
        deployment.apply(events[stage * 70 : (stage + 1) * 70], finish=False)
        if stage == 3:
            deployment.restart()
    assert_sound(deployment)


def test_tallies_that_overflow_in_other_orders_are_no_difference(deploy):
    rng = Random(1)
    words = [f"w{number}x" for number in range(3_000)]
    posts = [
        post(f"p{number}", f"u{number % 700}", number / 10, " ".join(rng.choices(words, k=12)))
        for number in range(1_500)
    ]
    deletes = [
        event("post.deleted", 200, post_id=it["post_id"], author_id=it["author_id"])
        for it in posts[::7]
    ]
    deployment = deploy(projections=("trends",))
    [shard] = deployment.workers["trends"].shards.values()
    for part in (posts[:500], posts[500:1_000], posts[1_000:], deletes):
        deployment.apply(part)
        shard._history.due.update(shard._history._due_when_passed)
        shard.finish()
    assert shard.counters["folds"] >= 2
    assert_sound(deployment)


def test_shards_are_compared_at_their_own_offsets_while_events_arrive(deploy):
    rng = Random(2)
    events = random_history(rng, 240)
    deployment = deploy(projections=("posts",), shards=2)
    deployment.apply(events[:80])
    behind = deployment.workers["posts"].shards[1]
    behind.accept = lambda deliveries: None
    deployment.apply(events[80:160])
    del behind.accept
    found = verdicts(deployment, "posts", meanwhile=lambda: deployment.apply(events[160:]))
    assert [(sum(it.offsets.values()), it.differences) for it in found] == [(160, []), (80, [])]


def test_partial_generation_is_compared_and_replayed_from_where_it_began(deploy):
    deployment = deploy(projections=())
    deployment.send([post("lost", "ada")])
    skipped = deployment.backend.log.head()
    deployment.start("author")
    deployment.stop("author")
    plan_of("author").change(
        deployment.backend.control,
        lambda it: type(it)(type(it.live)(1, it.live.version, 1, skipped_to=skipped)),
    )
    deployment.start("author")
    deployment.apply([post("kept", "ada", 1)])
    head = deployment.backend.log.head()
    assert replay_span(deployment.backend, "author", Span(dict.fromkeys(head, 0), head)).events == 1
    assert_sound(deployment)


def test_inactive_reader_is_no_difference(deploy, monkeypatch):
    deployment = deploy({"home.buffer_refs": 1})
    deployment.apply([follow("ada", "bo")])
    later = times.now() // (86_400 * times.SECOND) + 40
    monkeypatch.setattr(activity, "today", lambda: later)
    deployment.apply([post("p1", "cy", 1)])
    deployment.apply([post("p2", "bo", 2)])
    assert deployment.stats("home")["inactive_readers"]
    assert differences(deployment, "home") == []
    assert ids(deployment.home("ada")) == ["p2"]
    deployment.apply([post("p3", "bo", 3)])
    assert differences(deployment, "home") == []


def test_projection_that_describes_nothing_has_every_row_compared(deploy):
    deployment = deploy(projections=("author",))
    deployment.apply([post("p1", "ada")])
    worker = deployment.workers["author"]
    worker.projection = replace(worker.projection, contents=Contents())
    assert differences(deployment, "author") == []
    with worker.shards[0].transaction() as writes:
        writes.put(b"zebra", b"1")
    assert [(it.what, it.key) for it in differences(deployment, "author")] == [("row 'z'", "ebra")]


def rows_of(shard):
    if shard.identity.projection == "engagements":  # It stores repeats until then.
        shard.compact()
    families = [shard.store, *shard.store.families.values()]
    return [list(it.scan(bytes([first]))) for it in families for first in range(255)]


def test_replay_changes_no_row_and_no_counter(deploy):
    rng, traffic = Random(4), Traffic(seed=5, accounts=60, mean_follows=8)
    events = [*traffic.setup_events(START), *islice(traffic.events(START, 50), 500)]
    settings = {"home.inbox_size": 5, "home.buffer_refs": 200, "search.fresh_posts": 64}
    deployment = deploy(settings, projections=ALL, shards=2)
    deployment.apply(events)
    deployment.apply([*random_history(rng, 200), post("future", "ada", 10**9)])
    head = deployment.backend.log.head()
    assert deployment.stats("home")["refs_written"] > 0
    for name, worker in deployment.workers.items():
        for shard in worker.shards.values():
            while name == "search" and shard.merge_step():
                pass
        before = [(dict(+it.counters), rows_of(it)[1:]) for it in worker.shards.values()]
        assert replay_span(deployment.backend, name, Span(dict.fromkeys(head, 0), head)).events > 50
        assert [(dict(+it.counters), rows_of(it)[1:]) for it in worker.shards.values()] == before
    assert_sound(deployment)


def test_events_that_retention_has_dropped_are_no_difference(deploy):
    deployment = deploy({"storage.retention_seconds": 0.001, "log.partitions": 1}, projections=ALL)
    renames = [
        event("account.updated", 1, account_id="dee", handle="old", protected=True),
        event("account.updated", 2, account_id="dee", handle="new"),
        event("account.updated", 3, account_id="dee", protected=False),
    ]
    deployment.send(events := renames + random_history(Random(6), 300))
    deployment.apply([post("last", "ada")])  # A partition's last append is never trimmed.
    backend, head = deployment.backend, deployment.backend.log.head()
    assert trim(deployment.settings, backend).through == head
    assert 200 < sum(len(it.values) for it in read_through(backend.log, head)) < len(events) - 13
    assert_sound(deployment)
