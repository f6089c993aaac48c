"""What Feedloom keeps in a Kafka message besides key and value: its origin and its arrival."""

from collections.abc import Sequence

from confluent_kafka import Message

from connectors.log import Origin
from schemas import times

_REGION, _EPOCH = "feedloom-region", "feedloom-epoch"
_DEFAULT_ORIGIN = Origin()
_MAX_REGION_BYTES = 256
_MAX_EPOCH_DIGITS = 18

Headers = list[tuple[str, str | bytes | None]]


def origin_headers(origin: Origin) -> Headers:
    """The default has none, which spares every reader the work of parsing them.

    A copy's `shift` is from 0, as only the broker knows the offset that it will have.
    """
    if origin == _DEFAULT_ORIGIN:
        return []
    return [(_REGION, origin.as_text()), (_EPOCH, str(origin.epoch))]


def have_headers(messages: Sequence[Message]) -> bool:
    try:
        return any(map(Message.headers, messages))
    except (UnicodeError, SystemError):
        return True


def origin_of(message: Message) -> Origin:
    """Anyone may produce to the topic, so a header that is absent or garbled is the default."""
    try:
        headers = message.headers()
    except (UnicodeError, SystemError):  # Some header's name is not UTF-8.
        headers = None
    if not headers:
        return _DEFAULT_ORIGIN
    found = dict(headers)
    region, epoch = found.get(_REGION), found.get(_EPOCH)
    origin = _DEFAULT_ORIGIN
    if isinstance(region, bytes) and 0 < len(region) <= _MAX_REGION_BYTES:
        origin = Origin.from_text(region.decode(errors="replace"), 0)
        if origin.log:
            origin = origin._replace(shift=origin.shift - (message.offset() or 0))
    if isinstance(epoch, bytes) and epoch.isdigit() and len(epoch) <= _MAX_EPOCH_DIGITS:
        origin = origin._replace(epoch=int(epoch))
    return origin


def arrival_of(message: Message) -> int:
    """On a topic that keeps `CreateTime`, a producer can give any time, or none."""
    micros = message.timestamp()[1] * 1_000
    return micros if 0 < micros <= times.LATEST else times.now()


def arrivals_of(messages: Sequence[Message]) -> list[int]:
    micros = [millis * 1_000 for _, millis in map(Message.timestamp, messages)]
    if min(micros) > 0 and max(micros) <= times.LATEST:
        return micros
    return list(map(arrival_of, messages))
