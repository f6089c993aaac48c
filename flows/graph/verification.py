"""What `verify` compares in `graph`."""

from collections.abc import Iterator
from functools import partial

from flows.contents import (
    Comparison,
    Contents,
    Difference,
    Table,
    a_rank,
    an_id,
    as_struct,
    differ,
    last_id,
    show_rank,
    show_stamp,
    show_stored_stamp,
)
from flows.graph.accounts import Account
from flows.graph.edges.viewer_edges import STAMPS, Edges
from flows.graph.feeds import FeedRecord
from flows.graph.lists import MEMBER_END, ListRecord


def _edges(value: bytes) -> str:
    stamps = zip(Edges.__struct_fields__, STAMPS.unpack(value), strict=True)
    return ", ".join(f"{name} {show_stamp(stamp)}" for name, stamp in stamps if stamp)


def _a_member(key: bytes) -> tuple[str, bytes]:
    member, _, rest = key.partition(MEMBER_END)
    return member.decode(), rest


def _differences(comparison: Comparison, lists: list[Table]) -> Iterator[Difference]:
    for index in comparison.found.accounts.indexes:
        while not index.is_built:
            index.build_some()
    yield from comparison.rows(
        Table("account", b"A", read=as_struct(Account)),
        Table("edges", b"E", (an_id, last_id), _edges),
        Table("follow without reposts", b"Q", (an_id, last_id)),
        Table("handle taken", b"T", (an_id, last_id), show_rank),
        Table("handle holder", b"H", (an_id, a_rank, last_id)),
        Table("word of a name", b"D"),
        Table("handle's skeleton", b"S", (an_id, last_id)),
        Table("list block", b"B", (an_id, an_id, last_id), show_stored_stamp),
        Table("filter", b"W", (an_id, last_id), show_stored_stamp),
        Table("feed", b"F", read=as_struct(FeedRecord)),
        Table("feed of an owner", b"G", (an_id, last_id)),
        Table("public feed", b"P"),
        *lists,
    )
    for prefix in comparison.found.packs.wrong():
        yield differ("packed edges", [an_id(prefix[1:])[0]], "wrong", None)
    yield from comparison.counters("follows", "follows_without_reposts")


_LISTS = [
    Table("list member", b"O", (an_id, an_id, last_id), show_stored_stamp),
    Table("member of any owner", b"N", (an_id, _a_member, last_id), show_stored_stamp),
    Table("list", b"R", (an_id, last_id), as_struct(ListRecord)),
]
_LISTS_V2 = [Table("list member", b"L", (an_id, last_id), show_stored_stamp)]
VERIFICATION = Contents(partial(_differences, lists=_LISTS))
VERIFICATION_V2 = Contents(partial(_differences, lists=_LISTS_V2))
