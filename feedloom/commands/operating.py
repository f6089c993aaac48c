"""`status`, `pause` and `resume`."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

import typer
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from connectors.log import covers, highest
from feedloom import process, terminal
from feedloom.commands.options import Data, Json, ProjectionName, known_projections, settings_for
from feedloom.data_directory import open_backend
from flows.registry import AUTHORITIES
from flows.runtime.backend import Backend
from flows.runtime.orders import pause_of
from schemas.errors import FeedloomError
from serving import status as pipeline
from serving.progress import Progress, Snapshot, state_of

_WATCH_SECONDS = 1
_POLL_SECONDS = 0.02
_EFFECT_SECONDS = 60
_STYLES = {"running": "green", "joining": "yellow", "paused": "yellow", "stopped": "dim"}


def status(
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every second.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show each projection's state and lag."""
    with closing(open_backend(settings_for(data))) as backend:
        if not watch:
            _print(pipeline.status(backend), as_json)
            return
        console = terminal.results()
        with process.stop_signals() as stopping:
            if as_json or not console.is_terminal:
                while not stopping.is_set():
                    _print(pipeline.status(backend), as_json)
                    stopping.wait(_WATCH_SECONDS)
                return
            with Live(console=console, auto_refresh=False) as live:
                while not stopping.is_set():
                    live.update(_render(pipeline.status(backend)), refresh=True)
                    stopping.wait(_WATCH_SECONDS)


def _print(current: pipeline.Status, as_json: bool) -> None:
    if as_json:
        terminal.print_json(current)
    else:
        terminal.print_table(_render(current))


def _render(current: pipeline.Status) -> Group:
    grid: Table = terminal.table(
        ("projection", "state", "version", "generation", "lag", "seconds", "dead letters"),
        (
            (
                name,
                Text(it.state, _STYLES.get(it.state, "red")),
                it.version,
                it.generation,
                f"{it.lag_events:,}",
                f"{it.lag_seconds:,.1f}",
                f"{it.dead_letters:,}",
            )
            for name, it in current.projections.items()
        ),
    )
    verdict = "caught up" if current.caught_up else "not caught up"
    errors = (f"{name}: {it.error}" for name, it in current.projections.items() if it.error)
    return Group(
        grid,
        Text(f"{current.log.events:,} events in the log; {verdict}."),
        *(Text(terminal.printable(error), "red") for error in errors),
        *(Text(terminal.printable(warning), "yellow") for warning in current.warnings),
        *(Text(line) for line in _standbys(current)),
    )


def _standbys(current: pipeline.Status) -> Iterator[str]:
    for name, it in current.projections.items():
        if len(it.replicas) > 1:
            each = (f"{k} {v.state}, {v.lag_events:,} behind" for k, v in it.replicas.items())
            yield f"{name}: {'; '.join(each)}"


def pause(name: ProjectionName, data: Data = None, as_json: Json = False) -> None:
    """Stop applying events to a projection. Reads go on."""
    _switch(name, True, data, as_json)


def resume(name: ProjectionName, data: Data = None, as_json: Json = False) -> None:
    """Apply events to a paused projection again."""
    _switch(name, False, data, as_json)


def _switch(name: str, paused: bool, data: Data, as_json: bool) -> None:
    known_projections([name])
    settings = settings_for(data)
    with closing(open_backend(settings)) as backend:
        pause_of(name).write(backend.control, paused)
        give_up_at = time.monotonic() + _EFFECT_SECONDS
        while not _is_in_effect(backend, name, paused):
            if time.monotonic() > give_up_at:
                raise FeedloomError(
                    f"{name} has its order, but has not obeyed in {_EFFECT_SECONDS} s"
                )
            time.sleep(_POLL_SECONDS)
    if as_json:
        terminal.print_json({"projection": name, "paused": paused})
        return
    print(f"{name} is {'paused' if paused else 'resumed'}.")
    if paused and name in AUTHORITIES:
        limit = settings.safety.max_lag_seconds
        terminal.note(f"Content reads will answer 503 once it is {limit:g} s behind.", "yellow")


def _is_in_effect(backend: Backend, name: str, paused: bool) -> bool:
    """A worker that is not alive will find the order when it starts."""
    snapshot = Snapshot(backend)
    return all(_obeys(progress, paused) for progress in snapshot.replicas(name))


def _obeys(progress: Progress, paused: bool) -> bool:
    states = [state_of(report, progress.snapshot.now) for report in progress.reports]
    if not paused:
        return "paused" not in states
    read_to = highest(report.read_to for report in progress.reports)
    return "running" not in states and (not progress.is_alive or covers(progress.applied, read_to))
