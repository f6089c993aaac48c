"""Who is calling, and what they may do."""

import math
import re
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal

from serving.errors import BadRequest, Forbidden

# `user` is an end user's token, which reads and writes only as its subject.
Scope = Literal["read", "write", "admin", "user"]

COUNTRY = re.compile("[A-Za-z]{2}")
EVERY_SCOPE: frozenset[Scope] = frozenset({"read", "write", "admin"})


@dataclass(frozen=True)
class Caller:
    name: str
    # Empty for one who has only an image's address.
    scopes: frozenset[Scope]
    # An end user's account.
    subject: str | None = None
    # Where the reader is, in capitals.
    country: str | None = None
    # Its reads as a viewer are privileged.
    is_audited: bool = False
    # Of a token, in seconds since 1970.
    expires_at: float = math.inf
    # Of one who came with a ticket. See `tickets`.
    ticket_proof: str = ""

    def require_to_be(self, account_id: str) -> None:
        if self.subject not in (None, account_id):
            raise Forbidden("a token may act and view only as its own subject")

    def viewer(self, asked: str | None) -> str | None:
        if asked is not None:
            self.require_to_be(asked)
        return self.subject or asked

    def with_country(self, country: str | None) -> "Caller":
        """A service key may name its reader's country. An end user's comes from the token."""
        if country is None or self.subject is not None:
            return self
        if not COUNTRY.fullmatch(country):
            raise BadRequest("Feedloom-Country must be a two-letter code such as DE")
        return replace(self, country=country.upper())


def end_user(subject: str, country: str | None, expires_at: float, proof: str = "") -> Caller:
    scopes = frozenset[Scope]({"user"})
    return Caller(f"user:{subject}", scopes, subject, country, False, expires_at, proof)


LOCAL = Caller("local", EVERY_SCOPE)
# Of the request that the event loop is working on.
CALLER: ContextVar[Caller] = ContextVar("caller")
# The scheme and `Host` that it was sent to.
ORIGIN: ContextVar[str] = ContextVar("origin", default="")
