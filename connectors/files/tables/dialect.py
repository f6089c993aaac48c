"""Works out from its first lines how a text table is laid out."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from connectors.files.edge_layout import is_comment
from connectors.files.options import Options
from connectors.files.tables.names import KNOWN, plain

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 60
_COPY_STATEMENT = re.compile(r"COPY \S+ \((.*)\) FROM stdin;")
# A null, or a time whose zone is hours alone: only PostgreSQL writes either.
_OF_COPY = re.compile(r"(?:^|\t)(?:\\N|\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+[+-]\d\d)(?:\t|$)")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    # Numbers, where the file has no names.
    header: list[str]
    # The header's own, and all above it.
    lines_to_skip: int
    # Backslashes in place of quotes.
    is_copy: bool
    has_known_names: bool

    @property
    def format(self) -> str:
        return "copy" if self.is_copy else "tsv" if self.delimiter == "\t" else "csv"


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [it.strip() for it in cells]


def find_dialect(lines: list[str], options: Options) -> Dialect | None:
    for number, line in enumerate(lines):
        if found := _COPY_STATEMENT.fullmatch(line):
            return Dialect("\t", _cells(found[1], ","), number + 1, True, True)
    delimiters = "\t" if options.format in ("tsv", "copy") else _DELIMITERS
    found_header = _by_names(lines, delimiters, options)
    if (layout := found_header or _by_shape(lines, delimiters, options)) is None:
        return None
    delimiter, header, skipped = layout
    looks_like_copy = delimiter == "\t" and any(map(_OF_COPY.search, lines[skipped:]))
    is_copy = options.format == "copy" or (options.format is None and looks_like_copy)
    return Dialect(delimiter, header, skipped, is_copy, found_header is not None)


def _by_names(
    lines: list[str], delimiters: str, options: Options
) -> tuple[str, list[str], int] | None:
    """The header is the line with the most known names. Those above it are titles."""
    known = KNOWN | {plain(it) for it in options.columns.values() if it and not it.isdecimal()}
    best, most = None, 0 if options.account and options.type else 1
    for number, line in enumerate(lines[:_MAX_TITLE_LINES]):
        if line.lstrip().startswith("{"):
            continue
        for delimiter in delimiters:
            cells = _cells(line, delimiter)
            # A row of data may hold a word such as "text", but no header holds a time.
            count = len(known.intersection(map(plain, cells)))
            if count > most and not any(re.match(r"\d+[-/]\d+[-/]\d", it) for it in cells):
                best, most = (delimiter, cells, number + 1), count
    return best


def _by_shape(
    lines: list[str], delimiters: str, options: Options
) -> tuple[str, list[str], int] | None:
    """With no known names, a table is lines that nearly all have the same number of cells."""
    body = [(number, it) for number, it in enumerate(lines) if it.strip() and not is_comment(it)]
    for delimiter in sorted(delimiters, key=lambda it: it != "\t"):
        rows = [
            (number, it.split("\t") if delimiter == "\t" else _cells(it, delimiter))
            for number, it in body
        ]
        for width, count in Counter(len(cells) for _, cells in rows).most_common(1):
            if width > 1 and count >= len(rows) * (0.5 if options.columns else 0.8):
                number, first = next(it for it in rows if len(it[1]) == width)
                by_number = any(it.isdecimal() for it in options.columns.values())
                if by_number or any(re.match(r"\d", it) for it in first):
                    return delimiter, [str(it + 1) for it in range(width)], number
                return delimiter, first, number + 1
    return None
