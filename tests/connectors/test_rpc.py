import os
import socket
import sys
import threading
import time
from contextlib import closing

import pytest

from connectors import rpc

SECRET = b"s" * 32


@pytest.fixture
def serve():
    servers = []

    def start(answer):
        servers.append(rpc.RpcServer("127.0.0.1", 0, SECRET, answer))
        return f"127.0.0.1:{servers[-1].port}", "run"

    yield start
    for server in servers:
        server.close()


def soon(seconds=30):
    return time.monotonic() + seconds


def test_frames_of_any_size_are_answered_in_turn_on_a_kept_connection(serve):
    peer = serve(lambda frame: frame[::-1])
    with closing(rpc.ConnectionPool(SECRET)) as pool:
        first = pool.take(peer, soon())
        for frame in (b"", b"abc", bytes(range(256)) * 5_000):
            first.send(frame)
            assert first.receive() == frame[::-1]
        pool.give_back(peer, first)
        assert pool.take(peer, soon()) is first
        first.close()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract socket names")
def test_a_loopback_address_is_reached_by_a_unix_socket_and_any_other_by_tcp(serve):
    address, _ = serve(bytes)
    by_name = address.replace("127.0.0.1", "localhost")
    for each, family in ((address, socket.AF_UNIX), (by_name, socket.AF_INET)):
        with closing(rpc.connect(each, SECRET, soon())) as connection:
            connection.send(b"hello")
            assert connection.receive() == b"hello"
            with socket.socket(fileno=os.dup(connection.fileno())) as same:
                assert same.family == family


def test_a_client_with_another_secret_is_never_answered(serve):
    heard = []
    peer = serve(heard.append)
    with pytest.raises(ConnectionError, match="another secret"):
        rpc.ConnectionPool(b"other").take(peer, soon())
    with socket.create_connection(rpc.split_address(peer[0])) as stranger:
        stranger.sendall(rpc.PROTOCOL + bytes(16 + 32))
        assert len(stranger.makefile("rb").read()) == len(rpc.PROTOCOL) + 16 + 32
    assert heard == []


def test_a_slow_answer_ends_at_the_deadline(serve):
    release = threading.Event()
    peer = serve(lambda frame: bytes(release.wait(60)))
    with closing(rpc.ConnectionPool(SECRET).take(peer, soon())) as connection:
        connection.send(b"")
        connection.set_deadline(soon(0.05))
        with pytest.raises(TimeoutError):
            connection.receive()
    release.set()


def test_an_oversized_frame_is_refused_unread(serve, monkeypatch):
    monkeypatch.setattr("connectors.rpc.connection.MAX_FRAME_BYTES", 10)
    with closing(rpc.ConnectionPool(SECRET).take(serve(bytes), soon())) as connection:
        connection.send(bytes(11))
        with pytest.raises(ConnectionError):
            connection.receive()


def test_a_reply_may_be_larger_than_a_request_but_has_a_bound_too(serve, monkeypatch):
    monkeypatch.setattr("connectors.rpc.connection.MAX_FRAME_BYTES", 10)
    monkeypatch.setattr("connectors.rpc.connection.MAX_REPLY_BYTES", 20)
    peer = serve(lambda frame: 3 * frame)
    with closing(rpc.ConnectionPool(SECRET).take(peer, soon())) as connection:
        connection.send(bytes(6), bytes(7))
        assert connection.receive() == bytes(18)
        with pytest.raises(ConnectionError, match="21 bytes"):
            connection.receive()
