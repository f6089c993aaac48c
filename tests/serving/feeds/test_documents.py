"""Saving, owning and reading feeds' documents."""

import pytest

from connectors.log import Record
from schemas import times
from schemas.validation import validate
from tests.serving.access.callers import SETTINGS, acting, token
from tests.support.api import SEARCH, post_body, problem, update
from tests.support.deployment import TIMELINES, event, ids, ndjson, post

CATS = {"include": [{"query": "#cats"}]}
LONG = {"include": [{"accounts": ["bo", *(f"account {n}" for n in range(200))]}]}


@pytest.fixture
def api(deploy, store):
    settings = store | SETTINGS | {"quotas.user_per_minute": 1e9}
    api = acting(deploy(settings, projections=(*TIMELINES, "search"), shards=2), "all")
    api.apply([post("cat", "bo", 1, "#cats"), post("dog", "cy", 2, "#dogs")])
    return api


def seen(api, caller, feed_id="f", **parameters):
    """The feed's posts, or None. Its document and the listing must agree."""
    acting(api, caller)
    page, document = (
        api.http.get(f"/v1/feeds/{feed_id}{rest}", params=parameters) for rest in ("/timeline", "")
    )
    is_listed = feed_id in [feed["feed_id"] for feed in api.traverse("/v1/feeds", **parameters)]
    assert page.status_code == document.status_code == (200 if is_listed else 404)
    return ids(page.json()["items"]) if is_listed else None


def test_every_change_is_in_effect_from_its_acknowledgement(api):
    for is_applied in (False, True):
        for change, others, own in [
            (CATS | {"public": True}, ["cat"], ["cat"]),
            ({"include": [{"query": "#dogs"}], "public": True}, ["dog"], ["dog"]),
            (CATS, None, ["cat"]),
            (CATS | {"public": True}, ["cat"], ["cat"]),
            (None, None, None),
        ]:
            acting(api, token("ada")).command("PUT" if change else "DELETE", "feeds/f", change)
            assert (seen(api, token("eve")), seen(api, token("ada"))) == (others, own)
            if is_applied:
                api.catch_up()


def test_a_long_document_is_waited_for_and_hides_at_once(api, monkeypatch):
    monkeypatch.setattr("serving.http.reading.POSITION_WAIT_SECONDS", 0)
    acting(api, token("ada")).command("PUT", "feeds/f", CATS | {"public": True})
    api.catch_up()
    api.command("PUT", "feeds/f", LONG)
    assert "last change" in problem(api.http.get("/v1/feeds/f/timeline"), 503)["detail"]
    assert seen(api, token("eve")) is None
    api.catch_up()
    assert seen(api, token("ada")) == ["cat"]


@pytest.mark.parametrize("is_applied", [False, True])
def test_an_end_user_changes_only_their_own(api, is_applied):
    acting(api, token("ada")).command("PUT", "feeds/f", CATS | {"public": True})
    raw = event("feed.updated", actor_id="ada", feed_id="private", document=CATS)
    acting(api, "all")
    (api.apply if is_applied else api.send)([raw])
    acting(api, token("eve"))
    for path in ("feeds/f", "feeds/private"):
        api.command("PUT", path, CATS, 403)
    api.command("PUT", "feeds/new", CATS | {"owner_id": "ada"}, 403)
    api.command("DELETE", "feeds/f", None, 403)
    hidden, absent = (api.command("DELETE", f"feeds/{id}", None, 404) for id in ("private", "no"))
    assert hidden == absent
    assert seen(api, token("ada"), "private") == ["cat"]

    for _ in range(2):
        api.command("DELETE", "feeds/f")
    acting(api, token("eve")).command("PUT", "feeds/f", CATS)
    assert api.get("/v1/feeds/f")["owner_id"] == "eve" and seen(api, token("ada")) is None
    acting(api, "write").command("PUT", "feeds/f", CATS)
    assert seen(api, token("eve")) is None and seen(api, "read", viewer="eve") == ["cat"]
    assert api.get("/v1/feeds/f")["owner_id"] is None


def test_ids_that_name_an_account_can_be_neither_taken_nor_probed_by_another(api):
    acting(api, token("ada")).command("PUT", "feeds/ada~tags", CATS)
    acting(api, token("eve"))
    for method, body, status in (("PUT", CATS, 403), ("DELETE", None, 404), ("GET", None, 404)):
        taken, free = (api.command(method, f"feeds/ada~{n}", body, status) for n in ("tags", "no"))
        assert taken == free
    api.command("PUT", "feeds/eve~tags", CATS)
    acting(api, token("ada~eve")).command("PUT", "feeds/ada~eve~tags", CATS)
    acting(api, "write").command("PUT", "feeds/ada~news", CATS | {"owner_id": "ada"})
    assert seen(api, token("ada"), "ada~tags") == seen(api, token("ada"), "ada~news") == ["cat"]


def test_a_command_wins_over_an_event_that_is_dated_ahead(api):
    ahead = {"at": times.format_time(times.now() + 60 * times.SECOND), "public": True}
    first = api.command("PUT", "feeds/f", CATS | {"owner_id": "ada"})
    assert api.command("PUT", "feeds/f", api.get("/v1/feeds/f"))["at"] == first["at"]
    api.send([event("feed.updated", actor_id="ada", feed_id="f", document=CATS) | ahead])
    api.command("PUT", "feeds/f", CATS | {"owner_id": "ada"})
    api.catch_up()
    assert seen(api, token("eve")) is None


def test_a_suspended_owner_may_only_hide_a_feed(api):
    acting(api, token("ada")).command("PUT", "feeds/f", CATS | {"public": True})
    acting(api, "all").send([update("ada", status="suspended")])
    assert seen(api, token("eve")) is None
    acting(api, token("ada")).command("PUT", "feeds/g", CATS, 403)
    api.command("PUT", "feeds/f", CATS)
    api.command("PUT", "feeds/f", CATS | {"public": True}, 403)
    api.command("DELETE", "feeds/f")


def test_a_private_list_in_a_public_feed_tells_others_nothing(api):
    api.command("PUT", "users/ada/lists/vets/members/cy")
    include = [*CATS["include"], {"list": "vets"}]
    api.command("PUT", "feeds/f", {"owner_id": "ada", "public": True, "include": include})
    for is_public in (False, True, False):
        acting(api, "all").command("PUT", "users/ada/lists/vets", {"public": is_public})
        if is_public:
            api.catch_up()
        for caller in ("read", token("eve")):
            assert seen(api, caller) == ["dog"] * is_public + ["cat"]
        assert api.get("/v1/feeds/f")["include"] == include[: 1 + is_public]
        theirs = {"include": [{"list": "vets", "owner": "ada"}]}
        assert ids(api.command("POST", "feeds/preview", theirs)["items"]) == ["dog"] * is_public
    assert seen(api, token("ada")) == ["dog", "cat"]


def test_an_account_has_only_so_many_however_far_graph_lags(api, monkeypatch):
    monkeypatch.setattr("feedloom.writes.commands.feeds.MAX_FEEDS", 2)
    acting(api, token("ada")).command("PUT", "feeds/a", CATS)
    api.catch_up()
    api.command("PUT", "feeds/b", CATS)
    assert "limited to 2 feeds" in api.command("PUT", "feeds/c", CATS, 422)["detail"]
    api.command("PUT", "feeds/b", CATS | {"title": "B"})
    api.command("DELETE", "feeds/a")
    api.command("PUT", "feeds/c", CATS)


def many(count, **entry):
    return {"include": [entry] * count}


FAULTS = {
    "include: Field required": {},
    "include: a feed needs at least one": {"include": []},
    "include.1.query: cannot read the query at character 3": {
        "include": [{"home": True}, {"query": "a (b"}]
    },
    "where: cannot read the query at character 4: is:cat": CATS | {"where": "is:cat"},
    "wher: unknown field (did you mean 'where'?)": CATS | {"wher": "a"},
    "include.0: unknown field 'acounts' (did you mean 'accounts'?)": many(1, acounts=["a"]),
    "include.0: query and home each need": many(1, query="a", home=True),
    "include.0: an entry needs one of": many(1),
    "include.0: this home brings no post": many(1, home=False),
    "include.0: only a list has an owner": many(1, home=True, owner="bo"),
    "include.0.owner: required": many(1, list="vets"),
    "include.0.accounts: must be an array": many(1, accounts="bo"),
    "min_likes": CATS | {"min_likes": True},
    "order": CATS | {"order": "newest"},
    "pinned": CATS | {"pinned": list(range(11))},
    "include: limited to 16 items": many(17, home=True),
    "limited to 4 lists": many(5, list="a", owner="bo"),
    "run as one, and a query is limited to 64 terms": many(2, query="a " * 33),
    "limited to 16 KiB": many(1, accounts=[f"{n:0500}" for n in range(40)]),
}


def test_a_fault_is_named_wherever_the_document_comes_in(deploy):
    api = deploy(projections=SEARCH)
    for message, document in FAULTS.items():
        for method, path in (("PUT", "feeds/f"), ("POST", "feeds/preview")):
            assert message in api.command(method, path, document, 422)["detail"]
        raw = event("feed.updated", actor_id="feedloom:application", feed_id="f", document=document)
        assert message in problem(post_body(api, ndjson([raw])), 422)["detail"]
    assert not any(api.backend.log.head().values())

    api.command("PUT", "feeds/good", CATS)
    bad = validate(event("feed.updated", actor_id="ada", feed_id="bad", document={"include": 1}))
    api.backend.log.append([Record(b"ada", api.backend.codec.encode(bad))])
    api.catch_up()
    assert "document.include" in problem(api.http.get("/v1/feeds/bad/timeline"), 422)["detail"]
    assert [feed["feed_id"] for feed in api.traverse("/v1/feeds")] == ["good"]
    api.command("DELETE", "feeds/bad")
