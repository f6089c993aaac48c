"""Turns a bearer credential into a caller."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

import jwt
from jwt.exceptions import InvalidAudienceError, InvalidSubjectError

from schemas.errors import FeedloomError
from schemas.events import check_id
from serving.access.callers import COUNTRY, EVERY_SCOPE, Caller, end_user
from serving.access.settings import AuthSettings
from serving.errors import Unauthorized

_CLOCK_LEEWAY_SECONDS = 30
_HOW = "send an API key or a token as `Authorization: Bearer KEY`"


class Credentials:
    def __init__(self, settings: AuthSettings) -> None:
        self._settings = settings
        # By digest, so that the time of a look-up tells nothing of a key.
        self._callers: dict[bytes, Caller] = {}
        if settings.api_key is not None:
            self._add(settings.api_key.get_secret_value(), Caller("api_key", EVERY_SCOPE))
        for name, key in settings.read_keys.items():
            self._add(key.get_secret_value(), Caller(name, frozenset({"read"})))
        for name, key in settings.write_keys.items():
            self._add(key.get_secret_value(), Caller(name, frozenset({"write"})))
        for name, key in settings.admin_keys.items():
            self._add(key.get_secret_value(), Caller(name, EVERY_SCOPE, is_audited=True))
        self._jwt_key = None if settings.jwt_key is None else _verifying_key(settings)

    @property
    def digest(self) -> bytes:
        """It changes with any key."""
        jwt_key = self._settings.jwt_key
        of_tokens = jwt_key.get_secret_value().encode() if jwt_key else b""
        return sha256(b"".join([*sorted(self._callers), of_tokens])).digest()

    def _add(self, key: str, caller: Caller) -> None:
        digest = sha256(key.encode()).digest()
        known = self._callers.get(digest, caller)
        self._callers[digest] = replace(caller, scopes=known.scopes | caller.scopes)

    def caller(self, authorization: str) -> Caller:
        scheme, _, rest = authorization.partition(" ")
        credential = rest.strip().encode("latin-1")
        if scheme.lower() != "bearer":
            raise Unauthorized(_HOW)
        if (caller := self._callers.get(sha256(credential).digest())) is not None:
            return caller
        if self._jwt_key is None or credential.count(b".") != 2:
            raise Unauthorized(_HOW)
        return self._user(credential, self._jwt_key)

    def _user(self, token: bytes, key: Any) -> Caller:
        settings = self._settings
        try:
            claims = jwt.decode(
                token,
                key,
                [settings.jwt_algorithm],
                {"require": ["exp", "sub"]},
                audience=settings.jwt_audience,
                issuer=settings.jwt_issuer,
                leeway=_CLOCK_LEEWAY_SECONDS,
            )
            subject, country = check_id(claims["sub"]), claims.get("country")
            expires_at = float(claims["exp"])
            if country is not None and not COUNTRY.fullmatch(country):
                raise ValueError("its country must be a two-letter code")
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Unauthorized(f"the token is refused: {self._reason(error)}") from None
        return end_user(subject, country and country.upper(), expires_at)

    def _reason(self, error: Exception) -> str:
        if isinstance(error, InvalidSubjectError):
            return 'its `sub` must be an account id as a string, such as "42" and not 42'
        if isinstance(error, InvalidAudienceError):
            if self._settings.jwt_audience is None:
                return "it has an `aud`, and auth.jwt_audience is not set: set that to accept it"
            return "its `aud` does not name auth.jwt_audience"
        return ascii(str(error))[1:-1][:200]


def _verifying_key(settings: AuthSettings) -> Any:
    assert settings.jwt_key is not None
    try:
        algorithm = jwt.get_algorithm_by_name(settings.jwt_algorithm)
        return algorithm.prepare_key(settings.jwt_key.get_secret_value())
    except (jwt.PyJWTError, ValueError, TypeError):
        raise FeedloomError(f"auth.jwt_key is no key for {settings.jwt_algorithm}") from None
