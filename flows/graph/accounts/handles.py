"""Who has had each handle. These rows are placed by the handle, and not by the account.

T handle, account         when the account last took this handle
H handle, -at, account    the same, newest first
"""

from collections.abc import Callable
from itertools import islice

from msgspec import Struct

from connectors.shard_store import ShardStore, Writes
from flows.graph.accounts import fold_handle
from flows.state.keys import id_part, read_signed, signed_part
from schemas.events import AccountUpdated

HOLDERS_PER_PAGE = 100


class Holder(Struct, array_like=True, gc=False):
    taken_at: int
    account_id: str


def apply_handles(
    store: ShardStore, events: list[AccountUpdated], holds: Callable[[str], bool], writes: Writes
) -> None:
    taken: dict[tuple[bytes, bytes], int] = {}
    for event in events:
        if event.handle is not None and holds(handle := fold_handle(event.handle)):
            taker = id_part(handle), event.account_id.encode()
            taken[taker] = max(event.at, taken.get(taker, event.at))

    keys = [b"T" + handle_part + encoded_id for handle_part, encoded_id in taken]
    rows = zip(keys, store.get_many(keys), taken.items(), strict=True)
    for key, before, ((handle_part, encoded_id), at) in rows:
        age = signed_part(-at)
        if before is None or age < before:
            if before is not None:
                writes.delete(b"H" + handle_part + before + encoded_id)
            writes.put(key, age)
            writes.put(b"H" + handle_part + age + encoded_id, b"")


def holders_after(store: ShardStore, folded_handle: str, last: Holder | None) -> list[Holder]:
    """The next page, newest first."""
    prefix = b"H" + id_part(folded_handle)
    start = signed_part(-last.taken_at) + last.account_id.encode() + b"\x00" if last else b""
    ends = (key[len(prefix) :] for key, _ in islice(store.scan(prefix, start), HOLDERS_PER_PAGE))
    return [Holder(-read_signed(end[:8]), end[8:].decode()) for end in ends]
