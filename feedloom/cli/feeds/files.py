"""Reads feeds' documents from a file."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from schemas.errors import FeedloomError
from schemas.events import check_id
from schemas.limits import MAX_REQUEST_BYTES
from schemas.validation import problems_in
from serving.feeds.document import FeedDocument


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{name[:60]!r} is given twice in one object")
    return dict(pairs)


def _parse(content: bytes) -> Any:
    """`json` finds UTF-8, UTF-16 or UTF-32 by itself, with or without a byte order mark."""
    if len(content) > MAX_REQUEST_BYTES:
        raise ValueError(f"a file of feeds is limited to {MAX_REQUEST_BYTES >> 20} MiB")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start:,} is not Unicode: save it as UTF-8") from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise ValueError("it is empty") from None
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"not valid JSON at {place}: {error.msg}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _feed(given: Any, feed_id: str | None, default_id: str | None) -> tuple[str, FeedDocument]:
    if not isinstance(given, dict):
        raise ValueError("a feed must be a JSON object")
    if (named := feed_id or given.get("feed_id")) is None and default_id is None:
        raise ValueError("feed_id: required, in a file of several feeds")
    try:
        document = FeedDocument.model_validate_json(json.dumps(given))
        problems = document.ownerless_lists()
    except ValidationError as error:
        problems = problems_in(error, FeedDocument)
    if problems:
        raise ValueError("; ".join(map(str, problems)))
    return (default_id or "") if named is None else check_id(named), document


def _feeds(given: Any, feed_id: str | None, default_id: str) -> dict[str, FeedDocument]:
    if isinstance(given, dict) and "items" in given:
        given = given["items"]
    if not isinstance(given, list):
        return dict([_feed(given, feed_id, default_id)])
    if not given:
        raise ValueError("it has no feed")
    if feed_id is not None and len(given) > 1:
        raise ValueError("it has several feeds, so --id cannot name them")
    documents: dict[str, FeedDocument] = {}
    for number, each in enumerate(given, 1):
        try:
            own_id, document = _feed(each, feed_id, default_id if len(given) == 1 else None)
            if own_id in documents:
                raise ValueError(f"feed_id: an earlier feed has {own_id!r} too")
        except ValueError as error:
            raise ValueError(f"feed {number}: {error}") from None
        documents[own_id] = document
    return documents


def read_feeds(path: Path, feed_id: str | None) -> dict[str, FeedDocument]:
    """By id, which is empty for a feed from standard input that names none."""
    is_piped = str(path) == "-"
    try:
        with open(sys.stdin.fileno() if is_piped else path, "rb", closefd=not is_piped) as file:
            content = file.read(MAX_REQUEST_BYTES + 1)
        return _feeds(_parse(content), feed_id, "" if is_piped else check_id(path.stem))
    except OSError as error:
        raise FeedloomError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise FeedloomError(f"{'standard input' if is_piped else path}: {error}") from None
