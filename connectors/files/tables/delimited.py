"""Tables in text: CSV, TSV and PostgreSQL's COPY. A broken row costs only its first line."""

import csv
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from connectors.files.content import Content, json_objects
from connectors.files.errors import UnknownFormat, UnreadableFile
from connectors.files.format import Format
from connectors.files.streams.chunks import BrokenStream
from connectors.files.streams.records import MAX_RECORD_BYTES
from connectors.files.tables.cells import LeftOut, wrong_width
from connectors.files.tables.dialect import Dialect, find_dialect
from connectors.files.tables.edge_layout import is_comment
from connectors.files.tables.table import Rows, read_table
from connectors.read_summary import Outcomes, Rejected

Line = tuple[int, str | Rejected]

_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v"}
# Some scrapers put quotes around a text without doubling the pairs within it.
_WRAPPED_OR_BARE = re.compile(r'[^"]*|"[^"]*(?:"[^"]+"[^"]*)*"')
# Blank rows, and what psql draws under a header and below the last row.
_NO_ROW = re.compile(r'[\s,;|"+=-]*|```\w*|\(\d+ rows?\)\s*')


def _recognises(name: str, content: Content) -> bool:
    dialect = find_dialect(content.first_lines, content.options)
    if dialect is None or dialect.format != name:
        return False
    return dialect.has_known_names or not any(json_objects(content.first_lines))


def _read(content: Content) -> Outcomes:
    dialect = find_dialect(content.first_lines, content.options)
    is_one_of_several = content.source.is_sheet and not content.source.must_hold_events
    if is_one_of_several and not (content.options.columns or (dialect and dialect.has_known_names)):
        raise UnknownFormat("the sheet has no header with known names")
    if dialect is None:
        if not content.opening:
            return iter(())
        raise UnreadableFile("it has no header with known names, nor rows with the same columns")
    lines = islice(_lines(content), dialect.lines_to_skip, None)
    rows = _copy_rows(lines, dialect) if dialect.is_copy else _QuotedRows(lines, dialect).rows()
    escapes = (re.search(r"\\[nt\\]", line) for line in content.first_lines)
    if dialect.format == "tsv" and any(escapes):
        content.summary.warn(
            r"\n and \t were kept as they are; --format copy reads them as escapes"
        )
    return read_table(content, dialect.header, rows)


def _lines(content: Content) -> Iterator[Line]:
    stream, number = content.text_stream(), 0
    try:
        while line := stream.readline(MAX_RECORD_BYTES):
            number += 1
            if len(line) == MAX_RECORD_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = stream.readline(MAX_RECORD_BYTES)
                yield number, Rejected(f"the line is longer than {MAX_RECORD_BYTES >> 20} MiB")
                continue
            try:
                yield number, content.decode(line.removeprefix(BOM_UTF8).rstrip(b"\r\n"))
            except ValueError as error:
                yield number, Rejected(str(error))
    except BrokenStream as error:
        yield number + 1, Rejected(str(error))


def _is_note(line: str, dialect: Dialect) -> bool:
    """A row, too, may open with a hashtag."""
    if not is_comment(line.lstrip('" ')):
        return False
    filled = sum(bool(cell.strip()) for cell in line.split(dialect.delimiter))
    return filled < max(len(dialect.header) - 1, 2)


def _fitted(cells: list[Any], dialect: Dialect) -> list[Any] | Rejected:
    """Many programs leave out the empty cells at a row's end."""
    width = len(dialect.header)
    if len(cells) == width:
        return cells
    if any(cells[width:]):
        return Rejected(wrong_width(len(cells), width))
    return cells[:width] + [LeftOut()] * (width - len(cells))


def _copy_rows(lines: Iterator[Line], dialect: Dialect) -> Rows:
    for number, line in lines:
        if isinstance(line, Rejected):
            yield number, line
        elif line == "\\.":
            for later, text in lines:
                if isinstance(text, str) and text.startswith("COPY "):
                    yield later, Rejected("only a dump's first table is read: dump each by itself")
        elif line.strip() and not _is_note(line, dialect):
            cells = [None if item == "\\N" else _unescaped(item) for item in line.split("\t")]
            if cells != dialect.header:
                yield number, _fitted(cells, dialect)


def _unescaped(cell: str) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), cell)


class _QuotedRows:
    def __init__(self, lines: Iterator[Line], dialect: Dialect) -> None:
        self._lines = lines
        self._dialect = dialect
        self._width = len(dialect.header)
        # Lines that were read in search of a closing quote.
        self._ahead: deque[Line] = deque()
        self._space_after_quote = re.compile(f'" +(?={re.escape(dialect.delimiter)}|$)')

    def rows(self) -> Rows:
        while first := self._ahead.popleft() if self._ahead else next(self._lines, None):
            number, line = first
            if isinstance(line, Rejected):
                yield number, line
            elif not (_NO_ROW.fullmatch(line) or _is_note(line, self._dialect)):
                row = self._row(line)
                if row != self._dialect.header:  # Files that were joined have one each.
                    yield number, row

    def _row(self, line: str) -> list[str] | Rejected:
        cells = line.split(self._dialect.delimiter)
        if '"' not in line:
            return self._fitted(cells)
        problem = Rejected("a quote in this row is not closed, or not doubled")
        for is_tidied in (False, True):
            source = self._with_later_lines(line, is_tidied)
            reader = csv.reader(
                source, delimiter=self._dialect.delimiter, strict=True, skipinitialspace=True
            )
            try:
                row = self._fitted(next(reader))
            except csv.Error as error:
                if "field limit" in str(error) and reader.line_num == 1:
                    return Rejected(f"a cell is limited to {csv.field_size_limit():,} characters")
                continue
            if reader.line_num > 1 and self._is_whole(line) and self._is_whole(self._ahead[0][1]):
                break
            if not isinstance(row, Rejected):
                if isinstance(row[-1], LeftOut) and self._is_whole(line):
                    break
                for _ in range(reader.line_num - 1):
                    self._ahead.popleft()
                return row
            problem = row if reader.line_num == 1 else problem
        if self._is_whole(line):
            return self._fitted(cells)
        if len(cells) == self._width and all(map(_WRAPPED_OR_BARE.fullmatch, cells)):
            return self._fitted([item[1:-1] if '"' in item else item for item in cells])
        return problem

    def _is_whole(self, line: str | Rejected) -> bool:
        """Much TSV quotes nothing, so a quote in a line that has all its tabs is only text."""
        is_tabbed = self._dialect.delimiter == "\t" and isinstance(line, str)
        return is_tabbed and str(line).count("\t") == self._width - 1

    def _with_later_lines(self, line: str | Rejected, is_tidied: bool) -> Iterator[str]:
        taken = size = 0
        while isinstance(line, str) and (size := size + len(line) + 1) <= MAX_RECORD_BYTES:
            yield (self._space_after_quote.sub('"', line) if is_tidied else line) + "\n"
            if taken == len(self._ahead):
                self._ahead.extend(islice(self._lines, 1))
            if taken == len(self._ahead):
                return
            line = self._ahead[taken][1]
            taken += 1

    def _fitted(self, cells: list[str]) -> list[str] | Rejected:
        return _fitted([item.strip(" \t\u00a0") for item in cells], self._dialect)


FORMATS = tuple(
    Format(name, _read, recognises_text=partial(_recognises, name))
    for name in ("csv", "tsv", "copy")
)
