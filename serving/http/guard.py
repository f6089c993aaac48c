"""Decides who is calling, and whether their scopes reach the route at all.

With no credentials set up, only this machine may call. Routes check an end user's subject.
"""

import ipaddress
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl, urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from connectors.regions.link import PATH as PEERS_PATH
from serving.access import callers
from serving.access.callers import CALLER, LOCAL, ORIGIN, Caller
from serving.access.credentials import Credentials
from serving.access.tickets import Tickets
from serving.dashboard import DASHBOARD_FILES
from serving.errors import Forbidden, RequestError
from serving.http.problems import problem
from serving.visibility.image_urls import PATH as IMAGES_PATH

PREVIEW_PATH = "/v1/feeds/preview"
_OPEN_PATHS = frozenset({"/healthz", "/readyz", "/openapi.json", *DASHBOARD_FILES})
_CALLER_HEADERS = frozenset(
    {b"host", b"origin", b"authorization", b"feedloom-country", b"last-event-id"}
)
_STREAM = re.compile(r"/v1/(users/[^/]+/(home|notifications)|feeds/[^/]+)/stream")
_TICKETS = re.compile(r"/v1/users/[^/]+/stream-tickets")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_this_machine(host_header: str) -> bool:
    try:
        return "@" not in host_header and is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _origin(scheme: str, host_header: str) -> str:
    """Empty if the header is no host, as it goes into addresses that pages show."""
    return f"{scheme}://{host_header}" if re.fullmatch(r"[\w.:\[\]-]{1,260}", host_header) else ""


def is_open(raw_path: str) -> bool:
    """Whether it needs no credential. An image's route checks a signature instead."""
    return raw_path in _OPEN_PATHS or raw_path.startswith(IMAGES_PATH)


def is_stream(raw_path: str) -> bool:
    """Only these take a ticket."""
    return _STREAM.fullmatch(raw_path) is not None


def scopes_for(method: str, path: str) -> set[callers.Scope]:
    """Any one of them will do."""
    if path.startswith("/v1/admin"):
        return {"admin"}
    if path.startswith(("/v1/status", "/v1/trace/", "/metrics")):
        return {"read"}
    if path.startswith("/v1/events"):
        return {"write"}
    if not path.startswith("/v1/"):
        return {"read", "write", "user"}
    is_read = method in ("GET", "HEAD") or bool(_TICKETS.fullmatch(path))
    is_read = is_read or (method, path) == ("POST", PREVIEW_PATH)
    return {"read" if is_read else "write", "user"}


def _headers_of(scope: Scope) -> dict[str, str]:
    """Those that say who is calling. Of one that is repeated, the first counts."""
    return {
        name.decode(): value.decode("latin-1")
        for name, value in reversed(scope["headers"])
        if name in _CALLER_HEADERS
    }


def _require_this_machine(scheme: str, headers: dict[str, str], trusted: Collection[str]) -> None:
    """Any web page can make a browser call loopback, directly or by rebinding its own name."""
    host, origin = headers.get("host", ""), headers.get("origin")
    if not _names_this_machine(host):
        raise Forbidden("the Host header is not this machine: set FEEDLOOM_AUTH__API_KEY")
    # A `*` does not count: with no key, it would hand the server to every site.
    if origin is not None and origin != f"{scheme}://{host}" and origin not in trusted:
        raise Forbidden(
            "the Origin header is another site: name it in server.cors_origins, or set"
            " FEEDLOOM_AUTH__API_KEY"
        )


@dataclass(eq=False, repr=False)
class Guard:
    app: ASGIApp
    credentials: Credentials | None
    tickets: Tickets
    has_peers: bool
    cors_origins: Collection[str] = ()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                self._check(scope, _headers_of(scope))
            except RequestError as error:
                await problem(error.status, str(error))(scope, receive, send)
                return
        await self.app(scope, receive, send)

    def _check(self, scope: Scope, headers: dict[str, str]) -> None:
        if self.has_peers and scope["raw_path"].startswith(PEERS_PATH.encode()):
            return  # That route checks a signature.
        if self.credentials is None:
            _require_this_machine(scope["scheme"], headers, self.cors_origins)
            caller = self._by_ticket(scope, headers) or LOCAL
        elif is_open(raw_path := scope["raw_path"].decode("latin-1")):
            return
        else:
            authorization = headers.get("authorization", "")
            caller = self._by_ticket(scope, headers) or self.credentials.caller(authorization)
            if caller.scopes.isdisjoint(wanted := scopes_for(scope["method"], raw_path)):
                # No key has an end user's scope.
                needed = min(name for name in wanted if name != "user")
                raise Forbidden(f"this needs a key with the {needed} scope")
        CALLER.set(caller.with_country(headers.get("feedloom-country")))
        ORIGIN.set(_origin(scope["scheme"], headers.get("host", "")))

    def _by_ticket(self, scope: Scope, headers: dict[str, str]) -> Caller | None:
        query = scope["query_string"]
        if b"ticket=" not in query or not is_stream(scope["raw_path"].decode("latin-1")):
            return None
        if (ticket := dict(parse_qsl(query.decode("latin-1"))).get("ticket")) is None:
            return None
        return self.tickets.caller(ticket, headers.get("last-event-id", ""))
