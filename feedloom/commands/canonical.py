"""`republish` and `audit`."""

from contextlib import closing
from itertools import islice
from typing import Annotated

import typer
from msgspec import json

from connectors.log import Offsets, Record, highest
from feedloom import terminal
from feedloom.auditing import audit_command
from feedloom.commands.options import Data, Json, settings_for
from feedloom.data_directory import open_backend
from schemas.events import actor_of
from schemas.times import format_time
from serving.commands.facts import EVENT_KINDS, store_of

_BATCH_EVENTS = 500


def republish(data: Data = None, as_json: Json = False) -> None:
    """Append all that stands in the canonical store to the log, to refill one that was lost."""
    with closing(open_backend(settings_for(data))) as backend:
        store, count, reached = store_of(backend), 0, Offsets()
        audit_command(backend, "republish")
        messages = (fact.value for kind in EVENT_KINDS for _, fact in store.scan((kind,)))
        while batch := list(islice(messages, _BATCH_EVENTS)):
            records = [Record(actor_of(backend.codec.decode(it)).encode(), it) for it in batch]
            reached = highest([reached, backend.log.append(records)])
            count += len(records)
        store.outbox.mark_republished(backend.log.log_id, reached)
    if as_json:
        terminal.print_json({"events": count})
    else:
        events = terminal.counted(count, "event")
        print(f"Appended {events}. Those that did not come as commands are not among them.")


def audit(
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many to show.")] = 50,
    before: Annotated[
        int | None,
        typer.Option(
            min=1, max=1 << 62, help="Show only entries numbered below this, to page back."
        ),
    ] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show the audit log, newest first."""
    with closing(open_backend(settings_for(data))) as backend:
        found = store_of(backend).audit_log(before, limit)
    headings = ("number", "at", "caller", "action", "details")
    rows = [(n, format_time(at), it.caller, it.action, it.details) for n, at, it in found]
    if as_json:
        terminal.print_json({"items": [dict(zip(headings, row, strict=True)) for row in rows]})
    else:
        cells = ((*row[:-1], json.encode(row[-1]).decode()) for row in rows)
        terminal.print_table(terminal.table(headings, cells))
