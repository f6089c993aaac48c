"""`up` and `run`."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from typing import Annotated

import typer

from connectors.log import distance
from feedloom import process, terminal
from feedloom.catching_up import lag_bars
from feedloom.commands.options import Data, Host, Json, Port, known_projections, settings_for
from feedloom.data_directory import open_backend
from feedloom.settings import Settings
from feedloom.supervisor import Supervisor
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError
from serving.progress import Snapshot
from serving.service import Service
from serving.status import status

_TEND_SECONDS = 0.05
_START_SECONDS = 30
_SAFETY_SWEEP_SECONDS = 5


def up(data: Data = None, host: Host = None, port: Port = None, as_json: Json = False) -> None:
    """Run all dataflows, the API and the dashboard, until stopped."""
    settings = settings_for(data, {"server.host": host, "server.port": port})
    run_everything(settings, as_json, beside=lambda service, stopping: nullcontext())


def run_everything(
    settings: Settings,
    as_json: bool,
    beside: Callable[[Service, threading.Event], AbstractContextManager[object]],
) -> None:
    """`beside` is entered once the directory is ours, and left before anything stops."""
    from feedloom.api_server import ApiServer  # Slow to import, and few commands need it.

    with ExitStack() as stack:
        stopping = stack.enter_context(process.stop_signals())
        backend = stack.enter_context(closing(open_backend(settings)))
        service = stack.enter_context(closing(Service(backend, settings.for_service())))
        supervisor = stack.enter_context(closing(Supervisor(settings, list(PROJECTIONS))))
        supervisor.claim()
        server = stack.enter_context(closing(ApiServer(service, settings)))
        stack.enter_context(beside(service, stopping))
        _start_workers(supervisor, service, stopping)
        server.start()
        if as_json:
            terminal.print_json({"url": server.url, "data": str(settings.data)})
        else:
            print(
                f"Feedloom is up at {server.url}/ on {settings.data}. Ctrl-C stops it.", flush=True
            )
        sweep_at = 0.0
        while not stopping.wait(_TEND_SECONDS):
            supervisor.tend()
            server.check()
            if time.monotonic() > sweep_at:  # Reads do this too, but there may be none.
                sweep_at = time.monotonic() + _SAFETY_SWEEP_SECONDS
                with suppress(FeedloomError):
                    service.refresh_safety(Snapshot(backend))


def _start_workers(supervisor: Supervisor, service: Service, stopping: threading.Event) -> None:
    """Returns when they answer queries, so that the first request finds them."""
    started_at, give_up_at = times.now(), time.monotonic() + _START_SECONDS
    supervisor.start()
    while not stopping.wait(_TEND_SECONDS) and time.monotonic() < give_up_at:
        supervisor.tend()
        reports = service.backend.control.reports()
        answering = {it.projection for it in reports if it.started_at >= started_at}
        if answering | supervisor.crashed >= PROJECTIONS.keys():
            return


def run(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME...]", help="All projections by default.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Stop when caught up.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Run only these dataflows, with no API."""
    settings, chosen = settings_for(data), known_projections(names or list(PROJECTIONS))
    with process.stop_signals() as stopping, closing(open_backend(settings)) as backend:
        before = status(backend).projections
        with closing(Supervisor(settings, chosen, once=once)) as supervisor:
            supervisor.claim()
            supervisor.start()
            if not once:
                terminal.note(f"Running {', '.join(chosen)} on {settings.data}. Ctrl-C stops it.")
            with lag_bars(backend, chosen) if once else nullcontext():
                while not supervisor.is_done and not stopping.wait(_TEND_SECONDS):
                    supervisor.tend()
        after = status(backend)
    if once and stopping.is_set():
        raise KeyboardInterrupt
    if as_json:
        terminal.print_json(after)
    rejected = 0
    for name in chosen:
        now = after.projections[name]
        letters = now.dead_letters - before[name].dead_letters
        rejected += letters
        if not as_json:
            read = distance(before[name].offsets, now.offsets)
            behind = f"{now.state}, {now.lag_events:,} behind" if now.lag_events else "caught up"
            dead = f", {letters:,} sent to dead letters" if letters else ""
            print(f"{name}: {read:,} events read{dead}; {behind}")
    if once and rejected:
        raise typer.Exit(process.EXIT_REJECTS)
