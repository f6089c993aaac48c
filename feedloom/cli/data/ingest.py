"""`ingest`."""

import json
import signal
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import to_builtins
from rich.progress import DownloadColumn
from typer import Argument, Exit, Option

from connectors.bluesky.record_index import RecordIndex
from connectors.files.options import DATE_FORMATS, Options, parse_options
from connectors.files.reader import FORMATS, check_format
from connectors.files.sources import Source, find_sources
from feedloom import process
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Collections, Data, Json, settings_for
from feedloom.data_directory import BLUESKY
from feedloom.ingest.importer import FileSummary, Importer, ImportSummary
from feedloom.ingest.loader import Loader
from feedloom.publishing.publisher import PreparedEvent
from feedloom.shared_settings import with_shared
from feedloom.terminal import counted, note, print_json, printable, progress_bars, with_counts
from schemas.codec import Codec
from schemas.errors import FeedloomError
from schemas.validation import to_json_fields
from serving.tokens import write_position

_PREVIEWED_EVENTS = 10


def _flag(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


def ingest(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Files, folders, globs or archives. - is standard input."),
    ],
    format: Annotated[
        str | None, _flag("F", f"The files' format: {', '.join(FORMATS)}. Detected by default.")
    ] = None,
    type: Annotated[
        str | None, _flag("T", "What a table's rows are: an event type, or post, follow, like...")
    ] = None,
    map: Annotated[
        list[str] | None,
        _flag(
            "FIELD=COLUMN",
            "Take a field from this column of a table, by name, dotted path or number. Repeatable.",
        ),
    ] = None,
    account: Annotated[
        str | None, _flag("ID", "The account that the files belong to, if they do not say.")
    ] = None,
    audience: Annotated[
        str | None,
        _flag(
            "A", "public: posts whose file cannot say were public. followers: no post is public."
        ),
    ] = None,
    no_circle: Annotated[
        bool,
        Option("--no-circle", help="No tweet of an archive with no Circle file was for a Circle."),
    ] = False,
    domain: Annotated[
        list[str] | None,
        _flag(
            "HOST[=DOMAIN]",
            "The Mastodon server at HOST calls its accounts name@DOMAIN. Repeatable.",
        ),
    ] = None,
    timezone: Annotated[
        str | None,
        _flag("TZ", "The zone of times that have none: a name such as Europe/Paris, or an offset."),
    ] = None,
    date_format: Annotated[
        str | None,
        _flag("D", f"How times are written: {', '.join(DATE_FORMATS)}, or a strptime pattern."),
    ] = None,
    encoding: Annotated[
        str | None, _flag("E", "The files' text encoding. Unicode and Windows-1252 are detected.")
    ] = None,
    collections: Collections = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the first rows are read; write nothing.")
    ] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Append files of events to the log, durably. Doing it twice changes nothing."""
    directory = settings_for(data).data
    check_format(format)
    options = parse_options(
        format=format,
        type=type,
        account=account,
        audience=audience,
        no_circle=no_circle,
        domains=domain or (),
        map=map or (),
        timezone=timezone,
        date_format=date_format,
        encoding=encoding,
        collections=collections or (),
    )
    sources = find_sources(files)
    if not dry_run or directory.is_dir():  # A dry run makes no data directory.
        options = replace(options, scratch=directory)
    # A read from a pipe may block for good, so a signal has to raise rather than set a flag.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    process.collect_garbage_seldom()
    if dry_run:
        summary = _preview(sources, options, as_json)
    else:
        summary = _load(sources, options, data)
        _print(summary, as_json)
    if others := summary.other_files:
        first = ", ".join(others[:3]) + ", ..." * (len(others) > 3)
        note(f"left out {counted(len(others), 'file')} with nothing to import: {first}")
    if not summary.files:
        raise FeedloomError("no file holds events; name one to see why it is not read")
    failed = any(file.error is not None for file in summary.files)
    if failed or summary.rejected:
        raise Exit(process.EXIT_FAILED if failed else process.EXIT_REJECTS)


def _load(sources: list[Source], options: Options, data: Path | None) -> ImportSummary:
    with open_deployment(data, needs_store=False) as (settings, backend):
        loader = Loader(backend, with_shared(settings, backend.documents()).safety)
        options = replace(
            options, record_index=lambda: RecordIndex(settings.data / BLUESKY, loader.flush)
        )
        try:
            with closing(loader), progress_bars(DownloadColumn()) as bars:
                importer = Importer(
                    options, backend.codec, lambda _, __, prepared: loader.add(prepared), bars
                )
                importer.read(sources)
        except (KeyboardInterrupt, FeedloomError):
            note(f"{counted(loader.appended, 'event')} went in; running it again is safe.")
            raise
        importer.summary.position = write_position(backend.log.log_id, loader.position)
    return importer.summary


def _preview(sources: list[Source], options: Options, as_json: bool) -> ImportSummary:
    events: list[dict[str, Any]] = []

    def take(file: FileSummary, line: int, prepared: PreparedEvent) -> None:
        events.append({"file": file.file, "line": line, "event": to_json_fields(prepared.event)})

    bars = progress_bars(DownloadColumn())
    importer = Importer(options, Codec(), take, bars, _PREVIEWED_EVENTS)
    importer.read(sources)
    if as_json:
        print_json(to_builtins(importer.summary) | {"dry_run": True, "events": events})
        return importer.summary
    for file in (file for file in importer.summary.files if file.error is None):
        lines = [f"{file.file} ({file.format})"]
        if file.columns:
            mapped = (f"{field}={name}" for field, name in file.columns.items())
            lines.append(f"  {', '.join(mapped)}")
        if file.ignored_columns:
            lines.append(f"  not read: {', '.join(file.ignored_columns)}")
        for previewed in (item for item in events if item["file"] == file.file):
            event = json.dumps(previewed["event"], ensure_ascii=False)
            lines.append(f"  line {previewed['line']}: {event}")
        print("\n".join(printable(line) for line in lines))
    note("This was a dry run: nothing was written.")
    return importer.summary


def _print(summary: ImportSummary, as_json: bool) -> None:
    if as_json:
        print_json(summary)
        return
    for file in (file for file in summary.files if file.error is None):
        parts = [counted(file.accepted, "event")]
        if file.rows != file.accepted or file.skipped or file.embedded:
            parts[0] += f" from {counted(file.rows, 'row')}"
        if file.embedded:
            parts[0] += f" and {counted(file.embedded, 'embedded post')}"
        if file.rejected:
            parts.append(f"{file.rejected:,} rejected")
        if file.replaced_bytes:
            parts.append(f"{counted(file.replaced_bytes, 'byte')} of broken UTF-8 replaced")
        print(f"{file.file} ({file.format}): {', '.join(parts)}")
        if file.skipped:
            print(f"  skipped: {with_counts(file.skipped)}")
        if unread := ", ".join(filter(None, file.ignored_columns)):
            print(printable(f"  not read: {unread}"))
