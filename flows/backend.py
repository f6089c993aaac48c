"""The services that workers and servers share, however they are provided."""

from dataclasses import dataclass

from connectors.canonical.store import CanonicalStore
from connectors.control import Control, WorkerReport
from connectors.dead_letters import DeadLetters
from connectors.log import EventLog, Offsets
from connectors.quotas import Allowances
from connectors.siblings import Siblings
from connectors.storage.snapshots import Snapshots
from flows.control.disk_space import DiskSpace
from flows.control.documents import Documents
from flows.control.first_write import FirstWrite
from schemas.codec import Codec


@dataclass(frozen=True)
class Backend:
    log: EventLog
    control: Control
    dead_letters: DeadLetters
    codec: Codec
    # Signs cursors, and authenticates shard queries.
    secret: bytes
    snapshots: Snapshots
    disk_space: DiskSpace
    # Told before anything is stored that the last release would misread.
    first_write: FirstWrite
    allowances: Allowances
    # The other API processes of this server, if it has several.
    siblings: Siblings
    # None on a cluster with no PostgreSQL.
    canonical: CanonicalStore | None
    # The log and the control plane are across a network, and may be slow or down.
    is_remote: bool = False

    def reports(self) -> list[WorkerReport]:
        return self.control.reports()

    def documents(self) -> Documents:
        return self.control.documents()

    def head(self) -> Offsets:
        return self.log.head()

    def appended_at(self, partition: int, offset: int) -> int | None:
        return self.log.appended_at(partition, offset)

    def close(self) -> None:
        if self.canonical is not None:
            self.canonical.close()
        self.dead_letters.close()
        self.control.close()
        self.log.close()
