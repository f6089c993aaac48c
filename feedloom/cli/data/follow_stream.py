"""`follow-stream`."""

import threading
import time
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from typer import Argument, Exit, Option

from connectors.bluesky.gaps import describe, with_gap
from connectors.bluesky.index_expiry import expire_records
from connectors.bluesky.mapping import Mapper
from connectors.bluesky.messages import V2_METHOD
from connectors.bluesky.record_index import Cursor, Gap, RecordIndex
from connectors.bluesky.selection import select
from connectors.read_summary import ReadSummary, Rejected
from feedloom import process
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Collections, Data, Json, parsed
from feedloom.data_directory import BLUESKY
from feedloom.ingest.loader import Loader
from feedloom.periodic import PeriodicJob
from feedloom.publishing.publisher import prepare
from feedloom.shared_settings import with_shared
from feedloom.terminal import counted, note, print_json, with_counts
from flows.backend import Backend
from flows.control.expiry import expiry_of
from schemas import times
from schemas.errors import FeedloomError
from schemas.validation import InvalidEvent
from serving.tokens import write_position

_SAVE_SECONDS = 1
_REPORT_SECONDS = 60


class StreamSummary(Struct):
    rows: int
    accepted: int
    rejected: int
    skipped: dict[str, int]
    reconnects: int
    # Times that the server no longer had what came after the cursor.
    gaps: int
    # From when to when: all the stretches that were never read, in this run or an earlier one.
    missing: list[tuple[str, str]]
    seen_up_to: str | None
    position: str


def follow_stream(
    url: Annotated[
        str, Argument(metavar="URL", help=f"wss://HOST/subscribe or wss://HOST/xrpc/{V2_METHOD}")
    ],
    collections: Collections = None,
    account: Annotated[
        list[str] | None,
        Option(metavar="DID", help="Read only this Bluesky account's records. Repeatable."),
    ] = None,
    start: Annotated[
        str | None,
        Option(
            "--from",
            metavar="T",
            help="Start from this RFC 3339 time, or `now`, in place of the saved cursor.",
        ),
    ] = None,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this many seconds.")] = None,
    stall_seconds: Annotated[
        float, Option(min=0.1, help="Connect again after this many seconds with no message.")
    ] = 30,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Append Bluesky's live Jetstream to the log until stopped, going on from where it left off."""
    from connectors.bluesky.stream import REWIND, Stream, stream_name  # Slow to import.

    selection = select(collections or (), account or ())
    stream = Stream(url, selection, stall_seconds, lambda warning: note(warning, "yellow"))
    name, summary, rejected = stream_name(selection), ReadSummary(), 0
    if start is not None and start != "now":
        stream.cursor = Cursor(parsed("--from", times.parse_time, start))
    with (
        open_deployment(data, needs_store=False) as (settings, backend),
        closing(Loader(backend, with_shared(settings, backend.documents()).safety)) as loader,
        RecordIndex(settings.data / BLUESKY, loader.flush) as record_index,
        _expiring(backend, settings.data / BLUESKY) if backend.is_remote else nullcontext(),
        process.stop_signals() as stopping,
    ):
        reached = record_index.cursor(name)
        if start is None:
            stream.cursor = reached
        stream.missing = saved_gaps = record_index.gaps(name)
        for gap in saved_gaps:
            note(f"since an earlier run, {describe(gap)}", "yellow")
        # Another selection's cursor cannot serve, but what it read may have been undone since.
        since = reached.seen_at if reached else record_index.last_followed()
        until = stream.cursor.seen_at if stream.cursor else times.now()
        if since is not None and until > since + REWIND:
            skipped = Gap(since, until)
            stream.missing = with_gap(saved_gaps, skipped)
            note(f"this starts after the last run's end: {describe(skipped)}", "yellow")
        note(f"following {stream.server} from {_time_of(stream.cursor) or 'now'}")
        if seconds is not None:
            timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), stopping.set)
            timer.daemon = True
            timer.start()
        mapper, saved = Mapper(record_index, selection), None
        saved_at = reported_at = time.monotonic()

        def save() -> Cursor | None:
            """A new gap is saved before the cursor passes it, and a mended one only after."""
            nonlocal saved_gaps
            if stream.missing != saved_gaps:
                record_index.set_gaps(name, [*saved_gaps, *stream.missing])
            if stream.cursor is not None and stream.cursor != saved:
                record_index.save((name, stream.cursor))
            if stream.missing != saved_gaps:
                record_index.set_gaps(name, saved_gaps := stream.missing)
            return stream.cursor

        for message in stream.read(stopping):
            try:
                if isinstance(message, Rejected):
                    raise ValueError(message.reason)
                for event in mapper.events(message, summary) if message else ():
                    loader.add(prepare(backend.codec, event))
            except (InvalidEvent, ValueError) as error:
                rejected += 1
                note(f"{getattr(message, 'did', stream.server)[:100]}: {error}")
            if (now := time.monotonic()) > saved_at + _SAVE_SECONDS or saved is None:
                saved, saved_at = save(), now
            if now > reported_at + _REPORT_SECONDS:
                reported_at = now
                events = counted(loader.appended, "event")
                note(f"{events}, up to {_time_of(stream.cursor)}")
        save()
        loader.flush()
        if stream.cursor is None and stream.reconnects:  # Any connection gives it a cursor.
            raise FeedloomError(f"{stream.server} was never reached, so nothing was read")
        result = StreamSummary(
            summary.rows,
            loader.appended,
            rejected,
            dict(summary.skipped.most_common()),
            stream.reconnects,
            stream.gaps,
            [
                (times.format_time(gap.since), times.format_time(gap.until))
                for gap in stream.missing
            ],
            _time_of(stream.cursor),
            write_position(backend.log.log_id, loader.position),
        )
    _print(result, as_json)
    if result.rejected or result.gaps:
        raise Exit(process.EXIT_REJECTS)


def _expiring(backend: Backend, index: Path) -> "closing[PeriodicJob]":
    """On a cluster the rounds of expiry may run on another host, which cannot reach the index."""
    done = None

    def follow_horizon() -> None:
        nonlocal done
        if (horizon := expiry_of(backend.documents()).reached) and horizon != done:
            expire_records(index, horizon.before)
            done = horizon

    return closing(PeriodicJob(follow_horizon, _REPORT_SECONDS))


def _time_of(cursor: Cursor | None) -> str | None:
    return None if cursor is None else times.format_time(cursor.seen_at)


def _print(result: StreamSummary, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    print(
        f"{counted(result.accepted, 'event')} from"
        f" {counted(result.rows, 'message')}, {result.rejected:,} rejected,"
        f" up to {result.seen_up_to or 'now'}"
    )
    for since, until in result.missing:
        print(f"  missing, with its deletes and blocks: {since} to {until}")
    if result.skipped:
        print(f"  skipped: {with_counts(result.skipped)}")
