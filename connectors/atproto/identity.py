"""Resolves a DID to its document, which has the account's signing key and its PDS."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2
from cryptography.hazmat.primitives.asymmetric import ec
from libipld import decode_multibase
from msgspec import Struct, json

from connectors.atproto.public_web import PublicWeb
from connectors.atproto.syntax import is_did, is_hostname
from schemas.errors import FeedloomError

DOCUMENT_PATH = "/.well-known/did.json"
RESOLVE_SECONDS = 3
_MAX_DOCUMENT_BYTES = 64 * 1024
_MAX_KEY_CHARACTERS = 128
# Uncompressed, so that the limit on its size is one on memory too.
_HEADERS = {"Accept": "application/did+ld+json, application/json", "Accept-Encoding": "identity"}

CURVES: dict[str, ec.EllipticCurve] = {"ES256K": ec.SECP256K1(), "ES256": ec.SECP256R1()}
_BY_MULTICODEC = {b"\xe7\x01": "ES256K", b"\x80\x24": "ES256"}
# Older documents name the curve in the type, and have no prefix on the key.
_BY_TYPE = {
    "EcdsaSecp256k1VerificationKey2019": "ES256K",
    "EcdsaSecp256r1VerificationKey2019": "ES256",
}


class Unresolvable(FeedloomError):
    """The DID has no document, or none that can be used."""


class ResolverUnavailable(FeedloomError):
    """Nothing was learnt of the DID."""


class SigningKey(NamedTuple):
    """As bytes, which take a fraction of the memory of OpenSSL's form."""

    algorithm: str
    point: bytes

    def load(self) -> ec.EllipticCurvePublicKey:
        return ec.EllipticCurvePublicKey.from_encoded_point(CURVES[self.algorithm], self.point)


class VerificationMethod(Struct, rename="camel"):
    id: str
    type: str
    public_key_multibase: str = ""


class Service(Struct, rename="camel"):
    id: str
    type: Any
    service_endpoint: Any


class DidDocument(Struct, rename="camel"):
    id: str
    verification_method: list[VerificationMethod] = []
    service: list[Service] = []

    def signing_key(self) -> SigningKey:
        for method in self.verification_method:
            if method.id.removeprefix(self.id) == "#atproto":
                with suppress(KeyError, ValueError):
                    return _key_of(method)
                break
        raise Unresolvable(f"{self.id} has no #atproto key on the curve k256 or p256")

    def pds_url(self) -> str:
        for service in self.service:
            is_pds = service.id.removeprefix(self.id) == "#atproto_pds"
            if is_pds and isinstance(service.service_endpoint, str):
                return service.service_endpoint
        raise Unresolvable(f"{self.id} names no PDS")


def _key_of(method: VerificationMethod) -> SigningKey:
    if len(method.public_key_multibase) > _MAX_KEY_CHARACTERS:  # Base 58 takes quadratic time.
        raise ValueError("too long for a key")
    _, data = decode_multibase(method.public_key_multibase)
    if method.type == "Multikey":
        key = SigningKey(_BY_MULTICODEC[data[:2]], data[2:])
    else:
        key = SigningKey(_BY_TYPE[method.type], data)
    key.load()  # It must be a point of its curve.
    return key


class DidResolver:
    def __init__(self, plc_url: str) -> None:
        self._plc_url = plc_url.rstrip("/")
        self._directory = httpx2.AsyncClient(headers=_HEADERS, follow_redirects=False)
        self._web = PublicWeb()

    async def resolve(self, did: str) -> DidDocument:
        if is_did(did) and did.startswith("did:plc:"):
            content = await self._from_directory(did)
        elif did.startswith("did:web:") and is_hostname(host := did.removeprefix("did:web:")):
            content = await self._from_host(host)
        else:
            raise Unresolvable("an account is a did:plc, or a did:web with no port or path")
        with suppress(ValueError, RecursionError):
            if (document := json.decode(content, type=DidDocument)).id == did:
                return document
        raise Unresolvable(f"the document of {did} is not valid, or is another DID's")

    async def _from_directory(self, did: str) -> bytes:
        url = f"{self._plc_url}/{quote(did, safe=':')}"
        try:
            async with asyncio.timeout(RESOLVE_SECONDS), self._directory.stream("GET", url) as got:
                if got.status_code == 200:
                    return await _content(got)
                if got.status_code in (400, 404, 410):
                    raise Unresolvable(f"the directory does not have {did}")
                trouble = f"answered {got.status_code}"
        except TimeoutError:
            trouble = f"did not answer in {RESOLVE_SECONDS} s"
        except httpx2.HTTPError as error:
            trouble = f"cannot be reached ({type(error).__name__})"
        raise ResolverUnavailable(f"the directory at bluesky.plc_url {trouble}")

    async def _from_host(self, host: str) -> bytes:
        """Every failure reads the same, or a caller could learn which internal names exist."""
        with suppress(OSError, httpx2.HTTPError):
            async with (
                asyncio.timeout(RESOLVE_SECONDS),
                aclosing(await self._web.get(host, DOCUMENT_PATH, _HEADERS)) as got,
            ):
                if got.status_code == 200:
                    return await _content(got)
        raise Unresolvable(f"https://{host}{DOCUMENT_PATH} is not served at a public address")

    async def aclose(self) -> None:
        await self._directory.aclose()


async def _content(response: httpx2.Response) -> bytes:
    content = bytearray()
    async for chunk in response.aiter_raw():
        content += chunk
        if len(content) > _MAX_DOCUMENT_BYTES:
            raise Unresolvable(f"a DID document is limited to {_MAX_DOCUMENT_BYTES >> 10} KiB")
    return bytes(content)
