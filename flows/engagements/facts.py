"""What events say, as rows of which the newest are kept.

A fact is a kind, a post, an account and a detail, with the stamp of an edge (`flows.state.edges`).
The greatest stamp wins. A fact that was dropped is older than all that are kept, and stays so, so
neither order nor repeats change which those are.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate, count
from typing import Any

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from flows.state.edges import edge_stamps, removal_stamp, stamp_time
from flows.text.languages import post_languages
from schemas.events import AccountUpdated, Engagement, Event, PostDeleted, PostEdited, PostPublished
from schemas.times import EARLIEST

Array = NDArray[Any]

# Of one shard.
MAX_ENGAGEMENTS = 500_000


class Kind(IntEnum):
    LIKE = 0
    REPOST = 1
    # A reply to the post or a quote of it, whose id is the detail.
    RESPONSE = 2
    # The account wrote it, in the languages that the detail has between spaces.
    POST = 3
    REPLY = 4
    # These three are removed by a delete, by an audience of followers, and by any other status.
    EXISTS = 5
    PUBLIC = 6
    ACTIVE = 7


# Each group has its own part of the bound, so that a flood of one pushes out no other.
_SHARES = {
    (Kind.LIKE, Kind.RESPONSE): 1,
    (Kind.POST, Kind.REPLY): 1 / 2,
    (Kind.EXISTS, Kind.PUBLIC): 1 / 2,
    (Kind.ACTIVE, Kind.ACTIVE): 1 / 4,
}
# Large odd numbers, which mix a fact's three hashes into one.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def hashes_of(ids: Iterable[str]) -> Array:
    """`id_hash` of each, without a call for each."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64)


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return np.flatnonzero(is_first)


@dataclass(frozen=True, eq=False)
class Facts:
    """Once merged, ids are numbered in order of their hashes, so equal facts give equal arrays."""

    ids: Array
    hashes: Array
    kinds: Array
    # Three rows: the numbers of each fact's post, account and detail.
    numbers: Array
    stamps: Array

    def __len__(self) -> int:
        return len(self.kinds)

    def whole_from(self) -> int:
        """The time before which engagements may have been dropped."""
        stamps = self.stamps[self.kinds <= Kind.RESPONSE]
        return stamp_time(int(stamps.min())) if len(stamps) >= MAX_ENGAGEMENTS else EARLIEST

    def encode(self) -> bytes:
        arrays = self.hashes, self.kinds, self.numbers, self.stamps
        return msgpack.encode((self.ids.tolist(), [array.tobytes() for array in arrays]))

    @classmethod
    def decode(cls, stored: bytes | None) -> "Facts":
        ids, arrays = _decode_facts(stored) if stored else ([], [b""] * 4)
        hashes, kinds, numbers, stamps = map(np.frombuffer, arrays, ("<u8", "u1", "<i4", "<i8"))
        return cls(np.array(ids, object), hashes, kinds, numbers.reshape(3, len(kinds)), stamps)

    def merged(self, others: Sequence["Facts"]) -> "Facts":
        parts = [self, *others]
        firsts = accumulate((len(part.ids) for part in parts), initial=0)
        numbers = [part.numbers + first for part, first in zip(parts, firsts, strict=False)]
        return Facts(
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.kinds for part in parts]),
            np.concatenate(numbers, axis=1),
            np.concatenate([part.stamps for part in parts]),
        )._settled()

    def _settled(self) -> "Facts":
        """Each fact once, within the bounds, and only the ids that those name."""
        keys = self.kinds.astype(np.uint64)
        for numbers, mixer in zip(self.numbers, _MIXERS, strict=True):
            keys += self.hashes[numbers] * mixer
        order = keys.argsort()
        starts = run_starts(keys[order])
        rows, stamps = order[starts], np.maximum.reduceat(self.stamps[order], starts)
        is_kept = _within_bounds(self.kinds[rows], stamps)
        rows, stamps = rows[is_kept], stamps[is_kept]

        numbers = self.numbers.take(rows, axis=1)
        is_named = np.zeros(len(self.ids), bool)
        is_named[numbers] = True
        named = np.flatnonzero(is_named)
        hashes, places = np.unique(self.hashes[named], return_inverse=True)
        renumbered, sources = np.zeros(len(self.ids), np.int32), np.zeros(len(hashes), int)
        renumbered[named], sources[places] = places, named
        return Facts(self.ids[sources], hashes, self.kinds[rows], renumbered[numbers], stamps)


def _within_bounds(kinds: Array, stamps: Array) -> Array:
    """Of facts with one stamp, the first are dropped first."""
    is_kept = np.ones(len(kinds), bool)
    for (first, last), share in _SHARES.items():
        rows = np.flatnonzero((kinds >= first) & (kinds <= last))
        if (excess := len(rows) - int(MAX_ENGAGEMENTS * share)) > 0:
            own = stamps[rows]
            newest_dropped = np.partition(own, excess - 1)[excess - 1]
            is_kept[older := rows[own < newest_dropped]] = False
            is_kept[rows[own == newest_dropped][: excess - len(older)]] = False
    return is_kept


_decode_facts = msgpack.Decoder(tuple[list[str], list[bytes]]).decode

# A kind, a post, an account, a detail, a time, and whether the edge is made or removed.
_Said = tuple[Kind, str, str, str, int, bool]


def _said_by(events: list[Event], holds: Callable[[str], bool]) -> Iterator[_Said]:
    """Of all but likes and reposts."""
    for event in events:
        if isinstance(event, PostPublished):
            post_id, author_id, at = event.post_id, event.author_id, event.at
            if holds(post_id):
                kind = Kind.POST if event.reply_to is None else Kind.REPLY
                yield kind, post_id, author_id, " ".join(post_languages(event)), at, True
            for target in (event.reply_to, event.quote_of):
                if target is not None and holds(target):
                    yield Kind.RESPONSE, target, author_id, post_id, at, True
            if event.audience == "followers":
                yield Kind.PUBLIC, post_id, author_id, "", at, False
        elif isinstance(event, PostDeleted):
            yield Kind.EXISTS, event.post_id, event.author_id, "", event.at, False
        elif isinstance(event, PostEdited) and event.audience:
            is_public = event.audience != "followers"
            yield Kind.PUBLIC, event.post_id, event.author_id, "", event.at, is_public
        elif isinstance(event, AccountUpdated) and event.status:
            yield Kind.ACTIVE, "", event.account_id, "", event.at, event.status == "active"


def facts_in(events: list[Event], holds: Callable[[str], bool]) -> Facts:
    """As they come, until they are `merged`. `holds` tells whether a post is this shard's."""
    acts = [event for event in events if type(event) is Engagement]
    said = list(_said_by([event for event in events if type(event) is not Engagement], holds))
    kinds, post_ids, account_ids, details, times, are_made = (
        zip(*said, strict=True) if said else [()] * 6
    )
    numbering = defaultdict[str, int](count().__next__)

    def numbers_of(ids: Iterable[str]) -> Array:
        return np.fromiter(map(numbering.__getitem__, ids), np.int32)

    numbers = (
        numbers_of([act.post_id for act in acts] + list(post_ids)),
        numbers_of([act.actor_id for act in acts] + list(account_ids)),
        np.concatenate([numbers_of([""]).repeat(len(acts)), numbers_of(details)]),
    )
    stamps = np.array(times, np.int64) * 2 + removal_stamp(0) - np.array(are_made, bool)
    return Facts(
        np.array(list(numbering), object),
        hashes_of(numbering),
        np.frombuffer(bytes([act.type[0] == "r" for act in acts]) + bytes(kinds), np.uint8),
        np.stack(numbers),
        np.concatenate([edge_stamps(acts), stamps]),
    )
