"""How to read a Parquet row group in bounded memory, worked out from its pages' headers."""

import struct
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

from connectors.files.tables.parquet_pages import Chunk, Page, chunk_of, pages_of

MAX_PAGES_BYTES = 192 * 1024 * 1024
# What a value takes once it is decoded, beside its content.
VALUE_BYTES = 16
_BATCH_BYTES = 64 * 1024 * 1024
_BATCH_ROWS = 256
_LENGTH = struct.Struct("<I")
# By their numbers in parquet.thrift, where 0 is none. The older LZ4, 5, may be framed or not.
_CODECS = {1: "snappy", 2: "gzip", 4: "brotli", 5: "lz4_raw", 6: "zstd", 7: "lz4_raw"}


class Plan(NamedTuple):
    batch_rows: int
    # Lists whose items stay numbers, as one row might repeat a long entry many times.
    undecoded: list[str]


class _Column:
    def __init__(self, file: IO[bytes], chunk: Chunk, schema: Any) -> None:
        self._file, self._codec = file, chunk.codec
        self.path: str = schema.path
        self._is_list = schema.max_repetition_level > 0
        self._is_text = schema.physical_type == "BYTE_ARRAY"
        self._value_bytes = VALUE_BYTES + max(schema.length or 0, 0)
        pages = list(pages_of(file, chunk))
        self._dictionaries = [it for it in pages if it.is_dictionary]
        self._pages = [it for it in pages if not it.is_dictionary and it.values]
        self.is_undecoded = False

    def held_bytes(self) -> int:
        """A dictionary is copied out of its page. One row may have all of a page's items."""
        largest = max(map(self._page_bytes, self._pages), default=0)
        return largest + 2 * sum(self._page_bytes(it) for it in self._dictionaries)

    def _page_bytes(self, page: Page) -> int:
        values = page.values if self._is_list or page.is_dictionary else 1
        return max(page.unpacked_bytes, page.packed_bytes) + values * self._value_bytes

    def costs(self) -> tuple[int, int]:
        """The most bytes that each row adds to a batch, and that all rows take together."""
        longest = max(map(self._longest_entry, self._dictionaries), default=0)
        if self._is_list and any(it.values * longest > _BATCH_BYTES for it in self._pages):
            self.is_undecoded, longest = True, 0
        each = total = 0
        for page in self._pages:
            shared = longest if page.is_indexed else 0
            if page.is_prefixed and not self._is_list:
                shared = page.unpacked_bytes
            decoded = page.unpacked_bytes + page.values * (self._value_bytes + shared)
            each = max(each, decoded if self._is_list else decoded // page.values)
            total += decoded
        return each, total

    def _longest_entry(self, page: Page) -> int:
        from pyarrow import ArrowException, decompress

        if not self._is_text:
            return 0
        self._file.seek(page.start)
        data, at, longest = self._file.read(page.packed_bytes), 0, 0
        try:
            if self._codec:
                data = decompress(data, page.unpacked_bytes, _CODECS[self._codec])
            for _ in range(page.values):
                (length,) = _LENGTH.unpack_from(data, at)
                at += _LENGTH.size + length
                longest = max(longest, length)
        except (ArrowException, OSError, ValueError, KeyError, struct.error):
            return page.unpacked_bytes
        return longest


def plan_for(file: IO[bytes], schema: Any, group: Any, leaves: Sequence[int]) -> Plan:
    """Raises `ValueError` if not even one row at a time would do."""
    columns = [_Column(file, chunk_of(group, it), schema.column(it)) for it in leaves]
    if (held := sum(it.held_bytes() for it in columns)) > MAX_PAGES_BYTES:
        raise ValueError(
            f"their pages are limited to {MAX_PAGES_BYTES >> 20} MiB at a time, and take"
            f" {held:,} bytes, most of all in {max(columns, key=_Column.held_bytes).path[:60]!r}."
            " Write the file with smaller row groups, or without its largest cells"
        )
    costs, rows = [it.costs() for it in columns], _BATCH_ROWS
    while rows > 1 and sum(min(rows * each, total) for each, total in costs) > _BATCH_BYTES:
        rows //= 2
    return Plan(rows, [it.path for it in columns if it.is_undecoded])
