"""What follows from the declaration of a field that is added later."""

import json
import shutil
from dataclasses import dataclass
from typing import Annotated

import pytest
from msgspec import msgpack
from pydantic import Field, StrictStr

from feedloom.writes.commands.bodies import accepting
from feedloom.writes.commands.posts import PostChanges
from flows.contents import as_struct
from flows.graph.accounts import Account
from flows.state.post_rules import Changes, Post
from infra.event_schemas import next_schema
from schemas.catalog import Catalog, catalog
from schemas.codec import Codec
from schemas.events import (
    ACCOUNT_FIELDS,
    EDITABLE_FIELDS,
    EVENT_CLASSES,
    POST_FIELDS,
    POST_SWITCHES,
    PostEdited,
    Text,
    given_fields,
)
from schemas.fields import fields_of, with_fields
from schemas.writers.compatibility import catalog_obstacles

IDS = {"at": 1, "post_id": "p", "author_id": "ada"}


@dataclass(kw_only=True)
class LaterEdit(PostEdited):
    notes: Annotated[tuple[Text, ...] | None, Field(description="Remarks.")] = None
    code: Annotated[StrictStr, Field(max_length=3)] | None = None


@pytest.fixture
def later_codec(tmp_path, monkeypatch):
    latest = catalog().latest["post.edited"]
    directory = shutil.copytree(latest.path.parent, tmp_path / "avro")
    schema = next_schema(latest, LaterEdit)
    (directory / f"post.edited.v{latest.version + 1}.avsc").write_text(json.dumps(schema))
    assert schema["fields"][-2]["doc"] == "Remarks."
    assert catalog_obstacles(Catalog(directory)) == []
    monkeypatch.setitem(EVENT_CLASSES, "post.edited", LaterEdit)
    return Codec(Catalog(directory))


@pytest.mark.parametrize("notes", [None, (), ("a", "b")])
def test_it_is_written_and_read_back(later_codec, notes):
    event = LaterEdit(**IDS, text="a", notes=notes)
    assert later_codec.decode(later_codec.encode(event)) == event
    assert given_fields(event).get("notes") == notes


def test_earlier_versions_are_still_read_by_a_compiled_reader(later_codec):
    message = Codec().encode(PostEdited(**IDS, text="a"))
    event = later_codec.reader_for(message)._compiled(message)
    assert vars(event) == vars(LaterEdit(**IDS, text="a"))


def test_a_compiled_reader_leaves_a_string_of_unknown_limits_to_the_validator(later_codec):
    message = later_codec.encode(LaterEdit(**IDS, text="a", code="long"))
    with pytest.raises(ValueError):
        later_codec.reader_for(message)._compiled(message)


def test_a_row_from_before_it_gets_its_default_and_verifies():
    later = with_fields([("note", str | None, None)])(Changes)
    old = msgpack.encode(Changes((1, "a")))
    assert msgpack.decode(old, type=later) == later((1, "a"))
    assert as_struct(later)(old) == as_struct(later)(msgpack.encode(later((1, "a"))))
    assert as_struct(later)(old) != as_struct(later)(msgpack.encode(later((1, "a"), note="b")))


def test_it_is_erased_and_its_later_then_greater_value_wins():
    notes = fields_of(LaterEdit)["notes"]
    assert not notes.is_kept_by_purge
    assert notes.wins((2, ()), (1, ("z",))) and notes.wins((1, ("b",)), (1, ("a",)))
    assert not notes.wins((1, ("a",)), (1, ("a",)))


def test_a_command_takes_it_and_keeps_its_idempotency_record_without_it():
    later = accepting({"notes": fields_of(LaterEdit)["notes"]})(PostChanges)
    before = [("author_id", None), ("text", "a"), ("audience", None)]
    assert list(later(text="a").model_dump().items()) == before
    assert later(notes=[]).model_dump()["notes"] == ()


def test_stored_rows_have_their_columns_in_the_order_of_the_events():
    posts, edits = list(POST_FIELDS), list(EDITABLE_FIELDS)
    head = "post_id", "author_id", "at", "text", "audience", "lang"
    derived = "deleted", "edited_at", "detached_quote"
    assert Post.__struct_fields__ == (*head, *posts[3:9], *derived, *posts[9:])
    assert Changes.__struct_fields__ == (*edits[:2], "deleted", *POST_SWITCHES, *edits[2:])
    updated = [name for name in Account.__struct_fields__ if name != "list_blocks"]
    assert updated[::2] == list(ACCOUNT_FIELDS)
