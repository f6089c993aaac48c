"""A table as JSON objects, one a row, as `json_agg`, dataframes and scrapers write it."""

from typing import Any

import msgspec

from connectors.files.column_names import KNOWN, plain, usual_names
from connectors.files.content import Content
from connectors.files.errors import UnknownFormat
from connectors.files.format import Format
from connectors.files.tables.cells import Embedded
from connectors.files.tables.nested import late_field
from connectors.files.tables.privacy import may_hide
from connectors.files.tables.table import Rows, read_table
from connectors.read_summary import Outcomes, Rejected

_MAX_COLUMNS = 1_000
_MAX_WRAPPERS = 3
# Reddit wraps each row as its `kind` and `data`.
_OF_ROWS = KNOWN - {"kind"}
_ORIGINALS = {
    name
    for field in ("repost_of", "quote_of", "share_of")
    for name in usual_names("post.published")[field]
}


def _is_row(fields: Any) -> bool:
    return isinstance(fields, dict) and len(_OF_ROWS.intersection(map(plain, fields))) > 1


def _rows_in(fields: dict[str, Any], depth: int = 0) -> list[Any]:
    """Those that an API's answer wraps, as `{"data": [...]}` does. Else the object itself."""
    if depth < _MAX_WRAPPERS and not _is_row(fields):
        for name, value in fields.items():
            items = [value] if name == "data" and isinstance(value, dict) else value
            if isinstance(items, list) and all(isinstance(item, dict) for item in items):
                rows = [row for item in items for row in _rows_in(item, depth + 1)]
                if any(map(_is_row, rows)):
                    return rows
    return [fields]


def _read(content: Content) -> Outcomes:
    if content.source.name.endswith(".js") and not content.source.must_hold_events:
        raise UnknownFormat("it is a script")
    sample = list(content.sample_objects())
    is_wrapped = not any(
        path.partition(".")[0] in fields
        for path in content.options.columns.values()
        for fields in sample
    )
    is_wrapped = is_wrapped and any(_rows_in(fields) != [fields] for fields in sample)
    rows = (row for fields in sample for row in (_rows_in(fields) if is_wrapped else [fields]))
    header = list(dict.fromkeys(name for row in rows for name in row))
    return read_table(content, header, _rows(content, header, is_wrapped)) if header else iter(())


def _rows(content: Content, header: list[str], is_wrapped: bool) -> Rows:
    names = set(header)
    # Where `--account` stands in for the author, it would be given other people's posts.
    holders = [name for name in header if plain(name) in _ORIGINALS and not content.options.account]
    for number, record in content.records():
        try:
            if isinstance(record, Rejected):
                raise ValueError(record.reason)
            fields = _decode(content.decode(record))
        except ValueError as error:
            yield number, Rejected(str(error))
            continue
        for row in _rows_in(fields) if is_wrapped else (fields,):
            late = sorted(name for name in row.keys() - names if row[name] not in (None, "", []))
            if lost := [name for name in late if _is_needed(name, row[name])]:
                yield number, late_field(lost[0])
                continue
            unread = content.summary.ignored_columns
            unread += [name for name in late if name not in unread][: _MAX_COLUMNS - len(unread)]
            yield number, [row.get(name) for name in header]
            for original in map(row.get, holders):
                if isinstance(original, dict) and original.keys() == row.keys():
                    yield number, Embedded(map(original.get, header))


def _is_needed(name: str, value: Any) -> bool:
    """It might be the audience, or a reply's parent."""
    return may_hide(name) or (plain(name) in KNOWN and value is not False)


def _decode(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a JSON object: {error}"[:200]) from None


FORMAT = Format("json", _read, recognises_object=lambda fields: _is_row(_rows_in(fields)[0]))
