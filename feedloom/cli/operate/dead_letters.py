"""`dead-letters`: the records that flows could not read."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from connectors.dead_letters import DeadLetter, Position
from feedloom import process
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Data, Json, known_projections
from feedloom.monitoring.dead_letters import format_position, parse_position, rejected_records
from feedloom.processes.catching_up import caught_up
from feedloom.processes.tasks.dead_letter_retry import all_positions, retry_letters
from feedloom.terminal import counted, note, print_json, print_result, print_rows, printable
from flows.backend import Backend
from flows.registry import PROJECTIONS
from schemas.errors import FeedloomError
from schemas.times import format_time
from schemas.validation import InvalidEvent, to_json_fields

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Records that flows could not read.")

_MAX_LETTERS = 1_000
_SKIPPED_AT_ONCE = 1_000
_LISTED_REJECTS = 50
_DUMP_BYTES, _ROW_BYTES = 1_024, 16

Positions = Annotated[
    list[str] | None,
    Argument(metavar="[PARTITION:OFFSET]...", help="The letters' positions, as `list` shows them."),
]
Only = Annotated[
    str | None, Option("--projection", metavar="NAME", help="Only this projection's dead letters.")
]
All = Annotated[bool, Option("--all", help="Every letter, in place of positions.")]


@app.command("list")
def list_letters(
    projection: Only = None,
    limit: Annotated[int, Option(min=1, max=_MAX_LETTERS, help="How many records to show.")] = 50,
    cursor: Annotated[str | None, Option(help="Go on from an earlier page's next_cursor.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """List the records that have dead letters, in the order of their positions."""
    known_projections([projection] if projection else [])
    with open_deployment(data) as (_, backend):
        counts = backend.dead_letters.counts()
        page = rejected_records(backend.dead_letters, limit, cursor, projection)
    if as_json:
        counts = {name: count for name, count in counts.items() if projection in (None, name)}
        paging = {"records": page.records, "next_cursor": page.next_cursor}
        print_json({"counts": counts, "letters": page.items, **paging})
    elif not page.items:
        print(f"No dead letters after {cursor}." if cursor else "No dead letters.")
    else:
        rows = (
            (
                item.position,
                _names(item.projections),
                f"{item.rejected_at[:19]}Z",
                item.bytes,
                item.reason,
            )
            for item in page.items
        )
        print_rows(("position", "rejected by", "at", "bytes", "reason"), rows)
        print(f"{counted(page.records, 'record')} set aside in all.")
        if page.next_cursor is not None:
            note(f"More: --cursor {page.next_cursor}", "dim")


@app.command()
def show(
    position: Annotated[str, Argument(metavar="PARTITION:OFFSET")],
    projection: Only = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show a rejected record: who rejected it and why, its bytes, and whether it now decodes."""
    with open_deployment(data) as (_, backend):
        letters = _letters_at(backend, position, projection)
        message = max((letter.message for letter in letters), key=len)
        try:
            event = to_json_fields(backend.codec.decode(message))
        except InvalidEvent:
            event = None
    if as_json:
        summaries = [_summary(letter) for letter in letters]
        print_json({"letters": summaries, "message_base64": message, "event": event})
        return
    for letter in letters:
        when = format_time(letter.rejected_at)
        print(printable(f"{letter.projection}, {when}: {letter.reason}"))
    size = counted(len(message), "byte")
    print(size + (", cut short here:" if len(message) > _DUMP_BYTES else ":"))
    for start in range(0, min(len(message), _DUMP_BYTES), _ROW_BYTES):
        row = message[start : start + _ROW_BYTES]
        text = "".join(chr(byte) if " " <= chr(byte) <= "~" else "." for byte in row)
        print(f"{start:04x}  {row.hex(' '):{_ROW_BYTES * 3}} {text}")
    if event is not None:
        print(printable(f"It now decodes, so `retry` would apply it: {event}"))


@app.command()
def retry(
    positions: Positions = None,
    projection: Only = None,
    everything: All = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Read the records from the log again. A letter goes once its record applies."""
    tried, rejected = set[Position](), set[Position]()
    listed: dict[Position, dict[str, Any]] = {}
    with open_deployment(data, audit="dead-letters.retry") as (settings, backend):
        for name, chosen_positions in _chosen(backend, positions, projection, everything).items():
            with caught_up(settings, backend, [name]):
                for position, reason in retry_letters(backend, name, chosen_positions):
                    tried.add(position)
                    if not reason:
                        continue
                    rejected.add(position)
                    if position in listed or len(listed) < _LISTED_REJECTS:
                        first = {"position": format_position(position), "projection": name}
                        reject: dict[str, Any] = first | {"reason": reason, "projections": []}
                        listed.setdefault(position, reject)["projections"].append(name)
    applied = len(tried) - len(rejected)
    if as_json:
        print_json({"applied": applied, "rejected": len(rejected), "letters": [*listed.values()]})
    else:
        for reject in listed.values():
            who = _names(reject["projections"])
            note(f"{reject['position']} ({who}): {reject['reason']}", "yellow")
        print(f"{applied:,} applied, {len(rejected):,} still rejected.")
    if rejected:
        raise Exit(process.EXIT_REJECTS)


@app.command()
def skip(
    positions: Positions = None,
    projection: Only = None,
    everything: All = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Forget dead letters. Their records stay in the log, unapplied."""
    skipped = set[Position]()
    with open_deployment(data, audit="dead-letters.skip") as (_, backend):
        for name, chosen_positions in _chosen(backend, positions, projection, everything).items():
            remaining = iter(chosen_positions)
            while batch := list(islice(remaining, _SKIPPED_AT_ONCE)):
                backend.dead_letters.remove(name, batch)
                skipped.update(batch)
    print_result(as_json, {"skipped": len(skipped)}, f"{len(skipped):,} skipped.")


def _names(projections: list[str]) -> str:
    return "all" if set(projections) == PROJECTIONS.keys() else ", ".join(projections)


def _summary(letter: DeadLetter) -> dict[str, Any]:
    return {
        "position": format_position((letter.partition, letter.offset)),
        "projection": letter.projection,
        "partition": letter.partition,
        "offset": letter.offset,
        "reason": letter.reason,
        "rejected_at": format_time(letter.rejected_at),
        "bytes": len(letter.message),
    }


def _letters_at(backend: Backend, position: str, projection: str | None) -> list[DeadLetter]:
    known_projections([projection] if projection else [])
    letters = backend.dead_letters.read(_MAX_LETTERS, projection, parse_position(position))
    if not letters:
        whose = f" of {projection}" if projection else ""
        raise FeedloomError(f"there is no dead letter{whose} at {position}")
    return letters


def _chosen(
    backend: Backend, positions: list[str] | None, projection: str | None, everything: bool
) -> dict[str, Iterable[Position]]:
    """The positions that the arguments select, by projection and in order."""
    if bool(positions) == everything:
        raise FeedloomError("give either positions, as PARTITION:OFFSET, or --all")
    if everything:
        names = known_projections([projection] if projection else list(PROJECTIONS))
        counts = backend.dead_letters.counts()
        return {name: all_positions(backend, name) for name in names if name in counts}
    chosen: defaultdict[str, set[Position]] = defaultdict(set)
    for position in positions or []:
        for letter in _letters_at(backend, position, projection):
            chosen[letter.projection].add((letter.partition, letter.offset))
    return {name: sorted(chosen_positions) for name, chosen_positions in chosen.items()}
