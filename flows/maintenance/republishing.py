"""Appends the canonical store's events to a log that has lost them."""

from collections.abc import Iterator
from itertools import islice

from msgspec import msgpack

from connectors.canonical.store import CanonicalStore
from connectors.canonical.subjects import EVENT_KINDS, FEEDBACK
from connectors.log import Offsets, Record, highest
from flows.backend import Backend
from schemas.events import actor_of

_BATCH_EVENTS = 500


def append_messages(backend: Backend, messages: list[bytes]) -> Offsets:
    backend.first_write.announce()
    decode = backend.codec.decode
    return backend.log.append([Record(actor_of(decode(each)).encode(), each) for each in messages])


def _stored_messages(store: CanonicalStore, from_row: int) -> Iterator[bytes]:
    for kind in (*EVENT_KINDS, FEEDBACK):
        for _, fact in store.scan((kind,)):
            if fact.outbox_row >= from_row:
                yield from msgpack.decode(fact.value) if kind == FEEDBACK else [fact.value]


def republish_facts(
    backend: Backend, store: CanonicalStore, from_row: int = 0
) -> tuple[int, Offsets]:
    """Those written with that outbox row or a later one. Gives their count and their position."""
    count, reached = 0, Offsets()
    messages = _stored_messages(store, from_row)
    while batch := list(islice(messages, _BATCH_EVENTS)):
        reached = highest([reached, append_messages(backend, batch)])
        count += len(batch)
    return count, reached
