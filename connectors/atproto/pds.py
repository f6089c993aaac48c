"""Reads and writes an account's records at its PDS, the server that holds its repository."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any, TypeVar

import httpx2
from msgspec import Struct, json

from connectors.atproto.syntax import RecordUri
from schemas.errors import FeedloomError

T = TypeVar("T")

_TIMEOUT_SECONDS = 30


class PdsRefusal(FeedloomError):
    def __init__(self, detail: str, name: str) -> None:
        super().__init__(detail)
        self.name = name


class _Error(Struct):
    error: str = ""
    message: str = ""


class _Session(Struct, rename="camel"):
    access_jwt: str
    refresh_jwt: str


class _Uploaded(Struct):
    blob: dict[str, Any]


class StoredRecord(Struct):
    value: dict[str, Any]
    cid: str | None = None


def _keeps_secrets(url: str) -> bool:
    with suppress(ValueError, httpx2.InvalidURL):
        parts = httpx2.URL(url)
        if parts.scheme == "http":
            return parts.host == "localhost" or ip_address(parts.host).is_loopback
        return parts.scheme == "https" and bool(parts.host)
    return False


class Pds:
    """It follows no redirect, which could take the password elsewhere."""

    def __init__(self, url: str) -> None:
        if not _keeps_secrets(url):
            raise FeedloomError(f"the PDS {url[:200]!r} is not https://, so it gets no password")
        self.url = url.rstrip("/")
        self._headers: dict[str, str] = {}

    @contextmanager
    def session(self, did: str, password: str) -> Iterator[None]:
        login = {"identifier": did, "password": password}
        try:
            session = self._call("server.createSession", _Session, json=login)
        except PdsRefusal as refusal:  # A server may quote what it was sent.
            detail = str(refusal).replace(password, "...")
            raise FeedloomError(f"cannot sign in as {did} with that password: {detail}") from None
        self._headers = {"Authorization": f"Bearer {session.access_jwt}"}
        try:
            yield
        finally:
            self._headers = {"Authorization": f"Bearer {session.refresh_jwt}"}
            with suppress(FeedloomError):  # It expires by itself too.
                self._request("POST", "server.deleteSession")
            self._headers = {}

    def get(self, uri: RecordUri) -> StoredRecord | None:
        try:
            return self._call("repo.getRecord", StoredRecord, "GET", params=_naming(uri))
        except PdsRefusal as refusal:
            if refusal.name != "RecordNotFound":
                raise
        return None

    def put(self, uri: RecordUri, value: dict[str, Any], replaces: StoredRecord | None) -> None:
        """It is refused if the record has changed since `replaces` was read."""
        swap = None if replaces is None else replaces.cid
        body = _naming(uri) | {"record": value, "swapRecord": swap}
        self._request("POST", "repo.putRecord", json=body)

    def delete(self, uri: RecordUri, stored: StoredRecord) -> None:
        swap = {"swapRecord": stored.cid} if stored.cid else {}
        self._request("POST", "repo.deleteRecord", json=_naming(uri) | swap)

    def upload(self, content: bytes, media_type: str) -> dict[str, Any]:
        """Gives what a record refers to it by."""
        headers = {"Content-Type": media_type}
        return self._call("repo.uploadBlob", _Uploaded, content=content, headers=headers).blob

    def _call(self, name: str, answer: type[T], method: str = "POST", **request: Any) -> T:
        try:
            return json.decode(self._request(method, name, **request), type=answer)
        except ValueError:
            raise FeedloomError(f"{self.url} does not answer {name} as a PDS does") from None

    def _request(self, method: str, name: str, **request: Any) -> bytes:
        request["headers"] = self._headers | request.get("headers", {})
        url = f"{self.url}/xrpc/com.atproto.{name}"
        try:
            response = httpx2.request(method, url, timeout=_TIMEOUT_SECONDS, **request)
        except httpx2.HTTPError as error:
            raise FeedloomError(f"cannot reach the PDS at {self.url}: {error}") from None
        if response.is_success:
            return response.content
        said = _Error()
        with suppress(ValueError):
            said = json.decode(response.content, type=_Error)
        cause = ": ".join(filter(None, (str(response.status_code), said.error, said.message)))
        raise PdsRefusal(f"{self.url} refused {name} ({cause[:500]})", said.error)


def _naming(uri: RecordUri) -> dict[str, Any]:
    return {"repo": uri.did, "collection": uri.collection, "rkey": uri.key}
