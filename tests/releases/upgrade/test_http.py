"""CHANGELOG.md's rows on HTTP. Each checks what 0.1.0 did, and then the step on what it stored.

A row is a generator. Up to its `yield` it has a server of 0.1.0, and after it the upgraded one.
"""

from contextlib import closing
from io import BytesIO

import pytest
from PIL import Image

from tests.releases.upgrade.history import (
    SETTINGS,
    are_current,
    as_user,
    projections,
    signed_in,
    stop,
)
from tests.serving.trends.boards import burst, like
from tests.support.api import delete, update
from tests.support.deployment import event, follow, ids, ndjson, post
from tests.support.processes import FEEDLOOM, Cli, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
ROWS = {}
AT = "2026-01-05T11:00:00Z"


def row(function):
    ROWS[function.__name__] = function
    return function


def apply(api, *events):
    api.send(events)
    api.caught_up()


def status_of(api, method, path, body=None, **headers):
    return api.http.request(method, f"/v1/{path}", json=body, headers=headers).status_code


def member(verb, actor_id, target_id, second):
    return event(f"list.member_{verb}", second, actor_id=actor_id, list_id="l", target_id=target_id)


@row
def the_documents_need_no_key(cli, api):
    assert api.http.get("/openapi.json", headers={"Authorization": ""}).status_code == 401
    api = yield
    for path in ("/openapi.json", "/docs"):
        assert api.http.get(path, headers={"Authorization": ""}).status_code == 200


@row
def unknown_parameters(cli, api):
    api.get("/v1/users/bo/home", viewer="bo")
    api = yield
    assert status_of(api, "GET", "users/bo/home?viewer=bo") == 400
    api.get("/v1/users/bo/home", _viewer="bo")


@row
def what_only_a_key_is_told(cli, api):
    def told(**headers):
        ranking = api.command("GET", "users/bo/for-you?explain=true", **headers)["ranking"]
        home = api.command("GET", "users/bo/home", **headers)
        return [each is not None for each in (home.get("coverage"), *map(ranking.get, hidden))]

    hidden = "proposed", "removed"
    assert told(**as_user("bo")) == [True] * 3
    api = yield
    assert (told(**as_user("bo")), told()) == ([False] * 3, [True] * 3)


@row
def a_deleted_accounts_token(cli, api):
    apply(api, update("gone", status="deleted"), post("open", "opener"))
    assert status_of(api, "GET", "users/gone/home", **as_user("gone")) == 200
    api = yield
    assert status_of(api, "GET", "users/gone/home", **as_user("gone")) == 403
    assert status_of(api, "GET", "posts/open", **as_user("gone")) == 200


@row
def a_shared_list(cli, api):
    def listed(**headers):
        return ids(api.command("GET", "lists/l/timeline", **headers)["items"])

    apply(api, post("l1", "m1", 1), post("l2", "m2", 2))
    apply(api, member("added", "own", "m1", 3), member("added", "own", "m2", 3))
    apply(api, member("removed", "other", "m2", 4))
    assert listed(**as_user("other")) == ["l1"]
    api = yield
    assert (listed(**as_user("own")), listed(**as_user("other"))) == (["l2", "l1"], [])
    apply(api, member("removed", "own", "m2", 4))
    assert listed(**as_user("own")) == listed() == ["l1"]
    api.command("PUT", "users/own/lists/l", {"public": True})
    api.caught_up()
    shared = api.command("GET", "lists/l/timeline?owner=own", **as_user("other"))
    assert ids(shared["items"]) == ["l1"]


@row
def counts_of_inactive_accounts(cli, api):
    fans = [each for name in ("f1", "f2") for each in (like(name, "liked"), follow(name, "star"))]
    apply(api, post("liked", "star"), *fans, update("f2", 99, status="suspended"))

    def counts():
        return api.post("liked")["counts"]["likes"], api.get("/v1/users/star")["followers"]

    assert counts() == (2, 2)
    api = yield
    assert counts() == (1, 1)


@row
def ancestors_above_a_deleted_post(cli, api):
    replies = [post(f"t{n}", "talker", n, reply_to=f"t{n - 1}") for n in (1, 2, 3)]
    apply(api, post("t0", "talker"), *replies, delete("t1", "talker", 9))
    assert ids(api.get("/v1/posts/t3/thread")["ancestors"]) == ["t2"]
    api = yield
    above = api.get("/v1/posts/t3/thread")["ancestors"]
    assert [(item["post_id"], item["reply_to"]) for item in above] == [("t0", None), ("t2", "t1")]


@row
def the_top_posts(cli, api):
    old, new = post("aged", "w1", -300 * 86_400, "quince"), post("young", "w2", 0, "quince")
    apply(api, old, new, like("g1", "aged"), like("g2", "aged"), like("g1", "young"))
    assert ids(api.traverse("/v1/search", q="quince", sort="top")) == ["young", "aged"]
    api = yield
    assert ids(api.traverse("/v1/search", q="quince", sort="top")) == ["aged", "young"]
    assert ids(api.traverse("/v1/search", q="quince since:2026-01-01", sort="top")) == ["young"]


@row
def a_denied_word_takes_its_story(cli, api):
    def named():
        # A new setting restarts the worker.
        items = wait_until(lambda: api.http.get(f"/v1/trends?at={AT}").json().get("items"))
        return {term for item in items for term in (item["term"], *item["related"])}

    stories = burst("d", 12, "breaking #volcano")
    apply(api, *(each | {"text": f"{each['text']} d{n}x"} for n, each in enumerate(stories)))
    apply(api, *burst("e", 12, "#other"))
    cli.run("settings", "set", "trends.denied_terms", '["breaking"]')
    wait_until(lambda: named() & {"breaking", "#volcano"} == {"#volcano"})
    api = yield
    assert "#volcano" not in named()
    cli.run("settings", "set", "trends.denied_terms", "[]")
    wait_until(lambda: "#volcano" in named())
    assert api.get("/v1/trends/%23volcano", at=AT)["authors"] == 12


@row
def notifications_that_were_read(cli, api):
    def unread():
        groups = api.caught_up().traverse("/v1/users/shy/notifications")
        return {group["kind"]: group["unread"] for group in groups}

    apply(api, update("shy", protected=True), post("s", "shy"), follow("pal", "shy"))
    api.command("PUT", "users/shy/notifications/read")
    api.command("PUT", "users/asker/following/shy", None, 202, **as_user("asker"))
    assert unread() == {"follow": False}
    api = yield
    assert unread() == {"follow": False, "follow_request": True}
    apply(api, like("pal", "s"))
    assert not unread()["like"]  # A mark of 0.1.0 goes by dates alone.
    api.command("PUT", "users/shy/notifications/read")
    apply(api, like("late", "s"))
    assert unread()["like"]
    api.command("PUT", "users/shy/notifications/read")
    assert not any(unread().values())
    api.command("PUT", "users/shy/followers/asker")
    [accepted] = api.caught_up().traverse("/v1/users/asker/notifications")
    assert (accepted["kind"], accepted["post"]) == ("follow_accepted", None)


@row
def odd_handles(cli, api):
    handles = {"h1": "two words", "h2": "paypal", "h3": "p\u0430ypal"}
    for account, handle in handles.items():
        api.command("PATCH", f"users/{account}", {"handle": handle})
    api = yield
    for account, handle in handles.items():
        api.command("PATCH", f"users/{account}", {"handle": handle, "bio": "kept"})
        assert api.caught_up().get(f"/v1/users/{account}")["handle"] == handle
    api.command("PATCH", "users/h4", {"handle": "three more words"}, 422)
    api.command("PATCH", "users/h4", {"handle": "payp\u0430l"}, 409)
    apply(api, update("h4", handle="three more words"))
    assert api.get("/v1/users/h4")["handle"] == "three more words"


@row
def a_keys_follow_of_a_protected_account(cli, api):
    apply(api, update("locked", protected=True))
    api.command("PUT", "users/k1/following/locked", None, 200)
    api = yield
    api.command("PUT", "users/k2/following/locked", None, 202)
    api.command("PUT", "users/locked/followers/k3")
    apply(api, follow("k4", "locked"))
    followers = api.traverse("/v1/users/locked/followers", viewer="locked")
    assert sorted(each["account_id"] for each in followers) == ["k1", "k3", "k4"]


@row
def a_backfill_of_mutes(cli, api):
    def mutes(name):
        return [event("mute.created", actor_id=name, target_id=f"n{n}") for n in range(200)]

    def send(name):
        headers = {"Content-Type": "application/x-ndjson"}
        return api.http.post("/v1/events", content=ndjson(mutes(name)), headers=headers).status_code

    cli.run("settings", "set", "safety.max_entries", 100)
    assert send("early") == 200
    cli.run("settings", "unset", "safety.max_entries")
    api = yield
    cli.run("settings", "set", "safety.max_entries", 100)
    wait_until(lambda: send("probe") == 503)
    cli.run("ingest", "-", input=ndjson(mutes("late")).decode())
    cli.run("settings", "unset", "safety.max_entries")
    wait_until(lambda: send("later") == 200)
    for name in ("early", "late", "later"):
        assert len(api.caught_up().traverse(f"/v1/users/{name}/mutes")) == 200


@row
def a_deleted_accounts_handle(cli, api):
    long_ago = {"at": "2020-01-01T00:00:00Z"}
    api.command("PATCH", "users/left", {"handle": "wanted"})
    api.command("PATCH", "users/left", {"status": "deleted"})
    for name in ("free", "held"):
        apply(api, update(f"had-{name}", handle=name, status="deleted") | long_ago)
    api.command("PATCH", "users/heir", {"handle": "wanted"}, 409)
    api = yield
    api.command("PATCH", "users/heir", {"handle": "wanted"}, 409)
    api.command("PATCH", "users/heir", {"handle": "free"}, 200)
    cli.run("settings", "set", "commands.handle_hold_days", 36_500)
    restarted = signed_in(cli.up("serve"))  # It has that setting from its start.
    restarted.command("PATCH", "users/heir2", {"handle": "held"}, 409)
    stop(restarted)


@row
def mentions_and_links(cli, api):
    def entities(post_id):
        item = api.caught_up().post(post_id)
        return item["mentions"], item["links"]

    apply(api, update("named", handle="named"))
    text, own = "hi @named https://a.example/x", {"mentions": ["z"], "links": ["https://b.example"]}
    assert entities(api.write("writer", text)) == ([], [])
    kept, lost = (api.write("writer", "hi", **own) for _ in range(2))
    unnamed = {"author_id": "writer", "text": "hi", "mentions": ["named"]}
    api.command("POST", "posts", unnamed, 201, **as_user("writer"))
    api = yield
    found = ["named"], ["https://a.example/x"]
    assert entities(api.write("writer", text)) == found
    assert entities(api.write("writer", text, mentions=[], links=[])) == ([], [])
    api.command("PATCH", f"posts/{lost}", {"text": text})
    api.command("PATCH", f"posts/{kept}", {"text": text, **own})
    assert (entities(lost), entities(kept)) == (found, tuple(own.values()))
    api.command("POST", "posts", unnamed, 422, **as_user("writer"))
    api.command("POST", "posts", unnamed | {"text": "hi @named"}, 201, **as_user("writer"))
    api.command("POST", "posts", unnamed, 201)


@row
def a_large_webp(cli, api):
    def upload(side):
        Image.new("RGB", (side, side)).save(image := BytesIO(), "WEBP", method=0)
        media_id = api.command("POST", "media", {"owner_id": "artist"})["media_id"]
        return api.http.put(f"/v1/media/{media_id}", content=image.getvalue())

    stored = upload(4_100).json()["reference"]
    post_id = api.write("artist", media=[stored])
    api = yield
    [attachment] = api.post(post_id)["attachments"]
    assert Image.open(BytesIO(api.http.get(attachment["url"]).content)).width == 4_100
    assert (upload(4_100).status_code, upload(1_000).json()["width"]) == (413, 1_000)


@pytest.fixture(scope="module")
def upgraded(earlier, tmp_path_factory):
    """The server, and each row at its `yield`, or else what it raised."""
    with closing(Cli(tmp_path_factory.mktemp("http"), SETTINGS, earlier)) as cli:
        old = signed_in(cli.up())
        rows = {name: each(cli, old) for name, each in ROWS.items()}
        for name, steps in rows.items():
            try:
                next(steps)
            except Exception as error:
                rows[name] = error
        stop(old.caught_up())
        cli.program = list(FEEDLOOM)
        new = signed_in(cli.up())
        wait_until(lambda: are_current(projections(new)), "the rebuilds", 300)
        yield new.caught_up(), rows


@pytest.mark.parametrize("name", ROWS)
def test_a_row(upgraded, name):
    server, rows = upgraded
    if isinstance(rows[name], Exception):
        raise rows[name]
    with pytest.raises(StopIteration):
        rows[name].send(server)
