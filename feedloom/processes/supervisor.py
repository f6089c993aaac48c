"""Keeps a worker process running for each generation that the projections' plans name."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from connectors.control import ControlUnavailable
from connectors.filesystem.locks import FileLock
from feedloom import process
from feedloom.data_directory import DataDirectory
from feedloom.monitoring.reports.board import Author
from feedloom.monitoring.reports.starts import STARTS, Start
from feedloom.periodic import PeriodicJob
from feedloom.processes.supervised_worker import SupervisedWorker
from feedloom.rebuild.coordinator import advance_rebuild
from feedloom.settings import Settings
from feedloom.shared_settings import LiveSettings
from flows.backend import Backend
from flows.control.first_write import HAS_WRITTEN
from flows.control.plans import Plan, plan_of
from flows.registry import PROJECTIONS
from flows.runtime.state_directory import StateDirectory
from schemas import times
from schemas.errors import FeedloomError

_RECONCILE_SECONDS = 0.25


class Supervisor:
    def __init__(
        self, settings: Settings, backend: Backend, names: Sequence[str], *, once: bool = False
    ) -> None:
        self._directory = DataDirectory(settings.data)
        self._settings = LiveSettings(settings)
        self._backend = backend
        self._names = names
        self._once = once
        self._workers: dict[tuple[str, int], SupervisedWorker] = {}
        self._stopping: list[SupervisedWorker] = []
        self._coordinator: PeriodicJob | None = None
        self._reconcile_at = 0.0
        self._closing = ExitStack()
        self._author = self._closing.enter_context(closing(Author(STARTS, backend.control)))
        self._replica = settings.cluster.topology.replica
        self._starts = [Start(name, None, self._replica, times.now()) for name in names]
        self.polled_at = time.monotonic()

    def claim(self) -> None:
        """Refuses if another `up` or `run` supervises any of the projections."""
        for name in self._names:
            lock = self._closing.enter_context(closing(self._directory.supervisor_lock(name)))
            if not _acquire_soon(lock):
                raise FeedloomError(
                    f"{name} is already running on {self._directory.path}, under another"
                    " `feedloom up` or `feedloom run`: stop that first"
                )
        self._tell_of_starts()
        # On a thread too, as the caller has more to set up before it first polls.
        self._closing.enter_context(closing(PeriodicJob(self._tell_of_starts, _RECONCILE_SECONDS)))

    def _tell_of_starts(self) -> None:
        if not self._once:
            self._author.say(self._starts)

    def start(self) -> None:
        backend = self._backend
        settings = self._settings.current(backend.control.documents())
        for name in self._names:
            self._state(name, settings).plan(backend, settings.cluster.topology.share.workers)
        self._reconcile()
        if not self._once and settings.cluster.topology.is_leader:
            self._coordinator = PeriodicJob(self._advance_rebuilds, _RECONCILE_SECONDS)

    def _state(self, name: str, settings: Settings) -> StateDirectory:
        return StateDirectory(self._directory.state, PROJECTIONS[name], settings.projection(name))

    def _advance_rebuilds(self) -> None:
        documents = self._backend.documents()
        for name in self._names:
            plan = plan_of(name).read(documents)
            if plan and (
                len(plan.generations) > 1 or plan.live.version < PROJECTIONS[name].version
            ):
                advance_rebuild(self._settings.current(documents), self._backend, name, self._names)

    def poll(self) -> None:
        """Call often: restarts workers that have died or frozen, and follows plans and settings."""
        self.polled_at = time.monotonic()
        for worker in self._workers.values():
            worker.poll()
        if not self._once and time.monotonic() >= self._reconcile_at:
            with suppress(ControlUnavailable):
                self._reconcile()

    def _reconcile(self) -> None:
        documents = self._backend.control.documents()
        settings = self._settings.current(documents)
        self._reconcile_at = time.monotonic() + _RECONCILE_SECONDS
        if HAS_WRITTEN.read(documents):
            with suppress(FeedloomError):  # A full disk must not end the workers.
                self._directory.raise_format()
        self._stopping = [worker for worker in self._stopping if not worker.has_stopped()]
        for name in self._names:
            if (plan := plan_of(name).read(documents)) is not None:
                self._reconcile_projection(name, plan, settings)
        self._starts = [
            Start(name, number, self._replica, worker.starting_since)
            for (name, number), worker in self._workers.items()
            if worker.starting_since is not None
        ]
        self._tell_of_starts()

    def _reconcile_projection(self, name: str, plan: Plan, settings: Settings) -> None:
        wanted = [plan.live] if self._once else plan.generations
        for key, worker in list(self._workers.items()):
            if worker.name == name and worker.generation not in wanted:
                worker.ask_to_stop()
                self._stopping.append(self._workers.pop(key))
        if any(worker.name == name for worker in self._stopping):
            return  # It still has its ports and its files.
        for generation in wanted:
            if (key := (name, generation.number)) not in self._workers:
                self._workers[key] = SupervisedWorker(name, generation, settings, self._once)
            self._workers[key].configure(settings)
        self._remove_retired(name, plan, settings)

    def _remove_retired(self, name: str, plan: Plan, settings: Settings) -> None:
        state = self._state(name, settings)
        for number in filter(plan.is_retired, state.stored_generations()):
            with closing(self._directory.generation_lock(name, number)) as generation_lock:
                if generation_lock.try_acquire():
                    for report in self._backend.control.reports():
                        if (report.projection, report.generation) == (name, number):
                            self._backend.control.forget(report.place)
                    state.remove(number)

    @property
    def is_done(self) -> bool:
        return all(worker.is_done for worker in self._workers.values())

    @property
    def crashed(self) -> set[str]:
        return {worker.name for worker in self._workers.values() if worker.crashes}

    def close(self) -> None:
        self._starts = []
        if self._coordinator is not None:
            self._coordinator.close()
        for worker in self._workers.values():
            worker.ask_to_stop()
        deadline = time.monotonic() + process.STOP_SECONDS
        for worker in [*self._workers.values(), *self._stopping]:
            worker.wait(deadline)
        self._closing.close()


def _acquire_soon(lock: FileLock) -> bool:
    """Read commands hold a claim for an instant, to see whether anyone else does."""
    for _ in range(20):
        if lock.try_acquire():
            return True
        time.sleep(0.01)
    return False
