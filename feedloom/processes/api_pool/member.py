"""One API process as its parent sees it, through all its restarts."""

import socket
import threading
import time
from contextlib import suppress

from msgspec import json, msgpack
from msgspec.structs import replace

from connectors.siblings import Number, Siblings
from feedloom.processes.api_pool.messages import Invitation, Started
from feedloom.processes.child import ChildProcess
from feedloom.processes.supervised_process import SupervisedProcess, describe_exit
from feedloom.settings import Settings
from schemas.errors import FeedloomError

_MAX_MESSAGE_BYTES = 64 * 1024


class Member(SupervisedProcess):
    def __init__(
        self, index: int, settings: Settings, invitation: Invitation, siblings: Siblings
    ) -> None:
        self._index = index
        self._invitation = invitation
        self._siblings = siblings
        # The accepting thread uses the handoff socket, which the main thread replaces.
        self._lock = threading.Lock()
        # Its pid and its port for calls, while it serves.
        self.identity: tuple[int, int] | None = None
        self.has_served = False
        self.handed_at = 0.0
        super().__init__(f"API process {index}", settings)

    def _spawn(self) -> ChildProcess:
        self._handoff, theirs = socket.socketpair()
        self._handoff.setblocking(False)
        self._handed = self._siblings.cells(Number.CLOSED_CONNECTIONS)[self._index] = 0
        self._started: Started | None = None
        with theirs:
            invitation = replace(self._invitation, handoff=theirs.fileno())
            child = ChildProcess(
                "feedloom.processes.api_pool.api_process",
                self._settings,
                str(self._index),
                pass_fds=(invitation.shared_file, invitation.handoff),
                is_forked=True,
            )
        child.send_line(json.encode(invitation))
        return child

    def poll(self) -> None:
        if self._restart_at is None:
            self._read_started()
        super().poll()

    def _read_started(self) -> None:
        with suppress(BlockingIOError, ConnectionResetError):
            if self._started is None and (message := self._handoff.recv(_MAX_MESSAGE_BYTES)):
                self._started = msgpack.decode(message, type=Started)
                if self._started.port is not None:
                    self.identity = self._child.process.pid, self._started.port
                    self.has_served = True

    def _on_exit(self, code: int) -> None:
        self._read_started()
        self.wait(time.monotonic())
        for held in (Number.BODY_BYTES, Number.STREAMS):
            self._siblings.cells(held)[self._index] = 0
        error = self._started.error if self._started else None
        if not self.has_served:
            raise FeedloomError(error or f"{self.name} {describe_exit(code)} while it started")
        self._count_crash()
        self._back_off(f"cannot start: {error}" if error else describe_exit(code))

    @property
    def connections(self) -> int:
        return self._handed - self._siblings.cells(Number.CLOSED_CONNECTIONS)[self._index]

    def take(self, connection: socket.socket) -> bool:
        """False if it is not serving, or has yet to pick up many others."""
        with self._lock:
            if self.identity is None:
                return False
            try:
                socket.send_fds(self._handoff, [b"."], [connection.fileno()])
            except OSError:
                return False
            self._handed, self.handed_at = self._handed + 1, time.monotonic()
            return True

    def wait(self, deadline: float) -> None:
        super().wait(deadline)
        with self._lock:
            self.identity = None
            self._handoff.close()
