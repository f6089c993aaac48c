"""Events to and from Avro single-object encoding: `C3 01`, a schema fingerprint, the record.

With a registry, Confluent's framing is read too: `00`, a schema id, the record.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from hashlib import blake2b
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import to_parsing_canonical_form

from schemas.catalog import HEADER_BYTES, SINGLE_OBJECT_MAGIC, AvroSchema, Catalog, catalog
from schemas.compiled import UNSURE, Layout, absent_ending, compile_reader
from schemas.events import APP_EVENTS, Event, given_fields, schema_name
from schemas.limits import MAX_EVENT_BYTES
from schemas.validation import InvalidEvent, Problem, check_size, validate, validate_app_event
from schemas.writers.foreign import UnusableSchema
from schemas.writers.registered import Registry, writers_of

_CONFLUENT_MAGIC = b"\0"
_CONFLUENT_HEADER_BYTES = 5
_CACHED_SCHEMAS = 1_024
# Fewer messages of one schema are sooner read one by one.
_FEWEST_TOGETHER = 200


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
        # Resolving one schema to another is slow, and needless where the bytes are laid out alike.
        form, written = to_parsing_canonical_form(writer), latest["fields"][: len(writer["fields"])]
        is_alike = form == to_parsing_canonical_form(latest)
        self._reader = None if is_alike else parse_schema(without_logical_types(latest))
        # Most of a log is in earlier versions, which only lack the last fields.
        layout = Layout(event_type, written)
        is_start = form == to_parsing_canonical_form(latest | {"fields": written})
        self._compiled = compile_reader(layout, header_bytes) if is_start else None
        self.layout = layout if self._compiled else None

    def read(self, message: bytes) -> Event:
        if self._compiled is not None and len(message) <= MAX_EVENT_BYTES:
            try:
                return self._compiled(message)
            except UNSURE:
                pass
        return self.read_slowly(message)

    def read_slowly(self, message: bytes) -> Event:
        check_size(len(message))
        stream = BytesIO(message)
        stream.seek(self._header_bytes)
        try:
            fields: Any = schemaless_reader(stream, self._writer, self._reader)
        except Exception as error:  # fastavro raises almost anything on damaged bytes.
            cause = f"{type(error).__name__}: {error}".replace(repr(stream), "the message")[:200]
            raise _undecodable(f"not a valid {self.event_type} record ({cause})") from None
        if stream.tell() != len(message):
            raise _undecodable(f"{len(message) - stream.tell()} stray bytes after the record")
        if self.event_type == APP_EVENTS:  # Its record has its type.
            return validate_app_event(fields)
        fields["type"] = self.event_type
        return validate(fields)


class _ConfluentReaders:
    """An id's schema never changes, so what is made of it is kept, refusals too."""

    def __init__(self, registry: Registry, schemas: Catalog) -> None:
        self._registry = registry
        self._catalog = schemas
        self._readers_of = lru_cache(_CACHED_SCHEMAS)(self._make_readers)

    def reader_for(self, message: bytes) -> RecordReader:
        header = message[:_CONFLUENT_HEADER_BYTES]
        for prefix, reader in self._readers_of(header):
            if message.startswith(prefix):
                if isinstance(reader, str):
                    raise _undecodable(f"schema {int.from_bytes(header)}: {reader}")
                return reader
        raise _undecodable(f"not a branch of the union that is schema {int.from_bytes(header)}")

    def _make_readers(self, header: bytes) -> list[tuple[bytes, RecordReader | str]]:
        """Each under the bytes that its messages start with. What raises is not cached."""
        schema_id = int.from_bytes(header)
        try:
            if (registered := self._registry.schema(schema_id)) is None:
                raise _undecodable(f"the schema registry has no schema {schema_id}")
            writers = writers_of(registered, self._catalog)
        except UnusableSchema as error:
            return [(header, str(error))]
        readers: list[tuple[bytes, RecordReader | str]] = []
        for index, branch in enumerate(writers.branches):
            prefix = header + _avro_long(index) if writers.is_union else header
            if isinstance(branch, str):
                readers.append((prefix, branch))
            else:
                latest = self._catalog.latest[branch.event_type].definition
                readers.append((prefix, RecordReader(*branch, latest, len(prefix))))
        return readers


@lru_cache(1)  # Compiling them is most of what opening a data directory costs.
def _readers_by_header(schemas: Catalog) -> dict[bytes, RecordReader]:
    return {
        each.header: RecordReader(
            each.event_type,
            each.definition,
            schemas.latest[each.event_type].definition,
            HEADER_BYTES,
        )
        for each in schemas.versions
    }


class _Writer:
    """Most events end in absent fields. Each is one zero byte, and slow for fastavro to write."""

    def __init__(self, header: bytes, schema: Any) -> None:
        self._header = header
        fields = schema["fields"]
        # From the last field back: its name, its absent value, and the schema of those before it.
        self._endings = [
            (name, absent, schema | {"fields": fields[:-count]})
            for count, (name, absent) in enumerate(absent_ending(fields).items(), 1)
        ]
        self._schema = schema

    def write(self, values: dict[str, Any]) -> bytes:
        schema, zeros, stream = self._schema, 0, BytesIO()
        for name, absent, shorter in self._endings:
            if name not in values or values[name] != absent:
                break
            schema, zeros = shorter, zeros + 1
        # Or fastavro would take a tuple in a union for a branch's name and its value.
        schemaless_writer(stream, schema, values, disable_tuple_notation=True)
        return self._header + stream.getvalue() + bytes(zeros)


class Codec:
    """Reading raises `InvalidEvent` for a bad message, and `RegistryUnavailable` for no verdict."""

    def __init__(self, schemas: Catalog | None = None, registry: Registry | None = None) -> None:
        self._catalog = schemas or catalog()
        self._confluent = None if registry is None else _ConfluentReaders(registry, self._catalog)
        self._writers = {
            event_type: _Writer(
                schema.header, parse_schema(without_logical_types(schema.definition))
            )
            for event_type, schema in self._catalog.latest.items()
        }
        self._readers = _readers_by_header(self._catalog)

    def encode(self, event: Event) -> bytes:
        message = self._writers[schema_name(event.type)].write(vars(event))
        check_size(len(message))
        return message

    def reader_for(self, message: bytes) -> RecordReader:
        """Tells a message's type from its header alone, so that a flow can skip it undecoded."""
        reader = self._readers.get(message[:HEADER_BYTES])
        if reader is not None:
            return reader
        if has_confluent_framing(message):
            if self._confluent is None:
                raise _undecodable("it has Confluent's framing, but schema_registry.url is not set")
            return self._confluent.reader_for(message)
        if message.startswith(SINGLE_OBJECT_MAGIC) and len(message) >= HEADER_BYTES:
            raise _undecodable(f"unknown schema fingerprint {message[2:HEADER_BYTES].hex()}")
        raise _undecodable("not in Avro single-object encoding, which starts with C3 01")

    def decode_many(
        self, messages: Sequence[bytes], event_types: Collection[str]
    ) -> tuple[list[Event | None], dict[int, InvalidEvent]]:
        """Each one's event, or None if it is of another type or bad; and the faults, by index."""
        events: list[Event | None] = [None] * len(messages)
        faults, known = {}, self._readers.get
        schemas = set(map(schema_name, event_types))
        for index in self._decode_together(messages, schemas, events):
            message = messages[index]
            try:
                reader = known(message[:HEADER_BYTES]) or self.reader_for(message)
                if (
                    reader.event_type in schemas
                    and (event := reader.read(message)).type in event_types
                ):
                    events[index] = event
            except InvalidEvent as fault:
                faults[index] = fault
        return events, faults

    def _decode_together(
        self, messages: Sequence[bytes], schemas: set[str], events: list[Event | None]
    ) -> Sequence[int]:
        """Reads or skips those that are many of a kind. Gives the indexes of the rest."""
        if len(messages) < _FEWEST_TOGETHER:
            return range(len(messages))
        from schemas.columnar import Messages  # NumPy is slow to import.

        joined = Messages(messages, events)
        for header, indexes in joined.by_header(self._readers):
            reader = self._readers[header]
            if reader.event_type not in schemas:
                joined.skip(indexes)
            elif reader.layout is not None and len(indexes) >= _FEWEST_TOGETHER:
                joined.read(reader.layout, indexes)
        return joined.left()

    def decode(self, message: bytes) -> Event:
        return self.reader_for(message).read(message)


def has_confluent_framing(message: bytes) -> bool:
    return message.startswith(_CONFLUENT_MAGIC) and len(message) > _CONFLUENT_HEADER_BYTES


def event_id(event: Event) -> str:
    """The producer's id for the event, else one derived from its content."""
    if event.event_id is not None:
        return event.event_id
    # Absent fields are left out, so that a later schema's new optional field changes no id.
    content = sorted(given_fields(event).items())
    return blake2b(ascii(content).encode(), digest_size=16).hexdigest()


def _avro_long(number: int) -> bytes:
    stream = BytesIO()
    schemaless_writer(stream, "long", number)
    return stream.getvalue()


def _undecodable(reason: str) -> InvalidEvent:
    return InvalidEvent(Problem(None, reason))
