"""An open file that formats can look into without using it up."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, BinaryIO

import msgspec

from connectors.files.chunks import Chunks, as_stream, as_utf8_lines, peek, unzipped
from connectors.files.format import Outcomes, Rejected
from connectors.files.records import MAX_RECORD_BYTES, Record, split_records
from schemas.events import Event
from schemas.validation import InvalidEvent

_HEAD_BYTES = 8
# Enough that a few bad ones decide nothing.
_SAMPLE_RECORDS = 200


class Content:
    """A binary format uses `head` and `stream()`; a text format uses the rest."""

    def __init__(self, chunks: Chunks, *, format_given: bool) -> None:
        self.head, self._chunks = peek(unzipped(chunks), _HEAD_BYTES)
        self.format_given = format_given  # By the user, which settles what the content cannot.
        self._sample: list[Record] = []
        self._sample_bytes = 0

    def stream(self) -> BinaryIO:
        return as_stream(self._chunks)

    def sample(self) -> Iterator[Record]:
        """The first records, read only as they are asked for: a pipe may be slow to give more."""
        yield from self._sample
        while len(self._sample) < _SAMPLE_RECORDS and self._sample_bytes < 2 * MAX_RECORD_BYTES:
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
        for line in self.sample_lines():
            if line.startswith("{"):
                with suppress(msgspec.DecodeError, RecursionError):
                    yield msgspec.json.decode(line)

    def outcomes(self, parse: Callable[[bytes], Iterable[Event | Rejected]]) -> Outcomes:
        """What `parse` makes of each record. It rejects one by raising, and reading goes on."""
        for number, record in chain(self._sample, self._unsampled):
            if isinstance(record, Rejected):
                yield number, record
                continue
            try:
                for outcome in parse(record):
                    yield number, outcome
            except (InvalidEvent, ValueError) as error:
                yield number, Rejected(_encoding_problem(record) or str(error))

    @cached_property
    def _unsampled(self) -> Iterator[Record]:
        return split_records(as_stream(as_utf8_lines(self._chunks)))


def _encoding_problem(record: bytes) -> str | None:
    try:
        record.decode()
    except UnicodeDecodeError as error:
        where = f"byte {record[error.start]:#04x} at position {error.start + 1}"
        return f"not valid UTF-8 ({where}); save the file as UTF-8"
    return None
