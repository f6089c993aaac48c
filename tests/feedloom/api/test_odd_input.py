"""Any id works in a path, every error is a problem document, and nothing yields a 500."""

import json
from random import Random
from urllib.parse import quote

import pytest

from tests.model.scenarios import random_history
from tests.support.api import post_body, problem
from tests.support.deployment import ids, ndjson, post

ODD_IDS = [
    *("a/b", "/", "a/home", "at://did:plc:x/app.bsky.feed.post/3k", "did:web:é"),
    *("%", "100%", "%2F", "%252F", "a+b", "a b", " ", "?x=1#y", "a&b;c", "{id}", "\\"),
    *(
        "😀",
        "👩‍👩‍👧",
        "é",
        "e\u0301",
        "\x00",
        "a\n",
        ".",
        "..",
        "../x",
        "007",
        "7",
        "null",
        "é" * 256,
    ),
]
ODD_TEXT = [
    *("", " ", "%", "%FF", "%00", "%ED%A0%80", "%F0%9F%98%80", "%0D%0A", "-1", "0", "1", "201"),
    *("1e9", "NaN", "9" * 5_000, "true", "null", "[]", "(", "%22", "-", "*", "a*", "OR", "from:@"),
    *("0:0", "p1.", "p1.kqGA", "p1.3f____8", "latest", "now", "top", "all", "5m", "24h", "en"),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z", "0001-01-01T00:00:00%2B23:59"),
    *("since:0001-01-01", "until:9999-12-31", "url:[", "to:%EF%B7%BA", "-a", "x" * 513),
]
ODD_JSON = [
    *(None, True, 0, -1, 1.5, 10**400, float("nan"), "", " ", "\x00", "\ud800", "😀", "x" * 513),
    *([], [None], [[]], [1, "a"], {}, {"a": 1}, "post.edited", "followers", "2026-02-30T00:00Z"),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:60Z", "0001-01-01T00:00:00+01:00"),
]
PARAMETERS = {
    "/v1/users/{}/home": ("limit", "cursor", "min_position"),
    "/v1/users/{}/posts": ("limit", "cursor", "viewer", "include_reposts"),
    "/v1/posts/{}": ("viewer", "min_position"),
    "/v1/search?q={}": ("sort", "viewer", "cursor", "limit"),
    "/v1/trends?at={}": ("locale", "window", "kind", "viewer", "limit"),
}


def in_path(identifier):
    """Clients take a bare . or .. for a step between directories."""
    return quote(identifier, safe="").replace(".", "%2E")


def test_any_id_comes_back_exactly_as_given(shared):
    shared.apply([post(it, it, text="odd") for it in ODD_IDS])
    for it in ODD_IDS:
        home = shared.get(f"/v1/users/{in_path(it)}/home")["items"]
        written = shared.get(f"/v1/users/{in_path(it)}/posts", viewer=it)["items"]
        found = [*home, *written, shared.get(f"/v1/posts/{in_path(it)}")]
        assert [(item["post_id"], item["author_id"]) for item in found] == [(it, it)] * 3
    assert ids(shared.traverse("/v1/search", q="odd", limit=1)) == sorted(ODD_IDS)


def test_a_comma_lets_a_browser_send_an_id_of_dots(shared):
    spellings = {",.": ".", ",..": "..", "%2C.": ",.", ",...": ",..."}
    for spelling, name in spellings.items():
        assert shared.get(f"/v1/trace/accounts/{spelling}")["account_id"] == name


def test_odd_ids_that_tie_are_paged_in_bytewise_order(shared):
    tied = [f"t{it}"[:200] for it in ODD_IDS] + ["t"]
    shared.apply([post(it, "tied") for it in tied])
    assert ids(shared.home("tied", limit=1)) == sorted(tied, key=str.encode)


@pytest.mark.parametrize(
    ("path", "field", "cause"),
    [
        ("/v1/users/ada/home?limit=0", "limit", "1"),
        ("/v1/users/ada/home?limit=201", "limit", "200"),
        ("/v1/users/ada/posts?include_reposts=maybe", "include_reposts", "boolean"),
        ("/v1/users/%FF/home", "id", "UTF-8"),
        ("/v1/posts/" + "x" * 513, "id", "512 bytes"),
        ("/v1/posts/1?viewer=" + "x" * 513, "viewer", "512 bytes"),
        ("/v1/search", "q", "required"),
        ("/v1/search?q=a&sort=best", "sort", "latest"),
        ("/v1/trends?window=2h", "window", "24h"),
        ("/v1/trends?kind=word", "kind", "hashtag"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_parameter_is_400_and_named(shared, path, field, cause):
    [error] = problem(shared.http.get(path), 400)["errors"]
    assert error["field"] == field and cause in error["detail"]


def test_viewer_that_is_not_utf_8_is_not_taken_for_another_account(shared):
    shared.apply([post("private", "caf\ufffd", audience="followers")])
    assert shared.post("private", "caf\ufffd")
    assert "UTF-8" in problem(shared.http.get("/v1/posts/private?viewer=caf%E9"), 400)["detail"]


def test_unknown_route_and_wrong_method_are_problem_documents(shared):
    for path in ("/v1/nothing", "/v1/users//home", "/v1/users/a/b/home", "/v1/status/"):
        problem(shared.http.get(path), 404)
    response = shared.http.get("/v1/events")
    problem(response, 405)
    assert response.headers["allow"] == "POST"


def test_hidden_post_cannot_be_told_from_an_absent_one(shared):
    shared.apply([post("hidden", "ada", audience="followers")])
    hidden, absent = (problem(shared.http.get(f"/v1/posts/{it}"), 404) for it in ("hidden", "no"))
    assert hidden == absent


def test_openapi_document_resolves_all_its_references(shared):
    response = shared.http.get("/openapi.json")
    named = {it.split('"')[0] for it in response.text.split("#/components/schemas/")[1:]}
    assert {"Page", "Problem", "Trends"} <= named <= response.json()["components"]["schemas"].keys()


@pytest.mark.parametrize("length", ["many", "0" * 5_000, "9" * 5_000], ids=lambda it: it[:4])
def test_odd_content_length_yields_no_500(shared, length):
    assert post_body(shared, b"", content_length=length).status_code in (200, 413)


def test_no_event_yields_a_500_or_stops_a_flow(shared):
    rng = Random(1)
    statuses = []
    for each in random_history(rng, 150):
        field = rng.choice([*each, "at", "mentions", "links", "lang", "event_id", "", "\ud800"])
        response = post_body(shared, json.dumps(each | {field: rng.choice(ODD_JSON)}))
        statuses.append(response.status_code)
    line = ndjson([post("1", "ada")])
    for body in (b"\xff", b"\x00", b"[" * 9_999, b"[]", b"7", b'"a"', line[:-1], line + line):
        problem(post_body(shared, body), 422)
    assert set(statuses) == {200, 422}
    shared.catch_up()
    projections = shared.get("/v1/status")["projections"].values()
    assert {(it["lag_events"], it["dead_letters"]) for it in projections} == {(0, 0)}


@pytest.mark.parametrize("route", PARAMETERS)
def test_no_parameter_yields_a_500(shared, route):
    rng = Random(route)
    shared.apply(
        post(f"edge{n}{at}", f"a{n}", text="#edge a") | {"at": at}
        for n in range(4)
        for at in ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z")
    )
    usual = "latest" if "trends" in route else "a1"
    paths = [route.format(it) for it in ODD_TEXT]
    for name in PARAMETERS[route]:
        start = route.format(usual) + ("&" if "?" in route else "?")
        paths += [f"{start}{name}={it}" for it in rng.sample(ODD_TEXT, 12) if it != "0:0"]
    for path in paths:
        if (response := shared.http.get(path)).status_code != 200:
            problem(response, 404 if response.status_code == 404 else 400)
