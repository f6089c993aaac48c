"""A lease for one storage job at a time, such as a trim, as each would undo another's work."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from connectors.control import ControlUnavailable
from connectors.filesystem.scratch import scratch_directory
from feedloom.periodic import PeriodicJob
from feedloom.settings import Settings
from flows.backend import Backend
from flows.control.documents import ControlDocument, Documents
from schemas import times
from schemas.errors import FeedloomError

_DURATION = 60 * times.SECOND
_RENEW_SECONDS = 5


class _Lease(Struct, frozen=True):
    holder: str
    job: str
    until: int


_LEASE = ControlDocument("storage/lease", _Lease)


@dataclass(frozen=True)
class StorageLease:
    backend: Backend
    job: str
    holder: str
    # An empty directory, which is gone afterwards.
    scratch: Path

    def renew(self) -> None:
        """Raises if another job holds the lease. Call it before any step that cannot be undone."""

        def renewed(present: _Lease | None) -> _Lease:
            if present and present.holder != self.holder and present.until > times.now():
                other = "an expiry" if present.job == "expire" else f"a {present.job}"
                raise FeedloomError(f"cannot {self.job} during {other}: try again after it")
            return _Lease(self.holder, self.job, times.now() + _DURATION)

        _LEASE.change(self.backend.control, renewed)

    def release(self) -> None:
        _LEASE.change(
            self.backend.control, lambda held: None if held and held.holder == self.holder else held
        )


def is_leased(documents: Documents) -> bool:
    lease = _LEASE.read(documents)
    return lease is not None and lease.until > times.now()


@contextmanager
def storage_lease(settings: Settings, backend: Backend, job: str) -> Iterator[StorageLease]:
    if settings.redis.url is not None and settings.storage.location is None:
        raise FeedloomError(
            f"to {job}, a cluster needs storage.location: a directory or bucket that all its"
            " processes share"
        )
    with scratch_directory(settings.data) as scratch:
        lease = StorageLease(backend, job, secrets.token_hex(8), scratch)
        lease.renew()
        try:
            if job in ("purge", "expire"):  # They rewrite the log.
                backend.first_write.announce()
            with closing(PeriodicJob(lease.renew, _RENEW_SECONDS)):
                # One that a kill left in a directory of 0.1.0 may hold text that is to be purged.
                shutil.rmtree(settings.data / "scratch", ignore_errors=True)
                yield lease
        finally:
            with suppress(ControlUnavailable):
                lease.release()
