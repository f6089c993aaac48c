"""Attaches uploads to the posts and profiles that name them in raw events, which no command sees.

It follows the log from a checkpoint in the canonical store, so it finds the posts of any producer.
"""

import re
import threading
import time
from contextlib import closing, suppress

from msgspec import Struct, msgpack

from connectors.canonical.store import Change, Conflict, Put
from connectors.log import Offsets, RecordBatch, covers, highest, reads_between
from feedloom.media.uploads import KIND, Media, subject_of
from flows.backend import Backend
from schemas.errors import refuse_later_format
from schemas.events import AccountUpdated, PostEdited, PostPublished, actor_of
from schemas.validation import InvalidEvent
from serving.canonical_reader import CanonicalReader, store_of

_FORMAT_VERSION = 1
_CHECKPOINT = ("attached", "")
# A long search saves its checkpoint this often.
_STEP_SECONDS = 20
# The middle of a reference. Avro leaves strings as they are, so other posts need no decoding.
_DIGEST = re.compile(rb"\.[0-9a-f]{16}")
_Naming = PostPublished | PostEdited | AccountUpdated
# Reads that come together would each go through the same records.
_lock = threading.Lock()


class _Checkpoint(Struct):
    format_version: int = _FORMAT_VERSION
    log_id: str = ""
    offsets: Offsets = {}


def attach_from_log(backend: Backend, end: Offsets, deadline: float) -> bool:
    """Whether it got as far as `end`. If not, the next call goes on from where this one stopped."""
    if not _lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
        return False
    try:
        return _follow(backend, end, deadline)
    finally:
        _lock.release()


def attach_all(backend: Backend) -> None:
    """Up to the log's present end, however long that takes."""
    head = backend.log.head()
    while not attach_from_log(backend, head, time.monotonic() + _STEP_SECONDS):
        pass


def _follow(backend: Backend, end: Offsets, deadline: float) -> bool:
    facts, store, log = CanonicalReader(backend), store_of(backend), backend.log
    checkpoint, fact = facts.value(_CHECKPOINT, _Checkpoint) or _Checkpoint(), facts[_CHECKPOINT]
    refuse_later_format("the uploads' checkpoint", checkpoint.format_version, _FORMAT_VERSION)
    reached = checkpoint.offsets if checkpoint.log_id == log.log_id else {}
    if covers(reached, end):
        return True
    if next(store.scan((KIND,)), None) is None:  # No post can name an upload that is yet to come.
        reached = highest([reached, end])
    reached = highest([reached, log.earliest()])
    if not covers(reached, end):
        with closing(reads_between(log, reached, end)) as reads:
            for batches in reads:
                for batch in batches:
                    _attach_batch(backend, batch)
                    reached = highest([reached, {batch.partition: batch.next_offset}])
                if time.monotonic() > deadline:
                    break
    moved = msgpack.encode(_Checkpoint(log_id=log.log_id, offsets=reached))
    with suppress(Conflict):  # Another server has moved it.
        store.commit(Change("\0attached", {_CHECKPOINT: Put(moved, fact.revision if fact else 0)}))
    return covers(reached, end)


def _attach_batch(backend: Backend, batch: RecordBatch) -> None:
    for message in filter(_DIGEST.search, batch.values):
        with suppress(InvalidEvent):
            if isinstance(event := backend.codec.decode(message), _Naming):
                while True:
                    with suppress(Conflict):
                        _attach(backend, event)
                        break


def _attach(backend: Backend, event: _Naming) -> None:
    """An upload that is past its time counts until it is removed."""
    references = (event.avatar or "",) if isinstance(event, AccountUpdated) else event.media or ()
    if not any(references):
        return
    store, puts = store_of(backend), {}
    for subject, fact in store.facts(set(map(subject_of, references))).items():
        media = named = msgpack.decode(fact.value, type=Media)
        if media.owner_id != actor_of(event) or media.reference not in references:
            continue
        if isinstance(event, AccountUpdated):
            named = media.as_avatar()
        elif event.post_id not in media.post_ids:
            named = media.named_by(event.post_id)
        if named != media:
            puts[subject] = Put(msgpack.encode(named), fact.revision)
    if puts:
        store.commit(Change(actor_of(event), puts))
