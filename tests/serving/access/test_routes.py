"""Every route against every kind of caller, and against generated requests."""

import os
import re
from contextlib import suppress

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from tests.feedloom.media.uploads import picture, upload
from tests.serving.access.callers import KEYS, SETTINGS, acting, token
from tests.support.api import EVERYTHING
from tests.support.deployment import follow, post

# For each route.
EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 4))
ADMINS = {"all", "admin"}
READERS, WRITERS = ADMINS | {"read"}, ADMINS | {"write"}
# `ada` is the account that every request is about, and `eve` is another end user.
CALLERS = {
    **KEYS,
    "ada": token("ada"),
    "eve": token("eve"),
    "nobody": None,
    "wrong key": "not one of the keys",
    "expired": token("ada", exp=1),
    "endless": token("ada", exp=None),
    "forged": token("ada", "another secret, of thirty-two characters or more"),
    "unsigned": token("ada", None, "none"),
}
KNOWN = {*KEYS, "ada", "eve"}
EDGES = ("following", "blocks", "mutes", "likes", "reposts", "bookmarks", "lists/{list}/members")
AS_ADA = {"viewer": "ada", "q": "a", "ids": "ada"}
FEED = {"owner_id": "ada", "include": [{"query": "post"}]}
REASONED = {"json": {"reason": "an order"}}
ROUTES = {
    **{f"GET {it}": (set(CALLERS), {}) for it in ("/healthz", "/readyz")},
    **{
        f"GET /v1/{path}/stream": (READERS | {"ada"}, {})
        for path in ("users/{id}/home", "users/{id}/notifications", "feeds/{id}")
    },
    "POST /v1/users/{id}/stream-tickets": (READERS | {"ada"}, {}),
    "GET /v1/images/{token}": (set(CALLERS), {}),
    **{
        f"GET {it}": (READERS, {})
        for it in (
            "/metrics",
            *("/v1/trace/posts/{id}", "/v1/trace/accounts/{name}"),
            *(f"/v1/status{it}" for it in ("", "/history", "/hot-keys", "/dead-letters")),
        )
    },
    **{
        f"GET /v1/{it}": (READERS | {"ada"}, {})
        for it in (
            *(f"users/{{id}}/{it}" for it in ("home", "posts", "follow-requests", "for-you")),
            *(f"users/{{id}}{it}" for it in ("", "/followers", "/following", "/notifications")),
            *(f"users/{{id}}/{it}" for it in ("likes", "bookmarks", "blocks", "mutes")),
            *(
                f"users/{{id}}/{it}"
                for it in ("filters", "lists", "lists/{list}/members", "export", "suggestions")
            ),
            *(f"posts{it}" for it in ("", "/{id}/likes", "/{id}/reposts", "/{id}/quotes")),
            *("posts/{id}/thread", "lists/{id}/timeline", "search/accounts"),
            *("feeds", "feeds/{id}", "feeds/{id}/timeline"),
            *("users", "posts/{id}", "search", "trends", "trends/{term}", "media/{id}"),
        )
    },
    **{f"GET /v1/{it}": (READERS | {"ada", "eve"}, {}) for it in ("volume", "handles/{handle}")},
    "POST /v1/feeds/preview": (READERS | {"ada"}, {"json": FEED}),
    "PUT /v1/feeds/{id}": (WRITERS | {"ada"}, {"json": FEED}),
    "DELETE /v1/feeds/{id}": (WRITERS | {"ada"}, {}),
    "POST /v1/events": (WRITERS, {}),
    "PUT /v1/events/relays/{name}": (
        WRITERS,
        {"json": {"waiting_rows": 0, "age_seconds": 0, "set_aside_rows": 0}},
    ),
    "DELETE /v1/events/relays/{name}": (WRITERS, {}),
    "POST /v1/posts": (WRITERS | {"ada"}, {"json": {"author_id": "ada", "text": "a"}}),
    "PATCH /v1/posts/{id}": (WRITERS | {"ada"}, {"json": {"text": "b"}}),
    "DELETE /v1/posts/{id}": (WRITERS | {"ada"}, {}),
    "PATCH /v1/users/{id}": (WRITERS | {"ada"}, {"json": {"handle": "ada"}}),
    "PUT /v1/users/{id}/notifications/read": (WRITERS | {"ada"}, {}),
    "POST /v1/users/{id}/feedback": (
        WRITERS | {"ada"},
        {"json": {"kind": "seen", "post_ids": ["other"]}},
    ),
    # No plug-in declares that type.
    "POST /v1/users/{id}/x/{name}": (WRITERS, {"json": {"subject_id": "ada"}}),
    "POST /v1/media": (WRITERS | {"ada"}, {"json": {"owner_id": "ada"}}),
    "PUT /v1/media/{id}": (WRITERS | {"ada"}, {}),
    **{
        f"{method} /v1/users/{{id}}/{it}": (WRITERS | {"ada"}, {})
        for method in ("PUT", "DELETE")
        for it in (
            *(f"{edge}/{{target}}" for edge in EDGES),
            "followers/{follower}",
            "filters/{phrase}",
            "lists/{list}",
        )
    },
    "GET /v1/admin/policy": (ADMINS, {}),
    "GET /v1/admin/audit": (ADMINS, {}),
    "PUT /v1/admin/holds/{name}": (ADMINS, REASONED),
    "DELETE /v1/admin/holds/{name}": (ADMINS, {}),
    "PUT /v1/admin/withheld/{kind}/{id}": (
        ADMINS,
        {"json": REASONED["json"] | {"countries": ["de"]}},
    ),
    "DELETE /v1/admin/withheld/{kind}/{id}": (ADMINS, {}),
    "GET /v1/admin/trends/denied": (ADMINS, {}),
    "PUT /v1/admin/trends/denied/{term}": (ADMINS, {}),
    "DELETE /v1/admin/trends/denied/{term}": (ADMINS, {}),
}


def test_every_route_lets_in_just_those_that_it_should(deploy, store):
    api = acting(deploy(store | SETTINGS, projections=EVERYTHING), "all")
    api.apply([post("other", "other"), post("ada", "ada"), follow("other", "ada")])
    api.command("PATCH", "users/other", {"handle": "other"})
    api.command("PUT", "feeds/ada", FEED)
    api.catch_up()
    media = upload(api, content := picture(size=(9, 9)))
    shown = api.write("ada", media=[upload(api, content)["reference"]])
    [attachment] = api.post(shown, "ada")["attachments"]
    paths = api.get("/openapi.json")["paths"]
    assert {f"{it.upper()} {path}" for path in paths for it in paths[path]} == ROUTES.keys()

    del api.http.headers["Authorization"]
    for route, (allowed, options) in ROUTES.items():
        method, path = route.split()
        taken = {it["name"] for it in paths[path][method.lower()].get("parameters", ())}
        options = {"params": {name: AS_ADA[name] for name in taken & AS_ADA.keys()}} | options
        if path == "/v1/images/{token}":
            path = attachment["url"]
        if path == "/v1/media/{id}":
            path = path.format(id=media["reference" if method == "GET" else "media_id"])
            options = options | ({"content": content} if method == "PUT" else {})
        path = re.sub(
            r"\{\w+\}",
            "blocked" if "/blocks/" in path else "other",
            re.sub(r"\{(kind|term)\}", "posts", path.replace("{id}", "ada")),
        )
        for name, credential in CALLERS.items():
            headers = {"Authorization": f"Bearer {credential}"} if credential else {}
            status = api.http.request(method, path, headers=headers, **options).status_code
            # Whether another's post or upload exists is not for an end user to learn.
            is_veiled = name == "eve" and method != "GET" and re.match("/v1/(posts|media)/", path)
            is_veiled = is_veiled or (name, route) == ("eve", "DELETE /v1/feeds/{id}")
            refusal = 401 if name not in KNOWN else 404 if is_veiled else 403
            assert status in ((200, 201) if name in allowed else (refusal,)), (route, name, status)


schemathesis.serializer.alias("application/x-ndjson", "text/plain")
# Not that every request which fits the document is taken: a cursor must be one that we made.
CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.mark.parametrize("credential", ["admin", "ada"])
def test_generated_requests_get_documented_answers_and_no_500(
    deploy, store, monkeypatch, credential
):
    monkeypatch.setattr("serving.http.reading.POSITION_WAIT_SECONDS", 0)
    api = acting(
        deploy(store | SETTINGS | {"quotas.user_per_minute": 1e9}, projections=EVERYTHING), "all"
    )
    api.apply([post("0", "0"), post("1", "ada"), follow("ada", "0")])
    schema = schemathesis.openapi.from_dict(api.get("/openapi.json"))
    acting(api, CALLERS[credential])
    statuses = set()
    for operation in (it.ok() for it in schema.get_all_operations()):
        modes = [schemathesis.GenerationMode.POSITIVE, schemathesis.GenerationMode.NEGATIVE]

        @given(st.one_of([operation.as_strategy(generation_mode=it) for it in modes]))
        @settings(
            max_examples=EXAMPLES,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        def answers(case):
            request = case.as_transport_kwargs(base_url="http://127.0.0.1")
            request["content"] = request.pop("data", None)
            headers = request.pop("headers").items()
            sendable = {k: it for k, it in headers if it.isascii() and it.isprintable()}
            request.pop("cookies", None)
            with suppress(httpx2.InvalidURL):  # Too long for any client.
                response = api.http.request(**request, headers=sendable)
                statuses.add(response.status_code)
                assert response.status_code != 500
                case.validate_response(response, CHECKS)

        answers()
    assert {200, 400, 422} <= statuses
    api.catch_up()
    assert {
        it["dead_letters"] for it in acting(api, "all").get("/v1/status")["projections"].values()
    } == {0}
