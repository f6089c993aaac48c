"""Where a Parquet file's pages lie, and how large they are.

pyarrow shows no page's header, and aborts the process when asked about a damaged column.
"""

from collections.abc import Iterator
from io import SEEK_END, BytesIO
from typing import IO, Any, NamedTuple

from connectors.files.tables.thrift import DAMAGED, items_of, read_struct

# These numbers, and those of the fields below, are from parquet.thrift.
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DETAILS_AND_ENCODING = {_DATA: (5, 2), _DICTIONARY: (7, 2), _DATA_V2: (8, 4)}
_INDEXED, _PREFIXED = (2, 8), 7
_ROW_GROUPS = 4
_TAIL_BYTES = 8


class Chunk(NamedTuple):
    """One column of one row group."""

    codec: int
    values: int
    start: int


class Page(NamedTuple):
    start: int
    packed_bytes: int
    unpacked_bytes: int
    values: int
    is_dictionary: bool
    # Its values are numbers of the dictionary's entries.
    is_indexed: bool
    # Each of its values may repeat the start of the one before.
    is_prefixed: bool


def row_groups(file: IO[bytes]) -> Iterator[Any]:
    """Each is for `chunk_of`. pyarrow must have opened the file, which checks its footer."""
    file.seek(-_TAIL_BYTES, SEEK_END)
    size = int.from_bytes(file.read(4), "little")
    file.seek(-_TAIL_BYTES - size, SEEK_END)
    return items_of(BytesIO(file.read(size)), _ROW_GROUPS)


def chunk_of(group: Any, column: int) -> Chunk:
    match group:
        case {1: list(chunks)} if column < len(chunks):
            match chunks[column]:
                case {3: {4: int(codec), 5: int(values), 9: int(start)} as found}:
                    if isinstance(dictionary := found.get(11), int) and 0 < dictionary < start:
                        start = dictionary
                    return Chunk(codec, values, start)
    raise ValueError(DAMAGED)


def pages_of(file: IO[bytes], chunk: Chunk) -> Iterator[Page]:
    at, values_left = chunk.start, chunk.values
    while values_left > 0:
        file.seek(at)
        match read_struct(file):
            case {1: int(kind), 2: int(unpacked), 3: int(packed)} as header if packed >= 0:
                at = file.tell() + packed
            case _:
                raise ValueError(DAMAGED)
        if kind not in _DETAILS_AND_ENCODING:
            continue
        details, encoding = _DETAILS_AND_ENCODING[kind]
        match header.get(details, {}):
            case {1: int(values)} as found if min(values, unpacked) >= 0:
                forms = found.get(encoding) in _INDEXED, found.get(encoding) == _PREFIXED
                yield Page(at - packed, packed, unpacked, values, kind == _DICTIONARY, *forms)
                values_left -= 0 if kind == _DICTIONARY else values
            case _:
                raise ValueError(DAMAGED)
