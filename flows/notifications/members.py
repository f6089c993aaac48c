"""Who is in each group. Most posts get few likes, which are packed into the group's head.

Other groups, and one whose pack has overflowed, have rows:

E l|r|f, object, actor     a like's, a repost's or a follow's edge (see `edges`)
M group, rank, actor       a group's members, newest first, with their origins
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from connectors.shard_store import ShardStore, Writes
from flows.notifications.edges import (
    Edges,
    count_and_rank,
    edge_rank,
    edge_time,
    is_made,
    merged,
    offered_edges,
    with_origin,
)
from flows.notifications.groups import Group, follows_of
from flows.notifications.heads import Head, OpenHeads
from flows.state.keys import id_part, id_parts, signed_part
from schemas.events import Engagement, Relationship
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

    def join(self, actor: bytes, edge: bytes) -> None:
        """An edge is a member just while it is made, so the members need not be read."""
        self.members[edge_rank(edge) + actor] = edge[8:]
        self.gain += 1

    def leave(self, actor: bytes, edge: bytes) -> None:
        self.members[edge_rank(edge) + actor] = None
        self.gain -= 1
        self.has_leavers = True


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


def read_edge(store: ShardStore, head: Head, actor: bytes) -> bytes | None:
    """One account's like or repost of the head's post, or its follow on any day, if that stands."""
    if head.pack is not None:
        edge = head.pack.get(actor)
    else:
        edge = store.get(_edges_prefix(head.group) + actor)
    return with_origin(edge) if edge and is_made(edge) else None


def _edges_prefix(group: Group) -> bytes:
    return b"E" + group.kind[0].encode() + id_part(group.anchor)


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

    def merge_engagement(self, acts: list[Engagement], appended_at: Iterable[int]) -> None:
        offers: defaultdict[str, Edges] = defaultdict(dict)
        for act, edge in zip(acts, offered_edges(acts, appended_at), strict=True):
            edges, actor = offers[act.type[0] + act.post_id], act.actor_id.encode()
            edges[actor] = merged(edges[actor], edge) if actor in edges else edge
        targets = sorted(offers)  # RocksDB finds and inserts keys sooner in order.
        groups = [Group("like" if key[0] == "l" else "repost", key[1:], True) for key in targets]
        large, overflowed = [], []
        heads = self._heads.open(groups, packs=True).values()
        for head, edges in zip(heads, map(offers.__getitem__, targets), strict=True):
            if (pack := head.pack) is None:
                large.append((head.group, edges))
                continue
            for actor, edge in edges.items():
                pack[actor] = merged(pack[actor], edge) if actor in pack else edge
            if len(pack) > _MAX_PACKED:
                head.count, head.rank, head.pack = 0, b"", None
                overflowed.append((head.group, pack))
            else:
                head.count, head.rank = count_and_rank(pack)
        self._merge_rows(large)
        self._merge_rows(overflowed, are_new=True)

    def _merge_rows(self, offers: list[tuple[Group, Edges]], *, are_new: bool = False) -> None:
        keys: list[bytes] = []
        for group, edges in offers:
            start = _edges_prefix(group)
            keys += [start + actor for actor in edges]
        stored = [None] * len(keys) if are_new else self._store.get_many(keys)
        rows, put = zip(keys, stored, strict=True), self._writes.put
        for group, edges in offers:
            move = self._moves[group]
            for (actor, edge), (key, held) in zip(edges.items(), rows, strict=False):
                if held:
                    held = with_origin(held)
                    if (edge := merged(held, edge)) == held:
                        continue
                    if is_made(held):
                        move.leave(actor, held)
                put(key, edge)
                if is_made(edge):
                    move.join(actor, edge)

    def merge_follows(self, follows: list[Relationship], appended_at: list[int]) -> None:
        """They are taken one by one, as most of a batch's go to different accounts or days."""
        targets = [follow.target_id for follow in follows]
        actors = [follow.actor_id.encode() for follow in follows]
        keys = list(map(b"Ef%b%b".__mod__, zip(id_parts(targets), actors, strict=True)))
        offers = offered_edges(follows, appended_at)
        order = sorted(range(len(keys)), key=keys.__getitem__)
        keys = [keys[index] for index in order]
        last_key, last_edge, joined, joined_by = b"", b"", _Move(), ("", 0)
        for index, key, stored in zip(order, keys, self._store.get_many(keys), strict=True):
            edge, target, actor = offers[index], targets[index], actors[index]
            if held := last_edge if key == last_key else stored:
                held = with_origin(held)
                if (edge := merged(held, edge)) == held:
                    continue
                if is_made(held):
                    self._moves[follows_of(target, edge_time(held))].leave(actor, held)
            self._writes.put(last_key := key, last_edge := edge)
            if is_made(edge):
                if (target, (at := edge_time(edge)) // DAY) != joined_by:
                    joined, joined_by = self._moves[follows_of(target, at)], (target, at // DAY)
                joined.join(actor, edge)

    def save(self) -> None:
        heads = self._heads.open(self._moves)
        for (key, head), move in zip(heads.items(), self._moves.values(), strict=True):
            self._save_move(head, b"M" + key, move)

    def _save_move(self, head: Head, prefix: bytes, move: _Move) -> None:
        members, newest = move.members, head.rank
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
