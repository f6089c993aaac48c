"""Decides who may call at all: the holder of the key or, without one, only this machine."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from serving.dashboard import DASHBOARD_FILES
from serving.errors import Forbidden, RequestError, Unauthorized
from serving.http.problems import problem

_OPEN_PATHS = frozenset({"/healthz", "/readyz", *DASHBOARD_FILES})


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


class Guard:
    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._api_key = None if api_key is None else api_key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                self._check(scope["path"], Headers(scope=scope))
            except RequestError as error:
                await problem(error.status, str(error))(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _check(self, path: str, headers: Headers) -> None:
        if self._api_key is None:
            # Any web page can make a browser call loopback, directly or by rebinding its own name.
            host, origin = headers.get("host", ""), headers.get("origin")
            if not _names_this_machine(host):
                raise Forbidden("the Host header is not this machine: set FEEDLOOM_AUTH__API_KEY")
            if origin is not None and origin != f"http://{host}":
                raise Forbidden("the Origin header is another site: set FEEDLOOM_AUTH__API_KEY")
        elif path not in _OPEN_PATHS:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(key.strip().encode("latin-1"), self._api_key)
            if scheme.lower() != "bearer" or not is_right:
                raise Unauthorized("send the API key as `Authorization: Bearer KEY`")
