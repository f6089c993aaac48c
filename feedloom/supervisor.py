"""Keeps a worker process running for each generation that the projections' plans name."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from connectors.control import ControlUnavailable
from connectors.locks import FileLock
from feedloom import process
from feedloom.child import Child
from feedloom.data_directory import DataDirectory
from feedloom.settings import Settings
from feedloom.shared_settings import LiveSettings
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from flows.runtime.plans import plan_of
from flows.runtime.state_directory import StateDirectory
from schemas.errors import FeedloomError

_ORDERS_SECONDS = 0.25


class Supervisor:
    def __init__(
        self, settings: Settings, backend: Backend, names: Sequence[str], *, once: bool = False
    ) -> None:
        self._directory = DataDirectory(settings.data)
        self._settings = LiveSettings(settings)
        self._backend = backend
        self._names = names
        self._once = once
        self._children: dict[tuple[str, int], Child] = {}
        self._orders_at = 0.0
        self._closing = ExitStack()
        self.tended_at = time.monotonic()

    def claim(self) -> None:
        """Refuses if another `up` or `run` looks after any of the projections."""
        for name in self._names:
            lock = self._closing.enter_context(closing(self._directory.claim(name)))
            if not _acquire_soon(lock):
                raise FeedloomError(
                    f"{name} is already running on {self._directory.path}, under another"
                    " `feedloom up` or `feedloom run`: stop that first"
                )

    def start(self) -> None:
        control = self._backend.control
        settings = self._settings.under(control.documents())
        for name in self._names:
            state = StateDirectory(
                self._directory.state, PROJECTIONS[name], settings.projection(name)
            )
            state.plan(control, settings.cluster.topology.share.workers)
        self._follow_orders()

    def tend(self) -> None:
        """Call often: restarts workers that have died or frozen, and follows new orders."""
        self.tended_at = time.monotonic()
        for child in self._children.values():
            child.tend()
        if not self._once and time.monotonic() >= self._orders_at:
            with suppress(ControlUnavailable):
                self._follow_orders()

    def _follow_orders(self) -> None:
        documents = self._backend.control.documents()
        settings = self._settings.under(documents)
        self._orders_at = time.monotonic() + _ORDERS_SECONDS
        for name in self._names:
            if (plan := plan_of(name).read(documents)) is None:
                continue
            for generation in [plan.live] if self._once else plan.generations:
                if (key := (name, generation.number)) not in self._children:
                    self._children[key] = Child(name, generation, settings, self._once)
                self._children[key].take(settings)

    @property
    def is_done(self) -> bool:
        return all(child.is_done for child in self._children.values())

    @property
    def crashed(self) -> set[str]:
        return {child.name for child in self._children.values() if child.crashes}

    def close(self) -> None:
        for child in self._children.values():
            child.ask_to_stop()
        deadline = time.monotonic() + process.STOP_SECONDS
        for child in self._children.values():
            child.wait(deadline)
        self._closing.close()


def _acquire_soon(lock: FileLock) -> bool:
    """Read commands hold a claim for an instant, to see whether anyone else does."""
    for _ in range(20):
        if lock.try_acquire():
            return True
        time.sleep(0.01)
    return False
