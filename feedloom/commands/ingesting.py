"""`ingest`."""

import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer
from msgspec import Struct, field
from rich.progress import DownloadColumn, Progress

from connectors.files import FORMATS, Rejected, check_format, open_events
from feedloom import process, terminal
from feedloom.commands.options import Data, Json, settings_for
from feedloom.data_directory import open_backend
from feedloom.loading import Loader
from schemas.codec import Codec
from schemas.errors import FeedloomError
from schemas.validation import InvalidEvent
from serving.publishing import prepare
from serving.tokens import write_position

_MAX_LISTED_REJECTS = 1_000
_EVENTS_PER_REDRAW = 1_024


class Reject(Struct):
    file: str
    line: int
    reason: str


class FileSummary(Struct):
    file: str
    format: str | None = None
    accepted: int = 0
    rejected: int = 0
    # Why the file could not be read at all.
    error: str | None = None


class Summary(Struct):
    accepted: int = 0
    rejected: int = 0
    position: str = ""
    files: list[FileSummary] = field(default_factory=list)
    # The first of them. Standard error has all.
    rejects: list[Reject] = field(default_factory=list)


def ingest(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="- is standard input.")],
    format: Annotated[
        str | None, typer.Option(metavar="F", help=f"{', '.join(FORMATS)}. Detected by default.")
    ] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Append files of events to the log, durably. Doing it twice changes nothing."""
    settings, summary = settings_for(data), Summary()
    check_format(format)
    for name in files:
        if name != "-" and not Path(name).exists():
            raise FeedloomError(f"{name}: no such file; nothing was ingested")
    # A read from a pipe may block for good, so a signal has to raise rather than set a flag.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(open_backend(settings)) as backend:
        loader = Loader(backend, settings.safety)
        try:
            with closing(loader), terminal.progress_bars(DownloadColumn()) as bars:
                for name in files:
                    _load_file(name, format, backend.codec, loader, summary, bars)
        except (KeyboardInterrupt, FeedloomError):
            terminal.note(f"{loader.appended:,} events went in; running it again is safe.")
            raise
        summary.accepted = loader.appended
        summary.position = write_position(backend.log.log_id, loader.position)
    _print(summary, as_json)
    failed = [each for each in summary.files if each.error is not None]
    if failed or summary.rejected:
        raise typer.Exit(process.EXIT_FAILED if failed else process.EXIT_REJECTS)


def _load_file(
    name: str, format: str | None, codec: Codec, loader: Loader, summary: Summary, bars: Progress
) -> None:
    tally = FileSummary("standard input" if name == "-" else terminal.printable(name))
    summary.files.append(tally)

    def reject(line: int, reason: str) -> None:
        terminal.note(f"{tally.file}:{line}: {reason}")
        tally.rejected += 1
        summary.rejected += 1
        if len(summary.rejects) < _MAX_LISTED_REJECTS:
            summary.rejects.append(Reject(tally.file, line, terminal.printable(reason)))

    with ExitStack() as stack:
        try:
            source = sys.stdin.buffer if name == "-" else Path(name)
            reader = stack.enter_context(open_events(source, format))
        except FeedloomError as error:
            tally.error = terminal.printable(str(error))
            terminal.note(f"error: {error}", "red")
            return
        tally.format = reader.format
        size = None if name == "-" else Path(name).stat().st_size or None
        task = bars.add_task(Path(tally.file).name, total=size)
        for count, (line, event) in enumerate(reader):
            if count % _EVENTS_PER_REDRAW == 0:
                bars.update(task, completed=reader.bytes_read)
            if isinstance(event, Rejected):
                reject(line, event.reason)
                continue
            try:
                prepared = prepare(codec, event)
            except InvalidEvent as error:
                reject(line, str(error))
                continue
            loader.add(prepared)
            tally.accepted += 1
        bars.remove_task(task)
    if not (tally.accepted or tally.rejected):
        terminal.note(f"warning: {tally.file} holds no events", "yellow")


def _print(summary: Summary, as_json: bool) -> None:
    if as_json:
        terminal.print_json(summary)
        return
    for each in summary.files:
        if each.error is None:
            rejected = f", {each.rejected:,} rejected" if each.rejected else ""
            events = f"{each.accepted:,} event{'' if each.accepted == 1 else 's'}"
            print(f"{each.file} ({each.format}): {events}{rejected}")
