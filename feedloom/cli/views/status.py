"""The status as a table."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Group
from rich.text import Text

from feedloom import terminal
from feedloom.monitoring.history import LagSample
from feedloom.monitoring.reports.relays import RelayStatus
from feedloom.monitoring.reports.streams import GAP_MINUTES, StreamsStatus
from feedloom.monitoring.status import ProjectionStatus, RebuildStatus, Status
from feedloom.terminal import counted, printable
from feedloom.webhook.status import WebhookStatus
from flows.maintenance.expiry_progress import ExpiryStatus
from serving.context import Lag

TREND_SAMPLES = 20
_STYLES = {
    "ok": "green",
    "starting": "cyan",
    "rebuilding": "cyan",
    "catching up": "yellow",
    "paused": "yellow",
}
_HEADINGS = (
    "projection",
    "verdict",
    "state",
    "version",
    "generation",
    "lag",
    "seconds",
    "dead letters",
)
_STAGES = {"canary": "a canary, not yet live", "ready": "cutting over"}
_BARS = "▁▂▃▄▅▆▇█"


def render(
    status: Status, samples: Sequence[LagSample] = (), *, with_problems: bool = True
) -> Group:
    """With samples, it adds each projection's recent lag as bars."""
    rows = (
        (
            name,
            Text(projection.verdict, _STYLES.get(projection.verdict, "red")),
            projection.state,
            projection.version,
            projection.generation,
            f"{projection.lag_events:,}",
            f"{projection.lag_seconds:,.1f}",
            f"{projection.dead_letters:,}",
            *([_bars([past.projections[name].lag_events for past in samples])] if samples else []),
        )
        for name, projection in status.projections.items()
    )
    summary = "caught up" if status.caught_up else "not caught up"
    at = status.log.scrubbed_at
    projections = status.projections.items()
    errors = (f"{name}: {projection.error}" for name, projection in projections if projection.error)
    details = (
        f"{name}: {line}" for name, projection in projections for line in _details(projection)
    )
    said = {*status.warnings, *(f"{name} is {each.verdict}" for name, each in projections)}
    problems = [problem for problem in status.problems if with_problems and problem not in said]
    return Group(
        terminal.table((*_HEADINGS, "trend") if samples else _HEADINGS, rows),
        Text(f"{status.log.events:,} events in the log; {summary}."),
        *([Text(f"The log was last read through, sound, at {at[:19]}Z.")] if at else []),
        *(map(Text, _expiry_lines(status.expiry)) if status.expiry else ()),
        *(Text(printable(error), "red") for error in (*problems, *errors)),
        *(Text(printable(warning), "yellow") for warning in status.warnings),
        *(Text(printable(line)) for line in details),
        *(_relay_line(name, relay) for name, relay in status.relays.items()),
        *([_webhook_line(status.webhook)] if status.webhook else []),
        *map(Text, _stream_lines(status.streams)),
    )


def _stream_lines(streams: StreamsStatus) -> Iterator[str]:
    if streams.open or streams.recent_gaps:
        gaps = counted(streams.recent_gaps, "gap")
        yield f"streams: {streams.open:,} open, {gaps} in the last {GAP_MINUTES} minutes"


def _webhook_line(webhook: WebhookStatus) -> Text:
    line = (
        f"webhook: {webhook.lag_seconds:,.1f} s behind, {webhook.waiting:,} waiting,"
        f" {webhook.delivered:,} delivered, {webhook.dropped:,} dropped"
    )
    line += "" if webhook.up else "; no server sends it"
    if webhook.last_error_at is not None:
        line += f"; at {webhook.last_error_at[:19]}Z {webhook.last_error}"
    return Text(printable(line), "" if webhook.up else "red")


def _expiry_lines(expiry: ExpiryStatus) -> Iterator[str]:
    if expiry.expired_before:
        yield f"Posts before {expiry.expired_before[:19]}Z have expired."
    if expiry.expiring_before:
        left = ", ".join([*expiry.waiting_for, "the log"])
        yield f"Posts before {expiry.expiring_before[:19]}Z are expiring. Still to do: {left}."
    else:
        yield f"Expiry last looked for old posts at {expiry.checked_at[:19]}Z."


def _relay_line(name: str, relay: RelayStatus) -> Text:
    counts = f"{relay.waiting_rows:,} waiting, {relay.set_aside_rows:,} set aside"
    line = "; ".join(filter(None, [f"relay of {name}: {counts}", relay.trouble]))
    return Text(printable(line), "red" if relay.trouble or relay.set_aside_rows else "")


def _bars(values: list[int]) -> str:
    """Only no lag at all gets the lowest bar."""
    top = max(values) or 1
    return "".join(_BARS[-(-value * (len(_BARS) - 1) // top)] for value in values)


def _details(projection: ProjectionStatus) -> Iterator[str]:
    if projection.verdict == "catching up" and projection.seconds_left is not None:
        yield f"about {projection.seconds_left:,.0f} s to go"
    if projection.verdict not in ("ok", "rebuilding"):
        yield from _lagging("shard", projection.shard_lags)
        yield from _lagging("partition", projection.partition_lags)
    if len(projection.replicas) > 1:
        yield "; ".join(
            f"{k} {v.verdict}, {v.lag_events:,} behind" for k, v in projection.replicas.items()
        )
    if rebuild := projection.rebuild:
        yield ", ".join(_rebuild_facts(rebuild))
    if previous := projection.previous:
        yield (
            f"generation {previous.generation} is kept for a rollback until"
            f" {previous.retire_at[:19]}Z, {previous.lag_events:,} behind"
        )


def _rebuild_facts(rebuild: RebuildStatus) -> Iterator[str]:
    """Only a build has progress to show: at 100%, a canary would read as finished."""
    stage = _STAGES.get(rebuild.stage, rebuild.stage)
    stage = "starting" if rebuild.verdict == "starting" else stage
    yield f"generation {rebuild.generation} is {stage}{' for expiry' * rebuild.expiring}"
    if stage == "building":
        yield f"{math.floor(rebuild.progress * 100)}%"
        if rebuild.seconds_left:
            yield f"about {rebuild.seconds_left:,.0f} s to go"
    if rebuild.verdict not in ("ok", "starting", "catching up"):
        yield rebuild.verdict
    if rebuild.error:
        yield rebuild.error


def _lagging(kind: str, lags: dict[int, Lag]) -> Iterator[str]:
    """Worth a line only when the lag is not everywhere."""
    lagging = [str(number) for number, lag in lags.items() if lag.lag_events]
    if 0 < len(lagging) < len(lags):
        yield f"the lag is in {kind}{'s' * (len(lagging) > 1)} {', '.join(lagging)}"
