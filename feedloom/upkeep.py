"""Chores that a long-running command does on a thread, where an outage delays nothing else."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from feedloom.shared_settings import LiveSettings
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from schemas.errors import FeedloomError
from serving.progress import Snapshot
from serving.repeating import repeat

if TYPE_CHECKING:  # Workers have chores too, and start sooner without it.
    from serving.service import Service


class Chore:
    """Repeats until closed. A turn that meets an outage is skipped."""

    def __init__(self, do: Callable[[], object], every_seconds: float) -> None:
        self._closed = threading.Event()

        def take_turn() -> None:
            with suppress(FeedloomError):
                do()

        self._thread = repeat(take_turn, every_seconds, self._closed, "a chore")

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1)


def mirror_progress(backend: Backend) -> None:
    snapshot = Snapshot(backend)
    for name in PROJECTIONS:
        if applied := snapshot.of(name).applied:
            backend.log.mirror_progress(name, applied)


def refresh_service(service: "Service", settings: LiveSettings) -> None:
    service.settings = settings.under(service.vantage.documents()).for_service()
    service.check_ready()  # Reads trim the safety channel too, but there may be none.
