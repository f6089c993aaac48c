"""An open file that formats can look into without using it up."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, BinaryIO

import msgspec

from connectors.files.chunks import Chunks, as_stream, as_utf8_lines, peek, unzipped
from connectors.files.records import MAX_RECORD_BYTES, Record, split_records

_HEAD_BYTES = 8
_SAMPLE_RECORDS = 200


class Content:
    """A binary format uses `head` and `stream()`; a text format uses the rest."""

    def __init__(self, chunks: Chunks, *, format_given: bool) -> None:
        self.head, self._chunks = peek(unzipped(chunks), _HEAD_BYTES)
        self.format_given = format_given  # By the user, which settles what the content cannot.

    def stream(self) -> BinaryIO:
        return as_stream(self._chunks)

    def records(self) -> Iterator[Record]:
        return chain(self.sample, self._unsampled)

    @cached_property
    def sample(self) -> list[Record]:
        """The first records: enough of them that a few bad ones decide nothing."""
        sample, size = [], 0
        for number, record in self._unsampled:
            sample.append((number, record))
            size += len(record) if isinstance(record, bytes) else 0
            if len(sample) == _SAMPLE_RECORDS or size > 2 * MAX_RECORD_BYTES:
                break
        return sample

    @cached_property
    def sample_lines(self) -> list[str]:
        records = (record for _, record in self.sample if isinstance(record, bytes))
        return [record.decode(errors="replace").strip() for record in records]

    @cached_property
    def sample_objects(self) -> list[dict[str, Any]]:
        objects = []
        for line in self.sample_lines:
            if line.startswith("{"):
                with suppress(msgspec.DecodeError, RecursionError):
                    objects.append(msgspec.json.decode(line))
        return objects

    @cached_property
    def _unsampled(self) -> Iterator[Record]:
        return split_records(as_stream(as_utf8_lines(self._chunks)))
