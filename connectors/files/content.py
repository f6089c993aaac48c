"""An open file that formats can look into without using it up."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from io import BufferedReader
from itertools import chain
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import msgspec

from connectors.bluesky.record_index import RecordIndex
from connectors.files.options import Options
from connectors.files.sources import Source
from connectors.files.streams.chunks import Chunks, as_stream, decompressed, peek
from connectors.files.streams.records import MAX_RECORD_BYTES, Record, split_records
from connectors.files.streams.text import REPLACEMENT, as_utf8, with_line_feeds
from connectors.files.timestamps import TimeParser
from connectors.filesystem.scratch import scratch_directory
from connectors.read_summary import Outcomes, ReadSummary, Rejected
from schemas.events import KEY_FIELDS, Event
from schemas.validation import InvalidEvent

_HEAD_BYTES = 8
# Shorter than any event, so that looking at it never waits for a pipe's second one.
_OPENING_BYTES = 32
# Enough that a few bad ones decide nothing.
SAMPLE_RECORDS = 200
_SAMPLE_BYTES = 256 * 1024
_OPENS_JSON = re.compile(rb"\{|\[\s*(?:[{\]]|$)")

Parse = Callable[[bytes], Iterable[Event | Rejected]]


class Content:
    """A binary format uses `head` and `stream()`; a text format uses the rest.

    What looks at lines must do so before anything looks at records.
    """

    def __init__(self, chunks: Chunks, source: Source, options: Options, stack: ExitStack) -> None:
        self.head, self._chunks = peek(decompressed(chunks), _HEAD_BYTES)
        self.source = source
        self.options = options
        # Closed with the file.
        self.stack = stack
        self.summary = ReadSummary()
        # For JSON, whose times are written by programs that should know their zone.
        self.time_parser = TimeParser(options, self.summary, needs_zone=True)
        self._text = with_line_feeds(as_utf8(self._chunks, options.encoding, self.summary))
        self._sample: list[Record] = []
        self._sample_bytes = 0

    @cached_property
    def record_index(self) -> RecordIndex:
        """For sources whose deletes name only a record, and not what it was about."""
        if self.options.record_index is not None:
            record_index = self.options.record_index()
        else:
            scratch = self.stack.enter_context(scratch_directory())
            record_index = RecordIndex(scratch / "memory.sqlite")
        return self.stack.enter_context(record_index)

    def temporary_file(self) -> BinaryIO:
        return self.stack.enter_context(TemporaryFile(dir=self.options.scratch))

    def stream(self) -> BufferedReader:
        return as_stream(self._chunks)

    def text_stream(self) -> BinaryIO:
        return as_stream(self._text)

    @cached_property
    def opening(self) -> bytes:
        start, self._text = peek(self._text, _OPENING_BYTES)
        return start.removeprefix(BOM_UTF8).lstrip()

    @cached_property
    def first_lines(self) -> list[str]:
        """Blank ones too. There are none in JSON, or in a script."""
        if _OPENS_JSON.match(self.opening) or self.source.name.endswith(".js"):
            return []
        start, self._text = peek(self._text, _SAMPLE_BYTES, lines=SAMPLE_RECORDS)
        lines = start.removeprefix(BOM_UTF8).split(b"\n")
        if len(start) >= _SAMPLE_BYTES:
            lines.pop()  # It may be only part of one.
        return [line.decode(errors="replace").removesuffix("\r") for line in lines[:SAMPLE_RECORDS]]

    def skip_to_array(self, preamble: re.Pattern[bytes]) -> re.Match[bytes] | None:
        """If the file's start has a match, what lies up to its end counts as blank lines."""
        start, self._text = peek(self._text, _SAMPLE_BYTES)
        if found := preamble.search(start):
            next(self._text)
            blanks = b"\n" * start.count(b"\n", 0, found.end())
            self._text = chain([blanks + start[found.end() :]], self._text)
            self.opening = start[found.end() :]
        return found

    def sample(self) -> Iterator[Record]:
        """The first records, read only as they are asked for: a pipe may be slow to give more."""
        yield from self._sample
        while len(self._sample) < SAMPLE_RECORDS and self._sample_bytes < 2 * MAX_RECORD_BYTES:
            if (record := next(self._unsampled, None)) is None:
                return
            self._sample.append(record)
            self._sample_bytes += len(record[1]) if isinstance(record[1], bytes) else 0
            yield record

    def sample_lines(self) -> Iterator[str]:
        for _, record in self.sample():
            if isinstance(record, bytes):
                yield record.decode(errors="replace").strip()

    def sample_objects(self) -> Iterator[dict[str, Any]]:
        return json_objects(self.sample_lines())

    def records(self) -> Iterator[Record]:
        """Less the semicolon that ends a script."""
        return (record for record in chain(self._sample, self._unsampled) if record[1] != b";")

    def decode(self, line: bytes) -> str:
        """Invalid bytes are replaced only once the user has said what the encoding is."""
        try:
            return line.decode()
        except UnicodeDecodeError as error:
            if self.options.encoding is None:
                raise ValueError(
                    f"the text cannot be decoded at byte {error.start + 1}: pass --encoding with"
                    " its name, or --encoding utf-8 to replace what is damaged"
                ) from None
        self.summary.replaced_bytes += len(line) - len(line.decode(errors="ignore").encode())
        return line.decode(errors="replace")

    def outcomes(self, parse: Parse, expected: str = "a valid record") -> Outcomes:
        """What `parse` makes of each record. It rejects one by raising, and reading goes on."""
        for number, record in self.records():
            if isinstance(record, Rejected):
                yield number, record
                continue
            try:
                made = parse(record) if record.isascii() else self._parse_non_ascii(record, parse)
                for outcome in made:
                    yield number, outcome
            except (msgspec.DecodeError, RecursionError) as error:
                yield number, Rejected(f"not {expected}: {error}"[:200])
            except (InvalidEvent, ValueError) as error:
                yield number, Rejected(str(error))

    def _parse_non_ascii(self, record: bytes, parse: Parse) -> Iterable[Event | Rejected]:
        replaced, rows = self.summary.replaced_bytes, self.summary.rows
        outcomes = parse(self.decode(record).encode())
        if self.summary.replaced_bytes > replaced:
            outcomes = list(outcomes)
            rows, self.summary.rows = self.summary.rows, rows
            for outcome in outcomes:
                if not isinstance(outcome, Rejected):
                    _check_ids(outcome)
            self.summary.rows = rows
        return outcomes

    @cached_property
    def _unsampled(self) -> Iterator[Record]:
        return split_records(self.text_stream())


def json_objects(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        if line.lstrip().startswith("{"):
            with suppress(msgspec.DecodeError, RecursionError):
                yield msgspec.json.decode(line)


def _check_ids(event: Event) -> None:
    """Two ids with bytes replaced might become one."""
    for name in KEY_FIELDS:
        if REPLACEMENT in getattr(event, name, ""):
            raise ValueError(f"{name}: not valid UTF-8; if it is another encoding, pass --encoding")
