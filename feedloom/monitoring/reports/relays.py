"""What each `feedloom relay` last said of an application's outbox, kept in the control plane."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from connectors.control import Control
from flows.control.documents import ControlDocument, Documents
from schemas import times
from serving.errors import Unprocessable

MAX_RELAYS = 64
# A relay reports every 5 s.
_SILENT_SECONDS = 30
_OLD_SECONDS = 10


class RelayReport(Struct, frozen=True, kw_only=True):
    waiting_rows: int
    age_seconds: float
    set_aside_rows: int
    trouble: str | None
    reported_at: int


class RelayStatus(Struct):
    """Of an outbox in an application's own database, as last reported."""

    up: bool
    waiting_rows: int
    age_seconds: float
    set_aside_rows: int
    # Why it is not up.
    trouble: str | None
    reported_at: str


class _Reports(Struct, frozen=True):
    by_name: dict[str, RelayReport] = {}
    format_version: int = 1


_REPORTS = ControlDocument("relays", _Reports)


def record_report(control: Control, name: str, report: RelayReport | None) -> list[str]:
    """None forgets the name. Gives the names that are then known."""

    def edit(stored: _Reports | None) -> _Reports:
        merged = {**(stored.by_name if stored else {}), name: report}
        kept = {key: value for key, value in merged.items() if value is not None}
        if len(kept) > MAX_RELAYS:
            raise Unprocessable(
                f"at most {MAX_RELAYS} outboxes are monitored: drop one with `relay --forget`"
            )
        return _Reports(kept)

    return sorted((_REPORTS.change(control, edit) or _Reports()).by_name)


def relay_statuses(documents: Documents, now: int) -> dict[str, RelayStatus]:
    statuses = {}
    for name, report in (_REPORTS.read(documents) or _Reports()).by_name.items():
        silence = (now - report.reported_at) / times.SECOND
        trouble = f"no report for {silence:.0f} s" if silence > _SILENT_SECONDS else report.trouble
        counts = report.waiting_rows, report.age_seconds, report.set_aside_rows
        reported_at = times.format_time(report.reported_at)
        statuses[name] = RelayStatus(trouble is None, *counts, trouble, reported_at)
    return statuses


def relay_problems(statuses: Mapping[str, RelayStatus]) -> Iterator[str]:
    for name, relay in statuses.items():
        if not relay.up:
            yield f"the relay of {name} is down: {relay.trouble}"
        if relay.age_seconds > _OLD_SECONDS:
            yield f"rows have waited {relay.age_seconds:.0f} s in the outbox of {name}"
        if relay.set_aside_rows:
            yield f"the outbox of {name} has rows set aside: see their `error`"
