"""A group gives the same answers from its pack as from its rows."""

from random import Random

import pytest

from flows.notifications.groups import Group
from schemas.times import LATEST, parse_time
from tests.model.scenarios import shuffled_with_repeats
from tests.support.deployment import event, post
from tests.support.verifying import differences


def act(type, actor_id, second, post_id="p"):
    return event(type, second, actor_id=actor_id, post_id=post_id)


def expected_members(events, group):
    """Each one's time, id and first time, newest first."""
    members = []
    own = [e for e in events if e["type"].startswith(group.kind) and e["post_id"] == group.anchor]
    for actor_id in {each["actor_id"] for each in own}:
        acts = [(parse_time(e["at"]), e["type"]) for e in own if e["actor_id"] == actor_id]
        made = [at for at, type in acts if type.endswith("created")]
        if max(acts)[1].endswith("created"):
            members.append((max(made), actor_id, min(made)))
    return sorted(members, key=lambda member: (-member[0], member[1]))


@pytest.mark.parametrize("most", [0, 5, 64])
def test_members_are_the_same_wherever_a_pack_overflows(deploy, monkeypatch, most):
    monkeypatch.setattr("flows.notifications.members._MAX_PACKED", most)
    rng = Random(most)
    types = [f"{kind}.{verb}" for kind in ("like", "repost") for verb in ("created", "removed")]
    acts = [
        act(type, rng.choice("abcdefghi"), rng.randrange(20), rng.choice("ppppqqr"))
        for type in rng.choices(types, [6, 3, 2, 1], k=120)
    ]
    events = shuffled_with_repeats(rng, [*acts, *(post(post_id, "ada") for post_id in "pqr")])
    api = deploy(projections=("notifications",), shards=1)
    for start in range(0, len(events), 20):
        api.apply(events[start : start + 20])

    shard = api.workers["notifications"].shards[0]
    groups = [Group(kind, post_id, True) for kind in ("like", "repost") for post_id in "pqr"]
    expected = {group: found for group in groups if (found := expected_members(acts, group))}
    proposals = shard.proposals("ada", b"", 99, 99)
    newest_first = sorted(expected, key=lambda group: (-expected[group][0][0], group.key))
    assert [proposal.group for proposal in proposals] == newest_first
    for proposal in proposals:
        members = expected[proposal.group]
        assert [(each.at, each.actor_id, each.first_at) for each in proposal.members] == members
        assert proposal.count == len(members)
        places = [(LATEST, ""), *(member[:2] for member in members)]
        for n, after in enumerate(places, 1):
            assert shard.members_after(proposal.group, after, 2) == places[n : n + 2]
    assert differences(api, "notifications") == []


@pytest.mark.parametrize("actors", [1, 65])
def test_a_group_of_removals_alone_still_refuses_their_likes(deploy, actors):
    api = deploy(projections=("notifications",), shards=1)
    api.apply([post("p", "ada"), *(act("like.removed", f"a{n}", 2) for n in range(actors))])
    api.apply([act("like.created", "a0", 1)])
    assert api.workers["notifications"].shards[0].proposals("ada", b"", 9, 9) == []


def test_groups_go_to_the_author_of_a_publish_that_wins_later(deploy):
    api = deploy(projections=("notifications",), shards=1)
    api.apply([post("p", "ada", 5), act("like.created", "cy", 6)])
    api.apply([post("p", "bo", 1)])
    shard = api.workers["notifications"].shards[0]
    assert [len(shard.proposals(author, b"", 9, 9)) for author in ("ada", "bo")] == [0, 1]
