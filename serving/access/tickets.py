"""Tickets, which stand for a token in a stream's address, as `EventSource` can send no header.

An address ends up in logs, so a ticket soon stops opening streams. But `EventSource` reconnects to
that address for as long as its page is open. So each id of the stream ends with a secret from
inside the ticket, and whoever sends that back as `Last-Event-ID` may go on.
"""

import hmac
import secrets
import time

from msgspec import Struct

from schemas.times import SECOND, format_time
from serving.access.callers import Caller, end_user
from serving.errors import BadRequest, Unauthorized
from serving.tokens import Cursors

OPENING_SECONDS = 60
# A key does not expire, but what a browser holds must.
_SECONDS_FROM_A_KEY = 3_600
PROOF_SEPARATOR = "."


class StreamTicket(Struct):
    ticket: str
    # Until when it opens a new stream.
    expires_at: str


class _Held(Struct, array_like=True, frozen=True):
    account_id: str
    country: str | None
    opens_until: float
    ends_at: float
    proof: str


class Tickets:
    def __init__(self, secret: bytes, credentials_digest: bytes) -> None:
        """A change of any key voids them all, as one may have come from a key that has leaked."""
        self._sealed = Cursors(secret, ("ticket", credentials_digest))

    def issue(self, caller: Caller, account_id: str) -> StreamTicket:
        now = time.time()
        ends_at = caller.expires_at if caller.subject else now + _SECONDS_FROM_A_KEY
        opens_until = min(now + OPENING_SECONDS, ends_at)
        held = _Held(account_id, caller.country, opens_until, ends_at, secrets.token_urlsafe(12))
        return StreamTicket(self._sealed.write(held), format_time(int(opens_until * SECOND)))

    def caller(self, ticket: str, last_event_id: str) -> Caller:
        try:
            held = self._sealed.read(ticket, _Held)
        except BadRequest:
            raise Unauthorized("the ticket is damaged, or the keys have changed") from None
        proof = last_event_id.partition(PROOF_SEPARATOR)[2]
        goes_on = hmac.compare_digest(proof.encode(), held.proof.encode())
        if time.time() >= (held.ends_at if goes_on else held.opens_until):
            raise Unauthorized("the ticket has expired: get another")
        return end_user(held.account_id, held.country, held.ends_at, held.proof)
