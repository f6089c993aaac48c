"""Takes rebuilds through their stages. It is stateless: any process can resume from the plan."""

import logging
from collections.abc import Collection
from functools import lru_cache

from msgspec.structs import replace

from feedloom.rebuild import stages
from feedloom.rebuild.shadow_reads import needed_beside, run_shadow_reads
from feedloom.rebuild.starting_points import starting_point
from feedloom.settings import Settings
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.control.plans import Generation, Plan, Rebuild, Stage, plan_of
from flows.registry import AUTHORITIES, PROJECTIONS
from flows.runtime.tasks import task_of
from schemas import times
from schemas.errors import FeedloomError

logger = logging.getLogger(__name__)

_START_WAIT = 30 * times.SECOND
# For the reads that the replaced generation is still answering.
_EXPIRED_WINDOW_SECONDS = 2


def advance_rebuild(
    settings: Settings, backend: Backend, name: str, supervised: Collection[str]
) -> None:
    """Takes the next step, if one is due. `supervised` are the projections that this host runs."""
    control, plan = backend.control, plan_of(name).read(backend.documents())
    if plan is None:
        return
    if plan.rebuild is not None:
        _next_stage(settings, backend, name, plan.rebuild, supervised)
    elif _is_outdated(name, plan) and backend.disk_space.shortage() is None:
        _upgrade(backend, name, plan)
    elif (
        plan.previous is not None
        and times.now() > plan.retire_at
        and not _is_busy(backend, name, plan.previous)
    ):
        stages.retire_previous(control, name, plan.previous.number)


def _is_busy(backend: Backend, name: str, generation: Generation) -> bool:
    """With a verification or a snapshot that began while it was live."""
    task = task_of(name).read(backend.documents())
    if task is None or task.wanted_until < times.now():
        return False
    return any(number == generation.number for number, _ in task.targets)


def _is_outdated(name: str, plan: Plan) -> bool:
    version = PROJECTIONS[name].version
    may_leak = name in AUTHORITIES and bool(plan.live.skipped_to)
    return (plan.live.version < version or may_leak) and plan.declined_version != version


def _upgrade(backend: Backend, name: str, plan: Plan) -> None:
    new = stages.next_generation(name, plan)
    try:
        starting_point(backend, name, new, point=None, is_partial=False)
    except FeedloomError as refusal:
        _warn_once(f"{name} stays at version {plan.live.version}, and is not rebuilt: {refusal}")
        return
    stages.begin_rebuild(backend.control, name, Rebuild(new, times.now()))
    logger.info("rebuilding %s for version %d; the old one serves on", name, new.version)


@lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _others_are_starting(
    cluster: ClusterState, name: str, new: Generation, supervised: Collection[str]
) -> bool:
    """On a short log the new generation can be done before there is anything to compare it with."""
    started_at = max(report.started_at for report in cluster.of(name, new.number).reports)
    return cluster.now - started_at < _START_WAIT and any(
        cluster.of(other).state in ("stopped", "dead", "joining")
        for other in (name, *needed_beside(name))
        if other in supervised
    )


def _next_stage(
    settings: Settings, backend: Backend, name: str, rebuild: Rebuild, supervised: Collection[str]
) -> None:
    if rebuild.stage in ("canary", "held"):
        return
    control, new, cluster = backend.control, rebuild.generation, ClusterState(backend)
    if not stages.can_serve(cluster, name, new):
        return
    if rebuild.is_expiring:
        stages.cut_over(control, name, rebuild, _EXPIRED_WINDOW_SECONDS)
    elif rebuild.stage == "building":
        stages.advance(control, name, rebuild, replace(rebuild, stage="shadowing"))
    elif rebuild.stage == "shadowing":
        if _others_are_starting(cluster, name, new, supervised):
            return
        found = run_shadow_reads(
            backend, settings.for_service(), name, new, settings.rebuild.shadow_reads
        )
        stage: Stage = "canary" if rebuild.canary_percent else "ready"
        if rebuild.is_strict and (found.differences or not found.reads):
            stage = "held"
        stages.advance(control, name, rebuild, replace(rebuild, stage=stage, shadowed=found))
    else:
        stages.cut_over(control, name, rebuild, settings.rebuild.rollback_window_seconds)
        logger.info("generation %d of %s is live", new.number, name)
