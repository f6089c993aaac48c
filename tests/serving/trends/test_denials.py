from urllib.parse import quote

import pytest

from tests.serving.trends.boards import AT, HOUR, PROJECTIONS, TAKEDOWN, board, burst, likes
from tests.support.api import problem
from tests.support.deployment import Deployment, post

KINDS = ("all", "hashtag", "link", "post")
# Most of the story's posts have its hashtag, and some have only its other terms.
TRAFFIC = [
    *(post(f"h{n}", f"h{n}", n, f"#Hoax, zorblat, w{n}", links=["a.com/hoax"]) for n in range(20)),
    *(post(f"t{n}", f"t{n}", n, f"#Hoax, zorblat, #truth, v{n}") for n in range(8)),
    *burst("z", 6, "zorblat", links=["b.com/zorblat"]),
    *burst("f", 9, "#final", links=["c.com/final"]),
    post("answer", "ada", 30, "so true", reply_to="h0"),
    *(like for liked in ("h0", "z0", "answer", "f0") for like in likes(liked, 7)),
]
OTHERS = [{"#final"}, {"#final"}, {"https://c.com/final"}, {"f0"}]


def boards(api):
    return [set(board(api, kind)) for kind in KINDS]


def path(term):
    return f"admin/trends/denied/{quote(term, safe='')}"


def page(api, term):
    return api.http.get(f"/v1/trends/{quote(term)}", params={"at": AT})


def test_a_denial_takes_the_whole_story_off_every_board_until_it_is_undone(deploy):
    api = deploy(projections=(*PROJECTIONS, "author", "home", "counters"), shards=2)
    api.apply(TRAFFIC)

    def for_you():
        return api.get("/v1/users/eve/for-you", explain=True)["ranking"]["proposed"]["trending"]

    before = boards(api)
    assert (list(map(len, before)), for_you()) == ([2, 3, 3, 4], 6)
    for term, again in (("#hoax", "＃HOAX"), ("Zorblat", "zorblat")):
        assert api.command("PUT", path(term))["denied_terms"] == {term: None}
        assert (boards(api), for_you()) == (OTHERS, 3)
        assert [page(api, each).status_code for each in ("#hoax", "zorblat", "#truth")] == [404] * 3
        assert page(api, "w3").json()["posts"] == []
        assert api.command("DELETE", path(again))["denied_terms"] == {}
        assert (boards(api), for_you()) == (before, 6)
    api.command("PUT", path("http://www.c.com/final?utm_id=1"))
    assert [own & others for own, others in zip(boards(api), OTHERS, strict=True)] == [set()] * 4


def test_a_steady_term_takes_what_rises_in_its_posts(deploy):
    api = deploy({"trends.denied_terms": ["#hoax"]}, projections=PROJECTIONS)
    texts = ["#hoax", "hm"] * 120 + ["#hoax, zorblat", "hm"] * 30
    api.apply([post(str(n), f"a{n % 60}", 60 * n - 4 * HOUR, text) for n, text in enumerate(texts)])
    assert board(api, "all") == {}
    api.restart({"trends.denied_terms": []})
    assert board(api, "all") == {"zorblat": 30}


def test_a_denial_holds_on_another_server_from_its_acknowledgement(deploy, keep, store):
    reading = deploy(store, projections=PROJECTIONS)
    reading.apply(TRAFFIC)
    writing = keep(Deployment(reading.settings.data, store, projections=()))
    for method in ("PUT", "DELETE", "PUT"):
        writing.command(method, path("#hoax"))
        assert ("#Hoax" in board(reading, "all")) == (method == "DELETE")


def test_denials_are_listed_audited_and_bounded(deploy, monkeypatch):
    monkeypatch.setattr("serving.access.policy.MAX_ENTRIES", 1)
    api = deploy({"trends.denied_terms": ["scam"]}, projections=())
    api.command("PUT", path("#hoax"))
    api.command("PUT", path("#Hoax"), {"reason": "untrue"})
    assert "limited to 1" in api.command("PUT", path("#other"), status=422)["detail"]
    assert "trends.denied_terms" in api.command("DELETE", path("Scam"), status=409)["detail"]
    for term in ("the", "one two three", "@ada"):
        assert "cannot trend" in problem(api.http.put(f"/v1/{path(term)}"), 422)["detail"]
    assert api.get("/v1/admin/trends/denied")["items"] == [
        {"term": "#Hoax", "source": "policy", "reason": "untrue"},
        {"term": "scam", "source": "settings", "reason": None},
    ]
    api.command("DELETE", path("#hoax"))
    entries = api.get("/v1/admin/audit")["items"]
    assert [(each["action"], each["details"]) for each in entries if "term" in each["details"]] == [
        ("trends.allow", {"term": "#hoax", "version": 3}),
        ("trends.deny", {"term": "#Hoax", "reason": "untrue", "version": 2}),
        ("trends.deny", {"term": "#hoax", "reason": None, "version": 1}),
    ]


@pytest.mark.parametrize("kind", ["posts", "accounts"])
def test_what_is_taken_down_adds_nothing_to_a_trend(deploy, kind):
    api = deploy(projections=PROJECTIONS)
    api.apply(burst("q", 20, "#quake") + burst("f", 12, "#final"))
    for n in range(12):
        api.command("PUT", f"admin/withheld/{kind}/q{n}", TAKEDOWN)
    assert list(board(api, "all").items()) == [("#final", 12), ("#quake", 8)]
    assert board(api, "hashtag", limit=1) == {"#final": 12}
    own, listed = page(api, "#quake").json(), api.get("/v1/trends", at=AT)["items"][1]
    assert (own["authors"], own["uses"], own["score"]) == (8, 8, listed["score"])


def test_a_few_accounts_cannot_remove_a_story_by_adding_a_denied_word(deploy):
    api = deploy({"trends.denied_terms": ["zorblat"]}, projections=PROJECTIONS)
    text = "#quake zorblat flimflam gewgaw bibelot gimcrack"
    api.apply(burst("q", 60, "#quake") + burst("z", 6, text))
    [story] = api.get("/v1/trends", at=AT)["items"]
    assert (story["term"], story["related"]) == ("#quake", [])
    assert {post_id[0] for post_id in story["sample_post_ids"]} == {"q"}


def test_what_is_taken_down_neither_names_a_story_nor_scores_it(deploy):
    def after_takedown(kept, gone):
        api = deploy(projections=PROJECTIONS)
        api.apply(kept + gone)
        for each in gone:
            api.command("PUT", f"admin/withheld/posts/{each['post_id']}", TAKEDOWN)
        return api.get("/v1/trends", at=AT)["items"]

    kept = burst("q", 20, "eclipse") + burst("t", 4, "eclipse, #slur")
    [story] = after_takedown(kept, burst("g", 16, "eclipse, #slur"))
    assert (story["term"], story["authors"], story["related"]) == ("eclipse", 24, ["#slur"])

    kept = burst("q", 5, "eclipse, #sky") + burst("f", 12, "#final")
    items = after_takedown(kept, burst("g", 24, "eclipse"))
    assert [item["term"] for item in items] == ["#final", "#sky"]
