"""Flags, filters, listings and exports against the naive model."""

import json
from collections import Counter
from random import Random
from urllib.parse import quote

import pytest

from connectors.log import read_through
from feedloom.storage.compaction import Compactor
from schemas.validation import to_json_fields
from tests.connectors.files.reading import read
from tests.model.listings import LISTS, ListingsModel, history_with_listings
from tests.model.scenarios import ACCOUNTS, assert_same, shuffled_with_repeats
from tests.model.social import SocialModel
from tests.support.deployment import TIMELINES, ids
from tests.support.verifying import differences

PROJECTIONS = (*TIMELINES, "counters", "notifications")
POST_IDS = [f"p{number}" for number in range(25)]


def path_of(*steps):
    return "/v1/" + "/".join(quote(step, safe="") for step in steps)


def answers(api, model, rng):
    """What is asked, what the API gives and what the model does."""

    def listing(*steps, **parameters):
        return api.traverse(path_of(*steps), limit=rng.choice([1, 3, 50]), **parameters)

    def dated(*steps, key="account_id", **parameters):
        return [(item[key], item["at"]) for item in listing(*steps, **parameters)]

    for account in ACCOUNTS:
        viewer = rng.choice([None, *ACCOUNTS])
        assert_same(home := listing("users", account, "home"), model.home(account), account)
        flags = [model.post_flags(post_id, account) for post_id in ids(home)]
        yield "flags", [item["viewer"] for item in home], flags
        written = listing("users", account, "posts", viewer=viewer, include_reposts=True)
        assert_same(written, model.user_posts(account, viewer, True), (account, viewer))
        for kind in ("like", "bookmark"):
            yield kind, ids(listing("users", account, f"{kind}s")), model.acted_on(kind, account)
        for kind in ("block", "mute"):
            yield kind, dated("users", account, f"{kind}s"), model.targets(kind, account)
        yield "filters", dated("users", account, "filters", key="phrase"), model.filters(account)

        asked = rng.sample(POST_IDS, 12)
        found = api.get("/v1/posts", ids=asked, viewer=viewer)["items"]
        visible = [(id, model.post_flags(id, viewer)) for id in asked if model.post(id, viewer)]
        yield "posts", [(item["post_id"], item["viewer"]) for item in found], visible
        found = api.get("/v1/users", ids=ACCOUNTS, viewer=viewer)["items"]
        shown = [other for other in ACCOUNTS if not model.is_barred(other, viewer)]
        expected = [(other, model.account_flags(other, viewer)) for other in shown]
        yield "users", [(item["account_id"], item["viewer"]) for item in found], expected

    for owner in ACCOUNTS[:4]:
        for viewer in (None, owner, rng.choice(ACCOUNTS)):
            yield (
                "lists",
                listing("users", owner, "lists", viewer=viewer),
                model.lists(owner, viewer),
            )
            list_id = rng.choice(LISTS)
            members = dated("users", owner, "lists", list_id, "members", viewer=viewer)
            yield "members", members, model.members(owner, list_id, viewer)
    for list_id in LISTS:
        for owner in (None, rng.choice(ACCOUNTS[:4])):
            viewer = rng.choice(ACCOUNTS)
            items = listing("lists", list_id, "timeline", owner=owner, viewer=viewer)
            yield "timeline", ids(items), ids(model.list_timeline(list_id, viewer, owner))

    for post_id in [*POST_IDS[:5] * 2, *POST_IDS[5:15]]:
        viewer = rng.choice(ACCOUNTS)
        if model.post(post_id, viewer) is None:
            name = rng.choice(["likes", "reposts", "quotes"])
            refused = api.http.get(path_of("posts", post_id, name), params={"viewer": viewer})
            yield "refusals", refused.status_code, 404
            continue
        for kind in ("like", "repost"):
            actors = dated("posts", post_id, f"{kind}s", viewer=viewer)
            yield f"{kind} actors", actors, model.actors(kind, post_id, viewer)
        quotes = listing("posts", post_id, "quotes", viewer=viewer)
        yield "quotes", ids(quotes), model.quotes(post_id, viewer)
    for post in model.state.posts.values():
        if model.post(post.post_id, viewer := post.author_id) and model.quotes(
            post.post_id, viewer
        ):
            quotes = listing("posts", post.post_id, "quotes", viewer=viewer)
            yield "quotes", ids(quotes), model.quotes(post.post_id, viewer)


def assert_equals_listings_model(api, model, rng):
    filled = Counter()
    for what, actual, expected in answers(api, model, rng):
        assert actual == expected, what
        filled[what] += bool(expected)
    assert [what for what, count in filled.items() if not count] == []


def applied(deploy, events, shards):
    api = deploy(projections=PROJECTIONS, shards=shards)
    for start in range(0, len(events), 400):
        api.apply(events[start : start + 400])
    return api


LONG = [pytest.param(seed, 1 + seed % 2 * 2, marks=pytest.mark.long) for seed in range(2, 8)]


@pytest.mark.parametrize(("seed", "shards"), [(0, 1), (1, 3), *LONG])
def test_hostile_history_gives_the_models_listings(deploy, monkeypatch, seed, shards):
    # So that a short history crosses every bound.
    monkeypatch.setattr("flows.counters.acts._MAX_HELD", 12)
    monkeypatch.setattr("flows.counters.acts._SCANNED_ROWS", 1)
    monkeypatch.setattr("flows.graph.edges.queries._SCANNED_EDGES", 2)
    rng = Random(seed)
    events = shuffled_with_repeats(rng, history_with_listings(rng))
    api, model = applied(deploy, events[:300], shards), ListingsModel(events)
    for account in ACCOUNTS:  # What these leave in memory must not outlive the later events.
        api.home(account)
    api.apply(events[300:])
    assert_equals_listings_model(api, model, rng)
    unfiltered = SocialModel(events)
    assert any(model.home(account) != unfiltered.home(account) for account in ACCOUNTS)
    assert differences(api, "graph") == differences(api, "counters") == []


def everything(model):
    """Every answer of a model."""
    for account in ACCOUNTS:
        yield model.home(account), model.filters(account), model.lists(account, None)
        yield [model.acted_on(kind, account) for kind in ("like", "repost", "bookmark")]
        yield [model.targets(kind, account) for kind in ("follow", "block", "mute")]
        yield [model.members(account, list_id, None) for list_id in LISTS], model.profile(account)


def test_exports_and_a_compacted_log_each_give_the_same_state_again(deploy, monkeypatch, tmp_path):
    monkeypatch.setattr("serving.listings.export._STEP_POSTS", 4)
    monkeypatch.setattr("serving.listings.export._STEP_EDGES", 2)
    rng = Random(8)
    events = shuffled_with_repeats(rng, history_with_listings(rng))
    api, expected = applied(deploy, events, 3), list(everything(ListingsModel(events)))

    exported = []
    for account in ACCOUNTS:
        answer = api.http.get(path_of("users", account, "export"))
        assert answer.headers["content-type"] == "application/x-ndjson"
        own = read(answer.content)
        assert own.rejects == {}
        lines = list(map(json.loads, answer.content.splitlines()))
        makers = {e.get("actor_id") or e.get("author_id") or e["account_id"] for e in lines}
        assert makers == {account}
        exported += map(to_json_fields, own.events)
    assert not [each for each in exported if each["type"].endswith(("removed", "deleted"))]

    def without_homes(states):
        """A deleted post is not exported, and may have given a reply its target."""
        return [state[1:] if number % 4 == 0 else state for number, state in enumerate(states)]

    again = ListingsModel(exported)
    assert without_homes(everything(again)) == without_homes(expected)
    for account in ACCOUNTS:
        assert again.user_posts(account, account) == ListingsModel(events).user_posts(
            account, account
        )
    quiet = {(e["actor_id"], e["target_id"]) for e in exported if e.get("reposts") is False}
    state = ListingsModel(events).state
    assert quiet == {
        (a, b) for a, b, at in state.without_reposts if state.edges["follow", a].get(b) == at
    }

    log, codec, compactor = api.backend.log, api.backend.codec, Compactor(tmp_path)
    compactor.scan(codec, read_through(log, log.head()))
    kept = [
        value
        for batch in read_through(log, log.head())
        for value in compactor.compact(batch).values
    ]
    compactor.close()
    compacted = [to_json_fields(codec.decode(value)) for value in kept]
    assert list(everything(ListingsModel(compacted))) == expected
    for type in ("bookmark.created", "filter.created", "list.updated", "list.deleted"):
        distinct = {json.dumps(each) for each in events if each["type"] == type}
        assert 0 < sum(each["type"] == type for each in compacted) < len(distinct), type
