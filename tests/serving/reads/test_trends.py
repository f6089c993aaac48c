from itertools import pairwise
from urllib.parse import quote

import pytest

from tests.support.api import delete, problem, update
from tests.support.deployment import edge, event, post, repost

PROJECTIONS = ("posts", "graph", "trends")
AFTER = "2026-01-05T10:01:00Z"


def burst(name, count, text, **fields):
    return [post(f"{name}{n}", f"{name}{n}", n, text, **fields) for n in range(count)]


HISTORY = [
    *burst("q", 12, "#Quake", lang="en"),
    *burst("b", 8, "#beben", lang="de"),
    *burst("w", 6, "eclipse", lang="en"),
    *burst("u", 20, "#unlisted", audience="unlisted"),
    *burst("f", 20, "#private", audience="followers"),
    *(repost(f"fan{n}", "q0", 30) for n in range(3)),
]
ALL = {"#Quake": 15, "#beben": 8, "eclipse": 6}


@pytest.fixture(scope="module")
def api(shared):
    shared.apply(HISTORY)
    return shared


def authors(api, at=AFTER, **parameters):
    return {it["term"]: it["authors"] for it in api.get("/v1/trends", at=at, **parameters)["items"]}


@pytest.mark.parametrize("window", ["5m", "1h", "24h"])
def test_public_bursts_trend_best_first_and_reposts_count(api, window):
    answer = api.get("/v1/trends", at=AFTER, window=window)
    assert [(it["term"], it["authors"]) for it in answer["items"]] == list(ALL.items())
    scores = [it["score"] for it in answer["items"]]
    assert scores == sorted(scores, reverse=True) and scores[-1] > 0
    assert (answer["window"], answer["at"]) == (window, "2026-01-05T10:01:00.000000Z")
    quake = answer["items"][0]
    assert (quake["related"], quake["uses"], len(quake["series"])) == ([], 15, 12)
    assert {api.post(it)["text"] for it in quake["sample_post_ids"]} == {"#Quake"}


def test_locale_kind_and_limit_narrow_the_list(api):
    assert authors(api, locale="de") == authors(api, locale="DE-at") == {"#beben": 8}
    assert authors(api, locale="fr") == {}
    assert authors(api, kind="hashtag") == {"#Quake": 15, "#beben": 8}
    assert authors(api, limit=1) == {"#Quake": 15}


def test_old_data_trends_at_its_own_time_and_an_empty_answer_names_that(api):
    now = api.get("/v1/trends")
    assert (now["items"], now["window"], now["locale"]) == ([], "1h", "all")
    assert (
        now["latest"] == api.get("/v1/trends", at="latest")["at"] == "2026-01-05T10:00:30.000000Z"
    )
    assert authors(api, "latest") == authors(api, "2026-01-05T12:01+02:00") == ALL
    assert authors(api, "2026-01-05T10:00Z") == {}


@pytest.mark.parametrize(
    "parameter", [{"at": "noon"}, {"at": "2026-01-05T10:00:00"}, {"locale": "english"}]
)
def test_bad_time_or_locale_is_400(api, parameter):
    [name] = parameter
    assert problem(api.http.get("/v1/trends", params=parameter), 400)["detail"].startswith(name)


def test_answer_names_the_locales_and_volume_gives_the_times_with_posts(api):
    assert api.get("/v1/trends", at=AFTER)["locales"] == ["en", "de"]
    for locale, uses in (("all", 29), ("de", 8)):
        found = api.get("/v1/volume", locale=locale)
        assert found["hours"] == found["five_minutes"] == [["2026-01-05T10:00:00.000000Z", uses]]
    assert api.get("/v1/volume", locale="fr")["hours"] == []


def detail(api, term, at=AFTER, **parameters):
    return api.get(f"/v1/trends/{quote(term, safe='')}", at=at, **parameters)


@pytest.mark.parametrize("window", ["5m", "1h", "24h"])
@pytest.mark.parametrize("spelling", ["#quake", "＃QUAKE"])
def test_one_term_agrees_with_the_board(api, window, spelling):
    it, listed = (
        detail(api, spelling, window=window),
        api.get("/v1/trends", at=AFTER, window=window),
    )
    for name in ("term", "score", "authors", "expected_authors", "uses", "discounts"):
        assert it[name] == listed["items"][0][name]
    assert [point["uses"] for point in it["series"]] == [0] * 24 + listed["items"][0]["series"]
    assert all(one["end"] == next["start"] for one, next in pairwise(it["series"]))
    assert it["posts"][0]["post_id"] == "q0"  # The one that was reposted.
    assert {each["text"] for each in it["posts"]} == {"#Quake"}


def test_a_steady_term_follows_its_baseline_and_a_burst_has_its_story(deploy):
    deployment = deploy(projections=PROJECTIONS, shards=2)
    steady = [post(f"s{n}", f"a{n % 120}", 30 * n, ["coffee", "tea"][n % 2]) for n in range(480)]
    news = [post(f"n{n}", f"a{n % 20}", 14_000 + n, "地震 Bridge Down #news") for n in range(60)]
    deployment.apply(steady + news)
    at = "2026-01-05T14:00:00Z"
    coffee = detail(deployment, "Coffee", "2026-01-05T13:00:00Z")
    assert (coffee["score"], coffee["related"], coffee["uses"]) == (None, [], 60)
    assert coffee["expected_uses"] == pytest.approx(60, rel=0.25)
    quake = detail(deployment, "地震", at)
    assert (quake["authors"], quake["expected_uses"]) == (20, 0)
    assert quake["discounts"]["repeats"] == 0.67
    assert quake["related"][0] == "#news" and "地震" not in quake["related"]


def test_what_is_unused_private_denied_or_no_term_shows_no_post(deploy):
    deployment = deploy({"trends.denied_terms": ["eclipse"]}, projections=PROJECTIONS)
    deployment.apply(HISTORY)
    for term in ("absent", "#private", "#unlisted"):
        it = detail(deployment, term)
        assert (it["term"], it["uses"], it["posts"], it["score"]) == (term, 0, [], None)
    for term in ("Eclipse", "%23eclipse", "eclipse%20party", "the", "one%20two%20three", "%20"):
        assert "cannot trend" in problem(deployment.http.get(f"/v1/trends/{term}"), 404)["detail"]
    for at in ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"):
        assert detail(deployment, "#quake", at)["uses"] == 0
    deployment.send([delete(f"q{n}", f"q{n}", 50) for n in range(11)])
    assert [it["post_id"] for it in detail(deployment, "#quake")["posts"]] == ["q11"]


def test_a_ring_is_no_item_and_the_answer_shows_why(deploy):
    deployment = deploy(projections=PROJECTIONS)
    deployment.apply(HISTORY + burst("r", 30, "win cheap watches, visit shop #ad"))
    answer = deployment.get("/v1/trends", at=AFTER)
    assert [it["term"] for it in answer["items"]] == list(ALL)
    [ring] = answer["discounted"]
    assert (ring["term"], ring["score"], ring["discounts"]["pasted_text"]) == ("#ad", 0, 1)


def test_what_one_account_repeats_shows_why_it_is_no_item(deploy):
    deployment = deploy(projections=PROJECTIONS)
    deployment.apply([post(f"s{n}", "solo", n, "#mine") for n in range(20)])
    detail = deployment.get("/v1/trends/%23mine", at="latest")
    assert (detail["score"], detail["discounts"]["repeats"]) == (None, 0.95)


def test_term_goes_at_once_when_too_few_posts_with_it_may_be_shown(deploy):
    deployment = deploy(projections=PROJECTIONS, shards=3)
    assert deployment.get("/v1/trends", at="latest")["latest"] is None
    deployment.apply(HISTORY)
    assert authors(deployment) == ALL

    deployment.send([delete(f"q{n}", f"q{n}", 50) for n in range(12)])
    deployment.send([update(f"b{n}", 50, status="suspended") for n in range(7)])
    deployment.send([edge("block.created", "ada", f"w{n}", 50) for n in range(6)])
    assert authors(deployment).keys() == {"eclipse"}
    assert authors(deployment, viewer="ada") == {}

    deployment.catch_up()
    assert authors(deployment) == {"eclipse": 6}
    deployment.stop("trends")
    assert "trends" in problem(deployment.http.get("/v1/trends"), 503)["detail"]


def edit(name, **fields):
    return event("post.edited", 50, post_id=name, author_id=name, **fields)


NARROWINGS = {
    "edited away": lambda name: edit(name, text="never mind #quakers"),
    "unlisted": lambda name: edit(name, audience="unlisted"),
    "deleted": lambda name: delete(name, name, 50),
    "protected": lambda name: update(name, 50, protected=True),
}


@pytest.mark.parametrize("kind", NARROWINGS)
def test_a_lagging_term_trends_only_while_enough_of_its_authors_stand(deploy, kind):
    deployment = deploy(projections=PROJECTIONS, shards=2)
    deployment.apply(burst("q", 40, "#quake"))
    for narrowed, trends in ((range(30), True), (range(30, 39), False), ([39], False)):
        deployment.send([NARROWINGS[kind](f"q{n}") for n in narrowed])
        deployment.catch_up("posts", "graph")
        assert ("#quake" in authors(deployment)) == trends
        found = detail(deployment, "#quake")
        assert (found["score"] is not None) == trends
        assert all(int(it["post_id"][1:]) > max(narrowed) for it in found["posts"])


def test_a_lagging_term_is_spelled_as_its_posts_now_spell_it(deploy):
    deployment = deploy(projections=PROJECTIONS)
    deployment.apply(burst("q", 9, "#TherapistFinder"))
    deployment.send([edit(f"q{n}", text="#therapistfinder") for n in range(9)])
    deployment.catch_up("posts")
    assert authors(deployment) == {"#therapistfinder": 9}
    assert detail(deployment, "#THERAPISTFINDER")["term"] == "#therapistfinder"


@pytest.mark.parametrize("fields", [{"status": "suspended"}, {"protected": True}])
def test_a_term_goes_at_once_with_the_accounts_that_reposted_it(deploy, fields):
    deployment = deploy(projections=PROJECTIONS)
    deployment.apply([post("p", "ada", 0, "#ad"), *(repost(f"r{n}", "p", 1) for n in range(20))])
    assert authors(deployment) == {"#ad": 21}
    deployment.send([update(f"r{n}", 50, **fields) for n in range(20)])
    assert authors(deployment) == {}


def test_for_you_drops_a_remembered_trend_that_was_edited_away(deploy):
    deployment = deploy(projections=(*PROJECTIONS, "author", "home", "counters"))
    deployment.apply(burst("q", 9, "#quake"))

    def proposed():
        return deployment.get("/v1/users/ada/for-you", explain=True)["ranking"]["proposed"]

    assert proposed()["trending"] == 3
    deployment.send([edit(f"q{n}", text="never mind") for n in range(8)])
    deployment.catch_up("posts")
    assert proposed().get("trending", 0) == 0


def test_a_story_outlives_the_phrase_that_names_it(deploy):
    deployment = deploy(projections=PROJECTIONS)
    crowd = [post(f"c{n}", f"c{n}", n % 60, "") for n in range(1_200)]
    deployment.apply(crowd + burst("f", 5, "first round") + burst("r", 25, "a round"))
    assert authors(deployment) == {"first round": 5}
    deployment.send([edge("block.created", f"ada{n}", f"f{n}", 50) for n in range(5)])
    for n in range(5):
        assert authors(deployment, viewer=f"ada{n}") == {"round": 29}
