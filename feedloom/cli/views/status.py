"""The status as a table."""

from collections.abc import Iterator, Sequence

from rich.console import Group
from rich.text import Text

from feedloom import terminal
from feedloom.monitoring.history import LagSample
from feedloom.monitoring.relays import RelayStatus
from feedloom.monitoring.status import ProjectionStatus, Status
from feedloom.terminal import printable
from feedloom.webhook.status import WebhookStatus
from flows.maintenance.expiry_progress import ExpiryStatus
from serving.context import Lag

TREND_SAMPLES = 20
_STYLES = {"ok": "green", "rebuilding": "cyan", "catching up": "yellow", "paused": "yellow"}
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
_BARS = "▁▂▃▄▅▆▇█"


def render(status: Status, samples: Sequence[LagSample] = ()) -> Group:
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
    return Group(
        terminal.table((*_HEADINGS, "trend") if samples else _HEADINGS, rows),
        Text(f"{status.log.events:,} events in the log; {summary}."),
        *([Text(f"The log was last read through, sound, at {at[:19]}Z.")] if at else []),
        *(map(Text, _expiry_lines(status.expiry)) if status.expiry else ()),
        *(Text(printable(error), "red") for error in errors),
        *(Text(printable(warning), "yellow") for warning in status.warnings),
        *(Text(printable(line)) for line in details),
        *(_relay_line(name, relay) for name, relay in status.relays.items()),
        *([_webhook_line(status.webhook)] if status.webhook else []),
    )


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
        parts = [f"generation {rebuild.generation} is {rebuild.stage}", f"{rebuild.progress:.0%}"]
        parts += [f"about {rebuild.seconds_left:,.0f} s to go"] if rebuild.seconds_left else []
        parts += [rebuild.verdict] if rebuild.verdict not in ("ok", "catching up") else []
        yield ", ".join(filter(None, [*parts, rebuild.error]))
    if previous := projection.previous:
        yield (
            f"generation {previous.generation} is kept for a rollback until"
            f" {previous.retire_at[:19]}Z, {previous.lag_events:,} behind"
        )


def _lagging(kind: str, lags: dict[int, Lag]) -> Iterator[str]:
    """Worth a line only when the lag is not everywhere."""
    lagging = [str(number) for number, lag in lags.items() if lag.lag_events]
    if 0 < len(lagging) < len(lags):
        yield f"the lag is in {kind}{'s' * (len(lagging) > 1)} {', '.join(lagging)}"
