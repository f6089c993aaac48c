"""What a server keeps between requests, and the checks that every content read starts with."""

from collections.abc import Collection

from connectors.log import covers, lowest
from connectors.rpc import ConnectionPool
from flows.registry import AUTHORITIES
from flows.runtime.backend import Backend
from flows.runtime.client import peer_of
from serving.context import ReadContext
from serving.errors import Unavailable
from serving.progress import Snapshot
from serving.publishing import Publisher
from serving.safety import SafetyMirror
from serving.settings import ServiceSettings
from serving.tokens import read_position


class Service:
    def __init__(self, backend: Backend, settings: ServiceSettings) -> None:
        self.backend = backend
        self.settings = settings
        self.publisher = Publisher(backend, settings.safety)
        self._safety = SafetyMirror(backend, settings.safety)
        self._pool = ConnectionPool(backend.secret)

    def read(self, viewer_id: str | None) -> ReadContext:
        snapshot = self.safe_snapshot()
        self._pool.keep_only({peer_of(report) for report in snapshot.reports})
        self.refresh_safety(snapshot)
        return ReadContext(
            viewer_id, snapshot, self._safety, self._pool, self.backend.secret, self.settings
        )

    def refresh_safety(self, snapshot: Snapshot) -> None:
        self._safety.refresh(lowest([snapshot.of(name).applied for name in AUTHORITIES]))

    def safe_snapshot(self) -> Snapshot:
        snapshot = Snapshot(self.backend)
        limit = self.settings.safety.max_lag_seconds
        for name in AUTHORITIES:
            progress = snapshot.of(name)
            if progress.lag_seconds > limit:
                raise Unavailable(
                    f"{name} is {progress.state} and {progress.lag_seconds:.0f} s behind the log,"
                    f" past safety.max_lag_seconds ({limit:g}): it may not know what to hide"
                )
        return snapshot

    def behind(self, position: str, projections: Collection[str]) -> list[str]:
        """Those of the projections that do not have a write yet."""
        wanted = read_position(self.backend.log.log_id, position)
        snapshot = Snapshot(self.backend)
        return [name for name in projections if not covers(snapshot.of(name).applied, wanted)]

    def close(self) -> None:
        self._pool.close()
