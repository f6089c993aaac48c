"""The parameters that routes share, and the middleware that checks paths and query strings."""

from typing import Annotated
from urllib.parse import parse_qsl, unquote_to_bytes

from fastapi import Path, Query
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import AfterValidator
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from flows.trends.links import MAX_LINK_CHARACTERS
from schemas.events import check_id
from serving.http.problems import problem
from serving.reads.declaration import MAX_TOKEN_CHARACTERS, OptionalId


class KeepIdsIntact:
    """Middleware that stops Starlette's URL decoding from changing an id."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if raw_path := scope.get("raw_path"):  # Ids may hold a slash, so match it still encoded.
            scope["path"] = raw_path.decode("latin-1")
        try:
            unquote_to_bytes(scope.get("query_string", b"")).decode()
        except UnicodeDecodeError:  # Replacing the bad bytes would turn one viewer into another.
            app = problem(400, "the query string must be percent-encoded UTF-8")
        await app(scope, receive, send)


class RefuseUnknownParameters:
    """Wraps one route. A misspelt parameter would otherwise give a wrong answer and no error."""

    def __init__(self, route: Route) -> None:
        self._app = route.app
        declared = route.dependant.query_params if isinstance(route, APIRoute) else []
        self._names = [parameter.alias for parameter in declared]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for name, _ in parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True):
            if name not in self._names and not name.startswith("_"):
                known = ", ".join(self._names) or "none"
                detail = f"there is no such query parameter; this route takes {known}"
                raise RequestValidationError([{"loc": ("query", name), "msg": detail}])
        await self._app(scope, receive, send)


def _decode(encoded: str) -> str:
    # Browsers take . and .. for steps in the path, even as %2E. An id's own comma comes as %2C.
    if encoded in (",.", ",.."):
        return encoded[1:]
    try:
        return unquote_to_bytes(encoded.encode("latin-1")).decode()
    except UnicodeDecodeError:
        raise ValueError("an id must be percent-encoded UTF-8") from None


def _check_term(term: str) -> str:
    if len(term) > MAX_LINK_CHARACTERS:
        raise ValueError(f"a term or link is limited to {MAX_LINK_CHARACTERS:,} characters")
    return term


_PathStep = Annotated[
    str,
    Path(description="Percent-encoded. Send `.` as `,.` and `..` as `,..`."),
    AfterValidator(_decode),
]
PathId = Annotated[_PathStep, AfterValidator(check_id)]
# A trend's. It may be a link, and so far longer than an id.
PathTerm = Annotated[_PathStep, AfterValidator(_check_term)]
ViewerId = Annotated[OptionalId, Query(description="Without one, only public posts are visible.")]
MinPosition = Annotated[
    str | None,
    Query(
        max_length=MAX_TOKEN_CHARACTERS,
        description="Wait up to 5 s for a write's `position`, or for `PARTITION:OFFSET`."
        " Several go between commas.",
    ),
]
