"""An account's fields, each settled by its latest update."""

import unicodedata
from collections.abc import Iterable

from msgspec import Struct

from schemas.events import ACCOUNT_FIELDS, NO_UNAUTHENTICATED, AccountStatus, AccountUpdated
from schemas.fields import with_fields
from schemas.times import EARLIEST

_UNSET = EARLIEST - 1


@with_fields(
    column
    for name, field in ACCOUNT_FIELDS.items()
    for column in ((name, field.plain_type, None), (f"{name}_at", int, _UNSET))
)
class Account(Struct, array_like=True, gc=False):
    """The defaults are an account that no event has mentioned."""

    handle: str | None = None
    handle_at: int = _UNSET
    status: AccountStatus = "active"
    status_at: int = _UNSET
    protected: bool = False
    protected_at: int = _UNSET
    display_name: str | None = None
    display_name_at: int = _UNSET
    bio: str | None = None
    bio_at: int = _UNSET
    avatar: str | None = None
    avatar_at: int = _UNSET
    data: str | None = None
    data_at: int = _UNSET
    labels: tuple[str, ...] | None = None
    labels_at: int = _UNSET
    # How many lists it blocks, so that a read asks about those of no other account.
    list_blocks: int = 0

    @property
    def needs_viewer(self) -> bool:
        return self.labels is not None and NO_UNAUTHENTICATED in self.labels

    def take(self, event: AccountUpdated, names: Iterable[str] = ACCOUNT_FIELDS) -> None:
        for name in names:
            value = getattr(event, name)
            if value is not None and ACCOUNT_FIELDS[name].wins(
                (event.at, value), (getattr(self, f"{name}_at"), getattr(self, name))
            ):
                setattr(self, name, value)
                setattr(self, f"{name}_at", event.at)


def fold_handle(handle: str) -> str:
    """Handles are looked up without regard to case or a leading @."""
    return unicodedata.normalize("NFKC", handle).casefold().removeprefix("@")
