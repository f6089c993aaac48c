"""One process's part of a projection: it applies the log, answers queries and reports progress."""

import logging
import secrets
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from connectors.control import ControlUnavailable, WorkerReport, WorkerState
from connectors.log import Offsets, Share, covers, lowest
from connectors.rpc import RpcServer, join_address
from flows.projection import Projection
from flows.runtime.answers import answer
from flows.runtime.backend import Backend
from flows.runtime.dataflow import Wiring, run_dataflow
from flows.runtime.intake import Intake
from flows.runtime.state_directory import GENERATION, StateDirectory
from flows.shard import ProjectionSettings, Shard
from schemas import times
from schemas.errors import FeedloomError

HEARTBEAT_SECONDS = 0.5
_PAUSE_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Worker:
    """Answers queries from entering to leaving, and applies events while `run` lasts."""

    def __init__(
        self, projection: Projection, settings: ProjectionSettings, backend: Backend, state: Path
    ) -> None:
        self.projection = projection
        self._settings = settings
        self._backend = backend
        self._directory = StateDirectory(state, projection, settings)
        self._incarnation = secrets.token_hex(8)
        self._started_at = times.now()
        self.shards: dict[int, Shard[Any]] = {}
        self._address = ""
        self._intake: Intake | None = None
        self._pause_wanted = False
        self._closing = ExitStack()
        self._report_turn = threading.Lock()

    def __enter__(self) -> "Worker":
        try:
            self._open()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def _open(self) -> None:
        log = self._backend.log
        self.shards = self._directory.open_shards(Share(), log.log_id, self._closing)
        head = log.head()
        for shard in self.shards.values():
            if not covers(head, shard.offsets):
                raise FeedloomError(
                    f"{shard.store.path} holds events past the end of the log: restore the log,"
                    f" or move {shard.store.path.parent.parent} away to build it again"
                )
        answer_here = partial(answer, self.shards, self._incarnation)
        server = RpcServer("127.0.0.1", 0, self._backend.secret, answer_here)
        self._closing.callback(server.close)
        self._address = join_address("127.0.0.1", server.port)
        # Reported before the first look at the pause flag, so that `pause` either sees this
        # worker and waits for it, or is seen by it.
        self._report()
        self._pause_wanted = self.projection.name in self._backend.control.paused()

        closed = threading.Event()
        pulse = threading.Thread(target=self._keep_reporting, args=(closed,), daemon=True)
        pulse.start()
        self._closing.callback(pulse.join)
        self._closing.callback(closed.set)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._closing.close()
        if isinstance(error, Exception):
            self._report("failed", str(error) or type(error).__name__)
        else:
            self._report("stopped")

    @property
    def applied(self) -> Offsets:
        return lowest([shard.progress.offsets for shard in self.shards.values()])

    def run(self, stopping: threading.Event, *, once: bool) -> None:
        """Apply events until `stopping` is set, or with `once` up to the log's present end."""
        log, start = self._backend.log, self.applied
        reader = log.reader(start, Share())
        self._intake = Intake(
            reader,
            start,
            batch_events=self._settings.batch_events,
            stop_at=log.head() if once else None,
            stopping=stopping,
            should_pause=lambda: self._pause_wanted,
        )
        wiring = Wiring(
            self.projection,
            self._directory.shard_count,
            self.shards,
            self._intake,
            self._backend.codec,
            self._backend.dead_letters,
            on_commit=self._report,
        )
        try:
            run_dataflow(wiring)
        finally:
            reader.close()
        self._report()

    def finish(self) -> None:
        """Does the work that shards have deferred, so that the next start has none."""
        for shard in self.shards.values():
            shard.finish()
        self._report()

    def _keep_reporting(self, closed: threading.Event) -> None:
        reported = (self._state(), time.monotonic())
        while not closed.wait(_PAUSE_POLL_SECONDS):
            try:
                self._pause_wanted = self.projection.name in self._backend.control.paused()
            except ControlUnavailable:
                continue
            if self._state() != reported[0] or time.monotonic() > reported[1] + HEARTBEAT_SECONDS:
                reported = (self._state(), time.monotonic())
                self._report()

    def _state(self) -> WorkerState:
        return "paused" if self._intake is not None and self._intake.is_paused else "running"

    def _report(self, state: WorkerState | None = None, error: str | None = None) -> None:
        with self._report_turn:
            report = WorkerReport(
                projection=self.projection.name,
                version=self.projection.version,
                generation=GENERATION,
                worker=0,
                incarnation=self._incarnation,
                address=self._address,
                state=state or self._state(),
                started_at=self._started_at,
                reported_at=times.now(),
                shard_count=self._directory.shard_count,
                shards={number: shard.progress for number, shard in self.shards.items()},
                read_to=self._intake.read_to if self._intake else {},
                error=error,
            )
            try:
                self._backend.control.publish(report)
            except ControlUnavailable as trouble:
                logger.warning("cannot report progress: %s", trouble)
