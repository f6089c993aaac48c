"""Compares copies of shards with a fresh replay of the log to the very same offsets."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from connectors.embedded.scratch import scratch_database
from connectors.log import Offsets, distance, highest, lowest
from flows.backend import Backend
from flows.contents import Comparison, Difference, differ
from flows.control.plans import Generation
from flows.projection import Projection
from flows.runtime.replaying import Span, deliveries, read_span
from flows.runtime.state_directory import StateDirectory
from flows.runtime.tasks import TaskContext
from flows.shard import ProjectionSettings, Shard

# Of the work, for a progress bar.
_REPLAY_SHARE = 0.7


class ShardCopies(Struct, frozen=True):
    projection: str
    generation: Generation
    directory: str
    # Of each shard.
    offsets: dict[int, Offsets]
    # How many differences to list. All are counted.
    limit: int


class ShardReport(Struct):
    shard: int
    offsets: Offsets
    difference_count: int = 0
    differences: list[Difference] = []


def take_copies(context: TaskContext, directory: Path, limit: int) -> ShardCopies:
    """RocksDB checkpoints: hard links, so commits wait only for a flush."""
    offsets = {}
    for number, shard in context.shards.items():
        state = StateDirectory(directory / "found", context.projection, shard.settings)
        path = state.shard_path(context.generation, number)
        path.parent.mkdir(parents=True, exist_ok=True)
        with context.exclusive(shard):
            shard.store.checkpoint(path)
            offsets[number] = shard.offsets
    return ShardCopies(context.projection.name, context.generation, str(directory), offsets, limit)


def verify_copies(
    projection: Projection,
    settings: ProjectionSettings,
    backend: Backend,
    copies: ShardCopies,
    advance: Callable[[float], None],
) -> list[ShardReport]:
    generation, directory, log_id = copies.generation, Path(copies.directory), backend.log.log_id
    projection = projection.at_version(generation.version)
    fresh_class = projection.contents.fresh_class or projection.shard_class
    plain = replace(projection, shard_class=fresh_class, earlier={})
    reports = {number: ShardReport(number, offsets) for number, offsets in copies.offsets.items()}
    found: dict[int, Shard[Any]] = {}
    with ExitStack() as opened:
        state = StateDirectory(directory / "fresh", plain, settings)
        fresh = state.open_shards(generation, list(reports), log_id, opened)
        # Opened one by one, so that a shard too corrupt to open does not hide the others.
        cache_mib = settings.cache_mib // max(len(fresh), 1)
        smaller = settings.model_copy(update={"cache_mib": cache_mib})
        state = StateDirectory(directory / "found", projection, smaller)
        for number, report in reports.items():
            with _noting_unreadable(report):
                shard = state.open_shards(generation, [number], log_id, opened)[number]
                fresh[number].future_times.adopt(shard.store)
                found[number] = shard
        readable = {number: fresh[number] for number in found}
        for share in _replay(projection, backend, copies, readable):
            advance(share * _REPLAY_SHARE)
        for done, number in enumerate(found, 1):
            _compare(projection, found[number], fresh[number], copies, reports[number])
            advance(_REPLAY_SHARE + (1 - _REPLAY_SHARE) * done / len(found))
    return list(reports.values())


def _replay(
    projection: Projection, backend: Backend, copies: ShardCopies, shards: Mapping[int, Shard[Any]]
) -> Iterator[float]:
    """What all the shards have is read once, and then what each has beyond that."""
    start = copies.generation.skipped_to
    common = highest([start, lowest([copies.offsets[number] for number in shards])])
    stages = [(Span(start, common), list(shards))]
    stages += [(Span(common, copies.offsets[number]), [number]) for number in shards]
    total, done = sum(distance(span.start, span.end) for span, _ in stages), 0
    for span, numbers in stages:
        if not (length := distance(span.start, span.end)):
            continue
        for decoded, share in read_span(projection, backend, span, copies.generation.horizon):
            for delivery in deliveries(projection, copies.generation.shards, numbers, decoded):
                shards[delivery.shard].reapply(delivery)
                shards[delivery.shard].maintain()
            yield (done + share * length) / total
        done += length


def _compare(
    projection: Projection,
    found: Shard[Any],
    fresh: Shard[Any],
    copies: ShardCopies,
    report: ShardReport,
) -> None:
    path = Path(copies.directory) / "scratch.sqlite"
    with closing(scratch_database(path)) as scratch, _noting_unreadable(report):
        for shard in (found, fresh):  # Both are copies, and each may be at another step.
            while shard.has_backlog:
                shard.maintain()
        for difference in projection.contents.differences(Comparison(found, fresh, scratch)):
            report.difference_count += 1
            if len(report.differences) < copies.limit:
                report.differences.append(difference)
    path.unlink()


@contextmanager
def _noting_unreadable(report: ShardReport) -> Iterator[None]:
    """Corrupt state can make its reader raise anything. A full disk is no finding, though."""
    try:
        yield
    except (OSError, MemoryError, sqlite3.Error):
        raise
    except Exception as error:
        if "No space left" in str(error):
            raise
        report.difference_count += 1
        cause = f"{type(error).__name__}: {error}"
        report.differences.insert(0, differ("unreadable", [], cause, "a sound shard"))
