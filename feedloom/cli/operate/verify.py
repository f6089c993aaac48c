"""`verify`."""

from typing import Annotated

from msgspec import Struct
from typer import Argument, Exit, Option

from connectors.log import Offsets, lowest
from feedloom import process
from feedloom.cli.deployment import open_deployment, refuse_unused
from feedloom.cli.options import Data, Json, known_projections
from feedloom.processes.catching_up import caught_up
from feedloom.processes.tasks.submit import run_task
from feedloom.terminal import counted, note, print_json, print_rows
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.maintenance.verifying import ShardReport
from flows.registry import PROJECTIONS
from schemas.errors import FeedloomError


class ListedDifference(Struct):
    replica: str
    shard: int
    what: str
    key: str
    found: str | None
    expected: str | None


class Verified(Struct):
    generation: int
    replicas: list[str]
    # Every shard was compared at these offsets or later ones.
    offsets: Offsets
    difference_count: int
    differences: list[ListedDifference]


def verify(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="The projections to compare. Default: all."),
    ] = None,
    limit: Annotated[
        int, Option(min=1, max=1_000, help="Differences to list for each projection.")
    ] = 20,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Compare projections with a fresh replay of the log, and list the differences."""
    names = known_projections(names or list(PROJECTIONS))
    results: dict[str, Verified] = {}
    errors: dict[str, str] = {}
    with open_deployment(data, needs_store=False) as (settings, backend):
        refuse_unused(settings, backend)
        for name in names:
            try:
                with caught_up(settings, backend, [name]):
                    results[name] = _verify_projection(backend, name, limit)
            except FeedloomError as error:  # The others are still worth knowing about.
                errors[name] = str(error)
                note(f"error: {name} was not verified: {error}", "red")
            else:
                if not as_json:
                    _show(name, results[name])
    count = sum(result.difference_count for result in results.values())
    if as_json:
        ok = not count and not errors
        print_json({"ok": ok, "difference_count": count, "projections": results, "errors": errors})
    if errors or count:
        raise Exit(process.EXIT_FAILED if errors else process.EXIT_REJECTS)


def _verify_projection(backend: Backend, name: str, limit: int) -> Verified:
    """The live generation, on every replica that is up."""
    cluster = ClusterState(backend)
    targets = [replica for replica in cluster.replicas(name) if replica.is_alive]
    if not targets:
        state = cluster.of(name)
        raise FeedloomError(f"it is {state.state}" + (f": {state.error}" if state.error else ""))
    workers = run_task(backend, targets, "verify", limit, list[ShardReport])
    reports = [report for worker in workers for report in worker]
    # Workers answer replica by replica, and each replica has every shard.
    replicas = [target.replica for target in targets for _ in range(target.shard_count)]
    listed = [
        ListedDifference(replica, report.shard, diff.what, diff.key, diff.found, diff.expected)
        for replica, report in zip(replicas, reports, strict=True)
        for diff in report.differences
    ]
    return Verified(
        targets[0].generation,
        [target.replica for target in targets],
        lowest([report.offsets for report in reports]),
        sum(report.difference_count for report in reports),
        listed[:limit],
    )


def _show(name: str, result: Verified) -> None:
    count = result.difference_count
    records = counted(sum(result.offsets.values()), "record")
    outcome = counted(count, "difference") if count else "no differences"
    print(f"{name}: {outcome} (generation {result.generation}, {records})", flush=True)
    if count:
        rows = (
            (d.replica, d.shard, d.what, d.key, d.found or "missing", d.expected or "nothing")
            for d in result.differences
        )
        print_rows(("replica", "shard", "what", "key", "found", "expected"), rows)
        if unlisted := count - len(result.differences):
            print(f"and {unlisted:,} more.")
        note(f"`feedloom rebuild {name}` replaces it from the log.")
