"""Judges a replica over time: one sample cannot tell a slow worker from a stuck one."""

from collections import deque
from typing import Literal, NamedTuple

from msgspec import Struct

from connectors.log import Offsets
from feedloom.monitoring.reports.starts import is_starting
from feedloom.monitoring.settings import MonitoringSettings
from flows.control.cluster_state import Progress
from flows.control.documents import pause_of
from flows.registry import PROJECTIONS
from schemas import times

Verdict = Literal["ok", "starting", "catching up", "stalled", "stopped", "paused", "rebuilding"]

_PACE_OVER = 10 * times.SECOND
_PACE_STEP = times.SECOND // 4


class Assessment(Struct):
    verdict: Verdict
    # These two are None until it has been watched for a moment, and the second unless lag shrinks.
    events_per_second: float | None
    seconds_left: float | None
    # It has not moved while watched, but not yet for long enough to be called stalled.
    is_in_doubt: bool


class _Point(NamedTuple):
    at: int
    applied: int
    lag_events: int


class _Wait(NamedTuple):
    offset: int
    since: int
    # Whether it was seen coming to this offset from an earlier one.
    has_moved: bool


def _longest_rest(progress: Progress) -> float:
    """In seconds. A rebuild keeps to `--max-rate` by resting after each whole batch."""
    rebuild = progress.rebuild
    if rebuild is None or rebuild.stage != "building" or rebuild.events_per_second is None:
        return 0
    batch = PROJECTIONS[progress.projection].settings_class().batch_events * len(progress.reports)
    return min(batch, sum(progress.applied.values())) / rebuild.events_per_second


class ReplicaTracker:
    """Follows one replica of one generation through successive cluster states."""

    def __init__(self, settings: MonitoringSettings) -> None:
        self._settings = settings
        self._points: deque[_Point] = deque()
        # For each partition that has events to apply.
        self._waits: dict[int, _Wait] = {}
        self._backlog: set[int] = set()
        self._backlog_moved_at = 0
        self._joining_since: int | None = None
        self._upkeep_steps: int | None = None
        self._applied: Offsets = {}

    def assess(self, progress: Progress) -> Assessment:
        self._note(progress)
        verdict = self._verdict(progress)
        has_moved = any(wait.has_moved for wait in self._waits.values())
        is_in_doubt = verdict == "catching up" and not has_moved and not _longest_rest(progress)
        return Assessment(verdict, *self._pace(progress), is_in_doubt)

    def _note(self, progress: Progress) -> None:
        now, waits = progress.cluster.now, {}
        # Time spent paused or stopped is not held against it afterwards.
        for partition, end in progress.cluster.head.items() if progress.state == "running" else ():
            if (offset := progress.applied.get(partition, 0)) < end:
                wait = self._waits.get(partition, _Wait(offset, now, False))
                waits[partition] = _Wait(offset, now, True) if offset > wait.offset else wait
        shards = (shard for report in progress.reports for shard in report.shards.values())
        steps = sum(shard.upkeep_steps for shard in shards)
        is_at_upkeep = self._upkeep_steps not in (None, steps)
        # Between two batches it is writing out the last ones, which on a large graph takes long.
        if is_at_upkeep and progress.applied == self._applied:
            waits = {partition: _Wait(wait.offset, now, True) for partition, wait in waits.items()}
        self._note_backlog(progress, waits)
        self._waits, self._upkeep_steps, self._applied = waits, steps, progress.applied
        lacks_peers = progress.state == "joining" and not is_starting(progress)
        self._joining_since = (self._joining_since or now) if lacks_peers else None

        points = self._points
        if not points or now - points[-1].at >= _PACE_STEP:
            points.append(_Point(now, sum(progress.applied.values()), progress.lag_events))
        while len(points) > 2 and now - points[0].at > _PACE_OVER:
            points.popleft()

    def _note_backlog(self, progress: Progress, waits: dict[int, _Wait]) -> None:
        cluster, applied = progress.cluster, progress.applied
        backlog = {
            partition
            for partition in waits
            if cluster.seconds_behind(applied, [partition]) > self._settings.behind_seconds
        }
        # The earlier backlog counts too, as one batch may have taken all of a partition's.
        watched = (backlog | self._backlog) & self._waits.keys()
        if any(applied.get(partition, 0) > self._waits[partition].offset for partition in watched):
            self._backlog_moved_at = cluster.now
        self._backlog = backlog

    def _verdict(self, progress: Progress) -> Verdict:
        is_paused = pause_of(progress.projection).read(progress.cluster.documents)
        if progress.state == "paused" or (progress.state == "stopped" and is_paused):
            return "paused"
        if is_starting(progress):
            return "starting"
        if progress.state in ("stopped", "failed", "dead"):
            return "stopped"
        if self._is_stalled(progress):
            return "stalled"
        is_behind = progress.lag_seconds > self._settings.behind_seconds
        return "catching up" if is_behind or progress.state == "joining" else "ok"

    def _is_stalled(self, progress: Progress) -> bool:
        long_ago = progress.cluster.now - self._settings.stall_seconds * times.SECOND
        if self._joining_since is not None:
            return self._joining_since <= long_ago
        long_ago -= _longest_rest(progress) * times.SECOND
        # A partition may wait its turn while the worker is busy with the backlog of another.
        return self._backlog_moved_at <= long_ago and any(
            wait.since <= long_ago for wait in self._waits.values()
        )

    def _pace(self, progress: Progress) -> tuple[float | None, float | None]:
        first = self._points[0]
        if (span := progress.cluster.now - first.at) < _PACE_STEP:
            return None, None
        seconds = span / times.SECOND
        rate = max(sum(progress.applied.values()) - first.applied, 0) / seconds
        gained = first.lag_events - progress.lag_events
        left = round(progress.lag_events * seconds / gained, 1) if gained > 0 else None
        return round(rate, 1), left
