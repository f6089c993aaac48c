"""A stand-in Jetstream server, which replays a real capture's records with fresh ids and times."""

import json
import time
from base64 import b32encode
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random

from websockets.frames import Frame, Opcode
from websockets.sync.server import ServerConnection, serve
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from schemas import times

PER_SECOND = 2_000
ACCOUNTS = 1_000_000
POST, FOLLOW = "app.bsky.feed.post", "app.bsky.graph.follow"
_TICK_SECONDS = 0.02
# The capture had 36 deletes among 2,001 operations, which its conversion leaves out.
_DELETED_SHARE = 36 / 2_001
_REMEMBERED = 100_000
# What a like, repost or reply names is between these many posts back: a few seconds, and a day.
_NEAREST, _FURTHEST = 1_000, 35_000_000
_MESSAGE = (
    '{"did":"%s","time_us":%d,"kind":"commit","commit":{"rev":"%s","operation":"%s",'
    '"collection":"%s","rkey":"%s"%s}}'
)


def did_of(account: int) -> str:
    return "did:plc:" + b32encode(xxh3_128_digest(account.to_bytes(4))[:15]).decode().lower()


def account_at(share: float) -> int:
    """A thousandth of the accounts do a tenth of all that is done."""
    return int(ACCOUNTS * share**3)


def _author(post: int) -> str:
    return did_of(account_at(xxh3_64_intdigest(post.to_bytes(8, signed=True)) / 2**64))


def _record_key(number: int) -> str:
    return f"{number + 10**12:013d}"


def _template(message: dict[str, dict[str, object]]) -> tuple[str, str]:
    commit = json.loads(json.dumps(message["commit"]))
    record = commit["record"] | {"createdAt": "<AT>"}
    if isinstance(subject := record.get("subject"), str):
        record["subject"] = "<ACCOUNT>"
    elif subject and POST in subject["uri"]:
        subject["uri"] = "<POST>"
    for above in record.get("reply", {}).values():
        if isinstance(above, dict):
            above["uri"] = "<POST>"
    body = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    return commit["collection"], f',"record":{body},"cid":"{commit["cid"]}"'


def messages(capture: Path, start: int, seed: int) -> Iterator[tuple[str, str]]:
    """Each one's collection and text, without end, dated `PER_SECOND` from `start`."""
    templates = [_template(json.loads(line)) for line in capture.read_bytes().splitlines()]
    rng, posts, created_at = Random(seed), 0, ""
    made: deque[tuple[str, str, str]] = deque(maxlen=_REMEMBERED)
    for number in count():
        at, revision = start + number * times.SECOND // PER_SECOND, _record_key(number)
        if number % 20 == 0:
            created_at = times.format_time(at)
        if made and rng.random() < _DELETED_SHARE:
            did, collection, key = rng.choice(made)
            yield "", _MESSAGE % (did, at, revision, "delete", collection, key, "")
            continue
        collection, body = rng.choice(templates)
        if collection == POST:
            did, key, posts = _author(posts), _record_key(posts), posts + 1
        else:
            did, key = did_of(account_at(rng.random())), revision
        if "<POST>" in body:
            named = posts - int(_NEAREST * (_FURTHEST / _NEAREST) ** rng.random())
            named -= named % 2 ** rng.randrange(10)  # Round numbers are popular.
            body = body.replace("<POST>", f"at://{_author(named)}/{POST}/{_record_key(named)}")
        elif "<ACCOUNT>" in body:
            body = body.replace("<ACCOUNT>", did_of(account_at(rng.random())))
        made.append((did, collection, key))
        body = body.replace("<AT>", created_at)
        yield collection, _MESSAGE % (did, at, revision, "create", collection, key, body)


def replay(capture: Path, seed: int, parent: Connection) -> None:
    """Tells the parent its port, and then when the stream began. A slow reader falls behind."""

    def stream(socket: ServerConnection) -> None:
        began = time.monotonic()
        parent.send(start := times.now())
        remaining, sent = messages(capture, start, seed), 0
        with suppress(OSError):
            while True:
                due = int((time.monotonic() - began) * PER_SECOND) - sent
                frames = (Frame(Opcode.TEXT, text.encode()) for _, text in islice(remaining, due))
                # In one write, to leave the cores to what is measured.
                socket.socket.sendall(b"".join(frame.serialize(mask=False) for frame in frames))
                sent += due
                time.sleep(_TICK_SECONDS)

    with serve(stream, "127.0.0.1", 0, compression=None, ping_interval=None) as server:
        parent.send(server.socket.getsockname()[1])
        server.serve_forever()
