"""A viewer's flags, bookmarks, filters and lists, as commands make them."""

import json
from functools import partial
from urllib.parse import quote

import pytest

from tests.connectors.files.reading import read
from tests.serving.access.callers import SETTINGS, acting, token
from tests.support.api import EVERYTHING, problem, update
from tests.support.deployment import TIMELINES, edge, event, follow, ids, post

COUNTED = (*TIMELINES, "counters")
NDJSON = {"Content-Type": "application/x-ndjson"}
NOTHING = {"liked": False, "reposted": False, "bookmarked": False}


def set_flags(item):
    return {name for name, is_set in item["viewer"].items() if is_set}


def test_any_number_of_own_acts_show_from_their_acknowledgement(deploy, store):
    api = deploy(store, projections=COUNTED)
    raw = [event("like.created", 1, actor_id="ada", post_id="0")]
    api.apply([follow("ada", "bo"), *(post(str(n), "bo", -n) for n in range(40)), *raw])
    api.command("DELETE", "users/ada/likes/0")
    for number in range(1, 40):
        api.command("PUT", f"users/ada/likes/{number}")
    api.command("PUT", "users/ada/reposts/1")
    api.command("PUT", "users/ada/bookmarks/2")
    expected = [set(), {"liked", "reposted"}, {"liked", "bookmarked"}] + [{"liked"}] * 37
    for caught_up in ((), TIMELINES, COUNTED):
        if caught_up:
            api.catch_up(*caught_up)
        assert list(map(set_flags, api.user_posts("bo", viewer="ada"))) == expected
        assert api.post("2", "bo")["viewer"] == NOTHING
        assert api.post("2")["viewer"] is None

    # A later raw event beats the command, even while another command is not applied.
    at = api.command("PUT", "users/ada/bookmarks/3")["at"]
    api.apply([{"type": "bookmark.removed", "at": at, "actor_id": "ada", "post_id": "3"}])
    api.command("DELETE", "users/ada/likes/3")
    assert api.post("3", "ada")["viewer"] == NOTHING
    api.stop("counters")
    assert api.post("2", "ada")["viewer"] is None


def test_a_profile_shows_its_ties_from_their_acknowledgement(deploy, store):
    api = deploy(store, projections=COUNTED)
    api.apply([update("bo", protected=True), follow("bo", "ada")])

    def ties():
        return set_flags(api.get("/v1/users/bo", viewer="ada"))

    assert api.get("/v1/users/bo")["viewer"] is None and ties() == {"followed_by"}
    api.command("PUT", "users/ada/following/bo", status=202)
    assert ties() == {"followed_by", "requested"}
    api.command("PUT", "users/bo/followers/ada")
    api.command("PUT", "users/ada/mutes/bo")
    assert ties() == {"followed_by", "following", "muting"}
    api.catch_up()
    api.command("DELETE", "users/ada/mutes/bo")
    api.send([edge("follow.removed", "bo", "ada", 1)])
    assert ties() == {"following"}


def test_a_filter_hides_from_its_acknowledgement_wherever_a_mute_would(deploy):
    api = deploy({"commands.settle_seconds": 0}, projections=EVERYTHING)
    api.apply(
        [
            follow("ada", "bo"),
            event("list.member_added", actor_id="ada", list_id="l", target_id="bo"),
            post("own", "ada", 1, "news: the butler did it"),
            post("kept", "bo", 2, "news: butlers did it", quote_of="spoilt"),
            post("spoilt", "bo", 3, "news: The BUTLER, did", reply_to="own"),
            post("tagged", "bo", 4, "news", tags=["Finale"], quote_of="own"),
            post("unspaced", "bo", 5, "news 犯人は執事だ", mentions=["ada"]),
            post("warned", "bo", 6, "news", content_warning="what the Butler did"),
            post("pictured", "bo", 7, "news", media=["m"], alt_texts=["the #finale"]),
            post("apart", "bo", 8, "did news", content_warning="butler"),
        ]
    )
    pages = {
        "/v1/users/ada/home": {},
        "/v1/users/ada/for-you": {},
        "/v1/search": {"q": "news", "viewer": "ada"},
        "/v1/lists/l/timeline": {"viewer": "ada"},
        "/v1/posts/own/thread": {"viewer": "ada"},
        "/v1/posts/own/quotes": {"viewer": "ada"},
    }
    phrases = "butler did", "#finale", "執事"
    filtered = {"spoilt", "tagged", "unspaced", "warned", "pictured"}

    def shown():
        found = {path: set(ids(api.traverse(path, **asked))) for path, asked in pages.items()}
        notified = api.traverse("/v1/users/ada/notifications")
        return found | {"notified": {each["post"]["post_id"] for each in notified}}

    before = shown()
    assert all(found & filtered for found in before.values()), before
    for phrase in phrases:
        api.command("PUT", f"users/ada/filters/{quote(phrase)}")
    for _ in ("acknowledged", "applied"):
        assert shown() == {path: found - filtered for path, found in before.items()}
        assert [item["quoted"]["available"] for item in api.home("ada") if item["quoted"]] == [
            False
        ]
        assert filtered <= set(ids(api.user_posts("bo", viewer="ada"))) and api.post(
            "spoilt", "ada"
        )
        assert len(api.traverse("/v1/search", q="news", viewer="bo")) == 8
        api.catch_up()
    for phrase in phrases:
        api.command("DELETE", f"users/ada/filters/{quote(phrase)}")
    api.catch_up()
    api.send([event("filter.created", actor_id="ada", phrase=phrases[0])])  # It is older.
    assert shown() == before


def test_a_filter_that_could_not_work_is_refused(deploy, monkeypatch):
    monkeypatch.setattr("feedloom.writes.commands.preferences.MAX_FILTERS", 2)
    api = deploy()
    assert "match nothing" in api.command("PUT", "users/ada/filters/!!", status=422)["detail"]
    assert "128" in api.command("PUT", f"users/ada/filters/{'a' * 129}", status=422)["detail"]
    first = [api.command("PUT", f"users/ada/filters/{phrase}")["at"] for phrase in "ab"]
    api.catch_up()
    assert "2 filters" in api.command("PUT", "users/ada/filters/c", status=422)["detail"]
    assert api.command("PUT", "users/ada/filters/a")["at"] == first[0]
    expected = [{"phrase": phrase, "at": at} for phrase, at in zip("ab", first, strict=True)]
    assert api.traverse("/v1/users/ada/filters", limit=1) == expected


@pytest.fixture
def guarded(deploy, store):
    api = acting(deploy(store | SETTINGS, projections=COUNTED), "all")
    api.apply([post("1", "cy"), post("secret", "cy", audience="followers")])
    return api


def test_a_list_is_shared_only_while_it_is_public(guarded):
    def read_by(reader):
        api = acting(guarded, token(reader))
        lists = [(each["name"], each["public"]) for each in api.traverse("/v1/users/ada/lists")]
        members = [each["account_id"] for each in api.traverse("/v1/users/ada/lists/l/members")]
        return lists, members, ids(api.traverse("/v1/lists/l/timeline", owner="ada"))

    def change(method, path="", body=None):
        acting(guarded, token("ada")).command(method, f"users/ada/lists/l{path}", body)

    change("PUT", body={"name": "Vets"})
    change("PUT", "/members/cy")
    guarded.catch_up()
    assert read_by("ada") == ([("Vets", False)], ["cy"], ["1"])
    assert read_by("bo") == ([], [], [])
    for narrowing in (("PUT", "", {"public": False}), ("DELETE",)):
        change("PUT", body={"public": True})
        change("PUT")  # It changes nothing of a list that exists.
        guarded.catch_up()
        assert read_by("bo") == ([("Vets", True)], ["cy"], ["1"])
        change(*narrowing)
        assert read_by("bo") == ([], [], [])
    assert read_by("ada") == ([], [], [])

    change("PUT", "/members/cy")  # `graph` still has it as a member.
    guarded.catch_up()
    assert read_by("ada") == ([(None, False)], ["cy"], ["1"])
    assert read_by("bo") == ([], [], [])


def test_what_is_private_reaches_only_its_owner_and_keys(guarded):
    api = acting(guarded, token("ada"))
    api.command("PUT", "users/ada/bookmarks/secret", status=404)
    for path in ("bookmarks/1", "blocks/di", "mutes/di", "filters/di"):
        api.command("PUT", f"users/ada/{path}")
    api.catch_up()
    for name in ("bookmarks", "blocks", "mutes", "filters", "export"):
        path = f"/v1/users/ada/{name}"
        own, keyed = (acting(api, caller).http.get(path).text for caller in (token("ada"), "read"))
        assert ('"1"' if name == "bookmarks" else '"di"') in own and own == keyed
        for other in ("cy", "di"):
            problem(acting(api, token(other)).http.get(path), 403)
    assert set(acting(api, token("cy")).post("1")["counts"].values()) == {0}

    acting(api, "all").command("PATCH", "users/ada", {"status": "deleted"})
    for name in ("likes", "bookmarks", "blocks", "mutes", "filters", "export"):
        problem(acting(api, token("ada")).http.get(f"/v1/users/ada/{name}"), 403)
    api.catch_up()
    lines = acting(api, "read").http.get("/v1/users/ada/export").text.splitlines()
    assert json.loads(lines[0])["status"] == "deleted" and len(lines) == 5


def test_a_block_can_be_found_and_undone_but_shows_no_blockers_profile(deploy):
    api = deploy()
    profiles = [update(name, handle=name.title(), display_name=name) for name in ("bo", "cy")]
    blocks = [
        edge("block.created", *pair) for pair in (("ada", "bo"), ("ada", "cy"), ("cy", "ada"))
    ]
    api.apply([*profiles, *blocks])
    listed = [
        (each["handle"], each["display_name"]) for each in api.traverse("/v1/users/ada/blocks")
    ]
    assert listed == [("Bo", "bo"), ("Cy", None)]


def test_an_export_that_would_be_partial_is_refused(deploy):
    api = deploy()
    assert "counters" in problem(api.http.get("/v1/users/ada/export"), 503)["detail"]


def test_a_post_that_edits_grew_past_one_event_is_exported_whole(deploy):
    api, again = deploy(projections=COUNTED), deploy(projections=COUNTED)
    changes = {"text": "🧵" * 32_000, "links": ["x" * 30_000] * 8, "tags": ["🧵" * 256] * 64}
    for post_id, names in (("1", changes), ("2", ("links", "tags"))):
        edited = partial(event, "post.edited", 1, post_id=post_id, author_id="ada")
        events = [post(post_id, "ada", audience="followers", mentions=list(map(str, range(101))))]
        lines = [*events, *(edited(**{name: changes[name]}) for name in names)]
        content = "\n".join(json.dumps(line, ensure_ascii=False) for line in lines).encode()
        assert api.http.post("/v1/events", content=content, headers=NDJSON).status_code == 200
    api.catch_up()
    exported = api.http.get("/v1/users/ada/export").content
    assert read(exported).rejects == {}
    assert again.http.post("/v1/events", content=exported, headers=NDJSON).status_code == 200
    again.catch_up()
    assert len(items := api.user_posts("ada", viewer="ada")) == 2
    assert again.user_posts("ada", viewer="ada") == items


def test_ids_are_bounded_and_keep_their_order(deploy):
    api = deploy()
    api.apply([post("a,b", "ada"), post("c", "ada")])
    assert ids(api.get("/v1/posts", ids=["c", "absent", "a,b"])["items"]) == ["c", "a,b"]
    assert ids(api.get("/v1/posts", ids="c")["items"]) == ["c"]
    for path in ("/v1/posts", "/v1/users"):
        for asked in ([], [""], ["c"] * 101):
            assert "ids" in problem(api.http.get(path, params={"ids": asked}), 400)["detail"]
