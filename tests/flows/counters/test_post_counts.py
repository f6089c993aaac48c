"""A post's latest hour is kept with its counts, and its earlier hours apart."""

from random import Random

import pytest

from schemas.times import HOUR, parse_time
from tests.model.scenarios import shuffled_with_repeats
from tests.support.deployment import event
from tests.support.verifying import differences


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_velocity_weighs_each_hour_whatever_the_order(deploy, is_shuffled):
    rng, post_ids = Random(0), list("pqrs")
    events = [
        event(
            rng.choice(["like.created", "like.created", "like.removed"]),
            second,
            actor_id=rng.choice("abcdefgh"),
            post_id=rng.choice(post_ids),
        )
        for second in range(0, 5 * 3_600, 200)
    ]
    latest = {(each["post_id"], each["actor_id"]): each for each in events}.values()
    likes = [each for each in latest if each["type"] == "like.created"]
    liked = [(like["post_id"], parse_time(like["at"]) // HOUR) for like in likes]
    api = deploy(projections=("counters",), shards=1)
    events = shuffled_with_repeats(rng, events) if is_shuffled else events
    for start in range(0, len(events), 15):
        api.apply(events[start : start + 15])

    shard, last = api.workers["counters"].shards[0], max(hour for _, hour in liked)
    for now in range(last - 5, last + 4):
        expected = [
            sum(liked.count((post_id, now - age)) / 2**age for age in range(3))
            for post_id in post_ids
        ]
        assert shard.velocities(post_ids, now * HOUR) == expected
    assert differences(api, "counters") == []
