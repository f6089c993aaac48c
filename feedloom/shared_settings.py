"""Settings kept in the control plane, for every process that does not set them itself."""

import logging
from typing import Any

from msgspec import Struct
from pydantic import ValidationError

from feedloom.settings import Settings
from flows.control.documents import ControlDocument, Documents
from flows.registry import PROJECTIONS

# The others say how to reach the control plane, or belong to one process.
SHARED_SECTIONS = (
    "rebuild",
    "reads",
    "for_you",
    "safety",
    "overload",
    "streams",
    "quotas",
    "commands",
    *PROJECTIONS,
)
_KEPT_CHANGES = 100

logger = logging.getLogger(__name__)


class Change(Struct, frozen=True):
    version: int
    at: int
    name: str
    # None unset it.
    value: Any


class Shared(Struct, frozen=True):
    version: int = 0
    # By dotted name.
    values: dict[str, Any] = {}
    changes: tuple[Change, ...] = ()

    def after(self, name: str, value: Any, at: int) -> "Shared":
        if self.values.get(name) == value:
            return self
        merged = self.values | {name: value}
        values = {key: kept for key, kept in merged.items() if kept is not None}
        changes = (*self.changes, Change(self.version + 1, at, name, value))
        return Shared(self.version + 1, values, changes[-_KEPT_CHANGES:])


SHARED = ControlDocument("settings", Shared)


def with_shared(own: Settings, documents: Documents) -> Settings:
    return apply_shared(own, SHARED.read(documents) or Shared())


def apply_shared(own: Settings, shared: Shared) -> Settings:
    """A setting that this release cannot use is ignored, as it may be meant for a later one."""
    settings = own
    for dotted, value in shared.values.items():
        section, _, name = dotted.partition(".")
        if section not in SHARED_SECTIONS or name in getattr(own, section).model_fields_set:
            continue
        table = getattr(settings, section)
        try:
            table = type(table).model_validate(table.model_dump(exclude_unset=True) | {name: value})
        except ValidationError as error:
            logger.warning("ignoring the shared setting %s: %s", dotted, error.errors()[0]["msg"])
        settings = settings.model_copy(update={section: table})
    return settings


class LiveSettings:
    """A long-running process's settings, as the shared ones change."""

    def __init__(self, own: Settings) -> None:
        self._own = own
        self._shared: Shared | None = None
        self._current = own

    def current(self, documents: Documents) -> Settings:
        if (shared := SHARED.read(documents)) != self._shared:
            self._shared, self._current = shared, with_shared(self._own, documents)
        return self._current
