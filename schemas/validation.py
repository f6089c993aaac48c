"""Turns untrusted JSON or fields into events, or says exactly what is wrong with them."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple

import msgspec
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from schemas.errors import FeedloomError
from schemas.events import (
    APP_EVENTS,
    EVENT_CLASSES,
    AppEvent,
    BuiltInEvent,
    Event,
    PostPublished,
    given_fields,
    schema_name,
)
from schemas.fields import fields_of
from schemas.json_objects import shown_object
from schemas.limits import MAX_EVENT_BYTES, MAX_MEDIA, MAX_MENTIONS_OR_LINKS
from schemas.times import format_time

EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(
    Annotated[BuiltInEvent, Field(discriminator="type")]
)
# Tried when the first does not know a type. A union with open-ended tags would slow every event.
APP_EVENT_ADAPTER = TypeAdapter(AppEvent)
_MAX_PROBLEMS = 10


class Problem(NamedTuple):
    field: str | None
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class InvalidEvent(FeedloomError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


def check_size(size_bytes: int) -> None:
    if size_bytes > MAX_EVENT_BYTES:
        raise InvalidEvent(Problem(None, f"one event is limited to {MAX_EVENT_BYTES // 1024} KiB"))


def parse_json(line: bytes | str) -> Event:
    """Read one event in its JSON form."""
    check_size(len(line.encode(errors="replace") if isinstance(line, str) else line))
    try:
        return EVENT_ADAPTER.validate_json(line, context=line)
    except ValidationError as error:
        if not _has_app_type(error):
            raise _explain(error) from None
    try:
        return APP_EVENT_ADAPTER.validate_json(line, context=line)
    except ValidationError as error:
        raise _explain(error, APP_EVENTS) from None


def validate(fields: Mapping[str, Any]) -> Event:
    """Check the JSON form's fields. Here `at` may also be a count of microseconds."""
    try:
        event: Event = EVENT_ADAPTER.validator.validate_python(fields)
    except ValidationError as error:
        if _has_app_type(error):
            return validate_app_event(fields)
        raise _explain(error) from None
    return event


def validate_app_event(fields: Mapping[str, Any]) -> AppEvent:
    try:
        return APP_EVENT_ADAPTER.validate_python(fields)
    except ValidationError as error:
        raise _explain(error, APP_EVENTS) from None


def _has_app_type(error: ValidationError) -> bool:
    tag = error.errors(include_url=False)[0].get("ctx", {}).get("tag", "")
    return schema_name(str(tag)) == APP_EVENTS


def make(type: str, at: int, **fields: Any) -> Event:
    """An event from another system's values, checked. Its lists lose their blanks and repeats."""
    for name, value in fields.items():
        if name == "alt_texts":  # They go by position.
            continue
        if isinstance(value, list) and all(isinstance(item, str | None) for item in value):
            fields[name] = list(dict.fromkeys(filter(None, value)))
    return validate({"type": type, "at": at, **fields})


def edit_to(post: Event, at: int, **more: Any) -> Event:
    """So that a post that was edited replaces what an earlier import gave of it."""
    assert isinstance(post, PostPublished)
    return make(
        "post.edited",
        at,
        post_id=post.post_id,
        author_id=post.author_id,
        text=post.text,
        mentions=post.mentions[:MAX_MENTIONS_OR_LINKS],
        links=post.links[:MAX_MENTIONS_OR_LINKS],
        media=post.media[:MAX_MEDIA],
        alt_texts=post.alt_texts,
        content_warning=post.content_warning or "",
        labels=post.labels,
        **more,
    )


def to_json_line(event: Event) -> bytes:
    """With every digit of the numbers in its `data`, which `to_json_fields` rounds to floats."""
    return msgspec.json.encode(to_json_fields(event, shown_object)) + b"\n"


def to_json_fields(event: Event, read: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    """The JSON form of an event, less the fields that are absent."""
    fields, declared = given_fields(event), fields_of(type(event))
    objects = {name: read(text) for name, text in fields.items() if declared[name].is_json}
    return {"type": event.type, **fields, **objects, "at": format_time(event.at)}


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(word[:100], list(choices), n=1)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""


def problems_in(error: ValidationError, model: type[BaseModel]) -> list[Problem]:
    """Of a command's body, or of another document that is no event."""
    problems = []
    for detail in error.errors()[:_MAX_PROBLEMS]:
        field = ".".join(map(str, detail["loc"]))[:100]
        match detail["type"]:
            case "extra_forbidden":
                message = f"unknown field{did_you_mean(field, model.model_fields)}"
            case "too_long":
                message = f"limited to {detail['ctx']['max_length']:,} items"
            case "tuple_type":
                message = "must be an array"
            case _:
                message = detail["msg"].removeprefix("Value error, ")
        problems.append(Problem(field or None, message))
    return problems


def _explain(error: ValidationError, *event_type: str) -> InvalidEvent:
    """Give the type if no union has put it at the start of each fault's place."""
    details = error.errors(include_url=False)[:_MAX_PROBLEMS]
    for detail in details:
        detail["loc"] = *event_type, *detail["loc"]
    return InvalidEvent(*map(_problem, details))


def _problem(detail: ErrorDetails) -> Problem:
    context = detail.get("ctx", {})
    field = ".".join(map(str, detail["loc"][1:]))[:100] or None  # loc[0] is the event's type.
    match detail["type"]:
        case "json_invalid":
            return Problem(None, f"not valid JSON: {context['error']}".replace("line 1 ", ""))
        case "union_tag_not_found":
            return Problem("type", "required")
        case "union_tag_invalid":
            tag = str(context["tag"])[:60]
            return Problem("type", f"unknown event type {tag!r}{did_you_mean(tag, EVENT_CLASSES)}")
        case "unexpected_keyword_argument":
            known = dataclasses.fields(EVENT_CLASSES[str(detail["loc"][0])])
            hint = did_you_mean(field or "", (each.name for each in known))
            return Problem(field, f"unknown field{hint}")
        case "missing":
            return Problem(field, "required")
        case "string_too_long":
            return Problem(field, f"limited to {context['max_length']:,} characters")
        case "too_long":
            return Problem(field, f"limited to {context['max_length']:,} items")
        case "value_error":
            return Problem(field, str(context["error"]))
        case "dict_type" | "model_attributes_type":
            return Problem(field, "an event must be a JSON object")
    return Problem(field, detail["msg"])
