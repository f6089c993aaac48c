"""Which workers are being started. One reports only once its shards are open."""

from msgspec import Struct

from feedloom.monitoring.reports.board import Board
from flows.control.cluster_state import Progress
from schemas import times

# A worker that has not reported by then needs an operator.
START_SECONDS = 60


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
    cluster = progress.cluster
    began = [
        start.since
        for start in STARTS.entries(cluster.documents, cluster.now)
        if start.projection == progress.projection
        and start.generation in (None, progress.generation)
        # With no report, the replica's name is not known either.
        and (start.replica == progress.replica or not progress.reports)
    ]
    # Supervisors take a moment to see a new plan, and may first have to stop an old generation.
    if (rebuild := progress.rebuild) and (not progress.reports or progress.state == "joining"):
        began.append(rebuild.started_at)
    return any(cluster.now - since < START_SECONDS * times.SECOND for since in began)
