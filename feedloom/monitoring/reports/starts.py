"""Which workers are being started. One reports only once its shards are open."""

from msgspec import Struct

from feedloom.monitoring.reports.board import Board
from flows.control.cluster_state import Progress
from schemas import times

# A worker that has not reported by then needs an operator.
START_SECONDS = 60
# A rebuild may first have to download a snapshot or compact a seed, and nothing waits for it.
_REBUILD_START_SECONDS = 3_600


class Start(Struct, frozen=True):
    """A first start, or one with new settings. A restart after a crash is none."""

    projection: str
    # None until the supervisor has read the plan.
    generation: int | None
    replica: str
    since: int


STARTS = Board("starts", Start, lifetime_seconds=3)


def is_starting(progress: Progress) -> bool:
    if progress.state in ("running", "paused"):
        return False
    cluster, rebuild = progress.cluster, progress.rebuild
    seconds = START_SECONDS if rebuild is None else _REBUILD_START_SECONDS
    due = [
        start.since + seconds * times.SECOND
        for start in STARTS.entries(cluster.documents, cluster.now)
        if start.projection == progress.projection
        and start.generation in (None, progress.generation)
        # With no report, the replica's name is not known either.
        and (start.replica == progress.replica or not progress.reports)
    ]
    # Supervisors take a moment to see a new plan, and may first have to stop an old generation.
    if rebuild and (not progress.reports or progress.state == "joining"):
        due.append(rebuild.started_at + START_SECONDS * times.SECOND)
    return any(cluster.now < at for at in due)
