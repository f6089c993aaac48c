"""What counts and what stops counting, in any order."""

import random

import pytest

from flows.trends.counting.buckets import BUCKETS
from schemas.events import AccountUpdated, PostDeleted, PostEdited
from tests.flows.trends.rig import MINUTE, NOON, background, chatter, post, repost

START = NOON - 30 * MINUTE


def _burst():
    """Ten authors, and twenty others who repost the first one."""
    reposts = [repost(f"regular{100 + n}", "news-0", START + MINUTE) for n in range(20)]
    return chatter("news", 10, START, NOON, "#Quake") + reposts


def _account(account_id, at=NOON, **fields):
    return AccountUpdated(account_id=account_id, at=at, **fields)


def _edit(post_id, author_id, **fields):
    return PostEdited(post_id=post_id, author_id=author_id, at=NOON, **fields)


CHANGES = {
    "nothing": ([], 30),
    "delete": ([PostDeleted(post_id="news-1", author_id="regular1", at=NOON)], 29),
    "delete of the reposted": ([PostDeleted(post_id="news-0", author_id="regular0", at=NOON)], 9),
    "delete by a stranger": ([PostDeleted(post_id="news-0", author_id="mallory", at=NOON)], 30),
    "edited away": ([_edit("news-0", "regular0", text="never mind")], 9),
    "made unlisted": ([_edit("news-0", "regular0", audience="unlisted")], 9),
    "made private": ([_edit("news-1", "regular1", audience="followers")], 29),
    "repost removed": ([repost("regular100", "news-0", NOON, "removed")], 29),
    "repost made again later": ([repost("regular100", "news-0", NOON + MINUTE)], 29),
    "author suspended": ([_account("regular0", status="suspended")], 9),
    "author protected": ([_account("regular0", protected=True)], 9),
    "reposter deleted": ([_account("regular100", status="deleted")], 29),
    "author reinstated": (
        [_account("regular0", status="suspended"), _account("regular0", NOON + 1, status="active")],
        30,
    ),
}


@pytest.mark.parametrize("order", ["after", "before", "together"])
@pytest.mark.parametrize("name", CHANGES)
def test_change_has_the_same_effect_whenever_it_arrives(new_rig, name, order):
    changes, authors = CHANGES[name]
    events = _burst() + changes
    if order == "before":
        events.reverse()
    rig = new_rig().feed(events, batch=100 if order == "together" else 1)
    assert rig.authors()["#quake"] == authors
    assert sum(rig.trends(hashtags_only=True)[0].head.series) == authors


@pytest.mark.parametrize("seed", range(4))
def test_random_histories_count_as_their_final_state_does(new_rig, seed):
    rng = random.Random(seed)
    accounts, tags = [f"a{n}" for n in range(60)], ["#red", "#green", "#blue"]
    posts = [post(f"p{n}", rng.choice(accounts), START + n, rng.choice(tags)) for n in range(40)]
    reposts = {(rng.choice(accounts), rng.choice(posts).post_id) for _ in range(60)}
    removed, deleted = rng.sample(sorted(reposts), 15), rng.sample(posts, 8)
    suspended = rng.sample(accounts, 16)
    events = [
        *posts,
        *(repost(*it, START + MINUTE) for it in sorted(reposts)),
        *(repost(*it, NOON, "removed") for it in removed),
        *(PostDeleted(post_id=it.post_id, author_id=it.author_id, at=NOON) for it in deleted),
        *(_account(it, status="suspended") for it in suspended),
        *(_account(it, NOON + 1, status="active") for it in suspended[8:]),
    ]
    expected = {tag: set() for tag in tags}
    for it in posts:
        if it not in deleted and it.author_id not in suspended[:8]:
            actors = {actor for actor, of in reposts - set(removed) if of == it.post_id}
            expected[it.text] |= {it.author_id, *actors} - set(suspended[:8])

    events += rng.sample(events, 50)
    rng.shuffle(events)
    rig = new_rig(shards=1 + 2 * (seed % 2)).feed(events, batch=7)
    assert rig.authors(hashtags_only=True) == {tag: len(it) for tag, it in expected.items()}


def test_deletes_are_taken_out_of_a_folded_summary(new_rig):
    burst = chatter("news", 300, START, NOON, "#quake")
    rig = new_rig().feed(burst, batch=1)
    assert rig.shards[0].counters["folds"] > 0
    rig.feed([PostDeleted(post_id=it.post_id, author_id=it.author_id, at=NOON) for it in burst[5:]])
    assert rig.authors() == {"#quake": 5}


def test_restart_before_upkeep_changes_no_answer(new_rig):
    events = background() + chatter("news", 300, START, NOON, "#quake")
    rig = new_rig().feed(events, batch=1, maintain=False)
    rig.reopen()
    assert rig.authors(limit=1) == {"#quake": 300}
    rig.feed([repost("late", "news-0", START)])
    assert rig.shards[0].counters["folds"] > 0
    assert rig.authors(limit=1) == {"#quake": 301}


def test_history_keeps_the_newest_non_empty_buckets_however_old(new_rig):
    year = 365 * 24 * 60 * MINUTE
    ends = [NOON - age * year for age in range(5)]
    events = [it for end in ends for it in chatter(f"y{end}", 9, end - 3 * MINUTE, end, "#news")]
    random.Random(2).shuffle(events)
    rig = new_rig(hourly_buckets=3, five_minute_buckets=1).feed(events, batch=4)
    rig.reopen()
    for window in ("5m", "1h", "24h"):
        assert [rig.authors(end, window).get("#news") for end in ends] == [9, 9, 9, None, None]
    rows = rig.shards[0].store.families[BUCKETS].scan(b"K")
    assert len({key[:10] for key, _ in rows}) == 3 + 1


def test_accounts_that_are_no_longer_held_are_read_again(new_rig, monkeypatch):
    monkeypatch.setattr("flows.trends.shard._HELD_AUTHORS", 0)
    silenced = [_account(it, status="suspended") for it in ("regular1", "regular100")]
    rig = new_rig().feed(silenced + _burst(), batch=3)
    assert rig.authors()["#quake"] == 28
    rig.feed([_account("regular100", NOON + 1, status="active")])
    assert rig.authors()["#quake"] == 29


def test_bucket_is_folded_once_time_has_passed_it(new_rig):
    rig = new_rig().feed(chatter("news", 100, START, NOON, "#quake"), batch=1)
    rig.feed([post("late", "ada", START - 600 * MINUTE, "hello")])
    assert rig.shards[0].counters["folds"] == 0
    rig.feed([post("next", "ada", NOON + MINUTE, "hello")])
    assert rig.shards[0].counters["folds"] == 1
    assert rig.authors(limit=1) == {"#quake": 100}
