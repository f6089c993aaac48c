"""Jetstream's messages, and a local server that replays them in either version."""

import json
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from connectors.bluesky.mapping import Mapper
from connectors.bluesky.messages import V2_METHOD, decode
from connectors.bluesky.record_index import RecordIndex
from connectors.bluesky.selection import select
from connectors.read_summary import ReadSummary
from schemas.times import SECOND, format_time
from tests.support.deployment import START

ADA, BO, CY = "did:plc:ada", "did:plc:bo", "did:web:cy.example"
PATHS = {1: "/subscribe", 2: f"/xrpc/{V2_METHOD}"}


def collection(name):
    group = "feed" if name in ("post", "postgate", "like", "repost") else "graph"
    return f"app.bsky.{'actor' if name == 'profile' else group}.{name}"


def uri(did, rkey, name="post"):
    return f"at://{did}/{collection(name)}/{rkey}"


def message(did, second, kind, body):
    return {"did": did, "time_us": START + round(second * SECOND), "kind": kind, kind: body}


def create(did, name, rkey, second, operation="create", **record):
    record = {"createdAt": format_time(START + round(second * SECOND)), **record}
    body = {"operation": operation, "collection": collection(name), "rkey": rkey, "record": record}
    return message(did, second, "commit", body)


def delete(did, name, rkey, second):
    body = {"operation": "delete", "collection": collection(name), "rkey": rkey}
    return message(did, second, "commit", body)


def sync(did, second):
    """Only v2 sends one."""
    return message(did, second, "sync", {"did": did, "rev": "3l", "blocks": {"$bytes": ""}})


def self_labels(*values):
    listed = [{"val": value} for value in values]
    return {"$type": "com.atproto.label.defs#selfLabels", "values": listed}


def as_v2(it, seq):
    body = it["commit"] if it["kind"] == "commit" else {it["kind"]: it[it["kind"]]}
    own = {"$type": f"{V2_METHOD}#{it['kind']}", "seq": seq, "time": format_time(it["time_us"])}
    return {"$type": "message", "payload": {"did": it["did"], **own, **body}}


def mapped(*messages, record_index=None, collections=()):
    """Their events, sooner than from a file."""
    with ExitStack() as stack:
        if record_index is None:
            directory = Path(stack.enter_context(TemporaryDirectory()))
            record_index = stack.enter_context(RecordIndex(directory / "index.sqlite"))
        mapper, summary = Mapper(record_index, select(collections)), ReadSummary()
        rows = (mapper.events(decode(json.dumps(each).encode()), summary) for each in messages)
        return list(chain.from_iterable(rows))


class Replayer:
    """Each of `faults` ends one connection, once that has sent so many new messages."""

    def __init__(self, messages, faults=()):
        self.messages, self.faults = list(messages), list(faults)
        self.queries, self.refusals, self.notices = [], [], []
        self.reached = 0
        self._closed = threading.Event()

    def _refuse(self, connection, request):
        self.queries.append(parse_qs(urlsplit(request.path).query))
        return connection.respond(*self.refusals.pop(0)) if self.refusals else None

    def _first(self, cursor, is_v2):
        if is_v2 and cursor < 10**15:
            return max(cursor - 3, 0)  # It repeats more than it was asked to.
        later = (n for n, it in enumerate(self.messages) if it["time_us"] >= cursor)
        return next(later, len(self.messages))

    def _replay(self, connection):
        address = urlsplit(connection.request.path)
        is_v2, cursor = address.path == PATHS[2], parse_qs(address.query).get("cursor", [0])[0]
        fault, count = self.faults.pop(0) if self.faults else (None, len(self.messages))
        end = min(self.reached + count, len(self.messages))
        with suppress(ConnectionClosed):
            while self.notices:
                notice = {"$type": f"{V2_METHOD}#info", "name": self.notices.pop()}
                connection.send(json.dumps({"$type": "message", "payload": notice}))
            for seq in range(self._first(int(cursor), is_v2), end):
                it = self.messages[seq]
                connection.send(json.dumps(as_v2(it, seq) if is_v2 else it))
                self.reached = max(self.reached, seq + 1)
            if fault == "reset":
                connection.close_socket()
            elif fault != "close":
                connection.recv()

    @contextmanager
    def serving(self, version=1):
        with serve(self._replay, "127.0.0.1", 0, process_request=self._refuse) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}{PATHS[version]}"
