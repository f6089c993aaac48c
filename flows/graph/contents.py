"""What `verify` compares in `graph`."""

from collections.abc import Iterator

from flows.contents import (
    Comparison,
    Contents,
    Difference,
    Table,
    a_rank,
    an_id,
    last_id,
    show_rank,
    show_stamp,
    show_stored_stamp,
)
from flows.graph.circle import STAMPS, Edges


def _edges(value: bytes) -> str:
    stamps = zip(Edges.__struct_fields__, STAMPS.unpack(value), strict=True)
    return ", ".join(f"{name} {show_stamp(stamp)}" for name, stamp in stamps if stamp)


def _differences(comparison: Comparison) -> Iterator[Difference]:
    yield from comparison.rows(
        Table("account", b"A"),
        Table("edges", b"E", (an_id, last_id), _edges),
        Table("handle taken", b"T", (an_id, last_id), show_rank),
        Table("handle holder", b"H", (an_id, a_rank, last_id)),
        Table("list member", b"L", (an_id, last_id), show_stored_stamp),
    )
    yield from comparison.counters("follows")


CONTENTS = Contents(_differences)
