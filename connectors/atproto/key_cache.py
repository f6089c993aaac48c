"""Accounts' signing keys, kept between requests. It runs on the event loop.

Anyone can make it look up any DID, so all that a look-up costs has a bound.
"""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from cachetools import TTLCache

from connectors.atproto.identity import DidResolver, ResolverUnavailable, SigningKey, Unresolvable
from connectors.quotas import BURST_SECONDS, Charge, LocalAllowances

MAX_KEYS = 50_000
FRESH_SECONDS = 3_600
# While the directory is down, a stale key serves until it is this old.
KEPT_SECONDS = 24 * 3_600
# After a look-up that failed, or that a bad signature caused, its DID has none for this long.
PAUSE_SECONDS = 10
_MAX_PAUSES = 10_000
# Apart, so that strangers' slow hosts cannot keep out the directory's accounts.
MAX_DIRECTORY_LOOKUPS, MAX_WEB_LOOKUPS = 64, 8
# Of each kind, so that forged tokens cannot make this server flood another.
LOOKUPS_PER_MINUTE = 3_000

_Failure = Unresolvable | ResolverUnavailable


class _Known(NamedTuple):
    key: SigningKey
    fetched_at: float


class KeyCache:
    def __init__(self, resolver: DidResolver, clock: Callable[[], float] = time.monotonic) -> None:
        self._resolver = resolver
        self._clock = clock
        self._known = TTLCache[str, _Known](MAX_KEYS, KEPT_SECONDS, clock)
        # Each with its last outcome. Apart from the keys, so that made-up DIDs evict none.
        self._paused = TTLCache[str, SigningKey | _Failure](_MAX_PAUSES, PAUSE_SECONDS, clock)
        self._lookups: dict[str, asyncio.Task[SigningKey | _Failure]] = {}
        self._allowances = LocalAllowances()

    async def verifies(self, did: str, is_signed_by: Callable[[SigningKey], bool]) -> bool:
        """A kept key that fails is fetched again, as the account may have a new one."""
        known = self._known.get(did)
        is_fresh = known is not None and self._clock() < known.fetched_at + FRESH_SECONDS
        if known is not None and is_fresh and is_signed_by(known.key):
            return True
        outcome = self._paused.get(did) or await self._look_up(did, is_repeat=is_fresh)
        if isinstance(outcome, SigningKey):
            return is_signed_by(outcome)
        if isinstance(outcome, ResolverUnavailable) and known and is_signed_by(known.key):
            return True
        raise type(outcome)(str(outcome))  # A new one, or the kept one's traceback would grow.

    async def _look_up(self, did: str, is_repeat: bool) -> SigningKey | _Failure:
        """Requests of one account share it."""
        if did not in self._lookups:
            if not self._admits(is_web=did.startswith("did:web:")):
                return ResolverUnavailable("too many accounts' keys are being looked up")
            self._lookups[did] = asyncio.create_task(self._fetch(did, is_repeat))
        return await asyncio.shield(self._lookups[did])

    def _admits(self, is_web: bool) -> bool:
        running = sum(did.startswith("did:web:") == is_web for did in self._lookups)
        if running >= (MAX_WEB_LOOKUPS if is_web else MAX_DIRECTORY_LOOKUPS):
            return False
        charge = Charge("web" if is_web else "directory", BURST_SECONDS / LOOKUPS_PER_MINUTE)
        return not any(self._allowances.take([charge]))

    async def _fetch(self, did: str, is_repeat: bool) -> SigningKey | _Failure:
        try:
            key = (await self._resolver.resolve(did)).signing_key()
        except (Unresolvable, ResolverUnavailable) as error:
            if isinstance(error, Unresolvable):
                self._known.pop(did, None)
            # A bare copy, as its traceback holds the whole answer.
            self._paused[did] = failure = type(error)(str(error))
            return failure
        finally:
            del self._lookups[did]
        self._known[did] = _Known(key, self._clock())
        if is_repeat:
            self._paused[did] = key
        return key
