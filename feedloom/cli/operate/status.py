"""`status`."""

import time
from contextlib import ExitStack, closing, nullcontext
from typing import Annotated

from rich.live import Live
from typer import Exit, Option

from feedloom import process, terminal
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Data, Json
from feedloom.cli.views.status import TREND_SAMPLES, render
from feedloom.monitoring.monitor import SAMPLE_SECONDS, Monitor, Observation
from feedloom.monitoring.reports.starts import START_SECONDS
from feedloom.monitoring.status import Status, status_of
from feedloom.shared_settings import with_shared
from feedloom.storage.scrubbing import scrub_now
from feedloom.terminal import note, print_json, print_table
from flows.registry import PROJECTIONS
from schemas.errors import FeedloomError
from serving.freshness.cluster_watch import ClusterWatch

_RECHECK_SECONDS = 0.25


def status(
    watch: Annotated[bool, Option("--watch", help="Refresh every second.")] = False,
    check: Annotated[
        bool, Option("--check", help="Exit with status 1 if anything needs an operator.")
    ] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show each projection's lag, and a verdict on it."""
    if watch and check:
        raise FeedloomError("--check looks once and --watch never ends: give one of them")
    with open_deployment(data, beside_any_release=True) as (settings, backend):
        max_lag = with_shared(settings, backend.documents()).safety.max_lag_seconds
        if watch:
            with closing(ClusterWatch(backend)) if backend.is_remote else nullcontext() as source:
                _keep_showing(Monitor(backend, settings.monitoring, source), max_lag, as_json)
            return
        if check and not backend.is_remote:
            scrub_now(settings, backend)
        monitor = Monitor(backend, settings.monitoring)
        unstarted = _wait_for_starts(monitor) if check else []
        current = status_of(backend, _settled_observation(monitor), max_lag)
        current.problems += [f"{name} keeps starting" for name in unstarted]
        _print(current, as_json, with_problems=not check)
    if check and current.problems:
        for problem in current.problems:
            note(problem, "red")
        raise Exit(process.EXIT_REJECTS)


def _wait_for_starts(monitor: Monitor) -> list[str]:
    """One that starts needs no operator, but serves nothing yet. Gives those that are left."""
    give_up_at = time.monotonic() + START_SECONDS + _RECHECK_SECONDS
    while True:
        observation = monitor.observe()
        starting = [name for name in PROJECTIONS if observation.verdict(name) == "starting"]
        if not starting or time.monotonic() > give_up_at:
            return starting
        time.sleep(_RECHECK_SECONDS)


def _settled_observation(monitor: Monitor) -> Observation:
    """A worker that is behind is watched until it moves, or has stood still for long enough."""
    observation = monitor.observe()
    give_up_at = time.monotonic() + monitor.settings.stall_seconds
    while any(assessment.is_in_doubt for assessment in observation.assessments.values()):
        is_last = time.monotonic() >= give_up_at
        time.sleep(_RECHECK_SECONDS)
        observation = monitor.observe()
        if is_last:
            break
    return observation


def _keep_showing(monitor: Monitor, max_lag_seconds: float, as_json: bool) -> None:
    console = terminal.results()
    with ExitStack() as stack:
        stopping = stack.enter_context(process.stop_signals())
        live = None
        if console.is_terminal and not as_json:
            live = stack.enter_context(Live(console=console, auto_refresh=False))
        while not stopping.is_set():
            current = status_of(monitor.backend, monitor.observe(), max_lag_seconds)
            if live is None:
                _print(current, as_json)
            else:
                monitor.sample()
                samples = monitor.history(TREND_SAMPLES).samples
                live.update(render(current, samples), refresh=True)
            stopping.wait(SAMPLE_SECONDS)


def _print(current: Status, as_json: bool, *, with_problems: bool = True) -> None:
    if as_json:
        print_json(current)
    else:
        print_table(render(current, with_problems=with_problems))
