"""Says what a file that no format recognises seems to be."""

from typing import Any

from connectors.files.content import Content
from connectors.files.edge_layout import find_layout

_BINARY_KINDS = {
    b"PAR1": "a Parquet file",
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd, not gzip",
    b"\xfd7zXZ\x00": "compressed with xz, not gzip",
    b"BZh91AY": "compressed with bzip2, not gzip",
    b"\x1f\x8b": "gzipped twice",
    b"\xc3\x01": "a single Avro message, not a container file",
    b"SQLite f": "an SQLite database",
}


def binary_kind(content: Content) -> str | None:
    kinds = (kind for magic, kind in _BINARY_KINDS.items() if content.head.startswith(magic))
    return next(kinds, None)


def describe_text(content: Content) -> str:
    lines, objects = list(content.sample_lines()), list(content.sample_objects())
    if lines[0].startswith("window.YTD."):
        return "it looks like part of a Twitter archive, which is not supported"
    if "\0" in lines[0]:
        return "it holds binary data of an unknown kind"
    if lines[0].startswith("{") or len(objects) > len(lines) / 2:
        return _describe_json(objects)
    layout = find_layout(lines)
    if layout.contradiction:
        return f"it is not a list of follows: {layout.contradiction}"
    for separator in "\t,;":
        if len(lines) > 1 and min(lines[0].count(separator), lines[1].count(separator)) >= 2:
            return f"it looks like a CSV or TSV table ({lines[0][:60]!r}), which is not supported"
    return (
        f"its format is not recognised. It was not taken for follows because {layout.doubt}; "
        "if each line is a follower and a followee, pass --format edges"
    )


def _describe_json(objects: list[dict[str, Any]]) -> str:
    if not objects:
        return "it starts like JSON, but no object in it is valid"
    match objects[0]:
        case {"did": _, "kind": _}:
            kind = "a Bluesky Jetstream capture"
        case {"account": _, "content": _} | {"@context": _}:
            kind = "a Mastodon or ActivityPub export"
        case {"data": {"text": _} | [{"text": _}, *_]} | {"text": _, "conversation_id": _}:
            kind = "Twitter API v2 data"
        case fields:
            names = ", ".join(fields)[:120]
            return f"its JSON objects (with fields {names!r}) lack an event's `type` and `at`"
    return f"it looks like {kind}, which is not supported"
