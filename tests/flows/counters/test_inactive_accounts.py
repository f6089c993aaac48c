"""Counts leave out deleted and suspended accounts."""

from itertools import pairwise
from random import Random

import pytest

from tests.flows.state.test_recounts import apply_without_upkeep
from tests.model.scenarios import shuffled_with_repeats
from tests.model.social import SocialModel
from tests.support.api import delete, update
from tests.support.deployment import edge, event, follow, post, repost
from tests.support.verifying import differences

PROJECTIONS = ("posts", "graph", "counters")


def like(actor_id, post_id, second=0):
    return event("like.created", second, actor_id=actor_id, post_id=post_id)


@pytest.fixture
def one_step_at_a_time(monkeypatch):
    monkeypatch.setattr("flows.counters.shard._MAINTENANCE_SECONDS", 0)


@pytest.mark.parametrize("status", ["deleted", "suspended"])
def test_an_account_leaves_every_count_and_comes_back(deploy, status):
    api = deploy(projections=PROJECTIONS, shards=3)

    def counts():
        profile = api.get("/v1/users/ada")
        return [profile["followers"], profile["following"], *api.post("p")["counts"].values()]

    follows = [follow(*pair) for other in ("bo", "cy") for pair in (("ada", other), (other, "ada"))]
    acts = [like("cy", "p"), repost("cy", "p"), post("q", "cy", reply_to="p", quote_of="p")]
    api.apply([post("p", "ada"), *follows, *acts, update("cy", 9, status=status)])
    assert counts() == [1, 1, 0, 0, 0, 0]
    api.apply([update("cy", 10, status="active")])
    assert counts() == [2, 2, 1, 1, 1, 1]
    api.apply([update("cy", 11, status=status), update("cy", 10, status="active")])
    assert counts() == [1, 1, 0, 0, 0, 0]


def test_a_large_account_leaves_in_steps_that_outlast_a_kill(deploy, one_step_at_a_time):
    api, post_ids = deploy(projections=("counters",)), [f"p{n}" for n in range(2_500)]
    api.apply([like("bot", post_id) for post_id in post_ids])
    shard = apply_without_upkeep(api, "counters", [update("bot", status="suspended")])
    left = [len(post_ids), sum(likes for likes, *_ in shard.post_counts(post_ids))]
    while shard.has_backlog:
        shard.maintain()
        left.append(sum(likes for likes, *_ in shard.post_counts(post_ids)))
    assert [before - after for before, after in pairwise(left)] == [1_024, 1_024, 452]


def _history(rng, accounts, post_ids):
    def any_event():
        one, other, post_id = *rng.sample(accounts, 2), rng.choice(post_ids)
        second, verb = rng.randrange(9_000), rng.choice(["created"] * 3 + ["removed"])
        own_id = f"{one}{rng.randrange(6)}"
        reference = {rng.choice(["reply_to", "quote_of"]): post_id}
        return rng.choices(
            [
                event(f"like.{verb}", second, actor_id=one, post_id=post_id),
                event(f"repost.{verb}", second, actor_id=one, post_id=post_id),
                edge(f"follow.{verb}", one, other, second),
                post(own_id, rng.choice([one, one, other]), second, **reference),
                delete(own_id, one, second),
                update(one, second, status=rng.choice(["active"] * 2 + ["suspended", "deleted"])),
            ],
            [8, 4, 10, 6, 1, 6],
        )[0]

    return [any_event() for _ in range(400)]


@pytest.mark.parametrize(("seed", "shards"), [(0, 1), (1, 3)])
def test_changes_in_the_middle_of_recounts_end_as_the_model_does(
    deploy, monkeypatch, one_step_at_a_time, seed, shards
):
    monkeypatch.setattr("flows.counters.weights._STEP_ROWS", 1)
    monkeypatch.setattr("flows.counters.follows._FEWEST_RANKED", 2)
    monkeypatch.setattr("flows.counters.weights._MAX_LISTED", 3 if seed else 99)
    rng, accounts, post_ids = Random(seed), list("abcdefg"), [f"p{n}" for n in range(8)]
    events = _history(rng, accounts, post_ids)
    # In order of time most changes win, so they overtake each other.
    events = shuffled_with_repeats(rng, events) if seed else sorted(events, key=lambda it: it["at"])
    api = deploy(projections=PROJECTIONS, shards=shards)
    api.send([post(post_id, "ada") for post_id in post_ids])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(api.workers["counters"], "_clear_backlog", lambda stopping: None)
        for start in range(0, len(events), 20):
            api.send(events[start : start + 20])
            api.catch_up("counters", finish=False)
    assert any(shard.upkeep_steps for shard in api.workers["counters"].shards.values())
    api.catch_up()
    model = SocialModel(events)
    assert [api.post(it)["counts"] for it in post_ids] == list(map(model.counts, post_ids))
    for account in accounts:
        if (expected := model.related(account, None)) is not None:
            profile = api.get(f"/v1/users/{account}")
            assert (profile["followers"], profile["following"]) == expected[:2]
    assert differences(api, "counters") == []
