"""Who is in each group. Most posts get few likes, which are packed into the group's head.

Other groups, and one whose pack has overflowed, have rows:

E l|r|f, object, actor     a like's, a repost's or a follow's edge (see `edges`)
M group, rank, actor       a group's members, newest first, with their origins
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from connectors.shard_store import ShardStore, Writes
from flows.notifications.edges import (
    Edges,
    all_made,
    edge_rank,
    edge_time,
    is_made,
    merged,
    with_origin,
)
from flows.notifications.groups import Group, follows_of
from flows.notifications.heads import Head, OpenHeads
from flows.state.keys import id_part, signed_part
from schemas.times import DAY

# So the event that overflows a pack writes fewer rows than a post with `MAX_MENTIONS` does.
_MAX_PACKED = 64


class _Move(Struct, gc=False):
    """What a transaction does to one group's rows."""

    # Each member's key and origin, which is None if it leaves.
    members: dict[bytes, bytes | None] = {}
    gain: int = 0
    has_leavers: bool = False
    # Its members come from posts, which may have been applied before.
    may_repeat: bool = False


def member_key(at: int, actor: bytes) -> bytes:
    return signed_part(-at) + actor


def read_members(
    store: ShardStore, head: Head, start: bytes = b""
) -> Iterator[tuple[bytes, bytes]]:
    """Each one's key and origin, newest first, from that key on."""
    if head.pack is None:
        prefix = b"M" + head.group.key
        return ((key[len(prefix) :], origin) for key, origin in store.scan(prefix, start))
    made = ((actor, edge) for actor, edge in head.pack.items() if is_made(edge))
    members = sorted((edge_rank(edge) + actor, edge[8:]) for actor, edge in made)
    return (member for member in members if member[0] >= start)


class MemberChanges:
    """Of one transaction. They keep each head's count and rank true."""

    def __init__(self, store: ShardStore, heads: OpenHeads, writes: Writes) -> None:
        self._store = store
        self._heads = heads
        self._writes = writes
        self._moves: defaultdict[Group, _Move] = defaultdict(_Move)

    def add_post(self, group: Group, member: bytes, origin: bytes) -> None:
        move = self._moves[group]
        move.members.setdefault(member, origin)
        move.gain = len(move.members)
        move.may_repeat = True

    def merge_engagement(self, groups: Sequence[Group], offers: Sequence[Edges]) -> None:
        large, overflowed = [], []
        for head, edges in zip(self._heads.open(groups, packs=True), offers, strict=True):
            if (pack := head.pack) is None:
                large.append((head.group, edges))
                continue
            if pack.keys().isdisjoint(edges):
                pack |= edges
            else:
                for actor, edge in edges.items():
                    pack[actor] = merged(pack[actor], edge) if actor in pack else edge
            if len(pack) > _MAX_PACKED:
                head.count, head.rank, head.pack = 0, b"", None
                overflowed.append((head.group, pack))
            else:
                made = all_made(pack)
                head.count = len(made)
                head.rank = edge_rank(max(made)) if made else b""
        self._merge_rows(large)
        self._merge_rows(overflowed, are_new=True)

    def merge_follows(self, offers: dict[str, Edges]) -> None:
        self._merge_rows([(Group("follow", key, False), offers[key]) for key in sorted(offers)])

    def _merge_rows(self, offers: list[tuple[Group, Edges]], *, are_new: bool = False) -> None:
        """An edge is a member just while it is made, so the members need not be read."""
        keys: list[bytes] = []
        for group, edges in offers:
            start = b"E" + group.kind[0].encode() + id_part(group.anchor)
            keys += [start + actor for actor in edges]
        stored = [None] * len(keys) if are_new else self._store.get_many(keys)
        rows, put = zip(keys, stored, strict=True), self._writes.put
        for group, edges in offers:
            whole = self._moves[group] if group.is_on_post else None
            days: dict[int, _Move] = {}
            for (actor, edge), (key, held) in zip(edges.items(), rows, strict=False):
                if held:
                    held = with_origin(held)
                    if (edge := merged(held, edge)) == held:
                        continue
                    if is_made(held):
                        move = whole or self._day_of(group, days, held)
                        move.members[edge_rank(held) + actor] = None
                        move.gain -= 1
                        move.has_leavers = True
                put(key, edge)
                if is_made(edge):
                    move = whole or self._day_of(group, days, edge)
                    move.members[edge_rank(edge) + actor] = edge[8:]
                    move.gain += 1

    def _day_of(self, follows: Group, days: dict[int, _Move], edge: bytes) -> _Move:
        """An account's follows make a group for each day. `days` has those met so far."""
        if (day := (at := edge_time(edge)) // DAY) not in days:
            days[day] = self._moves[follows_of(follows.anchor, at)]
        return days[day]

    def save(self) -> None:
        for head, move in zip(self._heads.open(self._moves), self._moves.values(), strict=True):
            self._save_move(head, move)

    def _save_move(self, head: Head, move: _Move) -> None:
        members, newest, prefix = move.members, head.rank, b"M" + head.group.key
        if move.may_repeat and head.count:
            stored = self._store.get_many([prefix + member for member in members])
            move.gain = stored.count(None)
            offers = zip(members.items(), stored, strict=True)
            members = {member: new for (member, new), old in offers if old is None}
        if move.has_leavers and head.count:
            staying = (key for key, _ in read_members(self._store, head) if members.get(key, True))
            newest = next(staying, b"")
        for member, origin in members.items():
            if origin:
                self._writes.put(prefix + member, origin)
                if member < newest or not newest:
                    newest = member
            else:
                self._writes.delete(prefix + member)
        head.count += move.gain
        head.rank = newest[:8]
