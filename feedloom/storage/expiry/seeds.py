"""Has a live generation leave its follows to the next, so that a round need not apply them all."""

from msgspec import msgpack

from feedloom.storage.log_access import archived_log
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.plans import Generation, Seed
from flows.registry import PROJECTIONS
from flows.runtime.tasks import Task, task_of
from schemas import times

_WANTED_FOR = 20 * times.SECOND


def seed_of(backend: Backend, name: str, live: Generation) -> Seed | None:
    """None if the next generation must be built from the log alone, or gains nothing."""
    if live.skipped_to or PROJECTIONS[name].at_version(live.version).drop_posts is None:
        return None
    archive = archived_log(backend).archives.current()
    return None if archive is None else Seed(live.number, archive.through)


def ask_for_seeds(backend: Backend, cluster: ClusterState, name: str, heir: int) -> bool:
    """Call it until it says that every worker has tried. It waits for anyone else's task."""
    replicas = [replica for replica in cluster.replicas(name) if replica.is_alive]
    targets = tuple((replica.generation, replica.replica) for replica in replicas)
    own = Task(f"seed-{heir}", "seed", msgpack.encode(heir), targets, times.now() + _WANTED_FOR)
    is_done = all(
        (task := report.task) and task.id == own.id and (task.result or task.error)
        for replica in replicas
        for report in replica.reports
    )

    def asked(present: Task | None) -> Task | None:
        if present is not None and own.must_wait_for(present):
            return present
        return None if is_done else own

    task_of(name).change(backend.control, asked)
    return is_done
