"""What the model does not say of a feed's pages: cursors, refreshes, bounds and outages."""

from unittest.mock import Mock

import pytest

from tests.support.api import EVERYTHING, problem
from tests.support.deployment import TIMELINES, event, follow, ids, post, repost

PATH = "/v1/feeds/f/timeline"
MIXED = {"include": [{"query": "#cats"}, {"home": True}, {"accounts": ["di"]}]}


def like(actor_id, post_id):
    return event("like.created", 50, actor_id=actor_id, post_id=post_id)


@pytest.fixture
def api(deploy):
    api = deploy(projections=(*TIMELINES, "search", "counters"))
    cats = [post(f"cat{n}", "cy", 3 * n, "#cats") for n in range(4)]
    others = [post(f"{name}{n}", name, 3 * n + 1) for n in range(4) for name in ("bo", "di")]
    api.apply([follow("ada", "bo"), *cats, *others])
    api.command("PUT", "feeds/f", MIXED)
    return api


def test_a_cursor_lasts_until_the_timeline_changes(api):
    first = api.get(PATH, viewer="ada", limit=3)
    api.command("PUT", "feeds/f", MIXED | {"title": "Another", "public": True})
    api.restart()
    second = api.get(PATH, viewer="ada", limit=3, cursor=first["next_cursor"])
    assert ids(first["items"] + second["items"]) == ["bo3", "di3", "cat3", "bo2", "di2", "cat2"]
    problem(api.http.get(PATH, params={"viewer": "bo", "cursor": first["next_cursor"]}), 400)
    api.command("PUT", "feeds/f", MIXED | {"order": "top"})
    for kind in ("next_cursor", "newer_cursor"):
        refused = api.http.get(PATH, params={"viewer": "ada", "cursor": first[kind]})
        assert problem(refused, 400)["feed_changed"] is True


def test_a_refresh_gives_what_has_arrived_by_any_entry_and_no_pinned_post(api):
    api.command("PUT", "feeds/f", MIXED | {"pinned": ["cat0", "new pin"]})
    first = api.get(PATH, viewer="ada", limit=3)
    assert ids(first["items"]) == ["cat0", "bo3", "di3"]
    late, again = post("late", "cy", 5, "#cats"), repost("bo", "cat1", 22)
    new = [post("new", "bo", 20), post("new pin", "di", 21), post("other", "cy", 23)]
    api.apply([late, again, *new])
    refresh = api.get(PATH, viewer="ada", cursor=first["newer_cursor"])
    assert (ids(refresh["items"]), refresh["gap"]) == (["new", "late"], False)
    assert api.get(PATH, viewer="ada", cursor=refresh["newer_cursor"])["items"] == []


def test_a_preview_is_the_saved_feeds_pages_and_saves_nothing(api):
    document = MIXED | {"pinned": ["di0", "bo1", "cat0"], "where": "-from:di"}
    pages, query = [], "viewer=ada&limit=2"
    while not pages or (cursor := pages[-1]["next_cursor"]):
        more = f"&cursor={cursor}" if pages else ""
        pages.append(api.command("POST", f"feeds/preview?{query}{more}", document))
    assert [len(page["items"]) for page in pages] == [2, 2, 2, 2, 1]
    assert len(api.traverse("/v1/feeds")) == 1
    api.command("PUT", "feeds/f", document)
    assert [item for page in pages for item in page["items"]] == api.traverse(PATH, viewer="ada")


def test_top_finds_old_posts_that_are_past_those_it_counts(api, monkeypatch):
    monkeypatch.setattr("serving.reads.search.engagement.COUNTED_MATCHES", 3)
    fans = {"cat0": 4, "bo0": 3, "di1": 2}
    likes = [like(f"fan{n}", post_id) for post_id, count in fans.items() for n in range(count)]
    outside = [post("outside", "cy"), *(like(f"fan{n}", "outside") for n in range(5))]
    api.apply([*likes, *outside, repost("bo", "cat0", 30)])
    api.command("PUT", "feeds/f", MIXED | {"order": "top"})
    found = ids(api.traverse(PATH, viewer="ada", limit=2))
    assert found[:5] == [*fans, "bo3", "di3"] and len(set(found)) == len(found) == 12


def test_for_you_ranks_only_the_feeds_posts_and_takes_feedback(deploy):
    api = deploy(projections=EVERYTHING)
    cats = [post(name, f"by {name}", 1, "#cats") for name in ("a", "b", "liked", "seen")]
    likes = [like(f"fan{n}", post_id) for n in range(9) for post_id in ("liked", "outside")]
    api.apply([*cats, post("outside", "cy", 2), follow("ada", "fan0"), *likes])
    api.command("PUT", "feeds/f", {"include": [{"query": "#cats"}], "order": "for_you"})
    api.command("POST", "users/ada/feedback", {"kind": "seen", "post_ids": ["seen"]})
    for viewer, rest in (("ada", {"a", "b"}), (None, {"a", "b", "seen"})):
        ranking = api.get(PATH, viewer=viewer)["ranking"]
        assert (ranking["fallback"], ranking["failed_sources"]) == (None, [])
        best, *others = ids(api.traverse(PATH, viewer=viewer, limit=1))
        assert (best, set(others)) == ("liked", rest)


def test_a_lossy_home_loses_no_post_that_another_entry_brings(deploy):
    api = deploy({"home.reasonable_follows": 1}, projections=TIMELINES)
    posts = [post(f"p{n}", "bo", n) for n in range(20)]
    member = event("list.member_added", actor_id="ada", list_id="l", target_id="cy")
    reposts = [repost("cy", f"p{n}", 30 + n) for n in range(20)]
    api.apply([*(follow("ada", name) for name in ("bo", "x", "y")), member, *posts, *reposts])
    api.command("PUT", "feeds/f", {"owner_id": "ada", "include": [{"home": True}, {"list": "l"}]})
    page = api.get(PATH, viewer="ada")
    assert page["lossy"] and sorted(ids(page["items"])) == sorted(ids(posts))
    assert ids(item for item in page["items"] if not item["reposted_by"]) == ids(api.home("ada"))


def test_an_index_that_is_away_skips_nothing(api):
    api.stop("search")
    page = api.get(PATH, viewer="ada")
    assert (page["items"], page["freshness"]["degraded"]) == ([], ["search"])
    ranked = api.command("POST", "feeds/preview?viewer=ada", MIXED | {"order": "for_you"})
    assert ranked["next_cursor"] and "search" in ranked["freshness"]["degraded"]
    api.start("search")
    api.catch_up()
    for kind in ("next_cursor", "newer_cursor"):
        assert len(api.get(PATH, viewer="ada", cursor=page[kind])["items"]) == 12
    api.command("PUT", "feeds/f", MIXED | {"min_likes": 1})
    api.stop("counters")
    assert "min_likes" in problem(api.http.get(PATH), 503)["detail"]


def test_a_feed_is_charged_as_its_search_would_be(api, monkeypatch):
    for document, cost in [
        (MIXED, 2),
        (MIXED | {"order": "top"}, 10),
        (MIXED | {"where": '"red fox"'}, 10),
    ]:
        api.command("PUT", "feeds/f", document)
        for method, path in (("GET", "feeds/f/timeline"), ("POST", "feeds/preview")):
            with monkeypatch.context() as patch:
                patch.setattr(api.service, "charge", charge := Mock())
                api.command(method, path, document)
            assert sum(call.args[1] for call in charge.call_args_list) == cost


@pytest.mark.parametrize("order", ["latest", "top"])
def test_a_search_that_runs_out_of_time_skips_and_repeats_nothing(deploy, order):
    api = deploy({"search.query_seconds": 0}, projections=(*TIMELINES, "search", "counters"))
    texts = ["red fox" if n % 50 < 2 else "fox red" for n in range(160)]
    posts = [post(f"p{n}", "di" if n % 70 == 9 else "cy", n, text) for n, text in enumerate(texts)]
    api.apply(posts)
    include = [{"query": '"red fox"'}, {"accounts": ["di"]}]
    api.command("PUT", "feeds/f", {"include": include, "order": order})
    assert api.get(PATH)["freshness"]["degraded"] == ["search"]
    wanted = [each for each in posts if each["text"] == "red fox" or each["author_id"] == "di"]
    assert ids(api.traverse(PATH, limit=3)) == ids(wanted)[::-1]
