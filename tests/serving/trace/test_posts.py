from functools import partial
from random import Random

import pytest

from serving.trace.posts import trace_post
from tests.model.scenarios import ACCOUNTS, random_history
from tests.model.timelines import Model
from tests.support.api import EVERYTHING, problem
from tests.support.deployment import edge, event, follow, ids, post, repost


def explained(deployment, post_id, reader, **asked):
    return deployment.service.read(partial(trace_post, post_id=post_id, **asked), reader)


@pytest.mark.parametrize("seed", range(2))
def test_verdict_is_the_models(deploy, seed):
    events = random_history(Random(seed), 160)
    deployment, model = deploy(projections=("posts", "graph"), shards=seed + 1), Model(events)
    deployment.apply(events)
    outcomes = set()
    for reader in [None, *ACCOUNTS]:
        home = {it["post_id"]: it for it in model.home(reader)} if reader else {}
        for post_id in (f"p{number}" for number in range(41)):
            found, item = explained(deployment, post_id, reader), home.get(post_id)
            assert found.visible == (model.post(post_id, reader) is not None)
            assert (bool(found.in_home), found.reposted_by, found.home_at) == (
                (True, item["reposted_by"], item["reposted_at"] or item["at"])
                if item
                else (False, None, None)
            )
            # The rules that it lists give its verdict.
            failed = {it.rule for it in found.rules if not it.holds}
            ways = {"author is a source", "reply to a source", "reposted by a source"}
            assert found.visible == (failed <= ways | {"route", "not muted"})
            assert reader is None or found.in_home == (failed <= ways)
            outcomes.add((found.visible, bool(found.in_home), bool(found.reposted_by)))
    assert len(outcomes) == 4


def test_each_rule_that_fails_says_why(deploy):
    cases = {
        "blocked": ("no block", "blocked blocks ada"),
        "muted": ("not muted", "ada mutes muted"),
        "gone": ("author active", "gone is suspended"),
        "stranger": ("author is a source", "ada does not follow stranger"),
        "private": ("audience", "private is protected; ada does not follow them"),
        "replier": ("reply to a source", "its target is stranger"),
        "shy": ("reposted by a source", "only public posts travel by repost"),
        "sorry": ("not deleted", "deleted"),
        "nobody": ("published", "no publish"),
    }
    deployment = deploy(projections=("posts", "graph"))
    deployment.apply(
        [
            *(follow("ada", it) for it in ("blocked", "muted", "gone", "replier", "sorry")),
            *(post(it, it) for it in ("blocked", "muted", "gone", "stranger", "private", "sorry")),
            post("replier", "replier", reply_to="stranger"),
            post("shy", "shy", audience="followers"),
            repost("replier", "shy"),
            edge("block.created", "blocked", "ada"),
            edge("mute.created", "ada", "muted"),
            event("account.updated", account_id="gone", status="suspended"),
            event("account.updated", account_id="private", protected=True),
        ]
    )
    deployment.send([event("post.deleted", post_id="sorry", author_id="sorry")])  # Not yet applied.
    for post_id, (rule, words) in cases.items():
        found = explained(deployment, post_id, "ada")
        assert found.in_home is False
        assert words in {it.rule: it.detail for it in found.rules if not it.holds}[rule]


def test_lossy_verdict_is_what_the_page_holds(deploy):
    deployment = deploy({"home.reasonable_follows": 2})
    posts = [post(f"p{number}", f"u{number % 5}", number) for number in range(30)]
    deployment.apply([*(follow("u0", f"u{number}") for number in range(1, 5)), *posts])
    kept = {it for it in ids(posts) if explained(deployment, it, "u0").in_home}
    assert kept == set(ids(deployment.home("u0")))
    assert 6 < len(kept) < 30


def failing(found):
    return {rule.rule for rule in found.rules if not rule.holds}


def test_verdicts_on_searches_feeds_and_for_you_are_what_their_pages_hold(deploy):
    api = deploy(projections=EVERYTHING)
    api.apply(random_history(Random(3), 160))
    query = f"from:{ACCOUNTS[0]} OR from:{ACCOUNTS[1]}"
    include = [{"query": query}, {"accounts": [ACCOUNTS[2]]}, {"home": True}]
    api.command("PUT", "feeds/f", {"include": include, "where": "-is:reply", "pinned": ["p1"]})
    api.catch_up()
    post_ids, reader = [f"p{number}" for number in range(41)], ACCOUNTS[3]
    for verdict, asked, page in (
        ("in_search", {"q": query}, api.traverse("/v1/search", q=query, viewer=reader)),
        ("in_feed", {"feed": "f"}, api.traverse("/v1/feeds/f/timeline", viewer=reader)),
    ):
        found = {post_id: explained(api, post_id, reader, **asked) for post_id in post_ids}
        kept = {post_id for post_id in post_ids if getattr(found[post_id], verdict)}
        assert kept == set(ids(page)) and 0 < len(kept) < len(post_ids)
        assert all(failing(found[post_id]) for post_id in found.keys() - kept)
    best = api.get(f"/v1/users/{reader}/for-you", explain=True)["items"][0]
    found = explained(api, best["post_id"], reader, for_you=True)
    assert found.in_for_you and best["explanation"]["source"] in found.rules[-2].detail


def test_each_view_names_the_rule_that_keeps_a_post_out(deploy):
    api = deploy(projections=EVERYTHING)
    api.apply(
        [
            follow("ada", "bo"),
            *(post(name, "bo", text="cats") for name in ("good", "liked", "seen", "taken")),
            post("dog", "bo", text="dogs"),
            post("quiet", "cy", text="cats", audience="unlisted"),
            post("own", "ada", text="cats"),
            post("outlaw's", "outlaw", text="cats"),
            event("like.created", actor_id="ada", post_id="liked"),
            event("feedback.created", actor_id="ada", post_id="seen", kind="seen"),
        ]
    )
    for what in ("posts/taken", "accounts/outlaw"):
        api.command("PUT", f"admin/withheld/{what}", {"countries": ["*"], "reason": "an order"})
    include = [{"accounts": ["cy"]}, {"home": True}]
    api.command("PUT", "feeds/f", {"include": include, "where": "cats", "min_likes": 1})
    api.send([post("late", "bo", text="cats")])
    api.catch_up("posts", "graph")
    for post_id, asked, rules in (
        ("taken", {"q": "cats"}, {"not withheld"}),
        ("outlaw's", {"q": "cats"}, {"author not withheld"}),
        ("dog", {"q": "cats"}, {"matches"}),
        ("good", {"q": "cat birds", "sort": "relevance"}, set()),
        ("quiet", {"q": "cats"}, {"searchable"}),
        ("late", {"q": "cats"}, {"indexed"}),
        ("liked", {"feed": "f"}, {"include.0"}),
        ("dog", {"feed": "f"}, {"include.0", "where", "min_likes"}),
        ("quiet", {"feed": "f"}, {"include.1", "min_likes"}),
        ("good", {"for_you": True}, set()),
        ("own", {"for_you": True}, {"not their own"}),
        ("seen", {"for_you": True}, {"no feedback"}),
        ("liked", {"for_you": True}, {"not engaged with"}),
        ("quiet", {"for_you": True}, {"proposed"}),
    ):
        assert failing(explained(api, post_id, "ada", **asked)) == rules, (post_id, asked)
    answer = api.get("/v1/trace/posts/liked", viewer="ada", feed="f")
    assert answer["summary"] == "Visible to ada; in the feed f."
    for query, status in (
        ("q=a&feed=f", 400),
        ("for_you=true", 400),
        ("q=(", 400),
        ("feed=g", 404),
    ):
        problem(api.http.get(f"/v1/trace/posts/absent?{query}"), status)
