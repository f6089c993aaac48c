"""Cursors and positions: the opaque strings that clients hand back."""

import base64
import hmac
import re
from hashlib import blake2b
from typing import TypeVar

from msgspec import DecodeError, msgpack
from xxhash import xxh32_digest

from connectors.log import Offsets
from serving.errors import BadRequest

T = TypeVar("T")

_CURSOR_VERSION = b"\x01"
_SIGNATURE_BYTES = 16
MARK_BYTES = 4
_POSITION_PREFIX = "p1."
_OUTBOX_PREFIX = "o1."
_LOG_ID_CHARACTERS = 8
_OUTBOX_POSITION = re.compile(r"o1\.(\w{8})\.(\d{1,18})", re.ASCII)
_KAFKA_POSITION = re.compile(r"(\d{1,9}):(\d{1,18})", re.ASCII)


def _to_text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _from_text(text: str) -> bytes:
    """Empty unless the text is exactly what `_to_text` would write."""
    try:
        data = base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
    except ValueError:
        return b""
    return data if _to_text(data) == text else b""


class Cursors:
    """A cursor holds a place in an order, never a shard's own numbers, so it outlives rebuilds."""

    def __init__(self, secret: bytes, scope: tuple[object, ...]) -> None:
        self._key = blake2b(secret).digest()
        self._scope = b"cursor" + msgpack.encode(scope)

    def _signature(self, body: bytes) -> bytes:
        return blake2b(self._scope + body, key=self._key, digest_size=_SIGNATURE_BYTES).digest()

    def write(self, value: object) -> str:
        body = _CURSOR_VERSION + msgpack.encode(value)
        return _to_text(body + self._signature(body))

    def read(self, cursor: str, kind: type[T]) -> T:
        data = _from_text(cursor)
        body, signature = data[:-_SIGNATURE_BYTES], data[-_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._signature(body)):
            raise BadRequest("the cursor is damaged, or belongs to another query or viewer")
        if not body.startswith(_CURSOR_VERSION):
            raise BadRequest("the cursor comes from a later release of Feedloom")
        try:
            return msgpack.decode(body[len(_CURSOR_VERSION) :], type=kind)
        except DecodeError:
            raise BadRequest("the cursor comes from another release of Feedloom") from None


def mark_of(post_id: str) -> bytes:
    """What a cursor keeps of a post that a ranked traversal has passed."""
    return xxh32_digest(post_id.encode())


def marks_in(joined: bytes) -> frozenset[bytes]:
    return frozenset(joined[i : i + MARK_BYTES] for i in range(0, len(joined), MARK_BYTES))


def write_position(log_id: str, offsets: Offsets) -> str:
    return _POSITION_PREFIX + _to_text(msgpack.encode((log_id[:_LOG_ID_CHARACTERS], offsets)))


def write_outbox_position(store_id: str, row: int) -> str:
    return f"{_OUTBOX_PREFIX}{store_id[:_LOG_ID_CHARACTERS]}.{row}"


def read_outbox_position(position: str) -> tuple[str, int] | None:
    """The start of its store's id, and its row. None for any other kind of position."""
    match = _OUTBOX_POSITION.fullmatch(position)
    return (match[1], int(match[2])) if match else None


def read_position(log_id: str, position: str) -> Offsets:
    if match := _KAFKA_POSITION.fullmatch(position):
        return {int(match[1]): int(match[2]) + 1}
    data = _from_text(position[len(_POSITION_PREFIX) :])
    try:
        if not position.startswith(_POSITION_PREFIX):
            raise DecodeError
        of_log, offsets = msgpack.decode(data, type=tuple[str, Offsets])
    except (DecodeError, UnicodeDecodeError):
        raise BadRequest("min_position takes a write's position, or PARTITION:OFFSET") from None
    if of_log != log_id[:_LOG_ID_CHARACTERS]:
        raise BadRequest("min_position comes from a write to another log")
    return offsets
