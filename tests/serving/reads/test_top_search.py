"""`sort=top`, by right values and against the model."""

from random import Random

import pytest

from tests.model.scenarios import ACCOUNTS, random_history, shuffled_with_repeats
from tests.model.social import SocialModel
from tests.support.api import SEARCH, edit
from tests.support.deployment import event, ids, post

YEAR = 365 * 86_400


def top(api, query, **parameters):
    return ids(api.traverse("/v1/search", q=query, sort="top", **parameters))


def likes(post_id, count, kind="like.created", at=9):
    return [event(kind, at, actor_id=f"fan{n}", post_id=post_id) for n in range(count)]


def test_it_is_the_models_matches_by_likes_and_reposts_and_then_by_time(deploy):
    rng = Random(5)
    events = shuffled_with_repeats(rng, random_history(rng, 400))
    deployment, model = deploy(projections=(*SEARCH, "counters"), shards=3), SocialModel(events)
    deployment.apply(events)
    reordered = 0

    def engagement(item):
        counts = model.counts(item["post_id"])
        return counts["likes"] + counts["reposts"]

    for viewer in [None, *ACCOUNTS[:3]]:
        newest = model.searchable(viewer)
        best = sorted(newest, key=engagement, reverse=True)
        assert top(deployment, "-absent", viewer=viewer, limit=rng.choice([3, 7])) == ids(best)
        reordered += best != newest
    assert reordered == 4


def test_it_finds_the_most_engaged_with_behind_any_number_of_newer_matches(deploy, monkeypatch):
    deployment = deploy(projections=(*SEARCH, "counters"), shards=2)
    old = [post(name, "ada", -3 * YEAR, "flood") for name in ("liked", "viral", "once", "faded")]
    deployment.apply(
        [
            *(post(f"new{n}", "ada", n, "flood") for n in range(700)),
            *old,
            post("other", "ada", text="drought"),
            post("secret", "ada", text="flood", audience="followers"),
            *likes("viral", 40, "repost.created"),
            *(like for name in ("other", "secret", "faded") for like in likes(name, 50)),
            *likes("liked", 9),
            *likes("new3", 5),
            *likes("once", 1),
        ]
    )
    deployment.apply(likes("faded", 50, "like.removed", 10))

    def first_page():
        return ids(deployment.get("/v1/search", q="flood", sort="top", limit=4)["items"])

    assert first_page() == ["viral", "liked", "new3", "once"]
    # As for a query with more matches than are counted.
    monkeypatch.setattr("serving.reads.search.engagement.COUNTED_MATCHES", 50)
    monkeypatch.setattr("serving.reads.search.engagement.CHECKED_POSTS", 5)
    assert first_page() == ["viral", "liked", "new3", "new699"]
    found = top(deployment, "flood", limit=200)
    assert len(found) == len(set(found)) == 704


def test_repeats_earn_nothing_and_more_of_the_words_do(shared):
    texts = ["otter heron", "otter", "otter otter otter #otter", "otter"]
    shared.apply([post(f"otter{n}", "ada", n, text) for n, text in enumerate(texts)])
    assert top(shared, "otter") == ["otter3", "otter2", "otter1", "otter0"]
    assert top(shared, "otter OR heron") == ["otter0", "otter3", "otter2", "otter1"]
    shared.apply(likes("otter1", 1))
    assert top(shared, "otter OR heron", limit=1) == ["otter1", "otter0", "otter3", "otter2"]


def test_an_excluded_language_does_not_weigh_the_words(shared):
    texts = ["nicht", "gift"]  # The first is the rarer in English, and not in German.
    shared.apply([post(text, "ada", second, text) for second, text in enumerate(texts)])
    assert top(shared, "(nicht OR gift) -lang:de") == texts


@pytest.mark.parametrize("ranked", [3, 1_000])
def test_changes_between_pages_repeat_and_skip_nothing(shared, monkeypatch, ranked):
    monkeypatch.setattr("serving.reads.search.top.MAX_RANKED", ranked)
    word = f"moving{ranked}"
    names = [f"{word}-{n}" for n in range(8)]
    shared.apply([post(name, "ada", n, f"{word} x{word}") for n, name in enumerate(names)])
    shared.apply([like for n in range(4) for like in likes(names[n], 9 - n)])
    changes = [
        [*likes(names[0], 9, "like.removed", 10), *likes(names[4], 20)],
        likes(names[1], 7, "like.removed", 10),
        [edit(names[7], "ada", 20, text=word)],
        [],
    ]
    found, cursor = [], None
    for events in changes:
        page = shared.get("/v1/search", q=f"{word} OR x{word}", sort="top", limit=2, cursor=cursor)
        found += ids(page["items"])
        cursor = page["next_cursor"]
        shared.apply(events)
    assert (found[:3], sorted(found), cursor) == ([names[0], names[1], names[4]], names, None)
