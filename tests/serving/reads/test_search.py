from random import Random

import pytest

from tests.model.scenarios import ACCOUNTS, assert_same, random_history, shuffled_with_repeats
from tests.model.timelines import Model
from tests.support.api import SEARCH, edit, problem, update
from tests.support.deployment import edge, event, follow, ids, post
from tests.support.metrics import scrape


def search(api, query, **parameters):
    return api.traverse("/v1/search", q=query, **parameters)


@pytest.mark.parametrize(("shards", "seed"), [(1, 0), (3, 2)])
def test_search_gives_those_of_the_models_searchable_posts_that_match(
    deploy, monkeypatch, shards, seed
):
    monkeypatch.setattr("serving.reads.search.top.MAX_RANKED", 3)
    monkeypatch.setattr("serving.reads.search.engagement.COUNTED_MATCHES", 6)
    rng = Random(seed)
    events = shuffled_with_repeats(rng, random_history(rng, 300))
    budget = {"reads.max_candidates": 4 if seed == 2 else 5_000}
    deployment, model = deploy(budget, projections=SEARCH, shards=shards), Model(events)
    for start in range(0, len(events), 100):
        deployment.apply(events[start : start + 100], finish=False)
    posts = model.state.posts

    def target(it):
        parent = posts.get(it.reply_to)
        return it.reply_to_author_id or (parent and parent.author_id)

    queries = {
        "-absent": lambda it: True,
        "e OR z": lambda it: it.text in "éZ",
        "from:7 -a": lambda it: it.author_id == "7" and it.text != "a",
        "is:reply": lambda it: it.reply_to is not None,
        "to:bo OR to:7": lambda it: target(it) in ("bo", "7"),
        "-to:cy": lambda it: target(it) != "cy",
    }
    found = 0
    for viewer in [None, *rng.sample(ACCOUNTS, 2)]:
        for query, matches in queries.items():
            expected = [it for it in model.searchable(viewer) if matches(posts[it["post_id"]])]
            paging = {"viewer": viewer, "limit": rng.choice([4, 9, 50])}
            assert_same(search(deployment, query, **paging), expected, (query, viewer))
            for sort in ("top", "relevance"):
                ranked = search(deployment, query, sort=sort, **paging)
                assert sorted(ids(ranked)) == sorted(ids(expected)), (query, viewer, sort)
            found += len(expected)
    assert found > 100


def test_accounts_are_named_by_id_or_by_the_handle_that_they_have_now(shared):
    shared.apply(
        [
            update("u1", 0, handle="Old"),
            update("u1", 1, handle="Zoë"),
            update("u2", 0, handle="shared"),
            update("u3", 1, handle="SHARED"),
            *(post(f"by-{it}", it) for it in ("u1", "u2", "u3")),
            post("answer", "u2", reply_to="by-u1"),
        ]
    )
    for name in ("u1", "zoë", "@ZOË"):
        assert ids(search(shared, f"from:{name}")) == ["by-u1"]
        assert ids(search(shared, f"to:{name}")) == ["answer"]
    assert search(shared, "from:old") == []
    assert ids(search(shared, "from:shared")) == ["by-u3"]


def test_lagging_index_shows_no_post_that_has_stopped_matching_or_being_listed(shared):
    shared.apply([post(f"lag{n}", "ada", text="typo") for n in range(4)])
    shared.send(
        [
            edit("lag0", "ada", 1, text="fixed"),
            edit("lag1", "ada", 1, audience="unlisted"),
            edit("lag2", "ada", 1, audience="followers"),
            edit("lag3", "ada", 1, text="still a typo"),
        ]
    )
    shared.catch_up("posts", "graph")
    for sort in ("latest", "top"):
        assert [it["text"] for it in search(shared, "typo", sort=sort)] == ["still a typo"]


@pytest.mark.parametrize("sort", ["latest", "top", "relevance"])
def test_a_page_that_has_used_up_its_scatter_is_short_and_its_cursor_goes_on(
    deploy, sort, monkeypatch
):
    monkeypatch.setattr("serving.reads.search.engagement.COUNTED_MATCHES", 100)
    deployment = deploy({"search.max_scatter": 3}, projections=SEARCH, shards=3)
    hidden = [post(f"h{n}", "ada", 10 + n, "cat", audience="followers") for n in range(600)]
    deployment.apply([*hidden, *(post(str(n), "ada", n, "cat") for n in range(3))])
    first = deployment.get("/v1/search", q="cat", sort=sort)
    assert (first["items"], bool(first["next_cursor"])) == ([], True)
    assert scrape(deployment)["search_scatters_total",] == 1
    assert ids(search(deployment, "cat", sort=sort)) == ["2", "1", "0"]


def test_followers_find_restricted_posts_and_a_mute_applies(shared):
    shared.apply(
        [
            post("inner", "cy", text="plans", audience="followers"),
            follow("fan", "cy"),
            follow("weary", "cy"),
            edge("mute.created", "weary", "cy"),
        ]
    )
    viewers = ("cy", "fan", "weary", "stranger", None)
    assert [it for it in viewers if search(shared, "plans", viewer=it)] == ["cy", "fan"]


def test_top_puts_a_much_liked_post_before_newer_ones(shared):
    likes = [event("like.created", 9, actor_id=f"fan{n}", post_id="r0") for n in range(30)]
    shared.apply([*(post(f"r{n}", "ada", n, "ranked") for n in range(3)), *likes])
    assert ids(search(shared, "ranked")) == ["r2", "r1", "r0"]
    assert ids(search(shared, "ranked", sort="top", limit=1)) == ["r0", "r2", "r1"]


def test_top_weighs_the_standing_likes_and_reposts_of_active_accounts_once(shared):
    def act(kind, actor_id, post_id, at=9):
        return event(kind, at, actor_id=actor_id, post_id=post_id)

    shared.apply(
        [
            *(post(f"w{n}", "ada", n, "weighed") for n in range(3)),
            *(act(kind, "keen", "w0") for kind in ("like.created", "repost.created")),
            *(act("like.created", "keen", "w1", at) for at in (9, 9, 10)),
            act("like.removed", "fickle", "w2"),
            *(act("like.created", actor_id, "w2") for actor_id in ("fickle", "bot1", "bot2")),
            update("bot1", status="suspended"),
            update("bot2", status="deleted"),
        ]
    )
    assert ids(search(shared, "weighed", sort="top")) == ["w0", "w1", "w2"]

    shared.stop("counters")
    page = shared.get("/v1/search", q="weighed", sort="top")
    shared.start("counters")
    assert (ids(page["items"]), page["freshness"]["degraded"]) == (["w2", "w1", "w0"], ["counters"])


def test_longest_cursor_of_top_is_taken_back(deploy):
    deployment = deploy(projections=SEARCH)
    post_ids = [f"{n:0512}" for n in range(620)]
    deployment.apply([post(it, "ada", text="many") for it in post_ids])
    assert sorted(ids(search(deployment, "many", sort="top", limit=166))) == post_ids


def test_highlights_are_code_point_spans_of_the_text(shared):
    shared.apply([post("lit", "ada", text="😀 Café in 東京都")])
    [item] = search(shared, "cafe 東京")
    assert [item["text"][start:end] for start, end in item["highlights"]] == ["Café", "東京"]
    assert "highlights" not in shared.post("lit")


@pytest.mark.parametrize(
    ("query", "position"), [("", 0), ('cats "and', 5), ("😀 (a", 2), ("a since:soon", 8)]
)
def test_bad_query_is_400_and_points_at_the_place(shared, query, position):
    assert problem(shared.http.get("/v1/search", params={"q": query}), 400)["position"] == position


@pytest.mark.parametrize(
    ("query_of", "limit"),
    [(lambda n: "é" * n, 1_024), (lambda n: "w " * n, 64), (lambda n: "(" * n + "w" + ")" * n, 16)],
    ids=["characters", "terms", "nesting"],
)
def test_query_is_taken_at_each_limit_and_refused_past_it(shared, query_of, limit):
    assert search(shared, query_of(limit)) == []
    refused = shared.http.get("/v1/search", params={"q": query_of(limit + 1)})
    assert f"limited to {limit:,}" in problem(refused, 400)["detail"]


def test_search_filters_and_names_agree_on_plain_spellings_and_pasted_links(shared):
    link = "https://www.news.example/2026/東京"
    shared.apply(
        [
            post("marked", "ada", text="Καλημέρα مَدْرَسَة"),
            post("linked", "ada", text="read www.news.example/20...", links=(link,)),
            update("named", display_name="Işık Παπαδόπουλος"),
        ]
    )
    for query, post_id in [("ΚΑΛΗΜΕΡΑ", "marked"), ("مدرسة", "marked"), (link, "linked")]:
        for sort in ("latest", "top", "relevance"):
            assert ids(search(shared, query, sort=sort)) == [post_id]
        viewer = f"tired{len(query)}"
        shared.apply([event("filter.created", actor_id=viewer, phrase=query)])
        assert search(shared, query, viewer=viewer) == []
    [account] = shared.traverse("/v1/search/accounts", q="ISIK ΠΑΠΑΔΟΠ")
    assert account["account_id"] == "named"
