"""Feedloom's own events in their JSON form."""

import re

from connectors.files.content import Content
from connectors.files.format import Format, Outcomes, Rejected
from connectors.files.records import encoding_problem
from schemas.validation import InvalidEvent, parse_json

# Found in the text, so that a file of nothing but broken events is still told what is wrong.
_EVENT_TYPE = re.compile(r'\{.*?"type"\s*:\s*"(post|repost|like|follow|block|mute|account|list)\.')
_ACTOR_FIELDS = {"author_id", "actor_id", "account_id"}


def _recognises(content: Content) -> bool:
    return (
        not content.sample
        or any(_EVENT_TYPE.match(line.replace("\n", " ")) for line in content.sample_lines)
        or any(
            "at" in each and ("type" in each or each.keys() & _ACTOR_FIELDS)
            for each in content.sample_objects
        )
    )


def _read(content: Content) -> Outcomes:
    for number, record in content.records():
        if isinstance(record, Rejected):
            yield number, record
            continue
        try:
            yield number, parse_json(record)
        except InvalidEvent as error:
            yield number, encoding_problem(record) or Rejected(str(error))


FORMAT = Format("jsonl", "Feedloom events as JSON", _recognises, _read)
