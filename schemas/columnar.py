"""Decodes many messages of one schema together, a field at a time, with NumPy.

Python is then left with little but making the events. Like `compiled`, it only vouches for plain,
valid records, and leaves the others to be read one by one.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schemas.catalog import HEADER_BYTES, SINGLE_OBJECT_MAGIC
from schemas.compiled import Layout, compile_function, safe_bytes
from schemas.events import Event
from schemas.fields import EventField
from schemas.json_objects import compact
from schemas.limits import MAX_EVENT_BYTES

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]

# Each place in a list costs a pass over all the records.
_MAX_ITEMS = 4
_WORD_BYTES = 8
_SHORT_BYTES = 64


class Messages:
    """Messages end to end. `events` has what has been read of them."""

    def __init__(self, messages: Sequence[bytes], events: list[Event | None]) -> None:
        self._events = events
        self._joined = b"".join([*messages, bytes(_SHORT_BYTES)])
        self.bytes = np.frombuffer(self._joined, np.uint8)
        self.words: NDArray[np.uint64] = self._windows(_WORD_BYTES).view("<u8")
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        self._ends = sizes.cumsum()
        self._starts = self._ends - sizes
        self._is_left = np.ones(len(messages), bool)

    def _windows(self, width: int) -> NDArray[Any]:
        """So many bytes from each place on."""
        return np.ndarray(len(self._joined) - width + 1, f"S{width}", self._joined, strides=(1,))

    def strings(self, starts: Numbers, sizes: Numbers) -> list[str]:
        """Most ids are short and ASCII. NumPy makes those in a third of the time."""
        if 0 < (width := int(sizes.max(initial=0))) <= _SHORT_BYTES:
            rows = self._windows(width)[starts].view(np.int8).reshape(-1, width)
            rows *= np.arange(width, dtype=np.int8) < sizes.astype(np.int8)[:, None]
            if np.count_nonzero(rows > 0) == sizes.sum():  # NumPy would drop a NUL at the end.
                short: list[str] = rows.astype(np.uint32).view(f"U{width}").ravel().tolist()
                return short
        joined, spans = self._joined, zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        return [joined[start:end].decode() for start, end in spans]

    def by_header(self, headers: Container[bytes]) -> Iterator[tuple[bytes, Numbers]]:
        """Those of the single-object headers that any message has, with the indexes of these."""
        magic = int.from_bytes(SINGLE_OBJECT_MAGIC, "little")
        has_header = self.words[self._starts] & 0xFFFF == magic
        has_header &= self._ends - self._starts >= HEADER_BYTES
        fingerprints = self.words[self._starts + len(SINGLE_OBJECT_MAGIC)]
        for fingerprint in np.unique(fingerprints[has_header]).tolist():
            header = SINGLE_OBJECT_MAGIC + fingerprint.to_bytes(_WORD_BYTES, "little")
            if header in headers:
                yield header, np.flatnonzero(has_header & (fingerprints == fingerprint))

    def skip(self, indexes: Numbers) -> None:
        self._is_left[indexes] = False

    def read(self, layout: Layout, indexes: Numbers) -> None:
        records = _Records(self, self._starts[indexes], self._ends[indexes])
        everyone = np.ones(len(indexes), bool)
        try:
            columns = [records.column(field, kind, everyone) for field, kind in layout.written]
            is_read = records.is_plain & (records.places == records.ends)
            rows: Iterable[Any] = zip(indexes.tolist(), *columns, strict=False)
            _maker(layout)(rows if is_read.all() else compress(rows, is_read), self._events)
        except ValueError:  # Some record is bad, and reading each alone will tell which.
            return
        self.skip(indexes[is_read])

    def left(self) -> list[int]:
        """The indexes of those that were neither read nor skipped."""
        indexes: list[int] = np.flatnonzero(self._is_left).tolist()
        return indexes


@cache
def _maker(layout: Layout) -> Callable[[Iterable[Any], list[Event | None]], None]:
    names = [field.name for field, _ in layout.written]
    lines = layout.making_event([f"event.{name} = {name}_" for name in names])
    body = "\n    ".join(["", *lines, "events[index] = event"])
    source = f"for index, {', '.join(f'{name}_' for name in names)} in rows:{body}"
    return compile_function(layout, "rows, events", source, {})


class _Records:
    """Each method reads one value of the records in `which`, and moves those past it."""

    def __init__(self, messages: Messages, starts: Numbers, ends: Numbers) -> None:
        self._messages = messages
        self.places = starts + HEADER_BYTES
        self.ends = ends
        self.is_plain = ends - starts <= MAX_EVENT_BYTES

    def column(self, field: EventField, kind: Any, which: Mask) -> Iterable[Any]:
        """A value for every record. It is None for those that are not in `which`."""
        match kind:
            case "string":
                values = self._strings(field, which)
                return [each and compact(each) for each in values] if field.is_json else values
            case {"type": "array", "items": "string"}:
                return self._lists(field, which)
            case {"type": "long", "logicalType": "timestamp-micros"}:
                return _where(which, self._times(which))
            case ["null", other]:
                is_given = self._small_numbers(1, which) > 0
                return self.column(field, other, is_given) if is_given.any() else repeat(None)
            case {"type": "enum", "symbols": symbols}:
                numbers = self._small_numbers(min(len(symbols), 64) - 1, which)
                return _where(which, np.array(symbols, object)[numbers])
            case "boolean":
                flags = self._messages.bytes[self.places]
                self._advance(1, flags <= 1, which)
                return _where(which, flags == 1)
        raise TypeError(kind)

    def _advance(self, sizes: Numbers | int, is_sound: Mask, which: Mask) -> Mask:
        """Gives those of `which` that are still plain. The others stay where they are."""
        after = self.places + sizes
        self.is_plain &= is_sound & (after <= self.ends) | ~which
        moved = which & self.is_plain
        self.places = np.where(moved, after, self.places)
        return moved

    def _small_numbers(self, most: int, which: Mask) -> NDArray[np.uint8]:
        """From 0 to `most`, which is under 64. It gives 0 for all other records."""
        encoded = self._messages.bytes[self.places]
        moved = self._advance(1, (encoded & 1 == 0) & (encoded <= 2 * most), which)
        return (encoded >> 1) * moved

    def _times(self, which: Mask) -> Numbers:
        """Those that take 8 bytes, as in `compiled`."""
        word = self._messages.words[self.places]
        self._advance(8, word & 0x8080808080808081 == 0x0080808080808080, which)
        v = word.view(np.int64)
        v = v & 0x007F007F007F007F | v >> 1 & 0x3F803F803F803F80
        v = v & 0x00003FFF00003FFF | v >> 2 & 0x0FFFC0000FFFC000
        return (v & 0x0FFFFFFF | v >> 32 << 28) >> 1

    def _strings(self, field: EventField, which: Mask) -> list[Any]:
        """Those whose length takes one or two bytes."""
        head = self._messages.words[self.places].view(np.int64)
        has_second = head >> 7 & 1
        sizes = (head & 0x7F) >> 1 | (head >> 8 & 0xFF) * has_second << 6
        fewest, most = safe_bytes(field)
        is_sound = (head & 1 == 0) & (sizes >= fewest) & (sizes <= min(most, (1 << 13) - 1))
        moved = self._advance(1 + has_second + sizes, is_sound, which)
        values = self._messages.strings((self.places - sizes)[moved], sizes[moved])
        if len(values) == len(moved):
            return values
        spread = np.full(len(moved), None)
        spread[moved] = np.fromiter(values, object, len(values))
        column: list[Any] = spread.tolist()
        return column

    def _lists(self, field: EventField, which: Mask) -> Iterable[Any]:
        """Those that are written as one block."""
        counts = self._small_numbers(min(field.max_items or _MAX_ITEMS, _MAX_ITEMS), which)
        if not (longest := counts.max()):
            return repeat(()) if which.all() else [() if is_in else None for is_in in which]
        items = [self._strings(field, counts > place) for place in range(longest)]
        self._small_numbers(0, counts > 0)
        rows = zip(zip(*items, strict=True), counts.tolist(), which.tolist(), strict=True)
        return [row[:count] if is_in else None for row, count, is_in in rows]


def _where(which: Mask, values: NDArray[Any]) -> list[Any]:
    if not which.all():
        values = values.astype(object)
        values[~which] = None
    column: list[Any] = values.tolist()
    return column
