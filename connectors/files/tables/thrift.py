"""Thrift's compact protocol, in which Parquet describes itself. Damage raises `ValueError`."""

from collections.abc import Iterator
from typing import IO, Any

_TRUTHS, _BYTE, _INTEGERS, _DOUBLE, _BINARY, _LIST, _STRUCT = (1, 2), 3, (4, 5, 6), 7, 8, 9, 12
_MAX_DEPTH = 16
DAMAGED = "the description of their pages is damaged"


def read_struct(file: IO[bytes], depth: int = _MAX_DEPTH) -> dict[int, Any]:
    """By its fields' numbers. What is no integer, list or struct is None."""
    return {number: _value(file, kind, depth) for number, kind in _fields(file)}


def items_of(file: IO[bytes], field: int) -> Iterator[Any]:
    """Of a list in the struct that starts here, each read only when it is asked for."""
    for number, kind in _fields(file):
        if (number, kind) == (field, _LIST):
            yield from _items(file, _MAX_DEPTH)
            return
        _value(file, kind, _MAX_DEPTH)


def _fields(file: IO[bytes]) -> Iterator[tuple[int, int]]:
    number = 0
    while mark := _byte(file):
        number = number + (mark >> 4) if mark >> 4 else _integer(file)
        yield number, mark & 15


def _items(file: IO[bytes], depth: int) -> Iterator[Any]:
    count, kind = divmod(_byte(file), 16)
    for _ in range(_unsigned(file) if count == 15 else count):
        yield _value(file, _BYTE if kind in _TRUTHS else kind, depth)


def _value(file: IO[bytes], kind: int, depth: int) -> Any:
    if kind in _INTEGERS:
        return _integer(file)
    if kind == _STRUCT and depth:
        return read_struct(file, depth - 1)
    if kind == _LIST and depth:
        return list(_items(file, depth - 1))
    if kind == _BINARY:
        file.seek(_unsigned(file), 1)
    elif kind in (_BYTE, _DOUBLE):
        for _ in range(1 if kind == _BYTE else 8):
            _byte(file)
    elif kind not in _TRUTHS:
        raise ValueError(DAMAGED)
    return None


def _integer(file: IO[bytes]) -> int:
    zigzag = _unsigned(file)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _unsigned(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 64, 7):
        number |= ((byte := _byte(file)) & 127) << shift
        if byte < 128:
            return number
    raise ValueError(DAMAGED)


def _byte(file: IO[bytes]) -> int:
    if not (found := file.read(1)):
        raise ValueError(DAMAGED)
    return found[0]
