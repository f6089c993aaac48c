"""Feedloom's own events in their JSON form."""

from typing import Any

from connectors.files.content import Content
from connectors.files.format import Format, Outcomes
from schemas.events import EVENT_CLASSES
from schemas.validation import parse_json

_FAMILIES = tuple({name.partition(".")[0] + "." for name in EVENT_CLASSES})
_ACTOR_FIELDS = {"author_id", "actor_id", "account_id"}


def _is_event(fields: dict[str, Any]) -> bool:
    """Loose, so that a file of nothing but faulty events is still told what is wrong with each."""
    if str(fields.get("type")).startswith(_FAMILIES):
        return True
    return "at" in fields and ("type" in fields or bool(fields.keys() & _ACTOR_FIELDS))


def _read(content: Content) -> Outcomes:
    return content.outcomes(lambda record: (parse_json(record),))


FORMAT = Format("jsonl", "Feedloom events as JSON", _read, recognises_object=_is_event)
