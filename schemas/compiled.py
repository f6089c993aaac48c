"""Compiles an event's schema into straight-line Python that decodes and checks it in one pass.

Every projection decodes every post, and fastavro with pydantic takes three times as long. This
only ever vouches for a plain, valid record. On anything else it raises, and those two judge.
"""

from collections.abc import Callable
from typing import Any

from schemas import times
from schemas.catalog import AvroSchema
from schemas.events import EVENT_CLASSES, Event
from schemas.fields import EventField, SafeLength, fields_of
from schemas.json_objects import compact
from schemas.limits import MAX_DATA_BYTES

# All that a compiled reader raises.
UNSURE = (ValueError, IndexError, KeyError)

# For a string type with no `SafeLength`: every value is left to the validator.
_NO_LENGTH = SafeLength(1, 0)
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


def _source_for(field: EventField, kind: Any, names: dict[str, Any]) -> str:
    name, length = field.name, field.safe_length or _NO_LENGTH
    fewest, most = length.fewest, length.most
    match kind:
        case "string" if field.is_json:
            return _CHECKED_STRING.format(fewest=0, most=MAX_DATA_BYTES) + "v = compact(v)\n"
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


def compile_reader(
    event_type: str, latest: AvroSchema, header_bytes: int, written: int | None = None
) -> Callable[[bytes], Event] | None:
    """Reads the first `written` fields, or all of them. The others get their defaults.

    None if the schema has a type that this cannot read. Only our own schemas ever come here.
    """
    event_class = EVENT_CLASSES[event_type]
    names: dict[str, Any] = {
        "new": object.__new__,
        "event_class": event_class,
        "from_bytes": int.from_bytes,
        "time": _time,
        "string": _string,
        "strings": _strings,
        "compact": compact,
    }
    lines = [f"i = {header_bytes}", "event = new(event_class)", f"event.type = {event_type!r}"]
    sources, defaults = [], []
    for index, avro in enumerate(latest["fields"]):
        if (field := fields_of(event_class).get(avro["name"])) is None:
            return None
        if written is None or index < written:
            try:
                sources.append(f"{_source_for(field, avro['type'], names)}\nevent.{field.name} = v")
            except TypeError:
                return None
        elif field.default is ...:
            return None
        else:
            defaults.append(f"event.{field.name} = {field.default!r}")
    lines += _with_absent_ending(latest["fields"][:written], sources) + defaults
    foreign = (
        field for field in fields_of(event_class).values() if not field.belongs_to(event_type)
    )
    lines += [f"event.{field.name} = {field.default!r}" for field in foreign]
    lines += ["if i != len(m):", "    raise ValueError"]
    lines += ["event.__post_init__()"] * hasattr(event_class, "__post_init__")
    source = "\n".join(["def read(m):", *lines, "return event"]).replace("\n", "\n    ")
    exec(compile(source, f"<reader of {event_type}>", "exec"), names)
    reader: Callable[[bytes], Event] = names["read"]
    return reader
