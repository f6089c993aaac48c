"""How a command opens the deployment that it works on, and gets into its audit log."""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from connectors.canonical.sql import CanonicalUnavailable
from connectors.canonical.store import AuditRecord
from feedloom.cli.options import settings_for
from feedloom.data_directory import IDENTITY, open_backend
from feedloom.settings import DEFAULT_DATA, Settings
from feedloom.terminal import note
from flows.backend import Backend
from flows.control.outdated_workers import refuse_outdated_workers
from flows.control.plans import planned_projections
from schemas.errors import FeedloomError


@contextmanager
def open_deployment(
    data: Path | None,
    *,
    audit: str | None = None,
    needs_store: bool = True,
    beside_any_release: bool = False,
) -> Iterator[tuple[Settings, Backend]]:
    """The process's own settings, and the backend. `audit` is the action for the audit log."""
    settings = settings_for(data)
    is_new = settings.data == DEFAULT_DATA.absolute() and not (settings.data / IDENTITY).exists()
    with closing(open_backend(settings, needs_store=needs_store)) as backend:
        if is_new and not backend.is_remote:  # In the wrong folder, a write would seem to work.
            note(f"Made a new data directory, {settings.data}. FEEDLOOM_DATA names another.")
        if not beside_any_release:
            refuse_outdated_workers(backend.control)
        if audit is not None:
            audit_command(backend, audit)
        yield settings, backend


def refuse_unused(settings: Settings, backend: Backend) -> None:
    """A wrong --data makes a new directory, whose backup, check or purge would seem to succeed."""
    if settings.redis.url or planned_projections(backend.documents()):
        return
    data, remedy = settings.data.absolute(), "name the right one with --data or FEEDLOOM_DATA"
    if settings.kafka.bootstrap_servers:
        raise FeedloomError(f"nothing has run on {data}: for a cluster set redis.url, or {remedy}")
    if not any(backend.log.head().values()):
        raise FeedloomError(f"{data} has no events, and nothing has run on it: {remedy}")


def command_caller() -> str:
    """As the audit log names whoever runs this command."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        return f"cli:{os.getuid()}"


def audit_command(backend: Backend, action: str) -> None:
    """Call it before the command acts. An outage of the store must not block an operator."""
    if backend.canonical is None:
        return
    arguments = [os.fsencode(argument).decode(errors="replace") for argument in sys.argv[1:]]
    try:
        backend.canonical.audit(AuditRecord(command_caller(), action, {"arguments": arguments}))
    except CanonicalUnavailable as error:
        note(f"This is not in the audit log: {error}", "yellow")
