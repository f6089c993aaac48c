import pytest

from tests.deployment import edge, post, repost
from tests.serving.helpers import delete, problem, update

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


def test_term_goes_at_once_when_no_post_with_it_may_be_shown(deploy):
    deployment = deploy(projections=PROJECTIONS, shards=3)
    assert deployment.get("/v1/trends", at="latest")["latest"] is None
    deployment.apply(HISTORY)
    assert authors(deployment) == ALL

    deployment.send([delete(f"q{n}", f"q{n}", 50) for n in range(12)])
    deployment.send([update(f"b{n}", 50, status="suspended") for n in range(7)])
    deployment.send([edge("block.created", "ada", f"w{n}", 50) for n in range(6)])
    assert authors(deployment).keys() == {"#beben", "eclipse"}
    [left] = deployment.get("/v1/trends", at=AFTER, viewer="ada")["items"]
    assert left["sample_post_ids"] == ["b7"]

    deployment.catch_up()
    assert authors(deployment) == {"eclipse": 6}
    deployment.stop("trends")
    assert "trends" in problem(deployment.http.get("/v1/trends"), 503)["detail"]
