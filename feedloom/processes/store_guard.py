"""Stops a server that lacks the deployment's canonical store, even if that shows only later."""

from contextlib import suppress

from connectors.canonical.sql import CanonicalUnavailable
from connectors.control import ControlUnavailable
from feedloom.periodic import PeriodicJob
from feedloom.store_record import WrongStore, confirm_store
from flows.backend import Backend
from flows.control.first_write import HAS_WRITTEN

_POLL_SECONDS = 0.5


class StoreGuard:
    """The store or Redis may be down at first, or another server may bring the first store."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._refusal: WrongStore | None = None
        self._poll()
        self.check()
        self._poller = PeriodicJob(self._poll, _POLL_SECONDS)

    def _poll(self) -> None:
        try:
            with suppress(CanonicalUnavailable, ControlUnavailable):
                confirm_store(self._backend, documents := self._backend.documents())
                if (store := self._backend.canonical) is not None and HAS_WRITTEN.read(documents):
                    store.raise_format()
        except WrongStore as refusal:
            self._refusal = refusal

    def check(self) -> None:
        if self._refusal is not None:
            raise self._refusal

    def close(self) -> None:
        self._poller.close()
