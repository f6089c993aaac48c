"""Events to and from Avro single-object encoding: `C3 01`, a schema fingerprint, the record."""

from hashlib import blake2b
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer

from schemas.catalog import (
    HEADER_BYTES,
    SINGLE_OBJECT_MAGIC,
    AvroSchema,
    Catalog,
    catalog,
    single_object_header,
)
from schemas.events import Event
from schemas.validation import InvalidEvent, Problem, check_size, validate


def without_logical_types(schema: Any) -> Any:
    """Times stay integers: building a datetime for each would double the cost of decoding."""
    if isinstance(schema, list):
        return [without_logical_types(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "logicalType" in schema and schema["type"] == "long":
        return "long"
    return {key: without_logical_types(value) for key, value in schema.items()}


class RecordReader:
    """Reads records of one writer's schema as events of the latest version."""

    def __init__(
        self, event_type: str, writer: AvroSchema, latest: AvroSchema, header_bytes: int
    ) -> None:
        self.event_type = event_type
        self._header_bytes = header_bytes
        self._writer = parse_schema(without_logical_types(writer))
        self._reader = None if writer == latest else parse_schema(without_logical_types(latest))

    def read(self, message: bytes) -> Event:
        check_size(len(message))
        stream = BytesIO(message)
        stream.seek(self._header_bytes)
        try:
            fields: Any = schemaless_reader(stream, self._writer, self._reader)
        except Exception as error:  # fastavro raises almost anything on damaged bytes.
            cause = f"{type(error).__name__}: {error}"[:200]
            raise _undecodable(f"not a valid {self.event_type} record ({cause})") from None
        if stream.tell() != len(message):
            raise _undecodable(f"{len(message) - stream.tell()} stray bytes after the record")
        fields["type"] = self.event_type
        return validate(fields)


class Codec:
    def __init__(self, schemas: Catalog | None = None) -> None:
        self._catalog = schemas or catalog()
        latest = self._catalog.latest
        self._writers = {
            event_type: (
                single_object_header(schema.definition),
                parse_schema(without_logical_types(schema.definition)),
            )
            for event_type, schema in latest.items()
        }
        self._readers = {
            single_object_header(each.definition): RecordReader(
                each.event_type, each.definition, latest[each.event_type].definition, HEADER_BYTES
            )
            for each in self._catalog.versions
        }

    def encode(self, event: Event) -> bytes:
        header, schema = self._writers[event.type]
        stream = BytesIO()
        stream.write(header)
        schemaless_writer(stream, schema, vars(event))
        check_size(stream.tell())
        return stream.getvalue()

    def reader_for(self, message: bytes) -> RecordReader:
        """Tells a message's type from its header alone, so that a flow can skip it undecoded."""
        reader = self._readers.get(message[:HEADER_BYTES])
        if reader is not None:
            return reader
        if message.startswith(SINGLE_OBJECT_MAGIC) and len(message) >= HEADER_BYTES:
            raise _undecodable(f"unknown schema fingerprint {message[2:HEADER_BYTES].hex()}")
        raise _undecodable("not in Avro single-object encoding, which starts with C3 01")

    def decode(self, message: bytes) -> Event:
        return self.reader_for(message).read(message)


def event_id(event: Event) -> str:
    """The producer's id for the event, else one derived from its content."""
    if event.event_id is not None:
        return event.event_id
    # Absent fields are left out, so that a later schema's new optional field changes no id.
    content = sorted(item for item in vars(event).items() if item[1] not in (None, ()))
    return blake2b(ascii(content).encode(), digest_size=16).hexdigest()


def _undecodable(reason: str) -> InvalidEvent:
    return InvalidEvent(Problem(None, reason))
