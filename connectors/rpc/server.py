"""The listening end: a thread for each connection."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from connectors.rpc.connection import Connection, local_name

_MAX_CONNECTIONS = 256
_HANDSHAKE_SECONDS = 5
_GATHERED_BYTES = 64 * 1024

logger = logging.getLogger(__name__)


class Listener:
    """Serves each connection that proves the secret, on a thread of its own."""

    def __init__(
        self, host: str, port: int, secret: bytes, serve: Callable[[Connection], None]
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listeners = [socket.create_server((host, port), family=family)]
        self.port: int = self._listeners[0].getsockname()[1]
        if (name := local_name(host, self.port)) is not None:
            try:
                self._listeners.append(socket.create_server(name, family=socket.AF_UNIX))
            except OSError:
                self._listeners[0].close()
                raise
        self._secret = secret
        self._serve_proven = serve
        self._serving: dict[Connection, threading.Thread] = {}
        self._closing = False
        self._acceptors = [
            threading.Thread(target=self._accept, args=(each,), name="rpc-accept", daemon=True)
            for each in self._listeners
        ]
        for acceptor in self._acceptors:
            acceptor.start()

    def _accept(self, listener: socket.socket) -> None:
        while not self._closing:
            try:
                peer, _ = listener.accept()
                connection = Connection(peer)
            except OSError:
                if not self._closing:
                    time.sleep(0.05)  # Out of file descriptors, most likely.
                continue
            if len(self._serving) >= _MAX_CONNECTIONS:
                connection.close()
                continue
            thread = threading.Thread(target=self._serve, args=(connection,), daemon=True)
            self._serving[connection] = thread
            try:
                thread.start()
            except RuntimeError:  # Out of threads, for now.
                del self._serving[connection]
                connection.close()

    def _serve(self, connection: Connection) -> None:
        try:
            connection.set_deadline(time.monotonic() + _HANDSHAKE_SECONDS)
            connection.prove(self._secret, b"server", b"client")
            connection.set_deadline(None)
            self._serve_proven(connection)
        except OSError as error:
            logger.debug("connection ended: %s", error)
        finally:
            connection.close()
            del self._serving[connection]

    def close(self) -> None:
        """Returns once no answer is under way."""
        self._closing = True
        # The port last, as whoever takes it next needs the name too.
        for listener, acceptor in zip(self._listeners[::-1], self._acceptors[::-1], strict=True):
            with suppress(OSError):  # Linux wakes accept() on shutdown, macOS on close.
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
            acceptor.join()
        for connection, thread in list(self._serving.items()):
            connection.interrupt()
            thread.join()


class RpcServer(Listener):
    """Answers each connection's frames in turn. Those that came together are answered together."""

    def __init__(
        self, host: str, port: int, secret: bytes, answer: Callable[[bytes], bytes]
    ) -> None:
        def serve(connection: Connection) -> None:
            while True:
                replies = [answer(connection.receive())]
                room = _GATHERED_BYTES - len(replies[0])
                while room > 0 and (frame := connection.next_arrived()) is not None:
                    replies.append(answer(frame))
                    room -= len(replies[-1])
                connection.send(*replies)

        super().__init__(host, port, secret, serve)
