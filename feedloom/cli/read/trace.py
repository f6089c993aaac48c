"""`trace`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from msgspec import Struct
from rich.progress import TaskProgressColumn
from typer import Argument, Option

from connectors.log import Offsets
from feedloom.cli.deployment import open_deployment
from feedloom.cli.options import Data, Json, parsed
from feedloom.cli.querying import account_named, needs_to_find, open_service
from feedloom.monitoring import log_records
from feedloom.monitoring.log_records import LogRecord
from feedloom.terminal import counted, print_json, print_rows, printable, progress_bars
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.plans import Generation
from flows.projection import POST_EVENTS
from flows.registry import PROJECTIONS
from flows.runtime.replaying import Span, read_batches
from schemas.codec import event_id
from schemas.errors import FeedloomError
from schemas.events import actor_of, check_id
from schemas.times import format_time
from serving.trace.explanation import Explanation
from serving.trace.posts import POST_TRACE

# Of the post's own events, and as many again of its likes and reposts. All are counted.
_LISTED_EVENTS = 50


class ProjectionTrace(Struct):
    """How far one replica of one generation has got with the post's events."""

    projection: str
    generation: int
    is_live: bool
    replica: str
    state: str
    lag_events: int
    # Of the types that it takes.
    events: int = 0
    applied: int = 0
    # From before a partial generation began.
    skipped: int = 0


class Trace(Struct):
    post_id: str
    reader: str | None
    event_count: int
    events: list[dict[str, Any]]
    projections: list[ProjectionTrace]
    verdict: Explanation | None = None
    # Why there is no verdict.
    error: str | None = None


def trace(
    post_id: Annotated[str, Argument(metavar="POST_ID")],
    reader: Annotated[
        str | None,
        Option(
            metavar="USER",
            help="Explain whether this account (an id or @handle) sees it. Default: the public.",
        ),
    ] = None,
    search: Annotated[
        str | None, Option(metavar="QUERY", help="Explain this search, in place of the home.")
    ] = None,
    feed: Annotated[
        str | None, Option(metavar="ID", help="Explain this feed, in place of the home.")
    ] = None,
    for_you: Annotated[
        bool, Option("--for-you", help="Explain For You, in place of the home.")
    ] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Follow a post from the log through the projections to a reader."""
    parsed("POST_ID", check_id, post_id)
    if feed is not None:
        parsed("--feed", check_id, feed)
    asked: dict[str, Any] = {"q": search, "feed": feed, "for_you": for_you}
    needs, verdict, failure = POST_TRACE.given(asked).needs, None, None
    with open_deployment(data) as (settings, backend):
        # Before the verdict, which catches up the projections that it needs.
        records, count, replicas = _follow_post(backend, post_id)
        try:
            with open_service(settings, backend, (*needs, *needs_to_find(reader))) as service:
                reader = None if reader is None else account_named(service, reader)
                verdict = service.read(POST_TRACE.bind(post_id, **asked), reader)
        except FeedloomError as error:
            failure = error
    events = [record.as_json() for record in records]
    result = Trace(post_id, reader, count, events, replicas, verdict, str(failure or "") or None)
    if as_json:
        print_json(result)
    else:
        _show(result, records)
    if failure is not None:
        raise failure


def _follow_post(
    backend: Backend, post_id: str
) -> tuple[list[LogRecord], int, list[ProjectionTrace]]:
    """The log has no index by post, so all of it is read. Only what holds the id is decoded."""
    cluster = ClusterState(backend)
    followed = [replica for name in PROJECTIONS for replica in _replica_traces(cluster, name)]
    own: list[LogRecord] = []
    others: list[LogRecord] = []
    count = 0
    with progress_bars(TaskProgressColumn()) as bars:
        task = bars.add_task("reading the log", total=1)
        for read, share in read_batches(backend.log, Span({}, cluster.head)):
            bars.update(task, completed=share)
            for record in log_records.decoded(backend.codec, read.batches, (), post_id.encode()):
                if isinstance(record.event, str) or vars(record.event).get("post_id") != post_id:
                    continue
                count += 1
                listed = own if record.event.type in POST_EVENTS else others
                listed.append(record)
                listed.sort()
                del listed[_LISTED_EVENTS:]
                for traced, applied, skipped_to in followed:
                    if record.event.type in PROJECTIONS[traced.projection].event_types:
                        traced.events += 1
                        if record.offset < skipped_to.get(record.partition, 0):
                            traced.skipped += 1
                        else:
                            traced.applied += record.offset < applied.get(record.partition, 0)
    return sorted(own + others), count, [traced for traced, _, _ in followed]


def _replica_traces(
    cluster: ClusterState, name: str
) -> Iterator[tuple[ProjectionTrace, Offsets, Offsets]]:
    """Each with the offsets that it has reached, and those at which it began."""
    plan = cluster.plan(name)
    for generation in plan.generations if plan else [Generation(1, 0, 1)]:
        is_live = plan is None or generation is plan.live
        for copy in cluster.replicas(name, generation.number):
            traced = ProjectionTrace(
                name, copy.generation, is_live, copy.replica, copy.state, copy.lag_events
            )
            yield traced, copy.applied, generation.skipped_to


def _show(result: Trace, records: list[LogRecord]) -> None:
    def table(headings: tuple[str, ...], rows: Iterable[Sequence[object]]) -> None:
        print_rows(headings, rows)
        print()

    if records:
        events = (
            (
                f"{record.partition}:{record.offset}",
                format_time(record.appended_at),
                f"{record.origin.region}, epoch {record.origin.epoch}",
                *(record.event.type, actor_of(record.event), event_id(record.event)),
            )
            for record in records
            if not isinstance(record.event, str)
        )
        table(("position", "appended at", "origin", "type", "by", "event id"), events)
    else:
        print("The log has no event of this post.\n")
    if unlisted := result.event_count - len(records):
        print(f"and {counted(unlisted, 'later event')}.\n")
    replicas = (
        (
            replica.projection,
            f"{replica.generation}" + ("" if replica.is_live else " (not live)"),
            *(replica.replica, replica.state, f"{replica.lag_events:,}"),
            f"{replica.applied} of {replica.events}"
            + (f", {replica.skipped} skipped" if replica.skipped else ""),
        )
        for replica in result.projections
    )
    table(("projection", "generation", "replica", "state", "behind", "applied"), replicas)
    if (verdict := result.verdict) is None:
        return
    rules = ((rule.rule, "yes" if rule.holds else "no", rule.detail) for rule in verdict.rules)
    table(("rule", "holds", "why"), rules)
    print(printable(verdict.summary))
