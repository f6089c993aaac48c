"""Which canonical store a deployment has. Without it, a process would miss holds and commands."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from connectors.canonical.store import CanonicalStore
from flows.backend import Backend
from flows.control.documents import ControlDocument, Documents
from schemas.errors import FeedloomError

Kind = Literal["none", "sqlite", "postgres"]

_TO_CHANGE = "To change stores on purpose, run `feedloom adopt-store`"


class StoreRecord(Struct, frozen=True):
    kind: Kind
    # Empty until a process has reached the store.
    store_id: str = ""
    format_version: int = 1


class WrongStore(FeedloomError):
    pass


# In a cluster every node keeps a copy on its disk, and puts it back if Redis is emptied.
STORE = ControlDocument("canonical/store", StoreRecord)


def kind_of(store: CanonicalStore | None) -> Kind:
    return "none" if store is None else "postgres" if store.sql.is_remote else "sqlite"


def is_in_postgres(documents: Documents) -> bool:
    return (recorded := STORE.read(documents)) is not None and recorded.kind == "postgres"


def record_of(store: CanonicalStore | None) -> StoreRecord:
    return StoreRecord(kind_of(store), "" if store is None else store.store_id)


def require_kind(documents: Documents, kind: Kind) -> None:
    """Asks nothing of the store, so that its outage delays no command."""
    if (recorded := STORE.read(documents)) is None:
        return
    if recorded.kind == "postgres" != kind:
        raise WrongStore(
            "this deployment keeps its commands, policy and audit log in PostgreSQL: set"
            f" postgres.url (FEEDLOOM_POSTGRES__URL). {_TO_CHANGE}"
        )
    if recorded.kind == "sqlite" != kind:
        raise WrongStore(
            "this deployment keeps its commands, policy and audit log in its data directory:"
            f" unset postgres.url. {_TO_CHANGE}"
        )


def missing_store(path: Path) -> WrongStore:
    return WrongStore(
        f"{path} is missing. If this deployment keeps its commands, policy and audit log in"
        " PostgreSQL, set postgres.url (FEEDLOOM_POSTGRES__URL). Else restore a snapshot, or"
        " begin an empty store with `feedloom adopt-store`"
    )


def record_at_opening(backend: Backend) -> None:
    """Records what a process can tell without asking the store."""
    recorded = STORE.read(backend.documents())
    if kind_of(backend.canonical) == "postgres":
        if recorded is None or recorded.kind == "none":
            STORE.change(backend.control, lambda old: _completed(old, StoreRecord("postgres")))
    elif recorded is None and backend.is_remote and not any(backend.log.head().values()):
        STORE.settle(backend.control, StoreRecord("none"))  # A new deployment has none so far.


def confirm_store(backend: Backend, documents: Documents) -> None:
    """For a server: raises `WrongStore` unless it has the recorded one, and records the first."""
    require_kind(documents, kind_of(backend.canonical))
    if (own := record_of(backend.canonical)) == STORE.read(documents):
        return
    if own.kind == "none":
        STORE.settle(backend.control, own)  # As a default, which any copy that is put back beats.
    elif STORE.change(backend.control, lambda old: _completed(old, own)) != own:
        where = "postgres.url and postgres.schema_name" if own.kind == "postgres" else "--data"
        raise WrongStore(f"the deployment has another canonical store: check {where}. {_TO_CHANGE}")


def require_policy(backend: Backend) -> None:
    """For a job that must obey legal holds and takedowns. It does not go ahead in doubt."""
    documents = backend.documents()
    if kind_of(backend.canonical) == "postgres":
        confirm_store(backend, documents)
    elif (backend.is_remote or backend.canonical is None) and STORE.read(documents) is None:
        raise WrongStore(
            "no server has recorded whether this deployment has a canonical store, which may hold"
            " a legal hold: set postgres.url, or if it has none run `feedloom adopt-store`"
        )
    else:
        require_kind(documents, kind_of(backend.canonical))


def _completed(old: StoreRecord | None, new: StoreRecord) -> StoreRecord:
    """A record gains a store, and then that store's id. Nothing else changes it unasked."""
    if old is None or old.kind == "none" or (old.kind == new.kind and not old.store_id):
        return new
    return old
