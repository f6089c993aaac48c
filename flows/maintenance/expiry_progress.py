"""How far expiry has come."""

from msgspec import Struct

from flows.control.documents import Documents
from flows.control.expiry import EXPIRY, expiry_of
from flows.control.plans import plan_of
from flows.registry import PROJECTIONS
from schemas.times import format_time


class ExpiryStatus(Struct):
    # When the last round began. One that finds nothing old enough ends there.
    checked_at: str
    # Posts and engagements dated before this are gone, as of the last round that ended.
    expired_before: str | None
    # The same of the round under way, and the projections that it has yet to rebuild.
    expiring_before: str | None
    waiting_for: list[str]


def awaited_projections(documents: Documents) -> list[str]:
    """Those with a generation that may hold what the round under way expires."""
    if (horizon := expiry_of(documents).wanted) is None:
        return []
    return [
        name
        for name, projection in PROJECTIONS.items()
        if horizon.bears_on(projection.event_types)
        and (plan := plan_of(name).read(documents))
        and any(generation.horizon != horizon for generation in plan.generations)
    ]


def expiry_status(documents: Documents) -> ExpiryStatus | None:
    if (expiry := EXPIRY.read(documents)) is None:
        return None
    reached, wanted = (
        None if horizon is None else format_time(horizon.before)
        for horizon in (expiry.reached, expiry.wanted)
    )
    waiting_for = awaited_projections(documents)
    return ExpiryStatus(format_time(expiry.began_at), reached, wanted, waiting_for)
