"""Every error leaves in XRPC's shape, with a name for programs and a message for people."""

from fastapi import Request, Response
from msgspec import json
from starlette.exceptions import HTTPException

from connectors.atproto.identity import ResolverUnavailable
from connectors.atproto.service_tokens import BadToken
from serving.errors import BadRequest
from serving.http.problems import explain, problem
from serving.http.responses import Problem

# Any other status becomes a 400.
_NAMES = {
    400: "InvalidRequest",
    401: "AuthenticationRequired",
    413: "PayloadTooLarge",
    415: "UnsupportedMediaType",
    429: "RateLimitExceeded",
    500: "InternalServerError",
    501: "MethodNotImplemented",
    503: "NotEnoughResources",
}
_KEPT_HEADERS = ("retry-after", "www-authenticate")


class UnknownFeed(BadRequest):
    def __init__(self) -> None:
        super().__init__("this generator has no such public feed")


def _as_problem(error: Exception) -> tuple[Response, str | None]:
    """With its name, if its status does not give that."""
    if isinstance(error, BadToken):
        return problem(401, str(error)), error.name
    if isinstance(error, UnknownFeed):
        return explain(error), "UnknownFeed"
    if isinstance(error, HTTPException) and error.status_code == 404:
        return problem(501, "a feed generator has no such method"), None
    explained = explain(error)
    if explained.status_code == 503 and not isinstance(error, ResolverUnavailable):
        # The cause may name the deployment's own hosts and files, and the caller may be anyone.
        return problem(503, "the generator is busy or catching up: try again"), None
    return explained, None


async def xrpc_error(request: Request, error: Exception) -> Response:
    usual, name = _as_problem(error)
    status = usual.status_code if usual.status_code in _NAMES else 400
    body = {
        "error": name or _NAMES[status],
        "message": json.decode(usual.body, type=Problem).detail,
    }
    headers = {key: usual.headers[key] for key in _KEPT_HEADERS if key in usual.headers}
    return Response(json.encode(body), status, headers, "application/json")
