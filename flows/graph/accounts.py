"""An account's fields, each settled by its latest update."""

import unicodedata

from msgspec import Struct

from schemas.events import AccountStatus, AccountUpdated
from schemas.times import EARLIEST

_RESTRICTIVENESS: dict[AccountStatus, int] = {"active": 0, "suspended": 1, "deleted": 2}
_UNSET = EARLIEST - 1


class Account(Struct, array_like=True, gc=False):
    """The defaults are an account that no event has mentioned."""

    handle: str | None = None
    handle_at: int = _UNSET
    status: AccountStatus = "active"
    status_at: int = _UNSET
    protected: bool = False
    protected_at: int = _UNSET

    def take(self, event: AccountUpdated) -> None:
        at = event.at
        if event.handle is not None and (at, event.handle) > (self.handle_at, self.handle or ""):
            self.handle, self.handle_at = event.handle, at
        if event.status is not None:
            standing = (self.status_at, _RESTRICTIVENESS[self.status])
            if (at, _RESTRICTIVENESS[event.status]) > standing:
                self.status, self.status_at = event.status, at
        if event.protected is not None:
            self.protected_at, self.protected = max(
                (at, event.protected), (self.protected_at, self.protected)
            )


def fold_handle(handle: str) -> str:
    """Handles are looked up without regard to case or a leading @."""
    return unicodedata.normalize("NFKC", handle).casefold().removeprefix("@")
