"""What `verify` compares in `notifications`.

A spare `W` mark costs a scan and changes nothing. Which of an event's repeats arrived first is
chance, so of an origin only the act's own time counts.
"""

from collections.abc import Iterator

from flows.contents import (
    Comparison,
    Contents,
    Difference,
    Table,
    a_letter,
    a_rank,
    an_id,
    differ,
    last_id,
    show_stored_stamp,
    show_time,
)
from flows.notifications.heads import decode_head

_GROUP = (a_letter, an_id, an_id, an_id)


def _differences(comparison: Comparison) -> Iterator[Difference]:
    has_origins = comparison.found.identity.version > 1

    def origin(stored: bytes) -> str:
        return f"first made {show_time(stored[:8])}" if stored and has_origins else "present"

    def edge(stored: bytes) -> str:
        return f"{show_stored_stamp(stored[:8])}, {origin(stored[8:])}"

    def group(stored: bytes) -> object:
        head = decode_head(stored)
        pack = [(actor.decode(), edge(row)) for actor, row in sorted((head.pack or {}).items())]
        return [head.group, head.count, head.rank, head.recipient, head.pack is None, pack]

    yield from comparison.rows(
        Table("author", b"U"),
        Table("edge", b"E", (a_letter, an_id, last_id), edge),
        Table("member", b"M", (*_GROUP, a_rank, last_id), origin),
        Table("group", b"G", _GROUP, group),
        Table("notification", b"N", (an_id, a_rank, *_GROUP)),
    )
    store = comparison.found.store
    for key, _ in store.scan(b"Gp"):
        post_id = an_id(key[2:])[0]
        if store.get_many([b"U" + post_id.encode(), b"W" + post_id.encode()]) == [None, None]:
            yield differ("anchor", [post_id], None, "present")


VERIFICATION = Contents(_differences)
