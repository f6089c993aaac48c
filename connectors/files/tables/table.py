"""A header and its rows as events, whatever the file that held them."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from connectors.files.column_names import type_named
from connectors.files.content import SAMPLE_RECORDS, Content
from connectors.files.errors import UnreadableFile
from connectors.files.mapping.deduplication import without_repeats
from connectors.files.tables.cells import Embedded, RuinedId
from connectors.files.tables.columns import Columns
from connectors.files.tables.nested import Nesting
from connectors.files.tables.privacy import Effect
from connectors.files.tables.rows import TIME_FIELDS, RowReader
from connectors.files.timestamps import TimeParser
from connectors.read_summary import Outcomes, Rejected, Skipped
from schemas.events import APP_EVENTS, EVENT_CLASSES, schema_name
from schemas.validation import InvalidEvent, did_you_mean

# Each with the number of its first line, and as wide as the header.
Rows = Iterator[tuple[int, Sequence[Any] | Rejected]]
_SAMPLE_BYTES = 8 * 1024 * 1024


def read_table(content: Content, header: Sequence[str], rows: Rows) -> Outcomes:
    first = list(_first(rows))
    sample = [row for _, row in first if not isinstance(row, Rejected)]
    nesting = Nesting(header, sample, content.options.columns.values())
    if nesting.paths:
        first = [(number, nesting.widened(row)) for number, row in first]
        rows = ((number, nesting.widened(row)) for number, row in rows)
        sample = [row for _, row in first if not isinstance(row, Rejected)]
    table = _Table(content, Columns(nesting.header, sample, content.options), sample)
    rows = table.with_dates_settled(sample, rows)
    table.refuse_if_flag_needed(sample)
    return without_repeats(table.outcomes(chain(first, rows)))


def _first(rows: Rows) -> Rows:
    """The sample, which is cut short if its rows are large."""
    size = 0
    for row in islice(rows, SAMPLE_RECORDS):
        yield row
        if (size := size + len(pickle.dumps(row))) > _SAMPLE_BYTES:
            return


class _Table:
    def __init__(self, content: Content, columns: Columns, sample: list[Sequence[Any]]) -> None:
        self._content = content
        self._columns = columns
        self._time_parser = TimeParser(content.options, content.summary)
        self._readers: dict[str, RowReader] = {}
        self._times: set[int] = set()
        self._type_column = columns.type_column()
        content.summary.ignored_columns[:0] = columns.header
        if self._type_column is None:
            self._type = columns.only_type()
            self._reader(self._type)
            return
        self._note("type", self._type_column)
        for row in sample:
            with suppress(ValueError):
                self._reader_for(row)

    def _note(self, field: str, index: int) -> None:
        self._content.summary.columns.setdefault(field, self._columns.header[index])
        self._note_read(index)

    def _note_read(self, index: int) -> None:
        summary, name = self._content.summary, self._columns.header[index]
        for read in {name, name.partition(".")[0]}.intersection(summary.ignored_columns):
            summary.ignored_columns.remove(read)

    def _reader(self, type: str) -> RowReader:
        if type not in self._readers:
            fields = self._columns.fields_of(type)
            if type == APP_EVENTS and self._type_column is not None:  # One reader for every name.
                fields["type"] = self._type_column
            for field, index in fields.items():
                self._note(field, index)
            self._times |= {fields[field] for field in TIME_FIELDS if field in fields}
            privacy_columns = self._columns.privacy_columns_of(type, fields)
            for index, _, _ in privacy_columns:
                self._note_read(index)
            if type == "post.published":
                self._warn_about_ids(fields)
            if self._columns.is_own_export and self._content.options.audience == "followers":
                privacy_columns.append((0, lambda _: True, Effect.PROTECTED_AUTHOR))
            account, service = self._content.options.account, self._columns.service()
            is_escaped = self._columns.is_escaped(fields)
            self._readers[type] = RowReader(
                type, fields, privacy_columns, self._time_parser, account, service, is_escaped
            )
        return self._readers[type]

    def _warn_about_ids(self, fields: dict[str, int]) -> None:
        if "post_id" not in fields:
            self._content.summary.warn(
                "each post's id is made from its author, time and text; if a column has ids,"
                " pass --map post_id=COLUMN"
            )
        elif fields["post_id"] == fields.get("author_id"):
            self._content.summary.warn(
                "one column gives the ids of both posts and authors; if an author may have"
                " several rows, pass --map post_id= to have ids made"
            )

    def _reader_for(self, row: Sequence[Any]) -> RowReader:
        if self._type_column is None:
            return self._readers[self._type]
        name = str(row[self._type_column] or "")[:80].lower()
        if (type := type_named(name)) is None:
            raise ValueError(
                f"type: unknown event type {name!r}{did_you_mean(name, EVENT_CLASSES)}"
            )
        try:
            return self._reader(schema_name(type))
        except UnreadableFile as error:
            raise ValueError(str(error)) from None

    def refuse_if_flag_needed(self, sample: list[Sequence[Any]]) -> None:
        """One message for the file, rather than one for each row."""
        advice = []
        for row in sample:
            try:
                list(self._reader_for(row).events(row))
            except (InvalidEvent, ValueError, Skipped) as error:
                is_common = isinstance(error, RuinedId) or len(sample) > 2
                advice += [str(error)] * (is_common and "pass --" in str(error))
        if len(advice) > len(sample) / 2:
            raise UnreadableFile(
                f"{advice[0]}. Its columns are {', '.join(self._columns.header)[:400]}"
            )

    def with_dates_settled(self, sample: list[Sequence[Any]], rows: Rows) -> Rows:
        """Reads on, to a temporary file, until a date shows whether days or months come first."""
        self._time_parser.learn(row[at] for row in sample for at in self._times)
        if not self._time_parser.doubt():
            return rows
        held, count = self._content.temporary_file(), 0
        try:
            for number, row in rows:
                pickle.dump((number, row), held)
                count += 1
                if not isinstance(row, Rejected):
                    self._time_parser.learn(row[at] for at in self._times)
                    if self._time_parser.is_settled:
                        break
            held.seek(0)
        except OSError as error:
            raise UnreadableFile(f"{self._time_parser.doubt()} ({error.strerror})") from None
        if doubt := self._time_parser.doubt():
            raise UnreadableFile(doubt)
        return chain((pickle.load(held) for _ in range(count)), rows)

    def outcomes(self, rows: Rows) -> Outcomes:
        summary = self._content.summary
        for number, row in rows:
            if isinstance(row, Rejected):
                yield number, row
                continue
            try:
                for event in summary.row(self._reader_for(row).events(row)):
                    yield number, event
                if type(row) is Embedded:
                    summary.rows -= 1
                    summary.embedded += 1
            except (InvalidEvent, ValueError) as error:
                yield number, Rejected(str(error))
