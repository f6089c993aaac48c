"""Chores that a long-running command does on a thread, where an outage delays nothing else."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from feedloom.shared_settings import LiveSettings
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from schemas.errors import FeedloomError
from serving.progress import Snapshot

if TYPE_CHECKING:  # Workers have chores too, and start sooner without it.
    from serving.service import Service

logger = logging.getLogger(__name__)


class Chore:
    """Repeats until closed. A turn that meets an outage is skipped."""

    def __init__(self, do: Callable[[], object], every_seconds: float) -> None:
        self._closed = threading.Event()

        def keep_doing() -> None:
            while not self._closed.wait(every_seconds):
                try:
                    with suppress(FeedloomError):
                        do()
                except Exception:
                    logger.exception("a chore failed")

        self._thread = threading.Thread(target=keep_doing, daemon=True)
        self._thread.start()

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
