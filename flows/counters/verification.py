"""What `verify` compares in `counters`."""

from collections.abc import Iterator
from functools import partial

from flows.contents import (
    POST_TABLES,
    Comparison,
    Contents,
    Difference,
    Table,
    a_hash,
    a_letter,
    a_rank,
    a_time,
    an_id,
    last_id,
    show_stored_stamp,
)
from flows.counters.post_counts import stored_hours, stored_totals

_V1_TABLES = (
    *POST_TABLES,
    Table("like or repost", b"E", (an_id, a_letter, last_id), show_stored_stamp),
    Table("engagement", b"A", (an_id, a_rank, a_letter, last_id)),
    Table("bookmark", b"b", (an_id, last_id), show_stored_stamp),
    Table("bookmark by time", b"o", (an_id, a_rank, last_id)),
    Table("feedback", b"f", (an_id, a_letter)),
    Table("follow", b"F", (an_id, last_id), show_stored_stamp),
    Table("reply", b"K", (an_id, a_time, last_id)),
    Table("post's counts", b"N", read=stored_totals),
    Table("account's counts", b"U"),
)
_TABLES = (
    *_V1_TABLES,
    Table("quote", b"q", (an_id, a_rank, last_id)),
    Table("author's posts", b"W"),
    Table("status", b"S"),
    Table("reply or quote by author", b"R", (an_id, last_id)),
    Table("follow by actor", b"G", (an_id, last_id)),
    Table("much liked post", b"L", (a_hash(1), last_id)),
    Table("much followed account", b"T", (a_hash(1), last_id)),
)


def _differences(tables: tuple[Table, ...], comparison: Comparison) -> Iterator[Difference]:
    yield from comparison.rows(*tables)
    found, fresh = stored_hours(comparison.found.store), stored_hours(comparison.fresh.store)
    yield from comparison.facts("hour's count", found, fresh)


VERIFICATION = Contents(partial(_differences, _TABLES))
VERIFICATION_V1 = Contents(partial(_differences, _V1_TABLES))
