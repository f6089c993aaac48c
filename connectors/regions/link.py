"""Calls between regions: MessagePack over HTTP, signed both ways. TLS keeps them private."""

import hmac
import secrets
import ssl
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import httpx2
from msgspec import DecodeError, json, msgpack

from connectors.regions.settings import RegionSettings
from schemas import times
from schemas.errors import FeedloomError

T = TypeVar("T")

PATH = "/v1/peers/"
_HEADER = "feedloom-peer"
# Raise it in a release that adds an Avro schema, or a region would copy events that it cannot read.
_VERSION = "2"
_MAX_SKEW = 300 * times.SECOND


class PeerUnavailable(FeedloomError):
    """The call may or may not have been carried out."""


class BadSignature(FeedloomError):
    pass


class Signer:
    """Signs and verifies calls between regions with an HMAC."""

    def __init__(self, settings: RegionSettings) -> None:
        assert settings.secret is not None
        self._settings = settings
        self._key = settings.secret.get_secret_value().encode()
        seconds = f"{settings.lease_seconds:g}:{settings.recovery_point_seconds:g}"
        # Regions that disagree on these could both write, or misjudge what was lost.
        self._terms = f"{'+'.join(settings.voting)}:{seconds}"

    def _sign(self, *parts: object) -> str:
        return hmac.new(self._key, msgpack.encode(parts), sha256).hexdigest()

    def sign_request(self, peer: str, call: str, body: bytes) -> dict[str, str]:
        own = _VERSION, self._settings.name, self._terms, str(times.now()), secrets.token_hex(8)
        claims = [*own, sha256(body).hexdigest()]
        return {_HEADER: " ".join(map(str, [*claims, self._sign(peer, call, *claims)]))}

    def sender(self, call: str, headers: Mapping[str, str]) -> str:
        """From the headers alone, so that no stranger's body is read."""
        *claims, signature = headers.get(_HEADER, "").split(" ")
        expected = self._sign(self._settings.name, call, *claims)
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            raise BadSignature(f"the call is not signed for {self._settings.name} by region.secret")
        if claims[0] != _VERSION:
            raise BadSignature("the call comes from another release of Feedloom")
        _, name, terms, sent_at, _, _ = claims
        if name not in self._settings.peers:
            raise BadSignature(f"region.peers of {self._settings.name} does not have {name}")
        if terms != self._terms:
            raise BadSignature(f"voters, lease or recovery point differ: {terms}, {self._terms}")
        if abs(times.now() - int(sent_at)) > _MAX_SKEW:
            raise BadSignature("the two regions' clocks are over 5 minutes apart")
        return name

    def check_body(self, headers: Mapping[str, str], body: bytes) -> None:
        if headers[_HEADER].split(" ")[-2] != sha256(body).hexdigest():
            raise BadSignature("the call's body is not the one that was signed")

    def sign_answer(self, request_headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        return {_HEADER: self._sign(request_headers[_HEADER], body)}


class Link:
    def __init__(self, settings: RegionSettings, identity: tuple[Path, Path | None] | None) -> None:
        """`identity` is a certificate and key, for peers that ask their callers for one."""
        self._settings = settings
        self.signer = Signer(settings)
        try:
            tls = ssl.create_default_context(cafile=settings.ca_file)
            if identity is not None:
                tls.load_cert_chain(*identity, password="")
        except OSError as error:
            raise FeedloomError(f"cannot use region.ca_file: {error.strerror}") from None
        # Idle connections go before the server would close them.
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=3)
        self._http = httpx2.Client(verify=tls, trust_env=False, limits=limits)

    def request(
        self,
        peer: str,
        method: str,
        target: str,
        headers: Mapping[str, str] | Mapping[bytes, bytes],
        body: bytes,
        seconds: float,
    ) -> httpx2.Response:
        if peer not in self._settings.peers:
            raise PeerUnavailable(f"region.peers has no address for {peer}")
        url = self._settings.peers[peer].rstrip("/") + target
        try:
            return self._http.request(method, url, headers=headers, content=body, timeout=seconds)
        except (httpx2.HTTPError, RuntimeError) as error:  # The second once it has been closed.
            raise PeerUnavailable(
                f"{peer} does not answer: {str(error) or type(error).__name__}"
            ) from None

    def call(self, peer: str, name: str, argument: object, kind: type[T], seconds: float) -> T:
        headers = self.signer.sign_request(peer, name, body := msgpack.encode(argument))
        response = self.request(peer, "POST", PATH + name, headers, body, seconds)
        if response.status_code != 200:
            detail = response.reason_phrase
            with suppress(DecodeError, KeyError, TypeError):
                detail = json.decode(response.content)["detail"]
            raise PeerUnavailable(f"{peer} answers {response.status_code}: {str(detail)[:300]}")
        expected = self.signer.sign_answer(headers, response.content)[_HEADER]
        if not hmac.compare_digest(response.headers.get(_HEADER, "").encode(), expected.encode()):
            raise PeerUnavailable(f"the answer from {peer} is not signed by region.secret")
        return msgpack.decode(response.content, type=kind)

    def close(self) -> None:
        self._http.close()
