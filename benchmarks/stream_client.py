"""Holds many streams on one thread, and notes when each numbered post reaches each of them."""

import json
import re
import selectors
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from urllib.parse import urlsplit

from benchmarks.client import Client

_OPENING_AT_ONCE = 32
_NUMBERED = re.compile(rb'"text":"number (\d+)')


class Streams:
    def __init__(self, url: str) -> None:
        self._address = urlsplit(url)
        self._selector = selectors.DefaultSelector()
        self._opening: set[str] = set()
        # Of each reader that is in the middle of an event.
        self._partial: dict[str, bytes] = {}
        # By post's number and reader, on the clock of `time.perf_counter`.
        self.arrivals: dict[tuple[int, str], float] = {}

    def open(self, reader_ids: Sequence[str]) -> None:
        """Each from a page, whose posts the server must then watch. Returns once all have begun."""
        with closing(Client(self._address.geturl())) as client:
            for reader_id in reader_ids:
                home = f"/v1/users/{reader_id}/home"
                cursor = json.loads(client.get(home)[1])["newer_cursor"]
                self._connect(reader_id, f"{home}/stream?cursor={cursor}")
        self.read_until(lambda: not self._opening)

    def _connect(self, reader_id: str, path: str) -> None:
        self.read_until(lambda: len(self._opening) < _OPENING_AT_ONCE)
        connection = socket.create_connection((self._address.hostname, self._address.port))
        self._selector.register(connection, selectors.EVENT_READ, reader_id)
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        self._opening.add(reader_id)

    def read_for(self, seconds: float) -> None:
        end_at = time.monotonic() + seconds
        self.read_until(lambda: time.monotonic() > end_at, seconds + 1)

    def read_until(self, condition: Callable[[], bool], seconds: float = 120) -> None:
        give_up_at = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > give_up_at:
                raise RuntimeError("the streams did not give what they should")
            for key, _ in self._selector.select(0.05):
                assert isinstance(key.fileobj, socket.socket)
                self._take(key.data, key.fileobj.recv(65_536))

    def _take(self, reader_id: str, received: bytes) -> None:
        if not received:
            raise RuntimeError(f"the stream of {reader_id} has ended")
        if reader_id in self._opening:
            if not received.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"the stream of {reader_id} was refused: {received[:500]!r}")
            self._opening.remove(reader_id)
        received = self._partial.pop(reader_id, b"") + received
        events, _, rest = received.rpartition(b"\n\n")
        if rest.strip():
            self._partial[reader_id] = rest
        for number in _NUMBERED.findall(events):
            if (delivery := (int(number), reader_id)) in self.arrivals:
                raise RuntimeError(f"a post came twice: {delivery}")
            self.arrivals[delivery] = time.perf_counter()

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._selector.close()
