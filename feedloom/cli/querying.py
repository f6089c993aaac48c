"""How a command reads: through a `Service` of its own, whether or not `up` is running."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from feedloom.processes.catching_up import caught_up
from feedloom.server import Server
from feedloom.settings import Settings
from feedloom.shared_settings import with_shared
from feedloom.terminal import note
from flows.backend import Backend
from schemas.errors import FeedloomError
from schemas.events import check_id
from serving.service import Service
from serving.trace.accounts import ACCOUNT_TRACE


@contextmanager
def open_server(settings: Settings, backend: Backend, needs: Sequence[str]) -> Iterator[Server]:
    """The projections in `needs` are caught up first."""
    current = with_shared(settings, backend.documents())
    names = list(dict.fromkeys(needs))
    with caught_up(settings, backend, names), closing(Server(backend, current)) as server:
        yield server


@contextmanager
def open_service(settings: Settings, backend: Backend, needs: Sequence[str]) -> Iterator[Service]:
    with open_server(settings, backend, needs) as server:
        yield server.reads


def needs_to_find(name: str | None) -> tuple[str, ...]:
    """Only `author` may know that a name which starts with @ is an id."""
    return ACCOUNT_TRACE.needs if name and name.startswith("@") else ()


def account_named(service: Service, name: str) -> str:
    """The id, with a warning if what is read for it could mislead."""
    try:
        check_id(name)
    except ValueError as error:
        raise FeedloomError(f"{name[:40]!r} is no account: {error}") from None
    found = service.read(ACCOUNT_TRACE.bind(name), None)
    hint = f": did you mean {found.did_you_mean}?" if found.did_you_mean else ""
    if found.account_id is None:
        raise FeedloomError(f"no account has the handle {name}{hint}")
    if found.status == "unknown":
        lacks = "profile or follows" if found.freshness.degraded else "profile, posts or follows"
        note(f"The id {name} has no {lacks}{hint or '.'}", "yellow")
    elif found.status != "active":
        note(f"{name} is {found.status}, so nobody sees its posts.", "yellow")
    elif found.is_withheld:
        note(f"{name} is taken down, so nobody else sees its posts.", "yellow")
    return found.account_id
