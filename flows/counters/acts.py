"""Each account's acts on posts: its likes, reposts and bookmarks. They are on its own shard.

E actor, l|r, post        a like's or a repost's edge
A actor, rank, l|r, post  those not removed, newest first
b actor, post             a bookmark's edge
b actor                   it has had one. Most have not, and a look-up costs far less than a scan
o actor, rank, post       those not removed, newest first

Bookmarks have tables of their own, so that nothing that counts or ranks can come upon one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import Literal, get_args

from connectors.shard_store import MIB, ShardStore, Writes
from flows.counters.post_counts import LIKES, REPOSTS, Gains
from flows.counters.weights import Exceptions
from flows.places import Place
from flows.state.edges import edge_stamps, is_present, merge_edges, stamp_time
from flows.state.keys import id_part, id_parts, read_signed, signed_part
from flows.state.query_cache import ReadThrough
from schemas.events import Bookmark, Engagement
from schemas.times import HOUR

Act = Literal["like", "repost", "bookmark"]
ACTS: tuple[Act, ...] = get_args(Act)
# For each of `ACTS`, by post id, the stamps of an account's edges. See `flows.state.edges`.
ActStamps = list[dict[str, int]]

# Most accounts have so few of a kind that all are kept in memory. The others' are looked up.
_MAX_HELD = 128
_CACHE_BYTES = 16 * MIB
_STAMP_BYTES = 120
_SCANNED_ROWS = 2_000


def _edges_prefix(act: Act, actor_id: str) -> bytes:
    if act == "bookmark":
        return b"b" + id_part(actor_id)
    return b"E" + id_part(actor_id) + act[0].encode()


class ActTable:
    def __init__(self, store: ShardStore) -> None:
        self._store = store
        self._held = ReadThrough(_CACHE_BYTES, self._load)

    def apply_engagement(
        self, events: list[Engagement], actors: Exceptions, writes: Writes
    ) -> Gains:
        """Events are taken as they lie in memory, and only keys are sorted: that spares the cache.

        RocksDB finds and inserts keys sooner in order.
        """
        starts = id_parts([event.actor_id for event in events])
        ends = [(event.type[0] + event.post_id).encode() for event in events]
        keys = [b"E" + start + end for start, end in zip(starts, ends, strict=True)]
        stored = self._store.get_many(ordered := sorted(keys))
        found = compress(zip(ordered, stored, strict=True), stored)
        held = {key: int.from_bytes(row or b"") for key, row in found}
        edges: dict[bytes, int] = {}
        # By edge, the key in `A` that this batch has given it.
        listed: dict[bytes, bytes] = {}
        gained, lost = [], []
        offers = zip(events, edge_stamps(events), keys, starts, ends, strict=True)
        for event, stamp, key, start, end in offers:
            column = LIKES if event.type[0] == "l" else REPOSTS
            if before := edges.get(key) or held.get(key):
                if stamp <= before:
                    continue
                if is_present(before):
                    rank = signed_part(-(at := stamp_time(before)))
                    if listed.pop(key, None) is None:
                        writes.delete(b"A" + start + rank + end)
                    if actors.weight(event.actor_id, rank + end):
                        lost.append((event.post_id, column, at // HOUR))
            edges[key] = stamp
            if not stamp & 1:
                rank = signed_part(-event.at)
                listed[key] = b"A%b%b%b" % (start, rank, end)
                if not actors or actors.weight(event.actor_id, rank + end):
                    gained.append((event.post_id, column, event.at // HOUR))
        put = writes.put
        for key in filter(edges.__contains__, ordered):
            put(key, edges.pop(key).to_bytes(8))
        for key in filter(listed.__contains__, ordered):
            put(listed.pop(key), b"")
        gains = Counter(gained)
        gains.subtract(lost)
        return gains

    def apply_bookmarks(self, events: list[Bookmark], writes: Writes) -> None:
        for actor_id in {event.actor_id for event in events}:
            writes.put(_edges_prefix("bookmark", actor_id), b"")
        keys = [_edges_prefix("bookmark", e.actor_id) + e.post_id.encode() for e in events]
        for event, before, after in merge_edges(self._store, keys, events, writes):
            start, end = b"o" + id_part(event.actor_id), event.post_id.encode()
            if is_present(before):
                writes.delete(start + signed_part(-stamp_time(before)) + end)
            if is_present(after):
                writes.put(start + signed_part(-event.at) + end, b"")

    def forget(self, actor_ids: Iterable[str]) -> None:
        self._held.forget(actor_ids)

    def _load(self, actor_ids: list[str]) -> Iterator[tuple[list[dict[str, int] | None], int]]:
        for actor_id in actor_ids:
            has_bookmarks = self._store.get(_edges_prefix("bookmark", actor_id)) is not None
            bookmarks = self._all_if_few("bookmark", actor_id) if has_bookmarks else {}
            kinds = [*self._likes_and_reposts(actor_id), bookmarks]
            post_ids = [post_id for stamps in kinds for post_id in stamps or ()]
            yield kinds, len(actor_id) + sum(map(len, post_ids)) + len(post_ids) * _STAMP_BYTES

    def _likes_and_reposts(self, actor_id: str) -> list[dict[str, int] | None]:
        """They lie together, and beginning a scan costs more than most accounts' rows do."""
        start = len(prefix := b"E" + id_part(actor_id))
        likes: dict[str, int] = {}
        reposts: dict[str, int] = {}
        for key, stamp in self._store.scan(prefix):
            kind = likes if key[start : start + 1] == b"l" else reposts
            kind[key[start + 1 :].decode()] = int.from_bytes(stamp)
            if len(kind) > _MAX_HELD:
                if kind is reposts:
                    return [likes, None]
                return [None, self._all_if_few("repost", actor_id)]
        return [likes, reposts]

    def _all_if_few(self, act: Act, actor_id: str) -> dict[str, int] | None:
        prefix = _edges_prefix(act, actor_id)
        if len(rows := list(islice(self._store.scan(prefix, b"\x00"), _MAX_HELD + 1))) > _MAX_HELD:
            return None
        return {key[len(prefix) :].decode(): int.from_bytes(stamp) for key, stamp in rows}

    def stamps(self, actor_id: str, post_ids: list[str]) -> ActStamps:
        """Of the edges that any event has named."""
        [kinds] = self._held.get_many([actor_id])
        return [
            self.stored_stamps(act, actor_id, post_ids)
            if held is None
            else held and {post_id: held[post_id] for post_id in held.keys() & post_ids}
            for act, held in zip(ACTS, kinds, strict=True)
        ]

    def stored_stamps(self, act: Act, actor_id: str, post_ids: list[str]) -> dict[str, int]:
        prefix = _edges_prefix(act, actor_id)
        rows = self._store.get_many([prefix + post_id.encode() for post_id in post_ids])
        return {
            post_id: int.from_bytes(row) for post_id, row in zip(post_ids, rows, strict=True) if row
        }

    def latest(
        self, act: Act, actor_id: str, after: Place, limit: int
    ) -> tuple[list[Place], Place | None]:
        """The next places, each with the act's time, and where to go on from."""
        table, letter = (b"o", b"") if act == "bookmark" else (b"A", act[0].encode())
        start = len(prefix := table + id_part(actor_id))
        past = signed_part(after.rank) + letter + after.post_id.encode() + b"\x00"
        found: list[Place] = []
        others = 0
        for key, _ in self._store.scan(prefix, past):
            rank, rest = read_signed(key[start : start + 8]), key[start + 8 :]
            if rest.startswith(letter):
                found.append(Place(rank, rest[len(letter) :].decode()))
                if len(found) == limit:
                    return found, found[-1]
            # Likes and reposts share the table, so it can stop only between two times.
            elif (others := others + 1) > _SCANNED_ROWS and rank > (found or [after])[-1].rank:
                return found, Place(rank, "")
        return found, None
