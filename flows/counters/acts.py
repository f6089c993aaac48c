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
from flows.projection import LIKE_EVENTS, REPOST_EVENTS
from flows.state.edges import edge_stamps, is_present, merge_edges, packed, signed, stamp_time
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
_COLUMNS = dict.fromkeys(LIKE_EVENTS, LIKES) | dict.fromkeys(REPOST_EVENTS, REPOSTS)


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
        starts = id_parts([event.actor_id for event in events])
        ends = [(event.type[0] + event.post_id).encode() for event in events]
        keys = [b"E" + start + end for start, end in zip(starts, ends, strict=True)]
        stamps = edge_stamps(events)
        # By edge, the index of the event that wins.
        winners = {keys[index]: index for index in stamps.argsort(kind="stable").tolist()}
        ordered = sorted(winners)  # RocksDB finds and inserts keys sooner in order.
        stored = self._store.get_many(ordered)
        gains: Gains = Counter()
        for key, row in compress(zip(ordered, stored, strict=True), stored):
            index, before = winners[key], int.from_bytes(row or b"")
            if stamps[index] <= before:
                del winners[key]
            elif is_present(before):
                event, at = events[index], stamp_time(before)
                writes.delete(b"A" + starts[index] + (listed := signed_part(-at) + ends[index]))
                if actors.weight(event.actor_id, listed):
                    gains[event.post_id, _COLUMNS[event.type], at // HOUR] -= 1

        times, put = stamp_time(stamps), writes.put
        rows, ranks, hours = packed(stamps), packed(signed(-times)), (times // HOUR).tolist()
        indexes = [winners[key] for key in ordered if key in winners]
        for index in indexes:
            put(keys[index], rows[index])
        is_made = (stamps & 1 == 0).tolist()
        for index in filter(is_made.__getitem__, indexes):
            put(b"A" + starts[index] + ranks[index] + ends[index], b"")
        gains.update(
            [
                ((event := events[index]).post_id, _COLUMNS[event.type], hours[index])
                for index in filter(is_made.__getitem__, winners.values())
                if not actors or actors.weight(events[index].actor_id, ranks[index] + ends[index])
            ]
        )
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
