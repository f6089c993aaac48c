"""Raises the stored formats with this release's first write, so that 0.1.0 refuses them.

It would set newer events aside, and miss takedowns. Until then an upgrade can be taken back.
"""

from collections.abc import Callable
from contextlib import suppress

from connectors.control import Control, ControlUnavailable
from flows.control.documents import ControlDocument

# On a cluster, workers then raise their own directories, and servers the canonical store.
HAS_WRITTEN = ControlDocument("format/written", bool)


class FirstWrite:
    def __init__(self, control: Control, raise_directory: Callable[[], None]) -> None:
        self._control = control
        self._raise_directory = raise_directory
        self._has_told = False

    def announce(self) -> None:
        if self._has_told:
            return
        self._raise_directory()
        with suppress(ControlUnavailable):  # Its outage stops no write, and the next tries again.
            if not HAS_WRITTEN.read(self._control.documents()):
                HAS_WRITTEN.write(self._control, True)
            self._has_told = True
