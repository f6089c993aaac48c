"""The parent of several API processes: it accepts their connections, and speaks for them all."""

import secrets
import socket
import threading
import time
from contextlib import ExitStack, closing

from connectors.siblings import Siblings, shared_file
from feedloom import process
from feedloom.api.operations.overview import Overview, Question
from feedloom.api.operations.stream_counts import reporting_streams
from feedloom.data_directory import explaining_errors
from feedloom.periodic import PeriodicJob
from feedloom.processes.api_pool.member import Member
from feedloom.processes.api_pool.messages import Invitation, answer_calls
from feedloom.processes.api_pool.reports import Reports
from feedloom.processes.api_server import listen
from feedloom.server import Server
from feedloom.settings import Settings

_POLL_SECONDS = 0.05
# A process that dies takes with it what it has counted since it was last asked.
_REPORT_SECONDS = 1


class ApiPool:
    """Used as an `ApiServer` is. Making one waits until all can serve, or `stopping` is set."""

    def __init__(self, server: Server, settings: Settings, stopping: threading.Event) -> None:
        self._members: list[Member] = []
        self._closed = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, name="accept")
        count, secret = settings.server.workers, secrets.token_bytes()
        with ExitStack() as parts:
            self._listener, self.url = listen(settings)
            parts.enter_context(self._listener).settimeout(_POLL_SECONDS)
            with explaining_errors(settings.data):
                descriptor = parts.enter_context(shared_file(settings.data)).fileno()
            reports = parts.enter_context(closing(Reports(self._members, secret)))
            overview = Overview(server, reports.gather, reports.store_trouble)
            calls = parts.enter_context(closing(answer_calls(secret, Question, overview.answer)))
            parts.callback(self._drain)
            invitation = Invitation(count, descriptor, -1, secret, calls.port)
            siblings = Siblings(descriptor, count=count)
            for index in range(count):
                self._members.append(Member(index, settings, invitation, siblings))
            while not all(member.has_served for member in self._members):
                if stopping.wait(_POLL_SECONDS):
                    break
                self.check()
            parts.enter_context(closing(PeriodicJob(reports.gather, _REPORT_SECONDS)))
            parts.enter_context(reporting_streams(server, reports.gather))
            self._parts = parts.pop_all()

    def start(self) -> None:
        process.collect_garbage_seldom()
        self._acceptor.start()

    def check(self) -> None:
        """Call often: replaces processes that have died or frozen."""
        for member in self._members:
            member.poll()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                connection, _ = self._listener.accept()
            except TimeoutError:
                continue
            except OSError:  # Out of file descriptors, most likely.
                self._closed.wait(_POLL_SECONDS)
                continue
            with connection:  # While nobody can take it, later ones wait in the listener's backlog.
                while not self._hand_off(connection) and not self._closed.wait(_POLL_SECONDS):
                    pass

    def _hand_off(self, connection: socket.socket) -> bool:
        """To the process with the fewest connections. Equals take turns."""
        in_order = sorted(self._members, key=lambda member: (member.connections, member.handed_at))
        return any(member.take(connection) for member in in_order)

    def _drain(self) -> None:
        self._closed.set()
        if self._acceptor.is_alive():
            self._acceptor.join()
        self._listener.close()
        for member in self._members:
            member.ask_to_stop()
        deadline = time.monotonic() + process.STOP_SECONDS
        for member in self._members:
            member.wait(deadline)

    def close(self) -> None:
        self._parts.close()
