"""What For You leaves out: the seen, the unwanted, the engaged with, and a conversation's rest."""

import json
from random import Random

import pytest

from flows.counters.feedback import ReaderFeedback
from flows.maintenance.republishing import republish_facts
from schemas import times
from schemas.events import Feedback
from schemas.limits import MAX_OPINIONS, MAX_SEEN
from tests.connectors.files.reading import read
from tests.support.api import problem
from tests.support.deployment import TIMELINES, edge, event, follow, ids, post

PROJECTIONS = (*TIMELINES, "counters")
PATH = "/v1/users/ada/for-you"
FRIENDS = ("bo", "cy", "di")
HOME = [
    *(follow(reader, friend) for reader in ("ada", "eve") for friend in FRIENDS),
    *(post(f"{name}{n}", name, 3 * n + k) for k, name in enumerate(FRIENDS) for n in range(10)),
]


def tell(api, kind, *post_ids):
    return api.command("POST", "users/ada/feedback", {"kind": kind, "post_ids": post_ids})


def page(api, limit=10, path=PATH):
    return ids(api.get(path, limit=limit)["items"])


def test_feedback_holds_from_its_acknowledgement_and_for_its_actor_alone(deploy, store):
    api = deploy(store, projections=PROJECTIONS, shards=2)
    api.apply(HOME)
    first, others = page(api), api.get("/v1/users/eve/for-you", explain=True)["items"]
    assert page(api) == first
    tell(api, "seen", *first)
    tell(api, "more", "bo0", "di0")
    tell(api, "less", "di0", "absent")
    for _ in ("acknowledged", "applied"):
        rest = page(api, 50)
        assert len(rest) == 30 - 10 - 2 and not {*first, "bo0", "di0"} & {*rest}
        assert rest[0].startswith("bo") and rest[-1].startswith("di")
        assert api.get("/v1/users/eve/for-you", explain=True)["items"] == others
        api.catch_up()
    assert len(api.home("ada")) == 30

    exported = api.http.get("/v1/users/ada/export").content
    assert read(exported).rejects == {}
    kinds = {each.get("post_id"): each.get("kind") for each in map(json.loads, exported.split())}
    assert (kinds[first[0]], kinds["bo0"], kinds["di0"]) == ("seen", "more", "less")
    assert republish_facts(api.backend, api.backend.canonical)[0] == 10 + 2 + 2


def test_a_command_beats_raw_feedback_that_is_dated_ahead(deploy):
    api = deploy(projections=PROJECTIONS)
    ahead = {"at": times.format_time(times.now() + 120 * times.SECOND)}
    api.apply(
        [*HOME, event("feedback.created", actor_id="ada", post_id="bo0", kind="less") | ahead]
    )
    assert page(api, 50)[-1].startswith("bo")
    tell(api, "more", "bo0")
    assert page(api)[0].startswith("bo")


def test_what_is_kept_is_bounded_and_the_same_in_any_order():
    rng = Random(1)
    events = [
        Feedback(
            at=rng.randrange(-40, 40), actor_id="ada", post_id=str(rng.randrange(1_500)), kind=kind
        )
        for kind in ("seen", "seen", "seen", "more", "less") * 1_000
    ]
    (at_once := ReaderFeedback()).take(events)
    assert (len(at_once.seen), len(at_once.opinions)) == (MAX_SEEN, MAX_OPINIONS)
    rng.shuffle(repeated := events * 2)
    in_steps = ReaderFeedback()
    for start in range(0, len(repeated), 250):
        in_steps.take(repeated[start : start + 250])
    assert list(in_steps.events("ada")) == list(at_once.events("ada"))


def test_bad_feedback_is_refused_with_its_cause(deploy):
    api = deploy()
    for field, bad in [
        ("kind", "like"),
        *(("post_ids", bad) for bad in ([], [""], ["1"] * 201, "1")),
    ]:
        body = {"kind": "seen", "post_ids": ["1"], field: bad}
        assert field in problem(api.http.post("/v1/users/ada/feedback", json=body), 422)["detail"]


def test_nothing_comes_back_that_was_ever_engaged_with(deploy):
    api = deploy(projections=PROJECTIONS)
    likes = [event("like.created", 50 + n, actor_id="ada", post_id=f"x{n}") for n in range(300)]
    old = event("like.created", 40, actor_id="ada", post_id="bo9")
    api.apply([*HOME, old, *likes, post("answer", "ada", 41, reply_to="cy9")])
    api.command("PUT", "users/ada/reposts/di9")
    assert sorted(page(api, 50)) == [f"{name}{n}" for name in FRIENDS for n in range(9)]


def test_a_conversation_has_one_post_in_a_traversal(deploy):
    api = deploy(projections=PROJECTIONS)
    chain = [post(f"r{n}", FRIENDS[n % 3], 40 + n, reply_to=f"r{n - 1}") for n in range(1, 30)]
    # These two meet only through a stranger's posts, which are no candidates.
    forks = [post("root", "zed"), *(post(f"z{n}", "zed", 1, reply_to="root") for n in (1, 2))]
    forks += [post(f"fork{n}", "bo", 35, reply_to=f"z{n}", reply_to_author_id="cy") for n in (1, 2)]
    forks += [event("repost.created", 36, actor_id="cy", post_id=f"fork{n}") for n in (1, 2)]
    loop = [post("loop1", "bo", 2, reply_to="loop2"), post("loop2", "cy", 2, reply_to="loop1")]
    api.apply([*HOME, post("r0", "bo", 39), *chain, *forks, *loop])
    for limit in (3, 50):
        shown = ids(api.traverse(PATH, limit=limit))
        assert len(shown) == len(set(shown))
        assert sum(post_id[0] == "r" and post_id != "root" for post_id in shown) == 1
        assert sum(post_id in ("fork1", "fork2", "root") for post_id in shown) == 1
        assert sum(post_id[:2] in FRIENDS for post_id in shown) == 30
    tell(api, "less", "r0")
    assert not any(post_id[1:].isdigit() for post_id in page(api, 50))


@pytest.mark.parametrize("flooder", ["loud", "ada"])
def test_a_flood_that_the_reader_is_not_shown_does_not_empty_the_page(deploy, flooder):
    api = deploy({"reads.max_candidates": 150}, projections=PROJECTIONS)
    flood = [post(f"flood{n}", flooder, 100 + n) for n in range(200)]
    api.apply([*HOME, follow("ada", "loud"), edge("mute.created", "ada", "loud"), *flood])
    assert [post_id[:2] in FRIENDS for post_id in page(api, 20)] == [True] * 20


def test_the_cap_on_outsiders_yields_unless_it_allows_none(deploy):
    api = deploy(projections=PROJECTIONS)
    far = [post(f"far{n}", f"far{n}", n) for n in range(12)]
    likes = [
        event("like.created", 50, actor_id=FRIENDS[n % 3], post_id=f"far{n}") for n in range(12)
    ]
    api.apply([*HOME[:3], post("near", "bo"), *far, *likes])
    assert len(shown := page(api)) == 10 and "near" in shown
    api.restart({"for_you.max_out_of_network": 0})
    assert ids(api.traverse(PATH)) == ["near"]
