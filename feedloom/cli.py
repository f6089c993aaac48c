"""The `feedloom` command."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from feedloom import process, terminal
from feedloom.commands import (
    canonical,
    capacity,
    dead_letters,
    demo,
    exporting,
    following,
    ingesting,
    log,
    operating,
    reading,
    rebuilding,
    regions,
    replaying,
    running,
    schemas,
    settings,
    storing,
    tracing,
    verifying,
)
from feedloom.commands.options import Data

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    running.up,
    ingesting.ingest,
    following.follow_stream,
    running.run,
    running.serve,
    reading.home,
    reading.posts,
    reading.search,
    reading.trends,
    operating.status,
    operating.pause,
    operating.resume,
    rebuilding.rebuild,
    rebuilding.rollback,
    replaying.replay,
    verifying.verify,
    tracing.trace,
    storing.snapshot,
    storing.snapshots,
    storing.restore,
    storing.trim,
    storing.purge,
    exporting.export,
    canonical.republish,
    canonical.audit,
    capacity.capacity,
):
    app.command()(command)
app.add_typer(dead_letters.app, name="dead-letters")
app.add_typer(log.app, name="log")
app.add_typer(regions.app, name="region")
app.add_typer(schemas.app, name="schemas")
app.add_typer(settings.app, name="settings")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"feedloom {version('feedloom')}")
        raise typer.Exit


@app.callback()
def before_any_command(
    data: Data = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Timelines, search and trends from a log of social events."""
    if data is not None:  # --data may stand before the command too.
        os.environ["FEEDLOOM_DATA"] = str(data)


def main() -> None:
    process.set_up("feedloom")
    try:
        app(prog_name="feedloom")
    except Exception as error:
        process.reraise_if_debugging(error)
        terminal.note(f"error: {process.describe(error)}", "red")
        sys.exit(process.EXIT_FAILED)
