"""The services that workers and servers share, however they are provided."""

from dataclasses import dataclass

from connectors.control import Control
from connectors.dead_letters import DeadLetters
from connectors.log import EventLog
from schemas.codec import Codec


@dataclass(frozen=True)
class Backend:
    log: EventLog
    control: Control
    dead_letters: DeadLetters
    codec: Codec
    # Signs cursors, and authenticates shard queries.
    secret: bytes

    def close(self) -> None:
        self.dead_letters.close()
        self.control.close()
        self.log.close()
