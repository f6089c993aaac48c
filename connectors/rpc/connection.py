"""Length-prefixed frames on a socket, between two ends that have each proved a shared secret."""

import hmac
import secrets
import socket
import struct
import sys
import time
from contextlib import suppress

from connectors.greenlets import wait_for_socket

# Raise it in a release that changes a query, so that no server misreads another's workers.
PROTOCOL = b"FLRPC\x02"
MAX_FRAME_BYTES = 64 * 1024 * 1024
# Reads ask for few enough rows at once that the largest which events can make still fit.
MAX_REPLY_BYTES = 256 * 1024 * 1024
_RECEIVE_BYTES = 64 * 1024
# A connection from a host that has vanished gives up its thread after about a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_NONCE_BYTES = 16
_PROOF_BYTES = 32
_LENGTH = struct.Struct("<I")


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def local_name(host: str, port: int) -> str | None:
    """The Unix socket beside a loopback port, where a request costs a third less CPU.

    Linux keeps such names as it does ports: for each network namespace, while the listener lives.
    """
    return f"\0feedloom-{port}" if host == "127.0.0.1" and sys.platform == "linux" else None


def _proof(secret: bytes, role: bytes, nonce: bytes) -> bytes:
    return hmac.digest(secret, PROTOCOL + role + nonce, "sha256")


def framed(frame: bytes) -> bytes:
    return _LENGTH.pack(len(frame)) + frame


class Connection:
    """Each method raises OSError when the peer is gone, too slow or not one of ours."""

    def __init__(self, peer: socket.socket, *, takes_replies: bool = False) -> None:
        if peer.family != socket.AF_UNIX:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEPALIVE.items():
                if hasattr(socket, name):
                    peer.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        peer.setblocking(True)
        self._peer = peer
        self._max_bytes = MAX_REPLY_BYTES if takes_replies else MAX_FRAME_BYTES
        self._unread = bytearray()
        self._deadline: float | None = None
        # After `prove`: a name for each direction, which no other connection has.
        self.outward = self.inward = b""

    def set_deadline(self, deadline: float | None) -> None:
        """Code on the event loop must set one, as without one the socket blocks."""
        if (deadline is None) != (self._deadline is None):
            self._peer.setblocking(deadline is None)
        self._deadline = deadline

    def prove(self, secret: bytes, own_role: bytes, peer_role: bytes) -> None:
        """Each side shows that it knows the secret, without sending it."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        self._write(PROTOCOL + nonce)
        if self._read(len(PROTOCOL)) != PROTOCOL:
            raise ConnectionError("the peer speaks another protocol, or runs another release")
        peer_nonce = self._read(_NONCE_BYTES)
        self.outward, self.inward = peer_nonce + nonce, nonce + peer_nonce
        self._write(_proof(secret, own_role, self.outward))
        proof = self._read(_PROOF_BYTES)
        if not hmac.compare_digest(proof, _proof(secret, peer_role, self.inward)):
            raise ConnectionError("the peer has another secret")

    def send(self, *frames: bytes) -> None:
        data = framed(frames[0]) if len(frames) == 1 else b"".join(map(framed, frames))
        if (written := self.write_some(data)) < len(data):
            self._write(memoryview(data)[written:])

    def receive(self) -> bytes:
        if self._deadline is None and not self._unread:
            # Most frames come whole and alone, and need no buffer.
            part = self._peer.recv(_RECEIVE_BYTES)
            size = len(part) - _LENGTH.size
            if 0 <= size <= self._max_bytes and _LENGTH.unpack_from(part)[0] == size:
                return part[_LENGTH.size :]
            self._unread += part
        while (frame := self.next_arrived()) is None:
            self._read_more()
        return frame

    def next_arrived(self) -> bytes | None:
        """A frame that has been read whole already."""
        unread = self._unread
        if len(unread) < _LENGTH.size:
            return None
        (size,) = _LENGTH.unpack_from(unread)
        if size > self._max_bytes:
            raise ConnectionError(f"a frame of {size} bytes is over the limit of {self._max_bytes}")
        if len(unread) < (end := _LENGTH.size + size):
            return None
        frame = bytes(memoryview(unread)[_LENGTH.size : end])
        del unread[:end]
        return frame

    def read_some(self) -> bool:
        """Whether anything had come. With a deadline set it never waits, nor does `write_some`."""
        try:
            part = self._peer.recv(_RECEIVE_BYTES)
        except BlockingIOError:
            return False
        if not part:
            raise ConnectionError("the peer closed the connection")
        self._unread += part
        return True

    def write_some(self, data: bytes | bytearray | memoryview) -> int:
        try:
            return self._peer.send(data)
        except BlockingIOError:
            return 0

    def _write(self, data: bytes | memoryview) -> None:
        rest, has_time = memoryview(data), True
        while rest := rest[(written := self.write_some(rest)) :]:
            has_time = bool(written) or self._wait(has_time, to_write=True)

    def _read_more(self) -> None:
        has_time = True
        while not self.read_some():
            has_time = self._wait(has_time)

    def _read(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._read_more()
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def _wait(self, has_time: bool, *, to_write: bool = False) -> bool:
        """A wait that ran out is followed by one more try: a busy loop may see its timer first."""
        if not has_time or self._deadline is None:
            raise TimeoutError("timed out")
        # Never zero: a reply that is arriving is worth reading however late it is.
        seconds = max(self._deadline - time.monotonic(), 0.001)
        return wait_for_socket(self._peer.fileno(), seconds, to_write=to_write)

    def fileno(self) -> int:
        return self._peer.fileno()

    def interrupt(self) -> None:
        with suppress(OSError):
            self._peer.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._peer.close()


def _dial(host: str, port: int, seconds: float) -> socket.socket:
    if (name := local_name(host, port)) is not None:
        peer = socket.socket(socket.AF_UNIX)
        peer.setblocking(False)
        if peer.connect_ex(name) == 0:
            return peer
        peer.close()  # The port may be a tunnel's.
    return socket.create_connection((host, port), seconds)


def connect(address: str, secret: bytes, deadline: float) -> Connection:
    seconds_left = max(deadline - time.monotonic(), 0.001)
    connection = Connection(_dial(*split_address(address), seconds_left), takes_replies=True)
    try:
        connection.set_deadline(deadline)
        connection.prove(secret, b"client", b"server")
    except OSError:
        connection.close()
        raise
    return connection
