"""Being new is not enough to be discounted."""

from itertools import product

import pytest

from tests.flows.trends.rig import MINUTE, NOON, background, chatter, planted, post, repost

START = NOON - 30 * MINUTE
OPENINGS = ["Sorry but", "Who decided", "My grandma says", "Breaking news:", "Imagine typing", "So"]
ENDINGS = ["and I quit", "yikes", "fire the intern", "what a time", "please log off", "I cackled"]


def _first_timers(texts):
    return [post(f"j{n}", f"new{n}", START + n * MINUTE // 2, text) for n, text in enumerate(texts)]


@pytest.mark.parametrize("per_hour", [60, 300, 1_000])
@pytest.mark.parametrize("joke", ["the fleet's on fleek", "their fleet is #OnFleek"])
def test_36_first_time_authors_of_one_joke_trend(new_rig, joke, per_hour):
    texts = [f"{first} {joke}, {last}" for first, last in product(OPENINGS, ENDINGS)]
    found, suspects = new_rig().feed(background(2, per_hour) + _first_timers(texts)).ranking()
    assert "fleek" in found[0].term.lower()
    assert (found[0].head.authors, suspects) == (36, [])
    assert found[0].head.new_accounts < 0.25


def test_first_time_authors_who_share_only_a_tag_trend_unless_they_flood(new_rig):
    crowd = chatter("game", 36, START, NOON, "#game", authors=[f"new{n}" for n in range(36)])
    assert new_rig().feed(background(2, 1_000) + crowd).authors()["#game"] == 36
    found, [farm] = new_rig().feed(background(2, 200) + crowd).ranking(hashtags_only=True)
    assert (planted(found), farm.term, farm.head.new_accounts) == ([], "#game", 1)


FARM = [f"new{n}" for n in range(100)]
FARMS = {
    "a slogan amid stray words": chatter("farm", 100, START, NOON, "buy acme #ad", authors=FARM),
    "the bare tag": _first_timers(["#ad"] * 12),
    "copies": _first_timers(["RT @shop: cheap watches, visit shop #ad"] * 12),
    "reposts": [
        post("ad", "regular0", START, "cheap watches #ad"),
        *(repost(account, "ad", START) for account in FARM[:12]),
    ],
}


@pytest.mark.parametrize("kind", FARMS)
def test_new_accounts_with_nothing_of_their_own_stay_out(new_rig, kind):
    found, suspects = new_rig().feed(background(2) + FARMS[kind]).ranking()
    assert (planted(found), suspects[0].term) == ([], "#ad")
    assert suspects[0].head.new_accounts > 0.9


@pytest.mark.parametrize(("regulars", "is_listed"), [(0, False), (20, True)])
def test_a_large_crowd_of_first_timers_needs_regulars_or_talk_on_a_busy_site(
    new_rig, regulars, is_listed
):
    crowd = [*FARM[:70], *(f"regular{n}" for n in range(regulars))]
    posts = chatter("crowd", len(crowd), START, NOON, "#game", authors=crowd)
    assert ("#game" in new_rig().feed(background(2, 2_000) + posts).authors()) == is_listed
