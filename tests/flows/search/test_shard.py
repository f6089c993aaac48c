import os
import random
from dataclasses import replace

import pytest

from flows.places import Place
from flows.search.hits import Matches, combine
from flows.search.index import merging, postings
from flows.search.index.sealed import SEGMENTS
from schemas.events import PostDeleted, PostEdited, PostPublished
from tests.flows.search import naive
from tests.support.processes import wait_until
from tests.support.seeds import seeds


def post(post_id, text, at=0):
    return PostPublished(at=at, post_id=str(post_id), author_id="ada", text=text)


def delete(post_id):
    return PostDeleted(at=10**6, post_id=str(post_id), author_id="ada")


def assert_equals_scan(index, cases, scanned, size=200):
    # A shard lets a reply whose parent it lacks pass `to:`; serving settles those.
    unsettled = {it.post.post_id for it in scanned if it.post.reply_to and it.target is None}
    for text, expected in cases:
        passed = unsettled - set(expected) if "to:" in text else set()
        assert [it for it in index.find(text, size) if it not in passed] == expected, text


@pytest.fixture(scope="module")
def corpus():
    rng = random.Random(1)
    events, scanned = naive.history(rng, int(os.environ.get("SEARCH_TEST_POSTS", 900)))
    cases = naive.cases(rng, scanned, 150)
    assert sum(0 < len(expected) < len(scanned) for _, expected in cases) > 100
    return events, scanned, cases


def arrivals(events, seed):
    rng = random.Random(seed)
    events = events + rng.sample(events, len(events) // 4)
    rng.shuffle(events)
    while events:
        size = rng.randint(1, 60)
        yield events[:size]
        events = events[size:]


def test_fresh_then_sealed_then_reopened_equals_a_scan(open_shard, corpus):
    events, scanned, cases = corpus
    index = open_shard()
    for batch in arrivals(events, 1):
        index.apply(batch)
    assert_equals_scan(index, cases, scanned)

    index.reopen(fresh_posts=100)
    assert index.shard.gauges()["fresh_posts"] == len(scanned)
    assert_equals_scan(index, cases[:40], scanned, size=37)

    index.settle()
    index.reopen()
    gauges = index.shard.gauges()
    assert gauges.pop("oldest_segment_at") > 0
    assert gauges == {"segments": 1, "fresh_posts": 0, "tombstones": 0}
    assert_equals_scan(index, cases, scanned)


@pytest.mark.parametrize("seed", seeds([2], wider=[3]))
def test_events_and_restarts_in_the_middle_of_merges_equal_a_scan(
    open_shard, corpus, monkeypatch, seed
):
    monkeypatch.setattr(merging, "STEP_BLOCKS", 3)
    monkeypatch.setattr("flows.search.shard._MIN_MERGE_SECONDS", -1)  # One step a call.
    events, scanned, cases = corpus
    rng = random.Random(seed)
    index = open_shard(fresh_posts=40, merge_factor=seed)
    for batch in arrivals(events, seed):
        index.apply(batch)
        for _ in range(rng.randint(1, 6)):
            index.shard.maintain()
        if rng.random() < 0.05:
            index.reopen()
    assert_equals_scan(index, cases[seed::2], scanned, size=53)

    index.settle()
    index.reopen()
    assert 0 < index.shard.gauges()["segments"] < 8  # Of some 25 that were sealed.
    assert index.shard.counters["posts"] == len(scanned)
    assert_equals_scan(index, cases, scanned)


def test_with_no_time_answers_are_partial_and_add_up_to_a_scan(open_shard, corpus):
    events, scanned, cases = corpus
    index = open_shard(fresh_posts=30, merge_factor=32, query_seconds=0)
    for batch in arrivals(events, 4):
        index.apply(batch)
        index.shard.maintain()
    assert_equals_scan(index, cases[:10], scanned)
    assert next(index.pages("th*", 200)).is_partial


def test_a_prefix_of_too_many_terms_is_found_by_reading_posts(open_shard, monkeypatch):
    monkeypatch.setattr(postings, "_MAX_PREFIX_BLOCKS", 1)
    index = open_shard(fresh_posts=1)
    index.apply([post(n, f"{'ab'[n % 2]}{n}", at=-n) for n in range(600)])
    index.settle()
    assert index.find("a*") == [str(n) for n in range(0, 600, 2)]
    assert index.find("-a*") == [str(n) for n in range(1, 600, 2)]


def test_a_late_post_sorts_by_its_own_time(open_shard):
    index = open_shard(fresh_posts=2)
    index.apply([post("new", "cat", at=30), post("old", "cat", at=10)])
    index.settle()
    index.apply([post("late", "cat", at=20)])
    assert index.find("cat") == ["new", "late", "old"]


def test_an_earlier_publish_of_a_sealed_post_moves_it(open_shard):
    index = open_shard(fresh_posts=2)
    index.apply([post("a", "cat one", at=30), post("b", "cat", at=20)])
    index.settle()
    index.apply([post("a", "cat two", at=10)])
    assert (index.find("cat"), index.find("one")) == (["b", "a"], [])


def test_deleted_and_edited_text_leaves_the_stored_lists(open_shard):
    index = open_shard(fresh_posts=4)
    index.apply([post(n, f"cat secret{n}") for n in range(4)])
    index.settle()
    index.apply([delete(0), PostEdited(at=1, post_id="1", author_id="ada", text="cat")])
    assert index.find("secret*") == ["2", "3"]
    assert index.shard.gauges()["tombstones"] == 2

    index.settle()
    stored = b"".join(key + value for key, value in index.shard.store.families[SEGMENTS].scan(b"I"))
    assert [n for n in range(4) if b"secret%d" % n in stored] == [2, 3]
    assert index.shard.gauges()["tombstones"] == 0


def test_a_lone_tombstone_is_dropped_once_its_segment_is_old(open_shard):
    index = open_shard(fresh_posts=20)
    index.apply([post(n, "cat") for n in range(20)])
    index.settle()
    index.apply([delete(0)])
    index.settle()
    assert index.shard.gauges()["tombstones"] == 1
    index.reopen(tombstone_hours=0)
    index.settle()
    assert (index.shard.gauges()["tombstones"], len(index.find("cat"))) == (0, 19)


def test_nothing_is_left_of_an_interrupted_merge_or_of_wholly_deleted_segments(open_shard):
    index = open_shard(fresh_posts=100, merge_factor=3)
    for first in (0, 100):
        index.apply([post(n, "cat") for n in range(first, first + 100)])
        index.settle()
    index.reopen(merge_factor=2)
    assert index.shard.merge_step()
    index.reopen()
    index.apply([delete(n) for n in range(200)])
    index.settle()
    assert index.find("cat") == []
    store = index.shard.store
    assert [*store.scan(b"S"), *store.scan(b"O"), *store.families[SEGMENTS].scan(b"I")] == []


def test_shards_combine_only_as_far_as_all_have_looked():
    a, b, c, d = (Place(rank, "x") for rank in range(4))
    parts = [Matches([a, d], None), Matches([b], c, is_partial=True)]
    assert combine(parts, 5) == Matches([a, b], c, is_partial=True)
    assert combine(parts, 1) == Matches([a], b)


def test_only_a_post_with_a_parent_is_a_reply(open_shard):
    index = open_shard()
    addressed = replace(post("addressed", "cat dog"), reply_to_author_id="bob")
    index.apply([addressed, replace(post("reply", "cat dog"), reply_to="addressed")])
    # A phrase has each hit checked against the post itself.
    for words in ("cat", '"cat dog"'):
        assert index.find(f"{words} is:reply") == ["reply"]
        assert index.find(f"{words} -is:reply") == ["addressed"]


def test_queries_between_commits_see_every_fresh_post(open_shard):
    index = open_shard()
    for n in range(100):
        index.apply([post(n, f"cat cat dog{n % 2}", at=-n)])
        assert index.find("cat") == index.find("dog*") == [str(it) for it in range(n + 1)]


def test_a_worker_that_is_far_behind_merges_seldom_and_the_rest_once_it_rests(open_shard):
    index, seen = open_shard(fresh_posts=2), []
    for first in range(0, 42, 2):  # Each came to the log in 1970.
        index.apply([post(n, "cat", at=-n) for n in (first, first + 1)])
        index.shard.maintain()
        while index.shard.merge_step(is_behind=True):
            pass
        seen.append(index.shard.gauges()["segments"])
    assert seen == [*range(1, 16), *range(1, 7)]
    index.settle()
    assert index.shard.gauges()["segments"] == 2
    assert index.find("cat") == [str(n) for n in range(42)]


def test_a_large_merge_takes_its_sources_off_the_disk(open_shard, monkeypatch):
    monkeypatch.setattr("flows.search.index.segments._FLUSHED_MERGE_POSTS", 4)
    index = open_shard(fresh_posts=4)
    index.apply([post(n, "cat") for n in range(4)])
    index.settle()
    index.reopen()
    files = set(index.shard.store.path.glob("*.sst"))
    index.apply([delete(n) for n in range(4)])
    index.settle()
    wait_until(lambda: not all(file.exists() for file in files))
