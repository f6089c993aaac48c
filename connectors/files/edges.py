"""Follow edge lists: `follower followee`, one a line."""

from connectors.files.content import Content
from connectors.files.edge_layout import (
    COMMENT_MARKS,
    ID,
    ROUNDED_NUMBER,
    Layout,
    cells,
    find_layout,
)
from connectors.files.format import Format, Outcomes, Rejected, UnreadableFile
from connectors.files.records import encoding_problem
from schemas.events import Relationship, check_id
from schemas.limits import MAX_ID_BYTES
from schemas.times import EARLIEST


def _recognises(content: Content) -> bool:
    layout = find_layout(content.sample_lines)
    return not (layout.contradiction or layout.doubt)


def _read(content: Content) -> Outcomes:
    layout = find_layout(content.sample_lines)
    if layout.contradiction:
        raise UnreadableFile(f"not a list of follows: {layout.contradiction}")
    return _follows(content, layout)


def _follows(content: Content, layout: Layout) -> Outcomes:
    numbers_only = layout.numbered and not content.format_given
    follower, followee = (1, 0) if layout.followee_first else (0, 1)
    for number, record in content.records():
        if isinstance(record, Rejected):
            yield number, record
            continue
        try:
            line = record.decode().strip()
            if line.startswith(COMMENT_MARKS) or line == layout.header:
                continue
            row = cells(line, layout.separator)
            if not any(row):
                continue
            if len(row) != 2 or line == layout.stray:
                raise ValueError(f"expected a follower and a followee, not {line[:60]!r}")
            if not (row[0].isdigit() and row[1].isdigit()) or len(record) > MAX_ID_BYTES:
                if layout.tabbed and "\t" not in line:
                    raise ValueError(f"{line[:60]!r} lacks the tab that this file's edges have")
                _check(row[0], numbers_only)
                _check(row[1], numbers_only)
        except ValueError as error:
            yield number, encoding_problem(record) or Rejected(str(error))
            continue
        follow = Relationship(
            type="follow.created", at=EARLIEST, actor_id=row[follower], target_id=row[followee]
        )
        yield number, follow


def _check(cell: str, numbers_only: bool) -> None:
    check_id(cell)
    if ROUNDED_NUMBER.fullmatch(cell):
        raise ValueError(
            f"{cell[:40]!r} is an id that a spreadsheet or script turned into a rounded number; "
            "export the ids again as text"
        )
    if not ID.fullmatch(cell):
        raise ValueError(f"{cell[:40]!r} does not look like an account id")
    if numbers_only and not cell.isdigit():
        raise ValueError(
            f"{cell[:40]!r} is not a number, as this file's other ids are; "
            "--format edges accepts both kinds"
        )


FORMAT = Format("edges", "a `follower followee` pair a line", _recognises, _read)
