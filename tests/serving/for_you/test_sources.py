"""The sources `similar` and `popular`."""

from math import expm1

import pytest

from tests.support.api import delete, edit, problem, update
from tests.support.deployment import TIMELINES, edge, event, follow, ids, post

PROJECTIONS = (*TIMELINES, "counters", "engagements")
PATH = "/v1/users/ada/for-you"
DAY = 86_400


def like(actor_id, post_id, second=50):
    return event("like.created", second, actor_id=actor_id, post_id=post_id)


def explained(api, path=PATH, **parameters):
    page = api.get(path, explain=True, **parameters)
    assert (page["ranking"]["fallback"], page["ranking"]["failed_sources"]) == (None, [])
    return {item["post_id"]: item["explanation"] for item in page["items"]}


def similar(api):
    features = {name: each["features"] for name, each in explained(api).items()}
    return {name: each["similar"] for name, each in features.items() if each["similar"]}


# `twin` shares two posts with ada and `cousin` one. Nobody follows anybody.
TASTES = [
    *(post(name, f"by {name}") for name in ("one", "two", "theirs", "cousin's", "other")),
    *(like(name, "one") for name in ("ada", "twin", "cousin")),
    like("ada", "two"),
    post("answer", "twin", 9, reply_to="two"),
    post("quote", "twin", 9, quote_of="theirs", audience="unlisted"),
    like("cousin", "cousin's"),
    like("stranger", "other"),
]


@pytest.mark.parametrize("shards", [1, 3])
def test_those_who_share_more_count_for_more_until_they_take_it_back(deploy, shards):
    api = deploy(projections=PROJECTIONS, shards=shards)
    api.apply(TASTES)
    found = similar(api)
    assert found.keys() == {"theirs", "cousin's"} and found["theirs"] > found["cousin's"]
    sources = {name: each["source"] for name, each in explained(api).items()}
    assert sources == {"theirs": "similar", "cousin's": "similar", "other": "popular"}
    api.apply([delete("answer", "twin", 60)])
    found = similar(api)  # Each now shares one post, of twin's three acts and cousin's two.
    assert expm1(found["theirs"]) / expm1(found["cousin's"]) == pytest.approx(2 / 3)
    api.apply([edit("quote", "twin", 61, audience="followers")])
    api.apply([event("like.removed", 62, actor_id="cousin", post_id="one")])
    assert similar(api) == {}


def test_a_post_for_followers_ranks_about_as_a_public_one_and_rises_with_likes(deploy):
    api = deploy(projections=PROJECTIONS)
    names = {"public": "public", "private": "followers", "liked": "followers"}
    api.apply([follow("ada", "bo"), *(post(n, "bo", 50, audience=to) for n, to in names.items())])
    api.apply([like(fan, "liked") for fan in "123"])
    scores = {name: each["score"] for name, each in explained(api).items()}
    assert scores["liked"] > scores["private"] == pytest.approx(scores["public"], abs=0.75)


def test_sharing_a_rare_post_counts_for_more_than_sharing_a_hit(deploy):
    api = deploy(projections=PROJECTIONS)
    api.apply(
        [
            *(post(name, f"by {name}") for name in ("rare", "hit", "via rare", "via hit")),
            *(like(name, "rare") for name in ("ada", "bo")),
            *(like(name, "hit") for name in ("ada", "cy", *"123456")),
            like("bo", "via rare"),
            like("cy", "via hit"),
        ]
    )
    found = similar(api)
    assert expm1(found["via rare"]) / expm1(found["via hit"]) == pytest.approx(9 / 3)


@pytest.mark.parametrize(("days", "outside"), [(6, 4), (8, 10)])
def test_places_are_kept_only_for_the_networks_last_week(deploy, days, outside):
    api = deploy(projections=PROJECTIONS)
    api.apply(
        [
            *(follow("ada", f"friend{n}") for n in range(12)),
            *(post(f"near{n}", f"friend{n}", -days * DAY) for n in range(12)),
            *(post(f"far{n}", f"stranger{n}") for n in range(12)),
            *(like(f"fan{n}", f"far{n}") for n in range(12)),
        ]
    )
    assert sum(post_id.startswith("far") for post_id in explained(api, limit=10)) == outside


def test_freshness_tells_when_a_large_shards_answers_trail(deploy, monkeypatch):
    def lags(path, **parameters):
        freshness = api.get(path, **parameters)["freshness"]
        lag = freshness["projections"]["engagements"]
        return lag["lag_events"], lag["lag_seconds"] > 0, freshness["lag_seconds"] > 0

    api = deploy(projections=(*PROJECTIONS, "trends"))
    api.apply(TASTES)
    assert lags(PATH) == (0, False, False)
    monkeypatch.setattr("flows.engagements.shard._FEW_FACTS", 0)
    monkeypatch.setattr("flows.engagements.shard.EngagementsShard.maintain", lambda _: None)
    api.apply([like("twin", "other")])
    assert lags(PATH) == lags("/v1/users/ada/suggestions") == (1, True, False)
    assert lags("/v1/trends", kind="post") == (1, True, True)


def test_what_the_reader_may_not_see_makes_nobody_similar(deploy):
    api = deploy(projections=PROJECTIONS)
    names = ("blocked", "blocker", "muted", "protected", "suspended", "saver", "open")
    api.apply(
        [
            *(post(name, f"by {name}") for name in ("one", "hidden", "via hidden", *names)),
            *(like(name, "one") for name in ("ada", *names) if name != "saver"),
            *(like(name, name) for name in names),
            *(like(name, "hidden") for name in ("ada", "fan")),
            like("fan", "via hidden"),
            event("bookmark.created", actor_id="saver", post_id="one"),
            event("bookmark.created", actor_id="open", post_id="saver"),
            event("feedback.created", actor_id="saver", post_id="one", kind="more"),
            event("feedback.created", actor_id="open", post_id="saver", kind="more"),
            update("protected", protected=True),
        ]
    )
    assert similar(api).keys() == {"blocked", "blocker", "muted", "suspended", "open", "via hidden"}
    api.send(  # They hold from their acknowledgement.
        [
            edge("block.created", "ada", "blocked"),
            edge("block.created", "blocker", "ada"),
            edge("mute.created", "ada", "muted"),
            update("suspended", status="suspended"),
            update("by hidden", protected=True),
        ]
    )
    assert similar(api).keys() == {"open"}
    api.apply([follow("ada", "protected")])
    assert similar(api).keys() == {"open", "protected"}


def test_a_new_account_pages_through_all_that_there_is_to_show(deploy):
    settings = {"for_you.weights": {"m": {"momentum": 9}}, "for_you.version": "m"}
    api = deploy(settings, projections=PROJECTIONS)
    api.apply(
        [
            *(post(f"p{n}", f"a{n}", -n * DAY) for n in range(70)),
            *(like(f"fan{n}", "p5", 1) for n in range(3)),
            *(post(f"muted{n}", "muted", n) for n in range(300)),
            *(post(f"own{n}", "ada", n) for n in range(50)),
            post("unlisted", "bo", audience="unlisted"),
            edge("mute.created", "ada", "muted"),
        ]
    )
    page = api.get(PATH, limit=20)
    assert ids(page["items"]) == ["p5", *(f"p{n}" for n in range(20) if n != 5)]
    assert sorted(ids(api.traverse(PATH, limit=20))) == sorted(f"p{n}" for n in range(70))


def test_popular_posts_are_in_the_readers_languages_or_those_asked_for(deploy):
    api = deploy(projections=PROJECTIONS, shards=2)
    tags = {"de": "de-AT", "en": "en", "fr": "fr", "any": None}
    api.apply(
        [
            *(
                post(f"{name}{n}", f"{name}{n}", n, lang=tags[name])
                for name in tags
                for n in range(9)
            ),
            *(like(f"fan{n}", f"en{n}") for n in range(9)),
            like("ada", "de0"),
            follow("bo", "fr0"),
        ]
    )

    def languages(path=PATH, **parameters):
        return [post_id[:-1] for post_id in explained(api, path, **parameters)]

    assert languages(limit=5) == ["de"] * 5
    assert languages("/v1/users/bo/for-you", limit=5) == ["fr"] * 5
    assert languages("/v1/users/new/for-you", limit=5) == ["en"] * 5
    assert len(languages(limit=30)) == 30
    assert languages(limit=5, lang="FR-ca") == ["fr"] * 5
    assert set(languages(lang="fr, en")) == {"fr", "en", "any"}
    assert {item["lang"] for item in api.traverse(PATH, lang="fr", limit=4)} == {"fr", None}
    assert "lang" in problem(api.http.get(PATH, params={"lang": "french!"}), 400)["detail"]


def test_it_ranks_without_engagements_while_that_is_away(deploy):
    api = deploy(projections=PROJECTIONS)
    api.apply([*TASTES, follow("ada", "by other")])
    api.stop("engagements")
    page = api.get(PATH)
    assert (ids(page["items"]), page["ranking"]["fallback"]) == (["other"], None)
    assert page["ranking"]["failed_sources"] == ["similar", "popular"]
    api.start("engagements")
    api.catch_up()
    assert similar(api).keys() == {"theirs", "cousin's"}
