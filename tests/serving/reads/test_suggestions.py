from random import Random

from tests.model.scenarios import shuffled_with_repeats
from tests.support.api import problem, update
from tests.support.deployment import edge, event, follow, post

PROJECTIONS = ("posts", "graph", "counters", "engagements")
PATH = "/v1/users/eve/suggestions"


def suggested(api, **parameters):
    return [item["account_id"] for item in api.traverse(PATH, **parameters)]


def follows(**followed):
    return [follow(actor, other) for actor, others in followed.items() for other in others.split()]


def like(actor_id, post_id):
    return event("like.created", 5, actor_id=actor_id, post_id=post_id)


def test_each_suggestion_has_its_reason_and_the_friends_who_follow_it(deploy):
    events = [
        *follows(eve="ada bo", ada="bo cy di", bo="cy", fan="eve"),
        *(follow(f"crowd{n}", "star") for n in range(9)),
        *(post(post_id, "writer", 1) for post_id in ("1", "2")),
        *(like(actor_id, post_id) for actor_id in ("eve", "peer") for post_id in ("1", "2")),
    ]
    for shards in (1, 3):
        api = deploy(projections=PROJECTIONS, shards=shards)
        api.apply(shuffled_with_repeats(Random(shards), events))
        found = [
            (
                item["account_id"],
                item["reason"],
                [each["account_id"] for each in item["followed_by"]],
            )
            for item in api.traverse(PATH, limit=2)
        ]
        assert found == [
            ("cy", "friends_of_friends", ["ada", "bo"]),
            ("di", "friends_of_friends", ["ada"]),
            ("writer", "shared_engagement", []),
            ("fan", "follows_you", []),
            ("peer", "shared_engagement", []),
            ("star", "popular", []),
        ]
        assert [item["account_id"] for item in api.traverse("/v1/users/new/suggestions")] == [
            "star"
        ]


def test_a_friend_with_the_same_follows_outweighs_two_who_follow_everyone(deploy):
    api, crowd = deploy(projections=PROJECTIONS), " ".join(f"crowd{n}" for n in range(30))
    api.apply(follows(eve="ada bo cy", ada="bo cy near", bo=crowd, cy=crowd))
    assert suggested(api, limit=40)[0] == "near"


def test_what_is_acknowledged_takes_a_suggestion_away_at_once(deploy):
    api = deploy(projections=PROJECTIONS)
    api.apply(
        [
            *follows(eve="ada bo cy left", ada="kept left blocker muted gone locked dropped"),
            *follows(bo="of_muted", cy="of_unfollowed", fan="eve"),
        ]
    )
    assert len(suggested(api)) == 9
    api.send(
        [
            edge("follow.removed", "eve", "left", 9),
            edge("block.created", "blocker", "eve"),
            edge("mute.created", "eve", "muted"),
            update("gone", 1, status="suspended"),
            update("locked", 1, protected=True),
            edge("follow.removed", "ada", "dropped", 9),
            edge("mute.created", "eve", "bo"),
            edge("follow.removed", "eve", "cy", 9),
            edge("follow.removed", "fan", "eve", 9),
        ]
    )
    assert suggested(api) == ["kept"]
    api.apply([])
    assert suggested(api) == ["kept"]


def test_following_a_suggestion_neither_repeats_nor_skips_another(deploy):
    api = deploy(projections=PROJECTIONS)
    api.apply(follows(eve="ada", ada="a b c d", a="d b"))
    first = api.get(PATH, limit=2)
    api.apply([follow("eve", "a")])
    assert [item["account_id"] for item in first["items"]] == ["a", "b"]
    rest = api.get(PATH, cursor=first["next_cursor"])["items"]
    assert [item["account_id"] for item in rest] == ["d", "c"]
    other = api.http.get("/v1/users/ada/suggestions", params={"cursor": first["next_cursor"]})
    assert "cursor" in problem(other, 400)["detail"]


def test_a_traversal_ends_at_its_bound(deploy, monkeypatch):
    monkeypatch.setattr("serving.listings.suggestions.MAX_SUGGESTIONS", 3)
    api = deploy(projections=PROJECTIONS)
    api.apply(follows(eve="ada", ada="a b c d e"))
    assert suggested(api, limit=2) == ["a", "b", "c"]
