import json
from dataclasses import replace

import pytest

from schemas.codec import Codec, event_id
from schemas.events import EVENT_CLASSES
from schemas.times import format_time
from schemas.validation import InvalidEvent, parse_json, to_json_fields, validate

AT = "2026-01-05T10:00:00.000123Z"
POST = {"type": "post.published", "at": AT, "post_id": "10", "author_id": "ada", "text": "hi"}
EDGE = {"actor_id": "ada", "target_id": "bo"}
FULLEST = {
    **{f"bookmark.{verb}": {"actor_id": "a", "post_id": "1"} for verb in ("created", "removed")},
    **{f"filter.{verb}": {"actor_id": "a", "phrase": "#é b"} for verb in ("created", "removed")},
    "feedback.created": {"actor_id": "a", "post_id": "1", "kind": "more"},
    "list.updated": {"actor_id": "a", "list_id": "l", "name": "Vets", "public": False},
    "feed.updated": {"actor_id": "a", "feed_id": "f", "document": {"a": [1]}, "public": True},
    "feed.deleted": {"actor_id": "a", "feed_id": "f"},
    "list.deleted": {"actor_id": "a", "list_id": "l"},
    "post.published": POST
    | {"lang": "en", "audience": "unlisted", "reply_to": "9", "reply_to_author_id": "bo"}
    | {"quote_of": "8", "mentions": ["bo"], "links": ["https://site.test/"], "media": ["m"]},
    "post.edited": {"post_id": "10", "author_id": "ada", "text": "", "audience": "followers"},
    "post.deleted": {"post_id": "10", "author_id": "ada"},
    "account.updated": {"account_id": "a", "handle": "A", "status": "active", "protected": False},
    "x": {"type": "x.voted", "actor_id": "ada", "subject_id": "10", "data": {"option": 1}},
    **{
        f"list_block.{verb}": {"actor_id": "a", "owner_id": "b", "list_id": "l"}
        for verb in ("created", "removed")
    },
    "list.member_added": EDGE | {"list_id": "l"},
    "list.member_removed": EDGE | {"list_id": "l"},
} | {
    f"{kind}.{verb}": {"actor_id": "ada", "post_id": "10"} if kind in ("repost", "like") else EDGE
    for kind in ("repost", "like", "follow", "block", "mute")
    for verb in ("created", "removed")
}


def parse(fields):
    return parse_json(json.dumps(fields))


def problems(fields):
    with pytest.raises(InvalidEvent) as caught:
        parse(fields)
    return dict(caught.value.problems)


@pytest.mark.parametrize("kind", sorted(FULLEST.keys() | EVENT_CLASSES.keys()))
def test_every_field_of_every_type_survives_json_and_avro(kind):
    fields, codec = {"type": kind, "at": AT, "event_id": "e"} | FULLEST[kind], Codec()
    decoded = codec.decode(codec.encode(parse(fields)))
    assert json.loads(json.dumps(to_json_fields(decoded))) == fields


def test_integer_id_means_its_decimal_string_and_null_means_absent():
    event = parse(POST | {"post_id": 2**70, "mentions": [7, "007"], "reply_to": -1})
    assert (event.post_id, event.mentions, event.reply_to) == (str(2**70), ("7", "007"), "-1")
    nulls = dict.fromkeys(("audience", "lang", "mentions", "media", "event_id"))
    assert parse(POST | nulls) == parse(POST | {"audience": "public"})


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("2026-01-05t10:00:00z", "2026-01-05T10:00:00.000000Z"),
        ("2026-01-05 12:30+02:30", "2026-01-05T10:00:00.000000Z"),
        ("2026-01-05T10:00:00.9999999Z", "2026-01-05T10:00:00.999999Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999Z"),
        ("1969-12-31T23:59:59.5Z", "1969-12-31T23:59:59.500000Z"),
        ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00.000000Z"),
    ],
)
def test_time_is_kept_in_utc_to_the_microsecond(given, kept):
    assert format_time(parse(POST | {"at": given}).at) == kept


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("type", "post.publish", "did you mean 'post.published'?"),
        ("type", ["post.published"], "unknown event type"),
        ("at", 1_767_607_200, "RFC 3339"),
        ("at", "2026-01-05T10:00:00", "no time zone"),
        ("at", "2026-02-30T10:00:00Z", "not a real time"),
        ("at", "2026-01-05T10:00:00+02:75", "not an RFC 3339 time"),
        ("at", "٢٠٢٦-01-05T10:00:00Z", "not an RFC 3339 time"),
        ("at", "0001-01-01T00:00:00+01:00", "years 1 to 9999"),
        ("post_id", "", "must not be empty"),
        ("post_id", 1.0, "a string or an integer"),
        ("post_id", True, "a string or an integer"),
        ("post_id", None, "a string or an integer"),
        ("text", 5, "string"),
        ("audience", "Public", "'followers'"),
        ("audiance", "followers", "unknown field (did you mean 'audience'?)"),
        ("mentions", "bo", "array"),
        ("links", {"a": 1}, "array"),
    ],
)
def test_bad_field_is_named_with_its_cause(field, value, cause):
    [(named, message)] = problems(POST | {field: value}).items()
    assert named == field and cause in message


def test_every_missing_field_is_named():
    assert problems({"at": AT}) == {"type": "required"}
    missing = dict.fromkeys(("at", "actor_id", "target_id"), "required")
    assert problems({"type": "mute.created"}) == missing


def test_edit_or_update_must_change_something_and_protected_is_a_boolean():
    edit = {"type": "post.edited", "at": AT, "post_id": "1", "author_id": "ada"}
    update = {"type": "account.updated", "at": AT, "account_id": "ada"}
    assert "an edit needs text, audience, mentions" in problems(edit)[None]
    assert "needs handle, status, protected" in problems(update)[None]
    assert problems(update | {"protected": "false"}).keys() == {"protected"}


@pytest.mark.parametrize("value", [[POST], "text", 7, None])
def test_event_must_be_an_object(value):
    assert problems(value) == {None: "an event must be a JSON object"}


@pytest.mark.parametrize("field", ["post_id", "text", "lang"])
def test_lone_surrogate_is_refused_by_either_way_in(field):
    for check in (parse, validate):
        with pytest.raises(InvalidEvent):
            check(POST | {field: "\ud83d"})


def test_derived_id_is_the_same_for_every_spelling_and_in_every_release():
    respelled = POST | {"post_id": 10, "at": "2026-01-05T11:00:00.000123+01:00", "links": []}
    reordered = dict(reversed(POST.items())) | {"audience": "public", "lang": None}
    codec = Codec()
    events = [*map(parse, (POST, respelled, reordered)), codec.decode(codec.encode(parse(POST)))]
    assert set(map(event_id, events)) == {"158cf7b4172711c4c4d8e3d54d022963"}


def test_derived_id_differs_with_any_field_and_a_given_id_stands():
    event = parse(POST)
    changes = [{}, {"at": event.at + 1}, {"text": ""}, {"lang": ""}, {"audience": "unlisted"}]
    changes += [{"reply_to": "9"}, {"quote_of": "9"}, {"media": ("a", "b")}, {"media": ("ab",)}]
    events = [replace(event, **change) for change in changes]
    events += [parse({"type": kind, "at": AT} | fields) for kind, fields in FULLEST.items()]
    assert len(set(map(event_id, events))) == len(events)
    assert event_id(parse(POST | {"event_id": 5})) == "5"
