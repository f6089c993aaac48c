"""What shards and servers remember between reads never outlives a change."""

from random import Random

import pytest

from flows.state.query_cache import ReadThrough
from tests.model.scenarios import ACCOUNTS, assert_equals_model, random_history
from tests.model.timelines import Model
from tests.support.deployment import edge, follow, ids, post, repost


@pytest.mark.parametrize(("shards", "most_edges"), [(1, 20_000), (2, 4)])
def test_reads_between_small_changes_equal_the_model(deploy, monkeypatch, shards, most_edges):
    monkeypatch.setattr("flows.graph.edges.viewer_edges._MAX_EDGES", most_edges)
    # Or the safety channel would cover for a stale row.
    monkeypatch.setattr(
        "serving.visibility.safety_channel.SafetyMirror.pending", lambda *_, **__: []
    )
    rng, deployment, model = Random(shards), deploy(shards=shards), Model()
    events = random_history(rng, 200)
    for start in range(0, len(events), 10):
        deployment.apply(events[start : start + 10], finish=False)
        for each in events[start : start + 10]:
            model.add(each)
        assert_equals_model(deployment, model, ACCOUNTS, rng, limit=50)


def test_block_by_another_reaches_a_reader_whose_edges_are_remembered(deploy):
    deployment = deploy()
    deployment.apply([follow("ada", "bo"), post("1", "bo")])
    assert ids(deployment.home("ada")) == ["1"]
    deployment.apply([edge("block.created", "bo", "ada")])
    assert deployment.home("ada") == []


@pytest.mark.parametrize("follows", [1, 30])
def test_earliest_repost_is_found_among_many(deploy, follows):
    deployment = deploy()
    crowd = [repost(f"u{n}", "1", 1 + n) for n in range(600)]
    deployment.apply(
        [*(follow("ada", f"u{500 + n}") for n in range(follows)), post("1", "x"), *crowd]
    )
    assert [it["reposted_by"] for it in deployment.home("ada")] == ["u500"]


def test_read_through_stays_bounded_and_forgets():
    rng, stored, loaded = Random(0), dict.fromkeys(map(str, range(100)), 0), []

    def load(keys):
        loaded.extend(keys)
        return [(stored[key], 600) for key in keys]

    cache = ReadThrough(40_000, load)
    for step in range(500):
        stored[changed := str(rng.randrange(30))] = step
        cache.forget([changed])
        keys = ["99", *map(str, rng.choices(range(30), k=5))]
        assert cache.get_many(keys) == [stored[key] for key in keys]
    assert loaded.count("99") == 1
    cache.get_many(list(stored))
    loaded.clear()
    cache.get_many(list(stored))
    assert len(loaded) >= 60
