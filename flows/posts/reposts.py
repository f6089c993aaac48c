"""Who reposts each post, kept so that "which of these accounts?" is cheap at any size of either.

S post             how many actors ever had an event for it, and its earliest repost time
H post, page       those actors' hashes, in order of arrival
R post, hash       each actor with that hash, and their edge
"""

import struct
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate

import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from connectors.shard_store import ShardStore, Writes
from flows.state.edges import NEVER, edge_stamp, is_present, stamp_time
from flows.state.keys import id_hash, id_part
from schemas.events import Engagement
from schemas.times import LATEST

Hashes = NDArray[np.uint64]

_SUMMARY = struct.Struct("<Qq")
_HASH = struct.Struct("<Q")
_PAGE_HASHES = 256
_FEW_REPOSTERS = 16
# One point lookup costs about as much as comparing this many hashes in bulk.
_HASHES_PER_LOOKUP = 32
_decode_edges = msgpack.Decoder(dict[str, int]).decode


class Reposters(Struct, gc=False):
    count: int
    # No repost is earlier.
    first_at: int
    # None if there are many.
    hashes: bytes | None = None

    @property
    def are_few(self) -> bool:
        """So few that they go with the post to every reader."""
        return self.count <= _FEW_REPOSTERS


def _summary_key(post_id: str) -> bytes:
    return b"S" + post_id.encode()


def _page_key(post_id: str, page: int) -> bytes:
    return b"H" + id_part(post_id) + page.to_bytes(4)


def _edge_key(post_id: str, actor_hash: int) -> bytes:
    return b"R" + id_part(post_id) + _HASH.pack(actor_hash)


class RepostTable:
    def __init__(self, store: ShardStore) -> None:
        self._store = store

    def apply(self, events: list[Engagement], writes: Writes) -> None:
        keys = [_edge_key(event.post_id, id_hash(event.actor_id)) for event in events]
        edges = {
            key: _decode_edges(stored) if stored else {}
            for key, stored in zip(keys, self._store.get_many(keys), strict=True)
        }
        new_hashes: defaultdict[str, bytearray] = defaultdict(bytearray)
        earliest: dict[str, int] = {}
        for key, event in zip(keys, events, strict=True):
            actors, stamp = edges[key], edge_stamp(event)
            if stamp <= actors.get(event.actor_id, NEVER):
                continue
            if not actors:
                new_hashes[event.post_id] += key[-_HASH.size :]
            actors[event.actor_id] = stamp
            writes.put(key, msgpack.encode(actors))
            offered = event.at if is_present(stamp) else LATEST
            earliest[event.post_id] = min(offered, earliest.get(event.post_id, LATEST))

        post_ids = list(earliest)
        for post_id, (count, first_at) in zip(post_ids, self._summaries(post_ids), strict=True):
            added = new_hashes[post_id]
            self._append_hashes(post_id, count, bytes(added), writes)
            count += len(added) // _HASH.size
            summary = _SUMMARY.pack(count, min(first_at, earliest[post_id]))
            writes.put(_summary_key(post_id), summary)

    def _append_hashes(self, post_id: str, count: int, added: bytes, writes: Writes) -> None:
        if not added:
            return
        first_page, filled = divmod(count, _PAGE_HASHES)
        if filled:
            added = (self._store.get(_page_key(post_id, first_page)) or b"") + added
        page_bytes = _PAGE_HASHES * _HASH.size
        for page, start in enumerate(range(0, len(added), page_bytes), first_page):
            writes.put(_page_key(post_id, page), added[start : start + page_bytes])

    def _summaries(self, post_ids: list[str]) -> list[tuple[int, int]]:
        stored = self._store.get_many([_summary_key(post_id) for post_id in post_ids])
        return [_SUMMARY.unpack(data) if data else (0, LATEST) for data in stored]

    def stamp(self, post_id: str, actor_id: str) -> int:
        stored = self._store.get(_edge_key(post_id, id_hash(actor_id)))
        return _decode_edges(stored).get(actor_id, NEVER) if stored else NEVER

    def reposters(self, post_ids: list[str]) -> dict[str, Reposters]:
        """Of those that were ever reposted."""
        rows = zip(post_ids, self._store.get_many(list(map(_summary_key, post_ids))), strict=True)
        found = {post_id: Reposters(*_SUMMARY.unpack(row)) for post_id, row in rows if row}
        few = [post_id for post_id, summary in found.items() if summary.count <= _PAGE_HASHES]
        pages = self._store.get_many([_page_key(post_id, 0) for post_id in few])
        for post_id, page in zip(few, pages, strict=True):
            found[post_id].hashes = page
        return found

    def among(
        self, posts: dict[str, Reposters], sorted_hashes: Hashes
    ) -> dict[str, list[tuple[int, str]]]:
        """The time and actor of each current repost by an account with one of the hashes."""
        suspects: list[tuple[str, int]] = []
        listed: dict[str, bytes] = {}
        for post_id, summary in posts.items():
            if summary.hashes is not None:
                listed[post_id] = summary.hashes
            elif summary.count < len(sorted_hashes) * _HASHES_PER_LOOKUP:
                listed[post_id] = self.actor_hashes(post_id, summary.count)
            else:
                suspects += [(post_id, each) for each in sorted_hashes.tolist()]
        if listed:
            actors = np.frombuffer(b"".join(listed.values()), "<u8")
            nearest = sorted_hashes.take(sorted_hashes.searchsorted(actors), mode="clip")
            hits = (nearest == actors).nonzero()[0]
            post_ids, ends = list(listed), list(accumulate(map(len, listed.values())))
            for index, actor in zip(hits.tolist(), actors[hits].tolist(), strict=True):
                suspects.append((post_ids[bisect_right(ends, index * _HASH.size)], actor))

        return self._current(suspects)

    def listed(self, posts: dict[str, Reposters]) -> dict[str, list[tuple[int, str]]]:
        """The same for all accounts, of the posts that have few."""
        return self._current(
            [
                (post_id, actor_hash)
                for post_id, summary in posts.items()
                if summary.are_few
                for (actor_hash,) in _HASH.iter_unpack(summary.hashes or b"")
            ]
        )

    def _current(self, suspects: list[tuple[str, int]]) -> dict[str, list[tuple[int, str]]]:
        found: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        rows = self._store.get_many([_edge_key(*suspect) for suspect in suspects])
        for (post_id, _), stored in zip(suspects, rows, strict=True):
            for actor_id, stamp in _decode_edges(stored).items() if stored else ():
                if is_present(stamp):
                    found[post_id].append((stamp_time(stamp), actor_id))
        return {post_id: sorted(set(reposts)) for post_id, reposts in found.items()}

    def actor_hashes(self, post_id: str, count: int) -> bytes:
        keys = [_page_key(post_id, page) for page in range(-(-count // _PAGE_HASHES))]
        return b"".join(filter(None, self._store.get_many(keys)))
