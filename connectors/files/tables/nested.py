"""Cells that hold objects. Their fields become columns with dotted names, such as `user.id`."""

from collections.abc import Iterable, Sequence
from typing import Any

from connectors.files.column_names import KNOWN, plain
from connectors.files.tables.cells import Embedded, as_object
from connectors.files.tables.privacy import may_hide
from connectors.read_summary import Rejected

_MAX_FIELDS = 200


class Nesting:
    """Opens the objects of the sample that have a field with a known name, and mapped paths."""

    def __init__(
        self, header: Sequence[str], sample: list[Sequence[Any]], mapped: Iterable[str]
    ) -> None:
        self._outer = header
        # By the index of a column, the paths within it.
        self.paths: dict[int, dict[str, list[str]]] = {}
        mapped = [path for path in mapped if "." in path and path not in header]
        for index, name in enumerate(header):
            objects = [found for row in sample if (found := as_object(row[index]))]
            keys = list(dict.fromkeys(str(key) for found in objects for key in found))
            given = [path.partition(".")[2] for path in mapped if path.startswith(f"{name}.")]
            given = [path for path in given if _is_in_any(path, sample, index)]
            if given or any(plain(name + key) in KNOWN or may_hide(name + key) for key in keys):
                paths = {key: [key] for key in keys[:_MAX_FIELDS]}
                self.paths[index] = {path: path.split(".") for path in given} | paths
        inner = (f"{header[at]}.{path}" for at, paths in self.paths.items() for path in paths)
        self.header = [*header, *inner]

    def widened(self, row: Sequence[Any] | Rejected) -> Sequence[Any] | Rejected:
        if isinstance(row, Rejected):
            return row
        cells = Embedded(row) if type(row) is Embedded else list(row)
        for index, paths in self.paths.items():
            found = as_object(row[index]) or row[index]
            for key in found.keys() - paths if isinstance(found, dict) else ():
                if may_hide(name := f"{self._outer[index]}.{key}") and found[key]:
                    return late_field(name)
            cells += [_follow(found, steps) for steps in paths.values()]
        return cells


def late_field(name: str) -> Rejected:
    return Rejected(f"{name[:60]}: the first rows lack this field; give it to each")


def _is_in_any(path: str, sample: list[Sequence[Any]], index: int) -> bool:
    """Or it may be in a later row, as all of these are empty."""
    cells = [as_object(row[index]) or row[index] for row in sample if row[index]]
    return not cells or any(_follow(cell, path.split(".")) is not None for cell in cells)


def _follow(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
