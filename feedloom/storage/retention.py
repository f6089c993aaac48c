"""Trims the log behind an archive of the records that still count."""

from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from connectors.log import Offsets, RecordBatch, Revision, covers, highest, lowest, read_through
from connectors.storage.archive import Archive
from feedloom.settings import Settings
from feedloom.storage.compaction import Compactor
from feedloom.storage.lease import StorageLease, storage_lease
from feedloom.storage.log_access import archived_log
from feedloom.storage.settings_checks import require_snapshot_location
from feedloom.store_record import require_policy
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.expiry import horizons_in_use
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError
from serving.access.policy import refuse_under_hold


class Trimmed(Struct):
    # The archive stands for everything before these offsets, with this many records.
    through: Offsets
    archived_records: int
    # Projections that have yet to apply events which are old enough to go.
    held_back_by: list[str]


def trim(settings: Settings, backend: Backend) -> Trimmed:
    if (seconds := settings.storage.retention_seconds) is None:
        raise FeedloomError("retention is off: set storage.retention_seconds")
    require_policy(backend)
    refuse_under_hold(backend.canonical, "a trim")
    log = archived_log(backend)
    with storage_lease(settings, backend, "trim") as lease:
        old = log.live.offsets_at(times.now() - round(seconds * times.SECOND))
        cluster = ClusterState(backend)
        applied = {name: cluster.of(name).applied for name in PROJECTIONS if cluster.plan(name)}
        if (archive := log.archives.current()) is None:
            require_snapshot_location(backend)  # Or the history goes where no worker looks.
            archive = Archive({}, [])
        through = highest([archive.through, lowest([old, *applied.values()])])
        if not covers(archive.through, through):
            archive = write_archive(lease, through)
        log.trim(archive.through)
    behind = [name for name, offsets in applied.items() if not covers(offsets, old)]
    return Trimmed(archive.through, archive.records, behind)


def write_archive(lease: StorageLease, through: Offsets, revise: Revision | None = None) -> Archive:
    """Compacts the last archive and the log, up to `through`, into a new archive."""
    log = archived_log(lease.backend)

    def kept(compactor: Compactor) -> Iterator[RecordBatch]:
        for batch in map(compactor.compact, read_through(log, through)):
            yield batch if revise is None else batch.revised(revise)
        lease.renew()
        refuse_under_hold(lease.backend.canonical, f"a {lease.job}")  # One may have come meanwhile.

    horizons = {
        horizon.with_types(projection.also_expiring)
        for horizon in horizons_in_use(lease.backend.documents())
        for projection in PROJECTIONS.values()
    }
    with closing(Compactor(lease.scratch, horizons)) as compactor:
        compactor.scan(lease.backend.codec, read_through(log, through))
        return log.archives.write(kept(compactor), through)
