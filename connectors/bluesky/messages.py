"""Jetstream's two wire formats, read into one."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from schemas import times

V2_METHOD = "network.bsky.jetstream.subscribeEvents"
_NOTHING = Raw(b"null")


class Commit(Struct):
    operation: str = ""
    collection: str = ""
    rkey: str = ""
    # Decoded only if its collection is wanted.
    record: Raw = _NOTHING


class Identity(Struct):
    handle: str | None = None


class Account(Struct):
    active: bool
    status: str | None = None


class Message(Struct):
    kind: str
    did: str
    # When the server saw it.
    seen_at: int
    # Only v2 has one, and it means nothing to another server.
    seq: int | None
    commit: Commit | None
    identity: Identity | None
    account: Account | None


class Notice(Struct):
    """The server's word about the stream itself."""

    name: str
    message: str


class _Frame(Commit):
    """A v1 event, a v2 envelope, or the payload in that."""

    type: str = field(default="", name="$type")
    payload: "_Frame | None" = None
    did: str = ""
    kind: str = ""
    time_us: int | None = None
    time: str | None = None
    # The saved cursor has room for 64 bits.
    seq: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    commit: Commit | None = None
    identity: Identity | None = None
    account: Account | None = None
    name: str | None = None
    error: str | None = None
    message: str | None = None


_DECODER = msgspec.json.Decoder(_Frame)


def is_message(fields: dict[str, Any]) -> bool:
    match fields:
        case {"did": _, "kind": _}:
            return True
        case {"payload": {"$type": str(name)}} | {"$type": str(name)}:
            return name.startswith(V2_METHOD)
    return False


def decode(data: bytes) -> Message | Notice:
    try:
        frame = _DECODER.decode(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a Jetstream message: {error}"[:200]) from None
    frame = frame.payload or frame
    if notice := frame.error or frame.name:
        return Notice(notice[:100], (frame.message or "")[:300])
    seen_at = times.parse_time(frame.time) if frame.time else frame.time_us
    if seen_at is None or not 0 <= seen_at <= times.LATEST or not frame.did.startswith("did:"):
        raise ValueError("not a Jetstream message: it lacks a DID, or the time that it was seen")
    kind = frame.kind or frame.type.rpartition("#")[2]
    commit = frame.commit or (frame if frame.operation else None)
    seq = frame.seq if frame.time else None
    return Message(kind, frame.did, seen_at, seq, commit, frame.identity, frame.account)
