"""Blocks of lists, accounts that need a viewer, detached quotes and withdrawn posts."""

import json
from random import Random
from urllib.parse import quote

import pytest

from schemas.limits import MAX_BLOCKED_LISTS
from tests.model.scenarios import (
    ACCOUNTS,
    assert_equals_model,
    assert_same,
    random_history,
    shuffled_with_repeats,
)
from tests.model.social import SocialModel
from tests.model.test_social import notified, related
from tests.support.api import edit, update
from tests.support.deployment import edge, event, follow, ids, post
from tests.support.verifying import differences

PROJECTIONS = ("posts", "graph", "author", "home", "counters", "notifications", "search")
LABEL = "!no-unauthenticated"


def list_block(actor_id, owner_id, list_id, second=0, verb="created"):
    names = {"actor_id": actor_id, "owner_id": owner_id, "list_id": list_id}
    return event(f"list_block.{verb}", second, **names)


def member(owner_id, list_id, target_id, second=0, verb="added"):
    names = {"actor_id": owner_id, "list_id": list_id, "target_id": target_id}
    return event(f"list.member_{verb}", second, **names)


def choices(rng, history):
    lists = [(owner, list_id) for owner in ACCOUNTS[:2] for list_id in ("spam", "é")]
    events = [event("list.deleted", 5, actor_id=ACCOUNTS[0], list_id="spam")]
    for _ in range(10):
        verb = rng.choice(["created", "created", "removed"])
        events.append(list_block(rng.choice(ACCOUNTS), *rng.choice(lists), rng.randrange(9), verb))
    for _ in range(16):
        verb = rng.choice(["added", "added", "removed"])
        events.append(member(*rng.choice(lists), rng.choice(ACCOUNTS), rng.randrange(9), verb))
    for _ in range(6):
        labels = rng.choice([[LABEL], ["bot", LABEL], []])
        events.append(update(rng.choice(ACCOUNTS), 99 + rng.randrange(3), labels=labels))
    for each in [each for each in history if each["type"] == "post.published"]:
        if rng.random() < 0.3:
            each["quote_of"] = f"p{rng.randrange(9)}"
        for name in rng.choices(["quote_detached"] * 2 + ["withdrawn"], k=rng.choice([0, 0, 1, 3])):
            switch = {name: rng.random() < 0.5}
            events.append(edit(each["post_id"], each["author_id"], rng.randrange(3), **switch))
    return events


def narrows(event):
    is_switch = event.get("quote_detached") or event.get("withdrawn")
    is_edge = event["type"] in ("list_block.created", "list.member_added")
    return is_switch or is_edge or LABEL in event.get("labels", ())


def assert_visibility_equals_model(api, model, rng):
    assert_equals_model(api, model, ACCOUNTS, rng, rng.sample(sorted(model.state.posts), 10))
    for account, viewer in zip(ACCOUNTS * 2, [None] * 7 + ACCOUNTS[::-1], strict=True):
        found = api.user_posts(account, viewer=viewer, include_reposts=True)
        assert_same(found, model.user_posts(account, viewer, True), (account, viewer))
        assert related(api, account, viewer) == model.related(account, viewer)


@pytest.mark.parametrize(
    ("seed", "shards"),
    [(0, 3), *(pytest.param(n, 1 + n % 3, marks=pytest.mark.long) for n in range(1, 9))],
)
def test_reads_equal_the_model_before_and_after_the_choices_are_applied(deploy, seed, shards):
    rng, api = Random(seed), deploy(projections=PROJECTIONS, shards=shards)
    history = random_history(rng, 200)
    chosen = choices(rng, history)
    unapplied = [each for each in chosen if narrows(each) and rng.random() < 0.5]
    applied = shuffled_with_repeats(
        rng, history + [each for each in chosen if each not in unapplied]
    )
    for start in range(0, len(applied), 150):
        api.apply(applied[start : start + 150])
    assert_visibility_equals_model(api, SocialModel(applied), rng)
    api.send(unapplied + list(filter(narrows, chosen)))
    assert_visibility_equals_model(api, model := SocialModel(history + chosen), rng)

    api.catch_up()
    assert_visibility_equals_model(api, model, rng)
    for viewer in (None, ACCOUNTS[2]):
        found = api.traverse("/v1/search", q="a OR b OR é OR z OR x OR y", viewer=viewer)
        assert_same(found, model.searchable(viewer), viewer)
        for item in found:
            assert item["counts"] == model.counts(item["post_id"])
            path = f"/v1/posts/{quote(item['post_id'], safe='')}"
            above, below = model.thread(item["post_id"], viewer)
            thread = api.get(f"{path}/thread", viewer=viewer)
            assert (ids(thread["ancestors"]), ids(thread["items"])) == (above, below)
    for account in ACCOUNTS:
        assert notified(api, account, 50) == model.notifications(account, 0)
    assert [
        each for name in ("posts", "graph", "counters") for each in differences(api, name)
    ] == []


def test_an_account_that_blocks_too_many_lists_blocks_everyone(deploy):
    api = deploy()
    blocks = [list_block("ada", "mod", f"l{number}") for number in range(MAX_BLOCKED_LISTS)]
    api.apply([*blocks, post("a", "ada"), post("b", "bo"), post("c", "cy")])
    api.apply([member("mod", "l99", "cy")])
    assert api.post("a", "bo") and api.post("b", "ada")
    assert (api.post("a", "cy"), api.post("c", "ada")) == (None, None)
    api.apply([list_block("ada", "mod", "one more")])
    assert (api.post("a", "bo"), api.post("b", "ada")) == (None, None)
    assert api.post("a", "ada") and api.post("a")
    api.apply([list_block("ada", "mod", "l0", 1, "removed")])
    assert api.post("a", "bo")


def test_a_block_of_a_list_binds_commands_and_is_exported_beside_a_direct_one(deploy):
    api = deploy(projections=PROJECTIONS[:5])
    api.apply([post("a", "ada"), post("b", "bo"), member("mod", "spam", "bo"), follow("ada", "cy")])
    api.send([blocked := list_block("ada", "mod", "spam")])
    for _ in ("acknowledged", "applied"):
        api.command("PUT", "users/bo/likes/a", status=404)
        api.command("PUT", "users/ada/likes/b", status=404)
        api.command("PUT", "users/cy/likes/a")
        api.catch_up()
    lines = api.http.get("/v1/users/ada/export").text.splitlines()
    assert blocked in list(map(json.loads, lines))
    api.apply([edge("block.created", "ada", "bo"), edge("block.removed", "ada", "bo", 1)])
    assert api.post("a", "bo") is None
    api.apply([member("mod", "spam", "bo", 1, "removed")])
    api.command("PUT", "users/bo/likes/a")


def test_the_label_hides_at_once_though_the_profile_is_too_large_for_the_safety_channel(deploy):
    api = deploy()
    api.apply([post("a", "ada"), post("b", "bo")])
    api.send([update("ada", 1, bio="é" * 2_000, labels=[LABEL])])
    api.send([update("bo", 1, bio="é" * 2_000, labels=["bot"])])
    assert api.post("a") is None and api.post("a", "bo") and api.post("b")
