"""Workers of an earlier release, which would set this one's events aside as dead letters.

Such an event may protect an account or narrow a post's audience, so nothing writes beside them.
"""

from connectors.control import Control, ControlUnavailable
from schemas import times
from schemas.catalog import catalog
from schemas.errors import FeedloomError

# Longer than a worker takes to look dead, as one that is only slow would go on.
_GONE_AFTER = 10 * times.SECOND


class OutdatedWorkers(FeedloomError):
    pass


def known_schemas() -> int:
    """No schema is ever taken away, so a release that has fewer lacks some."""
    return len(catalog().versions)


def refuse_outdated_workers(control: Control) -> None:
    try:
        reports = control.reports()
    except ControlUnavailable:  # Its outage must not keep a server or an operator out.
        return
    replicas = {
        report.replica
        for report in reports
        if report.known_schemas < known_schemas()
        and report.state not in ("stopped", "failed")
        and times.now() - report.reported_at < _GONE_AFTER
    }
    if replicas:
        raise OutdatedWorkers(
            f"the workers of {' and '.join(sorted(replicas))} run an earlier release, which cannot"
            " read this one's events: restart their `up` or `run` with this release"
        )
