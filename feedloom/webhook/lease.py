"""Lets one sender run at a time. Each goes by its own clock, so hosts' clocks may differ."""

import secrets
import time
from math import inf

from msgspec.structs import replace

from feedloom.webhook.checkpoint import CHECKPOINT, Checkpoint, to_resume
from flows.backend import Backend
from schemas import times
from schemas.errors import FeedloomError

LEASE_SECONDS = 10.0
# A sender starts no request after this share of its lease.
_USED_SHARE = 0.8


class TakenOver(FeedloomError):
    pass


class Lease:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._name = secrets.token_hex(8)
        self._renewed_at = -inf
        # Another sender's last report, and when it was first seen here.
        self._watched: tuple[str, int] | None = None
        self._watched_at = 0.0

    @property
    def age_seconds(self) -> float:
        return time.monotonic() - self._renewed_at

    @property
    def is_held(self) -> bool:
        return self.age_seconds < LEASE_SECONDS * _USED_SHARE

    def take(self) -> Checkpoint | None:
        """None while another sender reports."""
        began_at = time.monotonic()

        def taken(stored: Checkpoint | None) -> Checkpoint:
            if stored is not None and self._has_live_rival(stored):
                return stored
            return self._signed(to_resume(stored, self._backend))

        checkpoint = CHECKPOINT.change(self._backend.control, taken)
        if checkpoint is None or checkpoint.sender != self._name:
            return None
        self._renewed_at = began_at
        return checkpoint

    def _has_live_rival(self, stored: Checkpoint) -> bool:
        if stored.sender in ("", self._name):
            return False
        if (report := (stored.sender, stored.reported_at)) != self._watched:
            self._watched, self._watched_at = report, time.monotonic()
        return time.monotonic() - self._watched_at < LEASE_SECONDS

    def _signed(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, sender=self._name, reported_at=times.now())

    def save(self, checkpoint: Checkpoint, *, is_last: bool = False) -> None:
        """It also renews the lease, or at the last gives it up."""
        began_at, signed = time.monotonic(), self._signed(checkpoint)

        def saved(stored: Checkpoint | None) -> Checkpoint:
            if stored is None or stored.sender != self._name:
                self._renewed_at = -inf
                raise TakenOver("another server now sends the webhook")
            return replace(signed, sender="", is_off=stored.is_off) if is_last else signed

        CHECKPOINT.change(self._backend.control, saved)
        self._renewed_at = -inf if is_last else began_at
