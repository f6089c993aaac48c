"""Compiles an event's schema into straight-line Python that decodes and checks it in one pass.

Every projection decodes every post, and fastavro with pydantic takes three times as long. This
only ever vouches for a plain, valid record. On anything else it raises, and those two judge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from schemas import times
from schemas.events import EVENT_CLASSES, Event
from schemas.fields import EventField, fields_of
from schemas.json_objects import compact
from schemas.limits import MAX_DATA_BYTES

# All that a compiled reader raises.
UNSURE = (ValueError, IndexError, KeyError)

# `_STRING` reads a string of 1 to 63 bytes, whose length takes one byte, without a check.
_SHORT_BYTES = 63

# In all of these `m` is the message, `i` the place in it, and `v` the value read.
_STRING = """
n = m[i]
if n & 0x81 or not n:
    v, i = string(m, i, {fewest}, {most})
else:
    j = i + 1
    i = j + (n >> 1)
    v = m[j:i].decode()
"""
_CHECKED_STRING = """
v, i = string(m, i, {fewest}, {most})
"""
_STRINGS = """
if m[i]:
    v, i = strings(m, i, {fewest}, {most}, {max_items})
else:
    v = ()
    i += 1
"""
# A time from 1979 to 3111 takes 8 bytes, whose groups of 7 bits three steps push together.
_TIME = """
v = from_bytes(m[i:i + 8], "little")
if v & 0x8080808080808081 == 0x0080808080808080:
    v = v & 0x007F007F007F007F | v >> 1 & 0x3F803F803F803F80
    v = v & 0x00003FFF00003FFF | v >> 2 & 0x0FFFC0000FFFC000
    v = (v & 0x0FFFFFFF | v >> 32 << 28) >> 1
    i += 8
else:
    v, i = time(m, i)
"""
# Most posts end in absent fields, each of them one zero byte.
_ABSENT_ENDING = """
if m[i:] == {zeros!r}:
    {assignments}
    i = len(m)
else:
    {body}
"""
_CHOICE = """
v = {table}[m[i]]
i += 1
"""
_NULLABLE = """
n = m[i]
i += 1
if not n:
    v = None
elif n != 2:
    raise ValueError
else:{body}
"""


def _long(message: bytes, place: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 63, 7):
        byte = message[place]
        place += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value >> 1 ^ -(value & 1), place
    raise ValueError


def _time(message: bytes, place: int) -> tuple[int, int]:
    value, place = _long(message, place)
    if not times.EARLIEST <= value <= times.LATEST:
        raise ValueError
    return value, place


def _string(message: bytes, place: int, fewest: int, most: int) -> tuple[str, int]:
    low, high = message[place], message[place + 1]
    if low & 0x81 == 0x80 and high < 0x80:
        size, place = (low & 0x7F) >> 1 | high << 6, place + 2
    else:
        size, place = _long(message, place)
    if not fewest <= size <= most:
        raise ValueError
    return message[place : place + size].decode(), place + size


def _strings(
    message: bytes, place: int, fewest: int, most: int, max_items: int | None
) -> tuple[tuple[str, ...], int]:
    count, place = _long(message, place)
    if max_items is not None and count > max_items:
        raise ValueError
    values = []
    for _ in range(count):
        value, place = _string(message, place, fewest, most)
        values.append(value)
    if count <= 0 or message[place]:  # Writers may also give sizes, or several blocks.
        raise ValueError
    return tuple(values), place + 1


def safe_bytes(field: EventField) -> tuple[int, int]:
    """The fewest and most bytes of its strings that need no validator. There may be none."""
    if field.is_json:
        return 1, MAX_DATA_BYTES
    return (field.safe_length.fewest, field.safe_length.most) if field.safe_length else (1, 0)


def _source_for(field: EventField, kind: Any, names: dict[str, Any]) -> str:
    name, (fewest, most) = field.name, safe_bytes(field)
    match kind:
        case "string" if field.is_json:
            return _CHECKED_STRING.format(fewest=fewest, most=most) + "v = compact(v)\n"
        case "string":
            is_short_safe = fewest <= 1 and most >= _SHORT_BYTES
            return (_STRING if is_short_safe else _CHECKED_STRING).format(fewest=fewest, most=most)
        case {"type": "array", "items": "string"}:
            return _STRINGS.format(fewest=fewest, most=most, max_items=field.max_items)
        case {"type": "long", "logicalType": "timestamp-micros"}:
            return _TIME
        case ["null", other]:
            return _NULLABLE.format(body=_source_for(field, other, names).replace("\n", "\n    "))
        case {"type": "enum", "symbols": symbols}:
            names[f"{name}_table"] = {2 * n: symbol for n, symbol in enumerate(symbols[:64])}
        case "boolean":
            names[f"{name}_table"] = {0: False, 1: True}
        case _:
            raise TypeError(kind)
    return _CHOICE.format(table=f"{name}_table")


def absent_ending(fields: list[Any]) -> dict[str, object]:
    """The last fields that a zero byte leaves absent, from the end back, and their values then."""
    absent: dict[str, object] = {}
    for field in reversed(fields):
        match field["type"]:
            case ["null", *_]:
                absent[field["name"]] = None
            case {"type": "array"}:
                absent[field["name"]] = ()
            case _:
                break
    return absent


def _with_absent_ending(fields: list[Any], sources: list[str]) -> list[str]:
    """The fields' sources, where one comparison may stand for those from the first list on."""
    absent = list(absent_ending(fields).items())
    while absent and absent[-1][1] is None:
        absent.pop()
    if not absent:
        return sources
    ending = _ABSENT_ENDING.format(
        zeros=bytes(len(absent)),
        assignments="; ".join(f"event.{name} = {value!r}" for name, value in reversed(absent)),
        body="\n".join(sources[-len(absent) :]).replace("\n", "\n    "),
    )
    return [*sources[: -len(absent)], ending]


@dataclass(frozen=True, eq=False)
class Layout:
    """Records that have the first fields of one of our own schemas, or all of them."""

    event_type: str
    # Those fields, as Avro declares them.
    fields: list[Any]

    @property
    def written(self) -> list[tuple[EventField, Any]]:
        """Each with its Avro type."""
        declared = fields_of(EVENT_CLASSES[self.event_type])
        return [(declared[avro["name"]], avro["type"]) for avro in self.fields]

    def making_event(self, assignments: list[str]) -> list[str]:
        """Source around that which sets the written fields. The others get their defaults."""
        event_class = EVENT_CLASSES[self.event_type]
        unwritten = dict(fields_of(event_class))
        for name in ("type", *(avro["name"] for avro in self.fields)):
            unwritten.pop(name, None)
        if any(field.default is ... for field in unwritten.values()):
            raise TypeError("a required field is not written")
        return [
            "event = new(event_class)",
            f"event.type = {self.event_type!r}",
            *assignments,
            *(f"event.{name} = {field.default!r}" for name, field in unwritten.items()),
            *["event.__post_init__()"] * hasattr(event_class, "__post_init__"),
        ]


def compile_function(
    layout: Layout, parameters: str, body: str, names: dict[str, Any]
) -> Callable[..., Any]:
    names = names | {"new": object.__new__, "event_class": EVENT_CLASSES[layout.event_type]}
    source = f"def read({parameters}):\n{body}".replace("\n", "\n    ")
    exec(compile(source, f"<reader of {layout.event_type}>", "exec"), names)
    function: Callable[..., Any] = names["read"]
    return function


def compile_reader(layout: Layout, header_bytes: int) -> Callable[[bytes], Event] | None:
    """None if it has a field that this cannot read, or lacks one that has no default."""
    names: dict[str, Any] = {
        "from_bytes": int.from_bytes,
        "time": _time,
        "string": _string,
        "strings": _strings,
        "compact": compact,
    }
    try:
        sources = [
            f"{_source_for(field, kind, names)}\nevent.{field.name} = v"
            for field, kind in layout.written
        ]
        reading = _with_absent_ending(layout.fields, sources)
        lines = layout.making_event([*reading, "if i != len(m):", "    raise ValueError"])
    except (KeyError, TypeError):
        return None
    body = "\n".join([f"i = {header_bytes}", *lines, "return event"])
    return compile_function(layout, "m", body, names)
