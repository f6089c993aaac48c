"""`replay`."""

from contextlib import closing

import typer

from connectors.log import lowest
from feedloom import process, terminal
from feedloom.auditing import audit_command
from feedloom.catching_up import available
from feedloom.commands.options import Data, Json, ProjectionName, known_projections, settings_for
from feedloom.data_directory import open_backend
from feedloom.errands import run_errand
from feedloom.log_points import FromOffset, parse_offsets
from flows.runtime.backend import Backend
from flows.runtime.replaying import Replayed, Span
from serving.progress import Snapshot


def replay(
    name: ProjectionName,
    from_offset: FromOffset = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Apply events again to the live generation. On sound state it changes nothing."""
    known_projections([name])
    settings = settings_for(data)
    with closing(open_backend(settings)) as backend:
        audit_command(backend, "replay")
        start = parse_offsets(from_offset or ["0"], backend.log.head())
        with available(settings, backend, [name]):
            done = replay_span(backend, name, Span(start, backend.log.head()))
    if as_json:
        terminal.print_json(
            {"projection": name, "events": done.events, "rejects": len(done.rejects)}
        )
    else:
        print(f"{name}: {done.events:,} events applied again.")
    for partition, offset, reason in done.rejects:
        terminal.note(f"{partition}:{offset} is no event: {reason}", "yellow")
    if done.rejects:
        raise typer.Exit(process.EXIT_REJECTS)


def replay_span(backend: Backend, name: str, span: Span, generation: int | None = None) -> Replayed:
    """In the partitions of `span.start`, on each replica that is up, to where all have got."""
    snapshot = Snapshot(backend)
    targets = [it for it in snapshot.replicas(name, generation) if it.is_alive]
    targets = targets or [snapshot.of(name, generation)]
    end = lowest([span.end, *(it.applied for it in targets)])
    span = Span(span.start, {partition: end.get(partition, 0) for partition in span.start})
    results = run_errand(backend, targets, "replay", span, Replayed)
    # Workers can disagree, such as while only some of them are upgraded.
    return max(results, key=lambda it: len(it.rejects))
