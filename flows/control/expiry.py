"""How far posts have expired."""

from msgspec import Struct

from connectors.log import EventLog
from connectors.storage.archived_log import ArchivedLog
from flows.control.documents import ControlDocument, Documents
from flows.control.plans import plan_of, planned_projections
from schemas.horizon import Horizon


class Expiry(Struct, frozen=True):
    # When the last round began.
    began_at: int = 0
    # Of the round under way.
    wanted: Horizon | None = None
    # Of the last round that ended.
    reached: Horizon | None = None
    format_version: int = 1


EXPIRY = ControlDocument("storage/expiry", Expiry)


def expiry_of(documents: Documents) -> Expiry:
    return EXPIRY.read(documents) or Expiry()


def horizons_in_use(documents: Documents) -> set[Horizon]:
    plans = filter(None, (plan_of(name).read(documents) for name in planned_projections(documents)))
    planned = (generation.horizon for plan in plans for generation in plan.generations)
    return set(filter(None, [expiry_of(documents).wanted, *planned]))


def latest_horizon(documents: Documents, log: EventLog) -> Horizon | None:
    """For whatever reads the log from its start. Without it, a late repeat of a post whose delete
    has expired would count."""
    found: list[Horizon | None] = [*horizons_in_use(documents)]
    # The archive's outlasts the control plane.
    if isinstance(log, ArchivedLog) and log.live.earliest() and (archive := log.archives.current()):
        found.append(archive.horizon)
    return max(filter(None, found), key=_reach, default=None)


def _reach(horizon: Horizon) -> tuple[int, int]:
    return horizon.before, len(horizon.app_types)
