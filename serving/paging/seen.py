"""What a stream's client already has, and the id from which any server can tell that again.

An id holds no position in the log, which hidden events would move. It holds a time, and a *mark* of
each later item. Only the latest marks are listed. The others are folded into one number, which the
same items give again unless one of them has gone or another has come among them.
"""

from array import array
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import compress, repeat
from operator import xor
from typing import NamedTuple

from msgspec import Struct

from schemas.times import EARLIEST, SECOND
from serving.tokens import Cursors

# How late an item may come: the promised minute, and a margin for clock skew.
LATE = 62 * SECOND
# No cursor starts so.
ID_PREFIX = "s"
MAX_MARKS = 1_000
LISTED_MARKS = 128
NEVER = EARLIEST - 1


class Mark(NamedTuple):
    # A hash of its item's id.
    key: int
    at: int
    # A hash of what may change in a notification.
    revision: int = 0


class Checkpoint(Struct, array_like=True, frozen=True):
    """What an id holds."""

    floor: int
    recent: int
    # Of the listed marks, four bytes each. Posts have no revisions.
    keys: bytes
    revisions: bytes
    listed_until: int
    # How many of the last were given.
    given: int
    # Of a feed.
    version: bytes = b""
    folded: int = 0
    folded_until: int = NEVER


class Seen:
    """Every item up to the time `floor`, and those of its marks.

    The last marks are of items that the client was *given*. It has only passed over the others.
    They are in arrays, as a dict would double what an idle stream costs.
    """

    __slots__ = ("_keys", "_passed", "_revisions", "_times", "floor", "recent", "version")

    def __init__(
        self, floor: int, recent: int, marks: Sequence[Mark], given: int, version: bytes = b""
    ) -> None:
        # Only a late item can still come at or before `recent`. The floor stays below that while
        # an id can list all the marks, so that those are found too.
        self.floor, self.recent, self.version = floor, recent, version
        keys, times, revisions = zip(*marks, strict=True) if marks else ((), (), ())
        self._keys, self._revisions = array("I", keys), array("I", revisions)
        self._times, self._passed = array("q", times), len(marks) - given

    @classmethod
    def resumed(cls, held: Checkpoint, shown: Iterable[Mark]) -> "Seen":
        """`shown` has all the items from its floor on, oldest first."""
        visible = {mark.key: mark for mark in shown}
        revisions = array("I", held.revisions) or repeat(0)
        listed = {
            key: Mark(key, visible[key].at if key in visible else held.listed_until, revision)
            for key, revision in zip(array("I", held.keys), revisions, strict=False)
        }
        folded = [
            mark
            for key, mark in visible.items()
            if held.floor < mark.at <= held.folded_until and key not in listed
        ]
        if _fold([mark.key ^ mark.revision for mark in folded]) != held.folded:
            folded = []  # Nothing tells which of them are new, and a repeat does less harm.
        return cls(held.floor, held.recent, [*folded, *listed.values()], held.given, held.version)

    @property
    def given(self) -> Sequence[int]:
        return self._keys[self._passed :]

    def lacks(self, mark: Mark) -> bool:
        if mark.at <= self.floor:
            return False
        if mark.key not in (keys := self._keys):
            return True
        # A slice, as a read on a thread may meet a change. What it finds is checked again.
        index = keys.index(mark.key)
        return mark.revision not in self._revisions[index : index + 1]

    def add(self, mark: Mark, applied_until: int) -> None:
        """Add the oldest first. `applied_until` is the time up to which the log is applied."""
        self.discard(mark.key)
        if mark.at > self.floor:
            self._keys.append(mark.key)
            self._revisions.append(mark.revision)
            self._times.append(mark.at)
        # What comes late may be part of an import, whose order says nothing of what is to come.
        due_from = min(mark.at, applied_until) - LATE if mark.at > applied_until - LATE else NEVER
        self.recent = max(self.recent, due_from)
        if len(self._times) > LISTED_MARKS:
            times = sorted(self._times)
            floor = min(due_from, times[-LISTED_MARKS - 1])
            self.raise_floor(max(floor, times[-MAX_MARKS - 1]) if times[MAX_MARKS:] else floor)

    def raise_floor(self, floor: int) -> None:
        if floor > self.floor:
            self.floor, self.recent = floor, max(self.recent, floor)
            if min(self._times, default=floor) <= floor:
                self._keep(map(floor.__lt__, self._times))

    def discard(self, key: int) -> None:
        if key in self._keys:
            self._keep(map(key.__ne__, self._keys))

    def _keep(self, selectors: Iterable[bool]) -> None:
        kept = list(selectors)
        self._passed = sum(kept[: self._passed])
        self._keys, self._revisions, self._times = (
            array(each.typecode, compress(each, kept))
            for each in (self._keys, self._revisions, self._times)
        )

    def checkpoint(self) -> Checkpoint:
        keys, revisions, times = self._keys, self._revisions, self._times
        cut = max(len(keys) - LISTED_MARKS, 0)
        folded = compress(map(xor, keys[:cut], revisions), map(self.floor.__lt__, times))
        return Checkpoint(
            self.floor,
            self.recent,
            keys[cut:].tobytes(),
            revisions[cut:].tobytes() if revisions.count(0) < len(revisions) else b"",
            max(times[cut:], default=NEVER),
            len(keys) - max(self._passed, cut),
            self.version,
            _fold(list(folded)),
            max(times[:cut], default=NEVER),
        )


def write_id(cursors: Cursors, seen: Seen) -> str:
    return ID_PREFIX + cursors.write(seen.checkpoint())


def read_id(cursors: Cursors, text: str) -> Checkpoint:
    return cursors.read(text.removeprefix(ID_PREFIX), Checkpoint)


def _fold(hashes: Collection[int]) -> int:
    return reduce(xor, hashes, len(hashes) << 32)
