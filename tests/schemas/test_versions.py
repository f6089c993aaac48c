import json
import shutil
from io import BytesIO

import pytest
from fastavro import schemaless_reader

from schemas.catalog import HEADER_BYTES, Catalog, catalog
from schemas.codec import Codec
from schemas.events import APP_EVENTS, EVENT_CLASSES
from schemas.fields import fields_of
from schemas.validation import InvalidEvent, to_json_fields, validate
from schemas.writers.compatibility import catalog_obstacles
from tests.schemas.samples import GOLDEN, event_of

CODEC = Codec()
each_version = pytest.mark.parametrize("version", catalog().versions, ids=lambda it: it.path.stem)


def unreadable_pairs(schemas):
    """Tries each version's golden message with every later version, in the real decoder."""
    failed = []
    for old in schemas.versions:
        for new in schemas.versions:
            if new.event_type == old.event_type and new.version > old.version:
                record = BytesIO(GOLDEN[old.path.stem][HEADER_BYTES:])
                try:
                    schemaless_reader(record, old.definition, new.definition)
                except Exception:
                    failed.append((old.path.stem, new.path.stem))
    return failed


def with_next_version(tmp_path, changes):
    """The catalog and a new post.published. `changes` sets or adds fields, by name."""
    last = catalog().latest["post.published"]
    directory = shutil.copytree(last.path.parent, tmp_path / "avro")
    fields = {field["name"]: field for field in last.definition["fields"]}
    fields |= {name: {"name": name, **field} for name, field in changes.items()}
    schema = last.definition | {"fields": list(fields.values())}
    (directory / f"post.published.v{last.version + 1}.avsc").write_text(json.dumps(schema))
    return Catalog(directory)


def test_every_event_type_has_a_schema_with_its_fields_and_every_schema_a_golden_message():
    assert set(GOLDEN) == {version.path.stem for version in catalog().versions}
    assert set(catalog().latest) == set(EVENT_CLASSES)
    for event_type, version in catalog().latest.items():
        # In one order, which stored posts and accounts have too.
        fields = fields_of(EVENT_CLASSES[event_type]).values()
        declared = [field.name for field in fields if field.belongs_to(event_type)]
        if event_type != APP_EVENTS:  # Any other's schema says what its type is.
            declared.remove("type")
        assert [field["name"] for field in version.definition["fields"]] == declared


@each_version
def test_golden_bytes_are_read_and_the_latest_are_written(version):
    golden = GOLDEN[version.path.stem]
    assert CODEC.decode(golden) == event_of(version)
    is_latest = version is catalog().latest[version.event_type]
    assert (CODEC.encode(event_of(version)) == golden) == is_latest


def test_every_version_reads_the_earlier_ones():
    assert unreadable_pairs(catalog()) == []
    assert catalog_obstacles(catalog()) == []


def enum(*symbols):
    return {"type": {"type": "enum", "name": "Audience", "symbols": list(symbols)}}


@pytest.mark.parametrize(
    ("changes", "obstacle"),
    [
        ({"place": {"type": "string"}}, "place is not written, and has no default"),
        ({"post_id": {"type": "long"}}, "post_id can be written as string, but is read as long"),
        ({"audience": enum("public", "unlisted")}, "unknown symbol followers"),
        ({"media": {"type": {"type": "array", "items": "int"}}}, "media[] can be written as"),
    ],
)
def test_a_version_that_cannot_read_an_earlier_one_is_caught(tmp_path, changes, obstacle):
    schemas = with_next_version(tmp_path, changes)
    newest = schemas.latest["post.published"].path.stem
    assert ("post.published.v1", newest) in unreadable_pairs(schemas)
    assert obstacle in catalog_obstacles(schemas)[0]


@pytest.mark.parametrize(
    ("changes", "obstacle"),
    [
        ({"lang": {"type": "string"}}, "lang can be written as null"),
        ({"at": {"type": {"type": "long", "logicalType": "timestamp-millis"}}}, "timestamp-millis"),
    ],
)
def test_a_break_that_the_golden_message_does_not_show_is_caught(tmp_path, changes, obstacle):
    assert obstacle in catalog_obstacles(with_next_version(tmp_path, changes))[0]


def test_a_compatible_version_is_written_and_the_earlier_ones_are_still_read(tmp_path):
    schemas = with_next_version(tmp_path, {"audience": enum("followers", "unlisted", "public")})
    assert unreadable_pairs(schemas) == catalog_obstacles(schemas) == []
    codec, golden = Codec(schemas), GOLDEN["post.published.v1"]
    event = codec.decode(golden)
    assert event == CODEC.decode(golden)
    assert codec.decode(codec.encode(event)) == event
    with pytest.raises(InvalidEvent, match="unknown schema fingerprint"):
        CODEC.decode(codec.encode(event))


@each_version
def test_a_message_cut_short_or_with_trailing_bytes_is_refused(version):
    golden = GOLDEN[version.path.stem]
    for length in range(len(golden)):
        with pytest.raises(InvalidEvent):
            CODEC.decode(golden[:length])
    with pytest.raises(InvalidEvent, match="2 stray bytes"):
        CODEC.decode(golden + b"\0\0")


@each_version
def test_a_flipped_bit_gives_a_refusal_or_a_valid_event(version):
    """Avro has no checksum, so a changed letter still decodes. Catching that is the log's job."""
    golden, refused = GOLDEN[version.path.stem], set()
    for bit in range(8 * len(golden)):
        damaged = bytearray(golden)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            event = CODEC.decode(bytes(damaged))
        except InvalidEvent:
            refused.add(bit)
        else:
            assert validate(to_json_fields(event)) == event
    assert refused > set(range(8 * HEADER_BYTES))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"\x06ada", b"\x06a\xffa", "not a valid post.deleted record"),
        (b"\x06ada", b"\x00", "author_id: an id must not be empty"),
        (b"\x02\x04e1", b"\x04\x04e1", "not a valid post.deleted record"),
        (bytes.fromhex("a306"), bytes.fromhex("a3ff7f"), "at: the time is outside the years"),
    ],
)
def test_a_corrupted_value_is_refused_with_its_cause(old, new, reason):
    with pytest.raises(InvalidEvent, match=reason):
        CODEC.decode(GOLDEN["post.deleted.v1"].replace(old, new))
