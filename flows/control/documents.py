"""Typed documents in the control plane, such as plans, pauses and tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

from msgspec import Struct, msgpack
from msgspec.structs import fields

from connectors.control import Control, ControlUnavailable, Document
from schemas import times
from schemas.errors import refuse_later_format

T = TypeVar("T")
Documents = Mapping[str, Document]

_MAX_TRIES = 100
# Far below any time in microseconds.
_DEFAULTS_BELOW = 10**13


class _Versioned(Struct):
    format_version: int = 0


@lru_cache(maxsize=256)
def _decode(key: str, value: bytes, kind: Any) -> Any:
    if "format_version" in getattr(kind, "__struct_fields__", ()):
        [known] = (field.default for field in fields(kind) if field.name == "format_version")
        found = msgpack.decode(value, type=_Versioned).format_version
        refuse_later_format(f"the control plane's document {key!r}", found, known)
    return msgpack.decode(value, type=kind)


@dataclass(frozen=True)
class ControlDocument(Generic[T]):
    """Values are shared between readers, and must not be changed in place.

    A kind that has a `format_version` refuses a later one. The others have the control plane's.
    """

    key: str
    kind: type[T]

    def read(self, documents: Documents) -> T | None:
        document = documents.get(self.key)
        kind: Any = self.kind
        if document is None or not document.value:
            return None
        value: T = _decode(self.key, document.value, kind)
        return value

    def change(self, control: Control, edit: Callable[[T | None], T | None]) -> T | None:
        """Atomic. `edit` may be called again, if someone else got there first."""
        for _ in range(_MAX_TRIES):
            documents = control.documents()
            before = self.read(documents)
            if (after := edit(before)) == before:
                # It may be a copy from before an outage, so the control plane must confirm it.
                same = documents.get(self.key)
                if same is None or control.swap_document(self.key, same, same.revision):
                    return after
                continue
            replacing = documents[self.key].revision if self.key in documents else 0
            # By the clock, so that it also beats a copy that is put back after Redis was emptied.
            revision = max(replacing + 1, times.now())
            value = b"" if after is None else msgpack.encode(after)
            if control.swap_document(self.key, Document(revision, value), replacing):
                return after
        raise ControlUnavailable(f"{self.key} keeps changing")

    def write(self, control: Control, value: T | None) -> None:
        self.change(control, lambda _: value)

    def settle(self, control: Control, default: T) -> T:
        """Its value. If it has none, the default is stored first."""
        if (value := self.read(control.documents())) is None:
            # Any real decision beats a default, and so does an earlier default.
            revision = _DEFAULTS_BELOW - times.now() // 1_000
            control.swap_document(self.key, Document(revision, msgpack.encode(default)), 0)
            value = self.read(control.documents())
        return default if value is None else value


def pause_of(projection: str) -> ControlDocument[bool]:
    return ControlDocument(f"paused/{projection}", bool)
