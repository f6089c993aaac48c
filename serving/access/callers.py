"""Turns a bearer credential into a caller."""

import re
from contextvars import ContextVar
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, Literal

import jwt

from schemas.errors import FeedloomError
from schemas.events import check_id
from serving.access.settings import AuthSettings
from serving.errors import BadRequest, Forbidden, Unauthorized

# `user` is an end user's token, which reads and writes only as its subject.
Scope = Literal["read", "write", "admin", "user"]

COUNTRY = re.compile("[A-Za-z]{2}")
_EVERY_SCOPE: frozenset[Scope] = frozenset({"read", "write", "admin"})
_CLOCK_LEEWAY_SECONDS = 30
_HOW = "send an API key or a token as `Authorization: Bearer KEY`"


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: frozenset[Scope]
    # An end user's account.
    subject: str | None = None
    # Where the reader is, in capitals.
    country: str | None = None
    # Its reads as a viewer are privileged.
    is_audited: bool = False

    def require_to_be(self, account_id: str) -> None:
        if self.subject not in (None, account_id):
            raise Forbidden("a token may act and view only as its own subject")

    def viewer(self, asked: str | None) -> str | None:
        if asked is not None:
            self.require_to_be(asked)
        return self.subject or asked

    def placed(self, country: str | None) -> "Caller":
        """A service says where its reader is. An end user cannot: that is in the token."""
        if country is None or self.subject is not None:
            return self
        if not COUNTRY.fullmatch(country):
            raise BadRequest("Feedloom-Country must be a two-letter code such as DE")
        return replace(self, country=country.upper())


LOCAL = Caller("local", _EVERY_SCOPE)
# Of the request that the event loop is working on.
CALLER: ContextVar[Caller] = ContextVar("caller")


class Credentials:
    def __init__(self, settings: AuthSettings) -> None:
        self._settings = settings
        # By digest, so that the time of a look-up tells nothing of a key.
        self._callers: dict[bytes, Caller] = {}
        if settings.api_key is not None:
            self._add(settings.api_key.get_secret_value(), Caller("api_key", _EVERY_SCOPE))
        for name, key in settings.read_keys.items():
            self._add(key.get_secret_value(), Caller(name, frozenset({"read"})))
        for name, key in settings.write_keys.items():
            self._add(key.get_secret_value(), Caller(name, frozenset({"write"})))
        for name, key in settings.admin_keys.items():
            self._add(key.get_secret_value(), Caller(name, _EVERY_SCOPE, is_audited=True))
        self._jwt_key = None if settings.jwt_key is None else _verifying_key(settings)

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
            if country is not None and not COUNTRY.fullmatch(country):
                raise ValueError("its country must be a two-letter code")
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Unauthorized(f"the token is refused: {ascii(str(error))[1:-1][:200]}") from None
        return Caller(f"user:{subject}", frozenset({"user"}), subject, country and country.upper())


def _verifying_key(settings: AuthSettings) -> Any:
    assert settings.jwt_key is not None
    try:
        algorithm = jwt.get_algorithm_by_name(settings.jwt_algorithm)
        return algorithm.prepare_key(settings.jwt_key.get_secret_value())
    except (jwt.PyJWTError, ValueError, TypeError):
        raise FeedloomError(f"auth.jwt_key is no key for {settings.jwt_algorithm}") from None
