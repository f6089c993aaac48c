"""Which records of a log can still change an answer, whatever comes after them.

It knows little more than that a fact's latest `at` wins. Ties are all kept, for projections to
settle.
"""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from xxhash import xxh3_128_digest

from connectors.embedded.scratch import scratch_database
from connectors.log import RecordBatch
from feedloom.storage.log_access import decoded
from flows.state.future_times import ALLOWED_SKEW
from schemas.codec import Codec
from schemas.events import (
    KEY_FIELDS,
    AccountUpdated,
    Bookmark,
    Engagement,
    Event,
    Feedback,
    FeedEvent,
    FilterChange,
    ListBlock,
    ListChange,
    ListDeleted,
    ListUpdated,
    PostEdited,
    Relationship,
)
from schemas.horizon import Horizon

_TABLES = """
    CREATE TABLE claims (fact BLOB, at INTEGER, content BLOB, partition INTEGER, offset INTEGER);
    CREATE TABLE future (at INTEGER PRIMARY KEY);
    CREATE TABLE kept (partition, offset, PRIMARY KEY (partition, offset)) WITHOUT ROWID;
"""
# An event dated in the future beats nothing and always stays: it decides its repeats' time.
_CHOOSE_KEPT = """
    INSERT OR IGNORE INTO kept SELECT partition, offset FROM claims WHERE at IN future;
    INSERT OR IGNORE INTO kept SELECT partition, min(offset) FROM (
        SELECT *, max(at) OVER (PARTITION BY fact) AS latest FROM claims WHERE at NOT IN future
    ) WHERE at = latest GROUP BY fact, content, partition;
"""


def changed_fields(event: PostEdited | AccountUpdated | ListUpdated) -> list[str]:
    about = ("type", "at", "event_id", *KEY_FIELDS)
    return [name for name, value in vars(event).items() if value is not None and name not in about]


def _digest(value: object) -> bytes:
    return xxh3_128_digest(ascii(value).encode())


def _facts(event: Event) -> Iterator[tuple[str, ...]]:
    """The keys of the facts that the event sets."""
    kind = event.type.partition(".")[0]
    if isinstance(event, Relationship):
        yield kind, event.actor_id, event.target_id
    elif isinstance(event, Engagement | Bookmark):
        yield kind, event.actor_id, event.post_id
    elif isinstance(event, Feedback):
        yield kind, event.actor_id, event.post_id, "seen" if event.kind == "seen" else "opinion"
    elif isinstance(event, ListChange):
        yield kind, event.actor_id, event.list_id, event.target_id
    elif isinstance(event, ListBlock):
        yield kind, event.actor_id, event.owner_id, event.list_id
    elif isinstance(event, FeedEvent):
        yield kind, event.feed_id
    elif isinstance(event, FilterChange):
        yield kind, event.actor_id, event.phrase
    elif isinstance(event, ListDeleted):
        yield event.type, event.actor_id, event.list_id
    elif isinstance(event, ListUpdated):
        for name in changed_fields(event):
            yield event.type, name, event.actor_id, event.list_id
    elif isinstance(event, PostEdited):
        yield from ((kind, name, event.post_id, event.author_id) for name in changed_fields(event))
    elif isinstance(event, AccountUpdated):
        yield from ((kind, name, event.account_id) for name in changed_fields(event))


def _firsts(event: Event) -> Iterator[tuple[str, ...]]:
    """The keys of the acts whose earliest stays too, as only that one alerts its recipient."""
    if event.type in ("follow.created", "like.created"):
        yield from (("first", *fact) for fact in _facts(event))


class Compactor:
    """Finds the records to keep. It works on disk, as the facts need not fit in memory.

    `horizons` are those of the generations. No record displaces one on the other side of any.
    """

    def __init__(self, scratch: Path, horizons: Collection[Horizon] = ()) -> None:
        self._horizons = horizons
        self._database = scratch_database(scratch / "winners.sqlite", _TABLES)

    def scan(self, codec: Codec, batches: Iterable[RecordBatch]) -> None:
        for batch in batches:
            self._add(codec, batch)
        self._database.executescript(_CHOOSE_KEPT)

    def _add(self, codec: Codec, batch: RecordBatch) -> None:
        claims: list[tuple[bytes, int, bytes, int, int]] = []
        records = zip(batch.offsets, batch.appended_at, batch.values, strict=True)
        for offset, arrived, value in records:
            position = batch.partition, offset
            if (event := decoded(codec, value)) is None:  # A later release may understand it.
                self._database.execute("INSERT INTO kept VALUES (?, ?)", position)
                continue
            if event.at > arrived + ALLOWED_SKEW:
                self._database.execute("INSERT OR IGNORE INTO future VALUES (?)", (event.at,))
            content = _digest(sorted((vars(event) | {"event_id": None}).items()))
            facts = list(map(_digest, _facts(event)))
            # Only a repeat displaces these. A publish or repost that has lost still tells `trends`
            # how old its account is, `graph` keeps past handles, and `notifications` past mentions.
            is_kept = getattr(event, "handle", None) or getattr(event, "mentions", None)
            if not facts or event.type == "repost.created" or is_kept:
                facts.append(content)
            side = bytes(horizon.has_passed(event, arrived) for horizon in self._horizons)
            claims += [(fact + side, event.at, content, *position) for fact in facts]
            firsts = map(_digest, _firsts(event))
            claims += [(act + side, -event.at, content, *position) for act in firsts]
        self._database.executemany("INSERT INTO claims VALUES (?, ?, ?, ?, ?)", claims)

    def compact(self, batch: RecordBatch) -> RecordBatch:
        if not batch.offsets:
            return batch
        rows = self._database.execute(
            "SELECT offset FROM kept WHERE partition = ? AND offset BETWEEN ? AND ?",
            (batch.partition, batch.offsets[0], batch.offsets[-1]),
        )
        kept = {offset for (offset,) in rows}
        return batch.revised(lambda _, offset, value: value if offset in kept else None)

    def close(self) -> None:
        self._database.close()
