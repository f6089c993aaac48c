"""Dead letters on a compacted topic. The key names a letter, and a tombstone removes it."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, TopicPartition
from msgspec import DecodeError, Struct, json, msgpack
from pyroaring import BitMap64

from connectors.dead_letters import (
    MAX_MESSAGE_BYTES,
    DeadLetter,
    DeadLetterSummary,
    Position,
    summary_of,
)
from connectors.kafka.appender import Appender, Entry
from connectors.kafka.clients import Clients, log_error
from connectors.kafka.log import open_log_topic
from connectors.kafka.settings import KafkaSettings
from connectors.kafka.topics.topic import Topic
from connectors.log import Offsets
from schemas.errors import FeedloomError, refuse_later_format

FORMAT_VERSION = 1
_TOMBSTONE_SECONDS = 24 * 60 * 60
_CONFIG = {"cleanup.policy": "compact", "delete.retention.ms": str(_TOMBSTONE_SECONDS * 1_000)}
_POLL_SECONDS = 0.02


class _Key(NamedTuple):
    log_id: str
    projection: str
    partition: int
    offset: int


class _Versioned(Struct):
    format_version: int


class _Value(_Versioned):
    reason: str
    message: bytes
    rejected_at: int


def _pack(letter: DeadLetter) -> bytes:
    cut = letter.cut_to(MAX_MESSAGE_BYTES)
    return msgpack.encode(_Value(FORMAT_VERSION, cut.reason, cut.message, cut.rejected_at))


def _unpack(key: _Key, packed: bytes) -> DeadLetter:
    where = f"the dead letter of {key.projection} for {key.partition}:{key.offset}"
    try:
        found = msgpack.decode(packed, type=_Versioned).format_version
        refuse_later_format(where, found, FORMAT_VERSION)
        value = msgpack.decode(packed, type=_Value)
    except DecodeError as error:
        raise FeedloomError(f"{where} is damaged: {error}") from None
    return DeadLetter(*key[1:], value.reason, value.message, value.rejected_at)


class KafkaDeadLetters:
    """Connects when first used. Counting keeps a bitmap of offsets, and no letter, in memory."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._clients = Clients(settings)
        self._name = settings.dead_letter_topic
        self._appender = Appender(self._clients, self._name, atomic=False)
        self._opening, self._scanning = threading.Lock(), threading.Lock()
        self._topic: Topic | None = None
        self._log_id = ""
        self._live: defaultdict[tuple[str, int], BitMap64] = defaultdict(BitMap64)
        self._scanned_to: Offsets = {}
        self._scanned_epochs: dict[int, int] = {}
        self._scanned_at = time.monotonic()

    @contextmanager
    def _holding(self, lock: threading.Lock) -> Iterator[None]:
        if not lock.acquire(timeout=self._clients.settings.timeout_seconds):
            raise self._clients.unavailable(TimeoutError())
        try:
            yield
        finally:
            lock.release()

    def _open(self) -> Topic:
        with self._holding(self._opening):
            if self._topic is None:
                with closing(open_log_topic(self._clients)) as log:
                    self._log_id = log.id
                self._topic = Topic(self._clients, self._name, 1, _CONFIG)
            return self._topic

    def _key(self, projection: str, partition: int, offset: int) -> bytes:
        return json.encode(_Key(self._log_id, projection, partition, offset))

    def add(self, letters: Sequence[DeadLetter]) -> None:
        if letters:
            self._open()
            keys = (
                self._key(letter.projection, letter.partition, letter.offset) for letter in letters
            )
            self._appender.append(list(map(Entry, keys, map(_pack, letters))))

    def remove(self, projection: str, positions: Sequence[Position]) -> None:
        if positions:
            self._open()
            keys = (self._key(projection, *position) for position in positions)
            self._appender.append([Entry(key, None) for key in keys])

    def counts(self) -> dict[str, int]:
        with self._holding(self._scanning):
            self._catch_up()
            totals: Counter[str] = Counter()
            for (projection, _), offsets in self._live.items():
                totals[projection] += len(offsets)
        return dict(+totals)

    def count_records(self) -> int:
        with self._holding(self._scanning):
            self._catch_up()
            by_partition: defaultdict[int, BitMap64] = defaultdict(BitMap64)
            for (_, partition), offsets in self._live.items():
                by_partition[partition] |= offsets
        return sum(map(len, by_partition.values()))

    def summaries(self, wanted: Sequence[tuple[str, int, int]]) -> list[DeadLetterSummary]:
        unseen, found = set(wanted), {}
        with closing(self._live_entries()) as entries:
            while unseen and (entry := next(entries, None)):
                if (key := entry[0][1:]) in unseen:
                    unseen.remove(key)
                    found[key] = summary_of(_unpack(*entry))
        return [found[key] for key in wanted if key in found]

    def read(
        self, limit: int, projection: str | None = None, position: Position | None = None
    ) -> list[DeadLetter]:
        found: dict[_Key, bytes] = {}
        for key, packed in self._live_entries():
            is_wanted = projection in (None, key.projection)
            is_wanted = is_wanted and position in (None, (key.partition, key.offset))
            # The last version of a letter stands, as it does after compaction.
            if is_wanted and (key in found or len(found) < limit):
                found[key] = packed
        return [_unpack(key, packed) for key, packed in found.items()]

    def scan(self) -> Iterator[DeadLetter]:
        return (_unpack(key, packed) for key, packed in self._live_entries())

    def _live_entries(self) -> Generator[tuple[_Key, bytes], None, None]:
        with self._holding(self._scanning):
            self._catch_up()
            for key, packed in self._scan({}, self._scanned_to):
                if packed is not None and key.offset in self._live[key.projection, key.partition]:
                    yield key, packed

    def positions(self, projection: str, after: Position, limit: int) -> list[Position]:
        with self._holding(self._scanning):
            self._catch_up()
            partitions = sorted(partition for name, partition in self._live if name == projection)
            live = ((p, offset) for p in partitions for offset in self._live[projection, p])
            return list(islice((position for position in live if position > after), limit))

    def _catch_up(self) -> None:
        ends = self._open().ends()
        head = {partition: end.offset for partition, end in ends.items()}
        epochs = {partition: end.epoch for partition, end in ends.items()}
        # Compaction may have dropped tombstones that were never seen here.
        is_old = time.monotonic() - self._scanned_at > _TOMBSTONE_SECONDS / 2
        # A new leader may have given scanned offsets to other letters.
        if is_old or epochs != self._scanned_epochs:
            self._live.clear()
            self._scanned_to = {}
        self._scanned_at, self._scanned_epochs = time.monotonic(), epochs
        for key, packed in self._scan(self._scanned_to, head):
            offsets = self._live[key.projection, key.partition]
            (offsets.discard if packed is None else offsets.add)(key.offset)

    def _scan(self, reached: Offsets, end: Offsets) -> Iterator[tuple[_Key, bytes | None]]:
        """This log's entries, moving `reached` along. It gives up only when nothing arrives."""
        unread = {partition for partition, at in end.items() if reached.get(partition, 0) < at}
        if not unread:
            return
        with closing(self._clients.consumer({"auto.offset.reset": "earliest"})) as consumer:
            consumer.assign([TopicPartition(self._name, p, reached.get(p, 0)) for p in unread])
            deadline = self._clients.deadline()
            while unread:
                message: Any = consumer.poll(_POLL_SECONDS)
                error = None if message is None else message.error()
                if message is None or (error and error.code() != KafkaError._PARTITION_EOF):
                    if error:
                        log_error(error)
                    if time.monotonic() > deadline:
                        raise self._clients.unavailable(TimeoutError())
                    continue
                deadline = self._clients.deadline()
                partition = message.partition()
                if partition not in unread:
                    continue
                if not error and (key := self._own_key(message.key())):
                    yield key, message.value()
                reached[partition] = message.offset() + (not error)
                if error or reached[partition] >= end[partition]:
                    unread.remove(partition)

    def _own_key(self, encoded: bytes | None) -> _Key | None:
        try:
            key = json.decode(encoded or b"", type=_Key)
        except (DecodeError, UnicodeError):
            return None
        return key if key.log_id == self._log_id and key.offset >= 0 else None

    def close(self) -> None:
        self._appender.close()
        if self._topic is not None:
            self._topic.close()
