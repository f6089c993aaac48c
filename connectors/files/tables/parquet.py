"""Parquet files, read a few hundred rows at a time."""

import shutil
from collections.abc import Iterable
from itertools import repeat
from tempfile import TemporaryFile
from typing import Any

from connectors.files.chunks import BrokenStream
from connectors.files.content import Content
from connectors.files.format import Format, Outcomes, UnreadableFile
from connectors.files.tables.names import KNOWN, plain
from connectors.files.tables.table import Rows, read_table
from connectors.tally import Rejected

_MAGIC = b"PAR1"
# Each may be as large as an event, and is held twice.
_BATCH_ROWS = 256
_BUFFER_BYTES = 1024 * 1024


def _read(content: Content) -> Outcomes:
    if not content.head.startswith(_MAGIC):
        raise UnreadableFile("not a Parquet file, which starts with 'PAR1'")
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise UnreadableFile("Parquet needs `pip install 'feedloom[parquet]'`") from None
    try:
        file = parquet.ParquetFile(_seekable(content), buffer_size=_BUFFER_BYTES, pre_buffer=False)
        header = file.schema_arrow.names
    except (ArrowException, OSError, ValueError, BrokenStream) as error:
        raise UnreadableFile(f"the Parquet file is damaged or cut short: {error}"[:300]) from None
    mapped = set(map(plain, content.options.columns.values()))
    numbers = {int(it[:9]) for it in mapped if it.isdecimal()}
    wanted = [
        name
        for number, name in enumerate(header, 1)
        if plain(name) in KNOWN or plain(name) in mapped or number in numbers
    ]
    return read_table(content, header, _rows(file, header, wanted))


def _seekable(content: Content) -> Any:
    """Its index is at its end, so what comes compressed or from a pipe is written out first."""
    if (path := content.source.path) is not None:
        file = content.stack.enter_context(path.open("rb"))
        if file.read(len(_MAGIC)) == _MAGIC:
            return file
    copy = content.stack.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(content.stream(), copy)
    return copy


def _rows(file: Any, header: list[str], wanted: list[str]) -> Rows:
    from pyarrow import ArrowException

    number = 0
    for group in range(file.num_row_groups):
        end = number + file.metadata.row_group(group).num_rows
        try:
            for batch in file.iter_batches(_BATCH_ROWS, [group], wanted, use_threads=False):
                columns: list[Iterable[Any]] = [
                    _values(batch[it]) if it in wanted else repeat(None, len(batch))
                    for it in header
                ]
                for row in zip(*columns, strict=True):
                    number += 1
                    yield number, row
        except (ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
            yield number + 1, Rejected(f"{end - number:,} rows cannot be read: {error}"[:300])
        number = end


def _values(column: Any) -> list[Any]:
    from pyarrow import timestamp, types

    if types.is_timestamp(column.type):  # Python has no nanoseconds, and UTC needs no zone files.
        column = column.cast(timestamp("us", column.type.tz and "UTC"), safe=False)
    return list(column.to_pylist())


FORMAT = Format("parquet", _read, magic=_MAGIC)
