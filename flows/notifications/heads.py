"""Each group's own row, and its place among its recipient's groups.

G group                    `Head`
N recipient, rank, group   the recipient's groups, by their newest member
W post                     some group had it as its anchor before its author was known
"""

from collections.abc import Collection, Mapping

from msgspec import Struct, msgpack

from connectors.shard_store import ShardStore, Writes
from flows.notifications.edges import Edges
from flows.notifications.groups import Group
from flows.state.keys import id_part


class Head(Struct, array_like=True, gc=False):
    group: Group
    count: int = 0
    # The rank of the newest member, as stored.
    rank: bytes = b""
    # None while the anchor's author is unknown.
    recipient: str | None = None
    # All of a post's likes, or reposts, while they are few. Then the group has no other rows.
    pack: Edges | None = None


decode_head = msgpack.Decoder(Head).decode
_encode = msgpack.Encoder().encode


class OpenHeads:
    """Those that one transaction changes. Version 1 has no packs, and marks every anchor."""

    def __init__(self, store: ShardStore, version: int) -> None:
        self._store = store
        self._is_compact = version > 1
        self._heads: dict[bytes, Head] = {}
        # Of those that are stored: the key in `N`, if any.
        self._places: dict[bytes, bytes] = {}

    def open(self, groups: Collection[Group], *, packs: bool = False) -> dict[bytes, Head]:
        """By key, in the same order. With `packs`, a new group starts as one."""
        heads, packs = self._heads, packs and self._is_compact
        wanted = {group.key: group for group in groups}
        unread = [key for key in wanted if key not in heads]
        rows = self._store.get_many([b"G" + key for key in unread])
        for key, row in zip(unread, rows, strict=True):
            if row:
                head = heads[key] = decode_head(row)
                self._places[key] = _place(head, key)
            else:
                heads[key] = Head(wanted[key], 0, b"", None, {} if packs else None)
        return {key: heads[key] for key in wanted}

    def unsettled_posts(self) -> set[str]:
        """The anchors of those that have no recipient yet."""
        heads = self._heads.values()
        return {head.group.anchor for head in heads if not head.recipient and head.group.is_on_post}

    def save(self, authors: Mapping[str, str], writes: Writes) -> None:
        """Groups on the posts in `authors` go to those accounts."""
        put, places = writes.put, self._places
        marks, left, entered = [], [], []
        for key, head in self._heads.items():
            group = head.group
            if not group.is_on_post:
                head.recipient = group.anchor
            else:
                head.recipient = authors.get(group.anchor, head.recipient)
                if not (head.recipient and self._is_compact) and key not in places:
                    marks.append(b"W" + group.anchor.encode())
            # With no members, a post's head still tells where its removed edges are.
            if head.count or (group.is_on_post and self._is_compact):
                put(b"G" + key, _encode(head))
            else:
                writes.delete(b"G" + key)
            if (place := _place(head, key)) != (earlier := places.get(key, b"")):
                left.append(earlier)
                entered.append(place)
        # A table at a time: RocksDB inserts a key sooner if it is near the one before.
        for key in marks:
            put(key, b"1")
        for key in sorted(filter(None, left)):
            writes.delete(key)
        for key in sorted(filter(None, entered)):
            put(key, b"")


def _place(head: Head, key: bytes) -> bytes:
    if head.count and head.recipient is not None:
        return b"N" + id_part(head.recipient) + head.rank + key
    return b""
