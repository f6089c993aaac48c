"""What goes to other regions beside the log, each in a queue that nothing else can hold up.

`safety` has the suppressions. `facts` has what commands are decided on and the log
lacks, such as idempotency keys, so that a partition's next writer knows them. A fact is taken
only after its event, or a retry could be told of a write that its region does not have.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Literal

from msgspec import Raw, Struct, msgpack

from connectors.canonical.store import CanonicalStore, Change, Conflict, Put, Subject
from feedloom.regions.ownership.partition_map import PartitionMap
from schemas import times

if TYPE_CHECKING:
    from connectors.regions.link import Link

Kind = Literal["safety", "facts"]

_CALL_SECONDS = 10
_FACTS_PER_COMMIT = 500


class Payload(Struct, array_like=True):
    partition: int
    epoch: int
    at: int
    # Each one's subject, value and expiry.
    facts: list[tuple[Subject, bytes | None, int | None]] = []
    # Suppressions, in Avro.
    messages: list[bytes] = []


class PayloadBatch(Struct):
    payloads: list[Raw]
    # They had all been committed by this time.
    since: int

    def decoded(self) -> list[Payload]:
        return [msgpack.decode(packed, type=Payload) for packed in self.payloads]


def queue_name(peer: str, kind: Kind) -> str:
    return f"{peer}/{kind}"


def queue_entries(peers: Sequence[str], kind: Kind, payload: Payload) -> list[tuple[str, bytes]]:
    packed = msgpack.encode(payload)
    return [(queue_name(peer, kind), packed) for peer in peers]


class Replicator:
    def __init__(self, store: CanonicalStore, link: "Link", peer: str, kind: Kind) -> None:
        self._store = store
        self._link = link
        self.peer = peer
        self.kind = kind
        self._queue = queue_name(peer, kind)
        self.wakeup = threading.Event()
        # The rows that are sent again until the peer takes them, and since when.
        self._offered: set[int] = set()
        self._since = 0

    def has_delivered(self, up_to: int) -> bool:
        oldest_at = self._store.replication_queues.oldest_at(self._queue)
        return oldest_at is None or oldest_at > up_to

    def deliver(self) -> bool:
        """Whether any were delivered. One server at a time does it, which keeps the order."""
        queues = self._store.replication_queues
        if queues.oldest_at(self._queue) is None:
            return False
        with self._store.sql.try_lock(self._queue.replace("/", ".")) as has_lock:
            waiting = queues.waiting(self._queue) if has_lock else {}
            if not self._offered & waiting.keys():
                self._offered, self._since = set(waiting), times.now()
            offered = {row: Raw(packed) for row, packed in waiting.items() if row in self._offered}
            batch = PayloadBatch(list(offered.values()), self._since)
            if not offered or not self._link.call(self.peer, self.kind, batch, bool, _CALL_SECONDS):
                return False
            queues.remove(list(offered))
        return True


def take_facts(store: CanonicalStore, payloads: list[Payload], known: PartitionMap) -> None:
    """A fact from an earlier epoch only fills a gap: its partition's new writer knows better."""
    latest = {
        subject: (value, expires_at, payload.epoch >= known.owners[payload.partition].epoch)
        for payload in payloads
        for subject, value, expires_at in payload.facts
    }
    remaining = iter(latest.items())
    while chunk := dict(islice(remaining, _FACTS_PER_COMMIT)):
        while True:
            found = store.facts(chunk)
            puts = {
                subject: Put(value, found[subject].revision if subject in found else 0, expires_at)
                for subject, (value, expires_at, is_current) in chunk.items()
                if is_current or subject not in found
            }
            with suppress(Conflict):
                store.commit(Change("\0facts", puts))
                break
