"""Follow edge lists: `follower followee`, one a line."""

from collections.abc import Iterator
from functools import partial

from connectors.files.content import Content
from connectors.files.edge_layout import (
    ID,
    MAX_LINE_CHARACTERS,
    NO_VALUE,
    ROUNDED_NUMBER,
    Layout,
    cells,
    find_layout,
    is_comment,
)
from connectors.files.format import Format, Outcomes, UnreadableFile
from schemas.events import Event, Relationship, check_id
from schemas.limits import MAX_ID_BYTES
from schemas.times import EARLIEST


def _recognises(content: Content) -> bool:
    layout = find_layout(content.sample_lines())
    return not (layout.contradiction or layout.doubt)


def _read(content: Content) -> Outcomes:
    layout = find_layout(content.sample_lines())
    if layout.contradiction:
        raise UnreadableFile(f"not a list of follows: {layout.contradiction}")
    return content.outcomes(partial(_follow, layout, content.format_given))


def _follow(layout: Layout, format_given: bool, record: bytes) -> Iterator[Event]:
    line = record.decode(errors="replace").strip()
    if is_comment(line) or line == layout.header:
        return
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"the line is too long for two ids, each limited to {MAX_ID_BYTES} bytes")
    row = cells(record.decode().strip(), layout.separator)
    if not any(row):
        return
    if len(row) != 2 or line == layout.stray:
        raise ValueError(f"expected a follower and a followee, not {line[:60]!r}")
    if not (line.isascii() and row[0].isdigit() and row[1].isdigit()) or len(line) > MAX_ID_BYTES:
        if layout.tabbed and "\t" not in line:
            raise ValueError(f"{line[:60]!r} lacks the tab that this file's edges have")
        for cell in row:
            _check(cell, layout, format_given)
    follower, followee = reversed(row) if layout.followee_first else row
    yield Relationship(type="follow.created", at=EARLIEST, actor_id=follower, target_id=followee)


def _check(cell: str, layout: Layout, format_given: bool) -> None:
    check_id(cell)
    shown = repr(cell[:40])
    if ROUNDED_NUMBER.fullmatch(cell):
        raise ValueError(
            f"{shown} is an id that a spreadsheet or script turned into a rounded number; "
            "export the ids again as text"
        )
    if NO_VALUE.fullmatch(cell):
        raise ValueError(f"{shown} stands for a missing value, not an account id")
    if not cell.isprintable() or '"' in cell:
        raise ValueError(f"{shown} holds a stray quote or a character that cannot be printed")
    if format_given:
        return
    if not ID.fullmatch(cell):
        raise ValueError(f"{shown} does not look like an account id; --format edges accepts it")
    if layout.numbered and not (cell.isascii() and cell.isdigit()):
        raise ValueError(
            f"{shown} is not a number, as this file's other ids are; --format edges accepts it"
        )


FORMAT = Format("edges", "a `follower followee` pair a line", _read, recognises_text=_recognises)
