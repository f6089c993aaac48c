"""Verifies the token by which a reader's PDS tells a feed generator who is asking."""

import time
from functools import partial

import jwt
from msgspec import Struct, ValidationError, convert

from connectors.atproto.identity import CURVES, SigningKey, Unresolvable
from connectors.atproto.key_cache import KeyCache
from connectors.atproto.syntax import is_did
from schemas.errors import FeedloomError
from schemas.limits import MAX_ID_BYTES

SERVICE_ID = "#bsky_fg"
_MAX_TOKEN_CHARACTERS = 4_096
# The account's key may sign these too, for other ends.
_OTHER_TYPES = ("at+jwt", "refresh+jwt", "dpop+jwt")


class BadToken(FeedloomError):
    def __init__(self, name: str, detail: str) -> None:
        super().__init__(f"the token is refused: {detail}")
        # As the protocol's own servers call this error.
        self.name = name


class _Header(Struct):
    alg: str
    typ: str = "JWT"


class _Claims(Struct):
    iss: str
    aud: str
    exp: float
    lxm: str | None = None


class ServiceTokens:
    def __init__(self, service_did: str, keys: KeyCache) -> None:
        self._audiences = service_did, service_did + SERVICE_ID
        self._keys = keys

    async def issuer(self, token: str, method: str) -> str:
        """The DID that signed it. Only a token that is right in all else costs a look-up."""
        header, claims = _parse(token)
        if header.typ.lower().removeprefix("application/") in _OTHER_TYPES:
            raise BadToken("BadJwtType", "its `typ` is not that of a service token")
        if header.alg not in CURVES:
            raise BadToken("BadJwt", f"its `alg` must be {' or '.join(CURVES)}")
        if not time.time() < claims.exp:
            raise BadToken("JwtExpired", "it has expired")
        if claims.aud not in self._audiences:
            raise BadToken("BadJwtAudience", f"its `aud` must be {' or '.join(self._audiences)}")
        if claims.lxm != method:
            raise BadToken("BadJwtLexiconMethod", f"its `lxm` must be {method}")
        if not is_did(claims.iss) or len(claims.iss) > MAX_ID_BYTES:
            raise BadToken("BadJwtIss", "its `iss` must be an account's DID")
        try:
            if await self._keys.verifies(claims.iss, partial(_is_signed_by, token)):
                return claims.iss
        except Unresolvable as error:
            raise BadToken("BadJwtIss", str(error)) from None
        raise BadToken("BadJwtSignature", "it is not signed by the key of its `iss`")


def _parse(token: str) -> tuple[_Header, _Claims]:
    if len(token) > _MAX_TOKEN_CHARACTERS:
        raise BadToken("BadJwt", f"it is over {_MAX_TOKEN_CHARACTERS:,} characters")
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
        return convert(parts["header"], _Header), convert(parts["payload"], _Claims)
    except (jwt.PyJWTError, ValidationError, ValueError, RecursionError):
        raise BadToken("BadJwt", "it is not a JWT with `iss`, `aud` and `exp`") from None


def _is_signed_by(token: str, key: SigningKey) -> bool:
    """A high S passes, as at Bluesky's own servers: nothing here tells tokens by signature."""
    try:
        jwt.PyJWS().decode(token, key.load(), [key.algorithm])
    except jwt.PyJWTError:
        return False
    return True
