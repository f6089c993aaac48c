"""No peer holds a caller past its deadline, and no shortage ends a server."""

import socket
import threading
import time
from contextlib import suppress
from unittest.mock import patch

import pytest

from connectors import rpc

SECRET = b"s" * 32


def test_a_reply_that_trickles_in_ends_at_the_deadline(keep):
    listener = keep(socket.create_server(("127.0.0.1", 0)))
    connection = keep(rpc.Connection(socket.create_connection(listener.getsockname())))

    def trickle(peer):
        with peer, suppress(OSError):
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for byte in (250).to_bytes(4, "little") + bytes(250):
                peer.send(bytes([byte]))
                time.sleep(0.02)

    threading.Thread(target=trickle, args=listener.accept()[:1], daemon=True).start()
    connection.set_deadline(time.monotonic() + 0.2)
    with pytest.raises(TimeoutError):
        connection.receive()


def test_a_server_that_could_not_start_a_thread_takes_the_next_connection(keep):
    address = f"127.0.0.1:{keep(rpc.RpcServer('127.0.0.1', 0, SECRET, bytes)).port}"
    shortage = patch.object(threading.Thread, "start", side_effect=RuntimeError("no threads"))
    with shortage, pytest.raises(ConnectionError):
        rpc.connect(address, SECRET, time.monotonic() + 10)
    connection = keep(rpc.connect(address, SECRET, time.monotonic() + 60))
    connection.send(b"again")
    assert connection.receive() == b"again"
