"""`up`, `run` and `serve`."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from connectors.log import distance
from feedloom import process
from feedloom.cli.options import Data, Host, Json, Port, known_projections, settings_for
from feedloom.data_directory import open_backend
from feedloom.monitoring.monitor import SAMPLE_SECONDS
from feedloom.monitoring.status import Status, status
from feedloom.periodic import PeriodicJob
from feedloom.processes.catching_up import lag_bars
from feedloom.processes.child import preload
from feedloom.processes.health import HealthServer
from feedloom.processes.live_server import live_server
from feedloom.processes.store_guard import StoreGuard
from feedloom.processes.supervised_worker import WORKER_MODULE
from feedloom.processes.supervisor import Supervisor
from feedloom.processes.webhook.supervised import SupervisedSender
from feedloom.publishing.relay import drain
from feedloom.server import Server
from feedloom.settings import Settings
from feedloom.storage.schedule import Schedule
from feedloom.terminal import counted, note, print_json, print_result
from feedloom.webhook.checkpoint import turn_off, turn_on
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.outdated_workers import OutdatedWorkers, refuse_outdated_workers
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError

if TYPE_CHECKING:
    from feedloom.processes.api_pool.pool import ApiPool
    from feedloom.processes.api_server import ApiServer

_POLL_SECONDS = 0.05
# Once all has started, only a death waits for it. A signal ends the wait at once.
_WATCH_SECONDS = 0.25
_START_SECONDS = 30
_UNHEALTHY_AFTER_SECONDS = 30

Workers = Annotated[
    int | None, Option(metavar="N", help="How many API processes share the port: 1 by default.")
]


def up(
    data: Data = None,
    host: Host = None,
    port: Port = None,
    as_json: Json = False,
    workers: Workers = None,
) -> None:
    """Run all dataflows, the API and the dashboard, until stopped."""
    settings = settings_for(
        data, {"server.host": host, "server.port": port, "server.workers": workers}
    )
    run_everything(settings, as_json, alongside=lambda server, stopping: nullcontext())


def serve(
    data: Data = None,
    host: Host = None,
    port: Port = None,
    as_json: Json = False,
    workers: Workers = None,
) -> None:
    """Run only the API and the dashboard, which answer from the workers of `run`."""
    settings = settings_for(
        data, {"server.host": host, "server.port": port, "server.workers": workers}
    )
    with ExitStack() as stack:
        stopping = stack.enter_context(process.stop_signals())
        backend = stack.enter_context(closing(open_backend(settings)))
        if not _wait_for_upgraded_workers(backend, stopping):
            return
        guard = stack.enter_context(closing(StoreGuard(backend)))
        _, http = _open_api(stack, settings, backend, stopping)
        poll_webhook = _open_webhook(stack, settings, backend)
        _announce(http, settings, as_json)
        while not stopping.wait(_WATCH_SECONDS):
            http.check()
            poll_webhook()
            guard.check()


def run_everything(
    settings: Settings,
    as_json: bool,
    alongside: Callable[[Server, threading.Event], AbstractContextManager[object]],
) -> None:
    """`alongside` is entered once the directory is claimed, and left before anything stops."""
    with ExitStack() as stack:
        stopping = stack.enter_context(process.stop_signals())
        backend = stack.enter_context(closing(open_backend(settings)))
        guard = stack.enter_context(closing(StoreGuard(backend)))
        supervisor = _open_supervisor(stack, settings, backend, list(PROJECTIONS), once=False)
        server, http = _open_api(stack, settings, backend, stopping)
        poll_webhook = _open_webhook(stack, settings, backend)
        stack.enter_context(alongside(server, stopping))
        _start_workers(supervisor, server, stopping)
        if not _wait_for_upgraded_workers(backend, stopping):
            return
        _announce(http, settings, as_json)
        while not stopping.wait(_WATCH_SECONDS):
            supervisor.poll()
            http.check()
            poll_webhook()
            guard.check()


def _wait_for_upgraded_workers(backend: Backend, stopping: threading.Event) -> bool:
    """False if it is told to stop first."""
    told = ""
    while True:
        try:
            refuse_outdated_workers(backend.control)
            return True
        except OutdatedWorkers as refusal:
            if str(refusal) != told:
                note(f"Waiting, as {(told := str(refusal))}.", "yellow")
        if stopping.wait(_WATCH_SECONDS):
            return False


def _open_api(
    stack: ExitStack, settings: Settings, backend: Backend, stopping: threading.Event
) -> tuple[Server, "ApiServer | ApiPool"]:
    # Slow to import, and few commands need them.
    from feedloom.processes.api_pool.pool import ApiPool
    from feedloom.processes.api_server import ApiServer

    server = stack.enter_context(live_server(settings, backend))
    stack.enter_context(closing(PeriodicJob(server.monitor.sample, SAMPLE_SECONDS)))
    is_alone = settings.server.workers == 1
    http = ApiServer(server, settings) if is_alone else ApiPool(server, settings, stopping)
    stack.callback(http.close)
    return server, http


def _open_webhook(stack: ExitStack, settings: Settings, backend: Backend) -> Callable[[], None]:
    """Before the first write is taken. Gives what keeps the sender running."""
    with suppress(FeedloomError):  # After an outage, the sender sets its own start.
        (turn_off if settings.webhook.url is None else turn_on)(backend)
    if settings.webhook.url is None:
        return lambda: None
    return stack.enter_context(closing(SupervisedSender("the webhook's sender", settings))).poll


def _announce(http: "ApiServer | ApiPool", settings: Settings, as_json: bool) -> None:
    http.start()
    text = f"Feedloom is up at {http.url}/ on {settings.data}. Ctrl-C stops it."
    print_result(as_json, {"url": http.url, "data": str(settings.data)}, text)


def _open_supervisor(
    stack: ExitStack, settings: Settings, backend: Backend, names: list[str], *, once: bool
) -> Supervisor:
    supervisor = stack.enter_context(closing(Supervisor(settings, backend, names, once=once)))
    supervisor.claim()
    preload(WORKER_MODULE)
    topology = settings.cluster.topology
    if topology.addresses:

        def is_healthy() -> bool:
            return time.monotonic() - supervisor.polled_at < _UNHEALTHY_AFTER_SECONDS

        address = topology.addresses[topology.process_id]
        stack.enter_context(closing(HealthServer(address, is_healthy)))
    if backend.is_remote and topology.is_leader:
        stack.enter_context(closing(PeriodicJob(partial(_mirror_progress, backend), 1)))
    if not once:
        stack.enter_context(closing(Schedule(settings, backend, names)))
    return supervisor


def _mirror_progress(backend: Backend) -> None:
    """For Kafka's own tools, which show lag by consumer group."""
    state = ClusterState(backend)
    for name in PROJECTIONS:
        if applied := state.of(name).applied:
            backend.log.mirror_progress(name, applied)


def _start_workers(supervisor: Supervisor, server: Server, stopping: threading.Event) -> None:
    """Returns when they answer queries, so that the first request finds them."""
    started_at, give_up_at = times.now(), time.monotonic() + _START_SECONDS
    supervisor.start()
    while not stopping.wait(_POLL_SECONDS) and time.monotonic() < give_up_at:
        supervisor.poll()
        with suppress(FeedloomError):
            reports = server.reads.state_source.reports()
            answering = {report.projection for report in reports if report.started_at >= started_at}
            if answering | supervisor.crashed >= PROJECTIONS.keys():
                return


def run(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME...]", help="The projections to run. Default: all."),
    ] = None,
    once: Annotated[bool, Option("--once", help="Stop when caught up.")] = False,
    process_id: Annotated[
        int | None, Option(help="This process's index in --addresses, from 0.")
    ] = None,
    addresses: Annotated[
        str | None, Option(help="Every process of the cluster, as host:port;host:port.")
    ] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Run only these dataflows, with no API: alone, or as one process of a cluster."""
    flags = {"cluster.process_id": process_id, "cluster.addresses": addresses}
    settings = settings_for(data, flags)
    chosen = known_projections(names or list(PROJECTIONS))
    with (
        process.stop_signals() as stopping,
        closing(open_backend(settings, needs_store=once)) as backend,
    ):
        if once:
            drain(backend)
        before = status(backend) if once else None
        with ExitStack() as stack:
            supervisor = _open_supervisor(stack, settings, backend, chosen, once=once)
            supervisor.start()
            if once:
                stack.enter_context(lag_bars(backend, chosen))
            else:
                note(f"Running {', '.join(chosen)} on {settings.data}. Ctrl-C stops it.")
            while not supervisor.is_done and not stopping.wait(_POLL_SECONDS):
                supervisor.poll()
        if before is not None:
            if stopping.is_set():
                raise KeyboardInterrupt
            _print_summary(chosen, before, status(backend), as_json)


def _print_summary(names: list[str], before: Status, after: Status, as_json: bool) -> None:
    if as_json:
        print_json(after)
    rejected = 0
    for name in names:
        was, now = before.projections[name], after.projections[name]
        rejected += (letters := now.dead_letters - was.dead_letters)
        if not as_json:
            behind = f"{now.state}, {now.lag_events:,} behind" if now.lag_events else "caught up"
            dead = f", {letters:,} sent to dead letters" if letters else ""
            events = counted(distance(was.offsets, now.offsets), "event")
            print(f"{name}: {events} read{dead}; {behind}")
    if rejected:
        raise Exit(process.EXIT_REJECTS)
