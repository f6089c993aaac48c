"""One process's part of one generation of a projection: its shards, dataflow and query server."""

import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from connectors.control import WorkerReport, WorkerState
from connectors.filesystem.disk import free_bytes
from connectors.log import LogTruncated, Offsets, covers, lowest
from connectors.rpc import RpcServer, join_address, split_address
from connectors.shard_store import MIB
from flows.backend import Backend
from flows.control.documents import Documents, pause_of
from flows.control.heartbeat import Heartbeat
from flows.control.outdated_workers import known_schemas
from flows.control.plans import Generation, Rebuild, plan_of
from flows.projection import Projection
from flows.query.server import answer
from flows.registry import number_of
from flows.runtime.cluster.backpressure import Window
from flows.runtime.cluster.links import Links
from flows.runtime.cluster.peers import PeerLost, Peers
from flows.runtime.cluster.topology import Topology
from flows.runtime.dataflow import ClusterRun, Wiring, run_dataflow
from flows.runtime.intake import Intake
from flows.runtime.rejections import Rejections
from flows.runtime.rewinding import Rewinder
from flows.runtime.state_directory import StateDirectory
from flows.runtime.tasks import Handler, TaskContext, TaskRunner
from flows.runtime.write_budget import Budget
from flows.shard import ProjectionSettings, Shard
from flows.state.corruption import marking_corruption
from schemas import times
from schemas.errors import FeedloomError

# A lone worker may block for longer, as no peer's deliveries wait behind its source.
_LONE_WAIT_SECONDS = 0.05
_LONE_IDLE_SECONDS = 0.2
_CLUSTER_WAIT_SECONDS = 0.025
_WATCH_SECONDS = 1.0
_BUSY_WATCH_SECONDS = 0.1
# A dataflow whose workers all answer gets this many times the watchdog's timeout.
_STUCK_AFTER_WATCHDOGS = 6
_STALL_RETRY_SECONDS = 0.5


class Interrupted(Exception):
    """Told to stop in the middle of a batch, which the next start reads again."""


class Worker:
    """Answers queries from entering to leaving, and applies events while `run` lasts."""

    def __init__(
        self,
        projection: Projection,
        settings: ProjectionSettings,
        backend: Backend,
        state: Path,
        generation: Generation | None = None,
        topology: Topology | None = None,
        task_handlers: Mapping[str, Handler] | None = None,
    ) -> None:
        self._settings = settings
        self._backend = backend
        self._topology = topology = topology or Topology()
        workers = topology.share.workers
        self._is_alone = workers == 1
        self._directory = StateDirectory(state, projection, settings)
        self.generation = generation or self._directory.plan(backend, workers).live
        self.projection = projection.at_version(self.generation.version)
        self.shards: dict[int, Shard[Any]] = {}
        self._rewinder = Rewinder(backend, self.shards)
        # While one of these is true, it reads no more of the log.
        self.holds: list[Callable[[], bool]] = []
        self._commit_lock = threading.Lock()
        self._ports = number_of(projection.name), self.generation.slot
        addresses = topology.query_addresses(*self._ports)
        self._address = addresses[topology.process_id]
        self._peers = Peers(addresses, topology.process_id, backend.secret)
        self._heartbeat = Heartbeat(backend.control, self.report)
        context = partial(
            TaskContext, self.projection, self.generation, self.shards, backend, self._commit_lock
        )
        self._tasks = TaskRunner(task_handlers or {}, context, topology.replica, self._heartbeat)
        self._pause = pause_of(projection.name)
        self._incarnation = secrets.token_hex(8)
        self._started_at = times.now()
        self._report_numbers = count()
        self._intake: Intake | None = None
        self._end: WorkerState | None = None
        self._error: str | None = None
        self._closing = ExitStack()

    def __enter__(self) -> "Worker":
        try:
            self._open()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def _open(self) -> None:
        log, numbers = self._backend.log, self._topology.local_shards(self.generation.shards)
        self.shards |= self._directory.open_shards(
            self.generation, numbers, log.log_id, self._closing, self._backend.snapshots
        )
        self._rewinder.rewind()
        head = log.head()
        for shard in self.shards.values():
            if not covers(head, shard.offsets):
                raise FeedloomError(
                    f"{shard.store.path} holds events past the end of the log: restore the log,"
                    f" or move {self._directory.path} away to build it again"
                )
        answer_here = partial(answer, self.shards, self._incarnation, self.report)
        host, port = split_address(self._address)
        try:
            server = RpcServer(host, port, self._backend.secret, answer_here)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (")[0]
            raise FeedloomError(f"cannot listen on {self._address}: {cause}") from None
        self._closing.callback(server.close)
        self._address = join_address(host, server.port)
        self._closing.callback(self._heartbeat.close)
        self._closing.callback(self._tasks.close)
        self._heartbeat.on_documents = self._tasks.poll
        self._heartbeat.start()

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._closing.close()
        has_failed = isinstance(error, Exception) and not isinstance(error, PeerLost | LogTruncated)
        self._end = "failed" if has_failed else "stopped"
        self._error = (str(error) or type(error).__name__) if has_failed else None
        self._heartbeat.report_now()

    @property
    def documents(self) -> Documents:
        return self._heartbeat.documents

    @property
    def own_rebuild(self) -> Rebuild | None:
        """While its generation is being built."""
        plan = plan_of(self.projection.name).read(self.documents)
        rebuild = plan.rebuild if plan else None
        return rebuild if rebuild and rebuild.generation == self.generation else None

    @property
    def applied(self) -> Offsets:
        return lowest([shard.progress.offsets for shard in self.shards.values()])

    def run(self, stopping: threading.Event, *, once: bool) -> None:
        """Apply events until `stopping` is set, or with `once` up to the log's present end.

        In a cluster Bytewax's threads may outlast this, so the process must then exit.
        """
        log, share = self._backend.log, self._topology.share
        self._rewinder.rewind()
        start = self.applied if self._is_alone else self._peers.join(self.report, stopping)
        if start is None:
            return
        if not self._is_alone:  # A peer may have checked its offsets under other leaders.
            self._rewinder.require_same_leaders()
        reader = log.reader(start, share, self._rewinder.leader_epochs)
        head = log.head() if once else {}
        window = None if self._is_alone else Window()
        self._intake = Intake(
            reader,
            start,
            batch_events=self._settings.batch_events,
            linger_seconds=self._settings.linger_seconds,
            wait_seconds=_LONE_WAIT_SECONDS if self._is_alone else _CLUSTER_WAIT_SECONDS,
            stop_at={p: end for p, end in head.items() if share.includes(p)} if once else None,
            should_stop=partial(self._should_stop, stopping),
            should_pause=self._should_pause,
            holds=self._holds(window),
            window=window,
            has_backlog=lambda: any(shard.has_backlog for shard in self.shards.values()),
            idle_seconds=_LONE_IDLE_SECONDS if self._is_alone else 0,
        )
        begun = {p: offset for p, offset in start.items() if offset and share.includes(p)}
        wiring = Wiring(
            self.projection,
            self.generation.shards,
            self.generation.horizon,
            self.shards,
            self._intake,
            self._backend,
            Rejections(self.projection, self._backend, self._settings, begun).check,
            on_commit=self._heartbeat.report_soon,
            on_stall=partial(self._on_stall, stopping),
            commit_lock=self._commit_lock,
        )
        try:
            if window is None:
                with closing(reader):
                    run_dataflow(wiring)
                if once and not self._intake.is_paused:
                    self._clear_backlog(stopping)
            else:
                self._run_with_peers(wiring, window, stopping)
        except Interrupted:
            pass
        if self._heartbeat.lease_lost is not None:
            raise self._heartbeat.lease_lost
        self._heartbeat.report_now()

    def _clear_backlog(self, stopping: threading.Event) -> None:
        for shard in self.shards.values():
            while shard.has_backlog and not self._should_stop(stopping):
                with self._commit_lock, marking_corruption(shard.store.path):
                    shard.maintain()

    def _should_stop(self, stopping: threading.Event) -> bool:
        return stopping.is_set() or self._heartbeat.lease_lost is not None

    def _should_pause(self) -> bool:
        if is_paused := bool(self._pause.read(self.documents)) and not self.own_rebuild:
            self._rewinder.watch()
        return is_paused

    def _holds(self, window: Window | None) -> list[Callable[[], bool]]:
        holds = [*self.holds, *([] if window is None else [window.is_full])]
        if (mib_per_second := self._settings.write_mib_per_second) is not None:
            holds.append(Budget(mib_per_second * MIB, self._written_bytes).is_spent)
        return holds

    def _written_bytes(self) -> int:
        return sum(shard.written_bytes for shard in self.shards.values())

    def _run_with_peers(self, wiring: Wiring, window: Window, stopping: threading.Event) -> None:
        topology, timeout = self._topology, self._topology.watchdog_seconds
        # With the ensemble in the secret, a process of an earlier run cannot take a link.
        secret = self._backend.secret + self._peers.ensemble.encode()
        addresses = topology.dataflow_addresses(*self._ports)
        links = Links(addresses, topology.process_id, secret, timeout)
        run = ClusterRun(wiring, links)
        try:
            while not run.has_ended(
                _BUSY_WATCH_SECONDS if window.used_share > 0.1 else _WATCH_SECONDS
            ):
                if self._should_stop(stopping):
                    return
                if (theirs := self._peers.check(timeout)) is not None:
                    ours = [shard.offsets for shard in self.shards.values()]
                    window.acknowledge(lowest(theirs + ours))
                if (seconds := window.oldest_seconds) > timeout * _STUCK_AFTER_WATCHDOGS:
                    raise PeerLost(f"a batch has not been committed in {seconds:.0f} s")
        finally:
            run.abandon()
            links.close()

    def _on_stall(self, stopping: threading.Event, cause: FeedloomError | None) -> None:
        self._error = None if cause is None else f"stalled: {cause}"
        if cause is not None and stopping.wait(_STALL_RETRY_SECONDS):
            raise Interrupted

    def finish(self) -> None:
        """Does the work that shards have deferred, so that the next start has none."""
        if self._is_alone:  # A cluster's commit lock stays held once its run has ended.
            with self._commit_lock:
                for shard in self.shards.values():
                    with marking_corruption(shard.store.path):
                        shard.finish()
        self._heartbeat.report_now()

    def _state(self) -> WorkerState:
        if self._intake is None:
            return "running" if self._is_alone else "joining"
        return "paused" if self._intake.is_paused else "running"

    def _free_bytes(self) -> int | None:
        try:
            return free_bytes(self._directory.path)
        except OSError:  # A failing disk must not keep its worker from saying so.
            return None

    def report(self) -> WorkerReport:
        return WorkerReport(
            projection=self.projection.name,
            version=self.generation.version,
            generation=self.generation.number,
            replica=self._topology.replica,
            worker=self._topology.process_id,
            workers=self._topology.share.workers,
            incarnation=self._incarnation,
            ensemble=self._peers.ensemble,
            address=self._address,
            log_id=self._backend.log.log_id,
            state=self._end or self._state(),
            started_at=self._started_at,
            reported_at=times.now(),
            number=next(self._report_numbers),
            shard_count=self.generation.shards,
            shards={number: shard.progress for number, shard in self.shards.items()},
            read_to=self._intake.read_to if self._intake else {},
            error=self._error or (None if self._end else self._peers.error),
            task=self._tasks.progress,
            free_bytes=self._free_bytes(),
            known_schemas=known_schemas(),
        )
