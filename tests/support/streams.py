"""A client of Server-Sent Events that reads only when it is told to, and a server for it."""

import json
import socket
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from feedloom.processes.api_server import ApiServer
from tests.support.processes import PATIENCE_SECONDS


class Event(NamedTuple):
    name: str
    id: str
    data: dict


class Listener:
    def __init__(self, url, path, headers=None, receive_bytes=None, **parameters):
        address = urlsplit(url)
        self._connection = connection = HTTPConnection(address.netloc)
        connection.sock = self._socket = socket.socket()
        if receive_bytes:
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
        connection.sock.settimeout(PATIENCE_SECONDS)
        connection.sock.connect((address.hostname, address.port))
        query = urlencode({name: value for name, value in parameters.items() if value is not None})
        connection.request("GET", f"{path}?{query}", headers=headers or {})
        self.response = connection.getresponse()
        self.status = self.response.status
        self.last_id = None
        self.start = self.block() if self.status == 200 else json.loads(self.response.read())

    def block(self):
        """The next fields by name, where a comment's is empty. None at the stream's end."""
        fields = {}
        while (line := self.response.readline().decode()) != "\n":
            if not line:
                return None
            name, _, value = line.removesuffix("\n").partition(": ")
            fields[name] = value
        self.last_id = fields.get("id", self.last_id)
        return fields

    def __iter__(self):
        return self

    def __next__(self):
        while (fields := self.block()) is not None:
            if "event" in fields:
                return Event(fields["event"], fields["id"], json.loads(fields["data"]))
        raise StopIteration

    def take(self, count):
        """The next events, each as its name and its post's id."""
        events = [next(self) for _ in range(count)]
        return [(event.name, event.data.get("post_id")) for event in events]

    def close(self):
        self.response.close()
        self._connection.close()


class Live:
    """Serves a `Deployment` on a real socket, as its test client would wait for a stream's end."""

    def __init__(self, deployment):
        self.deployment = deployment
        self._listeners = []
        self.start()

    def start(self):
        settings = self.deployment.settings
        on_any_port = settings.server.model_copy(update={"port": 0})
        self.server = ApiServer(
            self.deployment.server, settings.model_copy(update={"server": on_any_port})
        )
        self.server.start()

    def listen(self, path, last_id=None, headers=None, status=200, **options):
        headers = (headers or {}) | ({"Last-Event-ID": last_id} if last_id else {})
        self._listeners.append(listener := Listener(self.server.url, path, headers, **options))
        assert listener.status == status, listener.start
        return listener

    def close(self):
        self.server.close()
        for listener in self._listeners:
            listener.close()
