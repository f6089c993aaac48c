"""The `feedloom` command."""

import gc
import os
import sys
from collections import UserDict
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from feedloom import process, terminal
from feedloom.log_format import describe_error

# Each command's module in `feedloom.cli`. It has a function of that name, or is a group.
_MODULES = {
    "demo": "run.demo",
    "up": "run.servers",
    "ingest": "data.ingest",
    "follow-stream": "data.follow_stream",
    "relay": "data.relay",
    "run": "run.servers",
    "serve": "run.servers",
    "home": "read.pages",
    "posts": "read.pages",
    "search": "read.pages",
    "trends": "read.pages",
    "feeds": "feeds",
    "denials": "store.denials",
    "status": "operate.status",
    "pause": "operate.pausing",
    "resume": "operate.pausing",
    "retire": "operate.retire",
    "rebuild": "operate.rebuild",
    "rollback": "operate.rebuild",
    "replay": "operate.replay",
    "verify": "operate.verify",
    "trace": "read.trace",
    "snapshot": "store.snapshots",
    "snapshots": "store.snapshots",
    "restore": "store.snapshots",
    "trim": "store.retention",
    "expire": "store.retention",
    "purge": "store.retention",
    "export": "data.export",
    "republish": "store.canonical",
    "audit": "store.canonical",
    "adopt-store": "store.adopt_store",
    "rank": "operate.rank",
    "capacity": "operate.capacity",
    "dead-letters": "operate.dead_letters",
    "log": "data.log",
    "region": "operate.regions",
    "schemas": "data.schemas",
    "settings": "operate.settings",
}
_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}


class _Commands(UserDict[str, Any]):
    """Imports a command when it is looked up, so that none pays for what the others need."""

    def __getitem__(self, name: str) -> Any:
        module = import_module(f"feedloom.cli.{self.data[name]}")
        holder = typer.Typer(**_PLAIN)
        if hasattr(module, "app"):
            holder.add_typer(module.app, name=name)
        else:
            holder.command(name)(getattr(module, name.replace("-", "_")))
        return typer.main.get_group(holder).commands[name]


class _Root(TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.commands = _Commands(_MODULES)


app = typer.Typer(cls=_Root, no_args_is_help=True, **_PLAIN)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"feedloom {version('feedloom')}")
        raise typer.Exit


@app.callback()
def before_any_command(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The data directory, for any command.")
    ] = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Timelines, search and trends from a log of social events."""
    if data is not None:
        os.environ["FEEDLOOM_DATA"] = str(data)


def main() -> None:
    process.set_up("feedloom")
    process.collect_garbage_seldom()  # Before the imports, which make no garbage.
    # NumPy would start a thread for each core, here and in every worker, which none needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="feedloom")
    except Exception as error:
        process.reraise_if_debugging(error)
        terminal.note(f"error: {describe_error(error)}", "red")
        sys.exit(process.EXIT_FAILED)
    finally:
        gc.freeze()  # Or the collection at exit would take a fifth of a short command's time.
