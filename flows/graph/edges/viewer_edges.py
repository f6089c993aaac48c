"""All of one account's edges, in a form that is quick to ask and small to keep."""

import struct
from itertools import compress

import numpy as np
from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest

from flows.state.edges import NEVER
from flows.state.packs import Rows

# As stored: the fields of `Edges`, in order.
STAMPS = struct.Struct("<4Q")
# An account with more edges is asked about in the store.
_MAX_EDGES = 20_000
_MAX_TABLE_BYTES = 1 << 20
_BAR_BYTES = 200
# No UTF-8 holds it. NumPy would take an id's trailing NULs for padding.
_END = b"\xff"


class Edges(Struct, array_like=True, gc=False):
    """Between a viewer and another account, as stamps (see `flows.state.edges`)."""

    follow: int = NEVER
    block: int = NEVER
    mute: int = NEVER
    blocked_by: int = NEVER


# Of some accounts: those that are followed, and the edges of those ever blocked or muted.
Ties = tuple[list[str], dict[str, Edges]]


def ties_in(rows: Rows, start: int) -> tuple[list[bytes], dict[str, Edges]]:
    """From stored keys, which have the other account's id from `start` on, and their stamps."""
    stamps = np.frombuffer(b"".join([stored for _, stored in rows]), "<u8").reshape(-1, 4)
    follow, block, mute, blocked_by = stamps.T
    # `is_present` in bulk, as a reader's first page does this for every follow.
    is_followed = ((follow & 1 == 0) & (follow != NEVER)).tolist()
    followed = [key[start:] for key, _ in compress(rows, is_followed)]
    barred = {
        rows[index][0][start:].decode(): Edges(*STAMPS.unpack(rows[index][1]))
        for index in (block | mute | blocked_by).nonzero()[0].tolist()
    }
    return followed, barred


class ViewerEdges(Struct, array_like=True, gc=False):
    """Stored as the account's pack."""

    # Eight bytes for each followed account, rising.
    hashes: bytes
    # Their ids, rising and padded to one width. A follow lets one see posts, so a colliding hash
    # must not count. The width is 0 if only the hashes are here.
    ids: bytes = b""
    width: int = 0
    barred: dict[str, Edges] = {}
    # Added when it is read. See `hidden_reposts`.
    without_reposts: bytes = b""

    @property
    def is_whole(self) -> bool:
        return self.width > 0

    @property
    def size_bytes(self) -> int:
        barred_bytes = sum(map(len, self.barred)) + len(self.barred) * _BAR_BYTES
        return len(self.hashes) + len(self.ids) + len(self.without_reposts) + barred_bytes

    def followed(self) -> set[str]:
        """Only if `is_whole`."""
        padded = np.frombuffer(self.ids, f"S{self.width}")[1:].tolist()
        return {other[: -len(_END)].decode() for other in padded}

    def ties(self, others: list[str]) -> Ties:
        """Only if `is_whole`."""
        followed, barred = np.frombuffer(self.ids, f"S{self.width}"), self.barred
        asked = np.array([other.encode() + _END for other in others], "S")
        nearest = followed.take(followed.searchsorted(asked), mode="clip")
        return (
            list(compress(others, (nearest == asked).tolist())),
            {other: barred[other] for other in barred.keys() & others},
        )


def pack_edges(prefix: bytes, rows: Rows) -> bytes:
    followed, barred = ties_in(rows, len(prefix))
    hashes = np.sort(np.fromiter(map(xxh3_64_intdigest, followed), "<u8")).tobytes()
    table_bytes = len(followed) * (max(map(len, followed), default=0) + 1)
    if len(followed) + len(barred) > _MAX_EDGES or table_bytes > _MAX_TABLE_BYTES:
        return msgpack.encode(ViewerEdges(hashes))
    ids = np.array([b"", *[other + _END for other in followed]])
    ids.sort(kind="stable")  # The quickest, as they come nearly in order.
    return msgpack.encode(ViewerEdges(hashes, ids.tobytes(), ids.itemsize, barred))


unpack_edges = msgpack.Decoder(ViewerEdges).decode
