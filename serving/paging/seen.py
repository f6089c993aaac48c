"""What a stream's client already has, and the id from which any server can tell that again.

An id holds no position in the log, which hidden events would move. It holds a time, and a *mark* of
each later item. Only the latest marks are listed. The others are folded into one number, which the
same items give again unless one of them has gone or another has come among them.
"""

from array import array
from collections.abc import Collection
from functools import reduce
from itertools import islice
from operator import xor

from msgspec import Struct

from schemas.times import EARLIEST, SECOND
from serving.tokens import Cursors

# How late an item may come: the promised minute, and a margin for clock skew.
LATE = 62 * SECOND
# No cursor starts so.
ID_PREFIX = "s"
MAX_MARKS = 1_000
LISTED_MARKS = 128
_NEVER = EARLIEST - 1


class Checkpoint(Struct, array_like=True, frozen=True):
    """What an id holds."""

    floor: int
    # Four bytes each, and the time of the newest.
    listed: bytes
    listed_until: int
    # The same for the other marks.
    folded: int
    folded_until: int
    # Of a feed.
    version: bytes


class Seen:
    """Every item up to the time `floor`, and those in `marks`."""

    __slots__ = ("floor", "marks", "version")

    def __init__(self, floor: int, marks: dict[int, int], version: bytes = b"") -> None:
        self.floor = floor
        # Each one's time, in the order in which they were sent.
        self.marks = marks
        self.version = version

    @classmethod
    def resumed(cls, checkpoint: Checkpoint, visible: dict[int, int]) -> "Seen":
        """`visible` has the marks and times of all the items past its floor, oldest first."""
        listed = {
            mark: visible.get(mark, checkpoint.listed_until)
            for mark in array("I", checkpoint.listed)
        }
        folded = {
            mark: at
            for mark, at in visible.items()
            if at <= checkpoint.folded_until and mark not in listed
        }
        if _fold(folded) != checkpoint.folded:
            folded = {}  # Nothing tells which of them are new, and a repeat does less harm.
        return cls(checkpoint.floor, folded | listed, checkpoint.version)

    def lacks(self, mark: int, at: int) -> bool:
        return at > self.floor and mark not in self.marks

    def add(self, mark: int, at: int, applied_until: int) -> None:
        """Add the oldest first. `applied_until` is the time up to which the log is applied."""
        if at > self.floor:
            self.marks[mark] = at
        # What comes late may be part of an import, whose order says nothing of what is to come.
        floor = min(at, applied_until) - LATE if at > applied_until - LATE else _NEVER
        if len(self.marks) > MAX_MARKS:
            floor = max(floor, sorted(self.marks.values())[-MAX_MARKS - 1])
        if floor > self.floor:
            self.floor = floor
            if min(self.marks.values(), default=at) <= floor:
                self.marks = {mark: at for mark, at in self.marks.items() if at > floor}

    def write(self, cursors: Cursors) -> str:
        marks, cut = self.marks, max(len(self.marks) - LISTED_MARKS, 0)
        checkpoint = Checkpoint(
            self.floor,
            array("I", islice(marks, cut, None)).tobytes(),
            max(islice(marks.values(), cut, None), default=_NEVER),
            _fold(list(islice(marks, cut))),
            max(islice(marks.values(), cut), default=_NEVER),
            self.version,
        )
        return ID_PREFIX + cursors.write(checkpoint)


def read_id(cursors: Cursors, text: str) -> Checkpoint:
    return cursors.read(text.removeprefix(ID_PREFIX), Checkpoint)


def _fold(marks: Collection[int]) -> int:
    return reduce(xor, marks, len(marks) << 32)
