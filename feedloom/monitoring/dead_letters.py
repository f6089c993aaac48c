"""Dead letters by record. Each projection keeps its own, so one bad record makes many."""

import re
from collections import defaultdict

from msgspec import Struct

from connectors.dead_letters import BEFORE_ALL, DeadLetters, Position
from flows.registry import PROJECTIONS
from schemas.times import format_time
from serving.errors import BadRequest

_POSITION = re.compile(r"(\d{1,9}):(\d{1,18})", re.ASCII)


class Rejection(Struct):
    """One record of the log."""

    # As PARTITION:OFFSET.
    position: str
    partition: int
    offset: int
    # All that have a letter for it.
    projections: list[str]
    # The first of those, whose letter the other fields are from.
    projection: str
    reason: str
    rejected_at: str
    bytes: int


class Rejected(Struct):
    # In the order of their positions.
    items: list[Rejection]
    # How many there are on all the pages.
    records: int
    next_cursor: str | None


def parse_position(text: str) -> Position:
    if (match := _POSITION.fullmatch(text)) is None:
        raise BadRequest(
            f"a dead letter, or a cursor among them, is PARTITION:OFFSET, not {text!r}"
        )
    return int(match[1]), int(match[2])


def format_position(position: Position) -> str:
    return "{}:{}".format(*position)


def rejected_records(
    letters: DeadLetters, limit: int, cursor: str | None = None, projection: str | None = None
) -> Rejected:
    after = BEFORE_ALL if cursor is None else parse_position(cursor)
    counts = letters.counts()
    rejecters = defaultdict[Position, list[str]](list)
    # A plug-in's letters outlast it.
    for name in dict.fromkeys([*PROJECTIONS, *counts]):
        if name in counts and projection in (None, name):
            for position in letters.positions(name, after, limit + 1):
                rejecters[position].append(name)
    page = sorted(rejecters)[:limit]
    items = [
        Rejection(
            position=format_position((letter.partition, letter.offset)),
            partition=letter.partition,
            offset=letter.offset,
            projections=rejecters[letter.partition, letter.offset],
            projection=letter.projection,
            reason=letter.reason,
            rejected_at=format_time(letter.rejected_at),
            bytes=letter.message_bytes,
        )
        for letter in letters.summaries([(rejecters[place][0], *place) for place in page])
    ]
    records = letters.count_records() if projection is None else counts.get(projection, 0)
    return Rejected(items, records, format_position(page[-1]) if len(rejecters) > limit else None)
