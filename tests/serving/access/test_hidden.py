"""Two histories that differ only in what a viewer may not see give that viewer the same answers."""

from base64 import urlsafe_b64decode
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from flows.engagements.links import joined
from schemas import times
from tests.feedloom.media.uploads import picture, upload
from tests.releases.recordings import differences
from tests.serving.access.callers import SETTINGS, acting, token
from tests.serving.access.twins import (
    EDITED,
    FEEDS,
    HIDDEN_POSTS,
    OPEN_POSTS,
    OWN_POSTS,
    common_history,
    cut_threads_at_deleted_posts,
    hidden_history,
    like,
)
from tests.support.api import EVERYTHING, SEARCH, problem, update
from tests.support.deployment import START, edge, event, follow, ids, post

ACCOUNTS = ("eve", "bo", "stranger0", "protected", "suspended", "deleted", "blocked", "blocker")
POSTS = (EDITED, OWN_POSTS[0], *OPEN_POSTS[:6], "hidden by any means")
HANDLES = ("suspended_handle", "blocker_handle")
QUERIES = (
    "lupus",
    "lupus OR emu",
    '"cat dog" OR lup*',
    "-lupus",
    "(from:stranger0 lupus) OR from:eve",
    *(f"to:{handle}" for handle in HANDLES),
)
OWN_LISTINGS = ("likes", "bookmarks", "blocks", "mutes", "filters")
AT = "at=2026-01-05T10:30Z"
# By route, what each reader asks. Every page that these lead to is asked for too.
READS = {
    "/v1/users/{id}/home": ["eve?limit=1", "eve?limit=7"],
    "/v1/users/{id}/for-you": ["eve?limit=5&explain=true"],
    "/v1/users/{id}/notifications": ["eve?limit=1", "eve?limit=4", "eve?limit=200"],
    "/v1/users/{id}/home/stream": ["eve"],
    "/v1/users/{id}/notifications/stream": ["eve"],
    "/v1/users/{id}/suggestions": ["eve?limit=2"],
    "/v1/users/{id}/follow-requests": ["eve?limit=1"],
    "/v1/users/{id}/posts": [f"{name}?limit=4&include_reposts=true" for name in ACCOUNTS],
    "/v1/users/{id}": ACCOUNTS,
    "/v1/users/{id}/followers": [f"{name}?limit=2" for name in ACCOUNTS],
    "/v1/users/{id}/following": [f"{name}?limit=2" for name in ACCOUNTS],
    "/v1/lists/{id}/timeline": [
        "pals?limit=5",
        "pals?owner=bo",
        "bo?owner=bo",
        "blocker?owner=blocker",
    ],
    **{f"/v1/users/{{id}}/{name}": ["eve?limit=2", "fan"] for name in OWN_LISTINGS},
    "/v1/users/{id}/lists": [f"{name}?limit=1" for name in ACCOUNTS],
    "/v1/users/{id}/lists/{list}/members": [f"{name}?limit=2" for name in ACCOUNTS],
    "/v1/feeds": ["?limit=2", "?owner=bo&limit=1", "?owner=blocker"],
    "/v1/feeds/{id}": FEEDS,
    "/v1/feeds/{id}/stream": FEEDS,
    "/v1/feeds/{id}/timeline": [f"{name}?limit=6" for name in FEEDS],
    "/v1/users/{id}/export": ["fan"],
    "/v1/users": ["?" + "&".join(f"ids={name}" for name in ACCOUNTS)],
    "/v1/posts": ["?" + "&".join(f"ids={post_id}" for post_id in OPEN_POSTS[:9])],
    **{
        f"/v1/posts/{{id}}/{name}": [
            f"{post_id}?limit=2" for post_id in (*OWN_POSTS[:2], HIDDEN_POSTS[1])
        ]
        for name in ("likes", "reposts", "quotes")
    },
    "/v1/posts/{id}": POSTS,
    "/v1/posts/{id}/thread": [f"{post_id}?limit=2" for post_id in POSTS],
    "/v1/search": [
        *(f"?q={q}&sort={sort}&limit=7" for q in QUERIES for sort in ("latest", "top")),
        *(f"?q={q}&sort=relevance&limit=7" for q in ("lupus emus cat", '"cat dog" lupus')),
    ],
    "/v1/search/accounts": [f"?q={q}&limit=2" for q in ("s", "b", "d", *HANDLES)],
    "/v1/trends": [f"?{AT}", "?at=latest", f"?kind=link&{AT}", f"?kind=post&{AT}"],
    "/v1/trends/{term}": [f"%23quake?{AT}", f"lupus?{AT}"],
    "/v1/volume": [""],
    "/v1/handles/{handle}": HANDLES,
    "/v1/media/{id}": ["hidden media"],
    "/v1/images/{token}": ["hidden media"],
    "/static/{name}": ["app.js"],
    "/docs/{name}": ["start.js"],
    **{path: [""] for path in ("/", "/docs", "/openapi.json", "/healthz", "/readyz")},
}
# These are the same for every viewer, and so may count what one of them cannot see.
TOTALS = {"counts", "followers", "following", "popularity", "velocity", "momentum"}
TOTALS |= {"network_momentum", "slow_momentum", "burst"}  # Also of all a post's acts.
# So are these. They count only public posts, but also those that one viewer blocks or mutes.
TREND_TOTALS = {"authors", "uses", "series", "discounts", "hours", "five_minutes", "latest"}


def without_totals(*answers):
    """A post's or an account's number of acts weighs a vote. Who votes, and for what, is kept."""
    links = joined(*answers)
    return replace(links, totals=np.ones_like(links.totals))


@pytest.fixture
def small_bounds(monkeypatch):
    """So that a short history crosses every window and batch. Totals are given no weight."""
    for name, value in {
        "serving.reads.search.top.MAX_RANKED": 8,
        "serving.reads.search.relevance.WINDOW": 8,
        "serving.for_you.ranking._FIRST_WINDOW": 6,
        "serving.for_you.sources._ENGAGED": 8,
        "serving.for_you.sources._SIMILAR": 6,
        "serving.reads.engagements.SEEDS": 5,
        "serving.reads.engagements.NEIGHBOURS": 4,
        "serving.reads.engagements.joined": without_totals,
        "serving.for_you.sources._SPARE_POPULAR": 100,  # Totals choose which are popular.
        "serving.reads.notifications._BATCH": 9,
        "serving.reads.notifications.CHECKED_MEMBERS": 4,
        "serving.reads.notifications.MAX_UNREAD": 5,
        "flows.counters.post_counts.PostCounts.likes_and_reposts": lambda _, post_ids: [
            sum(post_id.encode()) % 3 for post_id in post_ids
        ],
        "serving.for_you.page.times": SimpleNamespace(
            now=lambda: START + times.HOUR, format_time=times.format_time
        ),
    }.items():
        monkeypatch.setattr(name, value)
    return {
        "for_you.weights": {"no totals": {"popularity": 0, "velocity": 0, "momentum": 0}},
        "for_you.version": "no totals",
    }


def without(fields, value):
    if isinstance(value, dict):
        if isinstance(value.get("posts"), int):  # A profile's total, not a trend's posts.
            fields = fields | ({"posts"} if value["protected"] else set())
        return {name: without(fields, part) for name, part in value.items() if name not in fields}
    return [without(fields, part) for part in value] if isinstance(value, list) else value


def addresses(hidden_posts, hidden_media):
    for route, requests in READS.items():
        for request in requests:
            argument, _, query = request.partition("?")
            stands_for = {"hidden by any means": hidden_posts, "hidden media": [hidden_media]}
            for each in stands_for.get(argument, [argument]):
                path = "/".join(each if step[:1] == "{" else step for step in route.split("/"))
                yield f"{path}?{query}"


def answer(api, address, ignored):
    response = api.http.get(address)
    is_json = response.headers["content-type"].endswith(("/json", "+json"))
    body = response.json() if is_json else response.text
    kept, headers = without(ignored, body), dict(response.headers)
    if kept != body:
        del headers["content-length"]
    return {"status": response.status_code, "headers": headers, "body": kept}


def assert_same_pages(twins, first, ignored):
    """Gives the number of pages. Both are sent one twin's cursors, which must be the other's."""
    waiting, count = [first], 0
    while waiting:
        address, count = waiting.pop(), count + 1
        plain, fuller = (answer(api, address, ignored) for api in twins)
        assert plain == fuller, (address, list(differences(plain, fuller))[:5])
        assert plain["status"] in (200, 403, 404), (address, plain)
        page = plain["body"] if isinstance(plain["body"], dict) else {}
        kinds = ["next_cursor", "newer_cursor"] if address == first else ["next_cursor"]
        if "/notifications?" in first:  # That one is for their stream alone.
            kinds = ["next_cursor"]
        waiting += [f"{first}&cursor={page[kind]}" for kind in kinds if page.get(kind)]
    return count


@pytest.mark.parametrize(("hidden_from", "seed", "shards"), [("everyone", 0, 2), ("eve", 1, 1)])
def test_what_is_hidden_changes_no_answer(deploy, small_bounds, hidden_from, seed, shards):
    rng = Random(seed)
    settings = SETTINGS | small_bounds | {"cluster.secret": "the same in both twins"}
    settings |= {"quotas.user_per_minute": 1e9, "search.query_seconds": 5}
    if hidden_from == "eve":
        settings["trends.min_authors"] = 1_000  # What trends is a total too.
    twins = [acting(deploy(settings, projections=EVERYTHING, shards=shards), "all") for _ in "ab"]
    common, hidden = common_history(rng), hidden_history(rng, hidden_from)
    cut_threads_at_deleted_posts(common, hidden)
    twins[0].apply(common)
    twins[1].send(rng.sample(common + hidden, len(common + hidden)))
    media = upload(twins[1], picture(size=(9, 9)), "stranger0")["reference"]
    twins[1].write("stranger0", "lupus", audience="followers", media=[media])
    twins[1].catch_up()
    if hidden_from == "eve":
        for api in twins:
            api.apply([update("eve", protected=True)])
        twins[1].command("PUT", "users/asker/following/eve", status=202)
        twins[1].apply([update("asker", protected=True)])
        twins[1].command("PUT", "users/eve/following/asker", status=202)
        twins[1].command("PUT", "users/asker/followers/eve")
        for api in twins:
            api.apply([follow("eve", "asker"), edge("block.created", "eve", "asker")])

    # A term's `posts` come from the sample of authors behind its totals.
    readers = {token("eve"): TOTALS | TREND_TOTALS | {"posts"}}
    if hidden_from == "everyone":
        # A key that names no viewer is how an anonymous reader is served.
        totals = TOTALS - {"followers", "following"}  # They leave out inactive accounts.
        readers = {token("eve"): totals, "read": totals | {"coverage", "proposed", "removed"}}
    unmuted = {it["post_id"] for it in hidden if it.get("author_id") not in (None, "muted")}
    asked = list(addresses([it for it in HIDDEN_POSTS[:10] if it in unmuted], media))
    if hidden_from == "eve":
        asked.remove("/v1/trends?at=latest")
    for credential, ignored in readers.items():
        for api in twins:
            acting(api, credential)
        pages = sum(assert_same_pages(twins, address, ignored) for address in asked)
        assert pages > len(asked) + 100


def test_every_route_that_an_end_user_can_read_is_compared(deploy):
    api = acting(deploy(SETTINGS, projections=()), token("eve"))
    paths = {route.path for route in api.http.app.routes if "GET" in route.methods}
    assert READS.keys() <= paths
    for path in paths - READS.keys():
        assert "needs a key" in api.http.get(path).text, f"add {path} to READS"


def test_a_cursor_does_not_show_where_its_budget_ran_out(deploy):
    api = deploy({"reads.max_candidates": 2}, projections=SEARCH)
    api.apply([post(f"secret{n}", "vic", n, "lupus", audience="followers") for n in range(9)])
    cursor = api.get("/v1/search", q="lupus", limit=1)["next_cursor"]
    assert b"secret" not in urlsafe_b64decode(cursor + "==")


@pytest.mark.parametrize("limit", [1, 3, 50])
def test_notifications_that_run_out_of_budget_skip_and_repeat_nothing(deploy, monkeypatch, limit):
    monkeypatch.setattr("serving.reads.notifications._BATCH", 5)
    api = deploy({"reads.max_candidates": 5}, projections=("posts", "graph", "notifications"))
    rng, post_ids = Random(limit), [f"p{n}" for n in range(30)]
    likes = [
        like(actor_id, post_id, rng.randrange(99))
        for post_id in post_ids
        for actor_id in ("bo", "troll")
    ]
    api.apply([*(post(it, "ada") for it in post_ids), *likes, update("troll", status="suspended")])
    groups = api.traverse("/v1/users/ada/notifications", limit=limit)
    assert sorted(group["post"]["post_id"] for group in groups) == sorted(post_ids)


def test_counts_of_filtered_candidates_are_for_keys_alone(deploy):
    api = acting(deploy(SETTINGS, projections=EVERYTHING), "all")
    api.apply([follow("eve", "bo"), post("1", "bo")])
    for credential, is_told in (("read", True), (token("eve"), False)):
        acting(api, credential)
        assert ("coverage" in api.get("/v1/users/eve/home")) == is_told
        ranking = api.get("/v1/users/eve/for-you", explain=True)["ranking"]
        assert ("proposed" in ranking) == ("removed" in ranking) == is_told


@pytest.mark.parametrize("by_command", [True, False])
def test_a_deleted_accounts_token_reads_as_nobody_at_once(deploy, by_command):
    api = acting(deploy(SETTINGS, projections=EVERYTHING), "all")
    api.apply(
        [
            follow("eve", "bo"),
            post("inner", "bo", audience="followers"),
            post("open", "cy"),
            post("withheld", "cy"),
            edge("mute.created", "eve", "cy"),
            event("list.member_added", actor_id="eve", list_id="pals", target_id="cy"),
        ]
    )
    api.command("PUT", "admin/withheld/posts/withheld", {"countries": ["DE"], "reason": "an order"})
    own = token("eve", country="DE")
    assert ids(acting(api, own).traverse("/v1/search", q="post")) == ["inner"]

    if by_command:
        api.command("PATCH", "users/eve", {"status": "deleted"})
    else:
        acting(api, "all").send([update("eve", 1, status="deleted")])
    for _ in ("acknowledged", "applied"):
        assert ids(acting(api, own).traverse("/v1/search", q="post", viewer="eve")) == ["open"]
        assert api.post("inner") is None and api.user_posts("bo") == []
        assert api.traverse("/v1/lists/pals/timeline") == []
        for route in ("home", "for-you", "notifications", "follow-requests"):
            assert "deleted" in problem(api.http.get(f"/v1/users/eve/{route}"), 403)["detail"]
        api.catch_up()
