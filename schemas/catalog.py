"""Every version of every event's Avro schema, from the `TYPE.vN.avsc` files."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from fastavro.schema import fingerprint, to_parsing_canonical_form

SINGLE_OBJECT_MAGIC = b"\xc3\x01"
HEADER_BYTES = 10

AvroSchema = dict[str, Any]


def single_object_header(schema: AvroSchema) -> bytes:
    digest = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    return SINGLE_OBJECT_MAGIC + bytes.fromhex(digest)


def full_name(schema: AvroSchema) -> str:
    name, namespace = str(schema.get("name", "")), schema.get("namespace")
    return f"{namespace}.{name}" if namespace and "." not in name else name


@dataclass(frozen=True)
class SchemaVersion:
    event_type: str
    version: int
    definition: AvroSchema
    path: Path

    @cached_property
    def header(self) -> bytes:
        return single_object_header(self.definition)


class Catalog:
    def __init__(self, directory: Path) -> None:
        versions = []
        for path in directory.glob("*.avsc"):
            event_type, _, version = path.stem.rpartition(".v")
            definition = json.loads(path.read_bytes())
            versions.append(SchemaVersion(event_type, int(version), definition, path))
        self.versions = sorted(versions, key=lambda each: (each.event_type, each.version))
        self.latest = {each.event_type: each for each in self.versions}
        self.by_record_name = {full_name(each.definition): each for each in self.versions}


@cache
def catalog() -> Catalog:
    return Catalog(Path(__file__).with_name("avro"))
