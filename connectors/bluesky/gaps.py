"""The stretches of a stream that were never read. They are kept until they have been."""

from connectors.bluesky.record_index import Gap
from schemas.times import format_time

_MAX_GAPS = 20


def describe(gap: Gap) -> str:
    return (
        f"the events from {format_time(gap.since)} to {format_time(gap.until)} are missing. What"
        " was deleted, blocked or hidden then may still be shown. To mend that, pass --from"
        f" {format_time(gap.since)} with a server that has them"
    )


def with_gap(gaps: list[Gap], new: Gap) -> list[Gap]:
    """Those that overlap are joined. So are the oldest, past the bound."""
    joined: list[Gap] = []
    for gap in sorted([*gaps, new]):
        if joined and gap.since <= joined[-1].until:
            gap = Gap(joined[-1].since, max(gap.until, joined.pop().until))
        joined.append(gap)
    if len(joined) > _MAX_GAPS:
        joined[:2] = [Gap(joined[0].since, joined[1].until)]
    return joined


def still_missing(gaps: list[Gap], since: int, until: int) -> list[Gap]:
    """Once all between those times has been read."""
    return [gap for gap in gaps if not since <= gap.since <= gap.until <= until]
