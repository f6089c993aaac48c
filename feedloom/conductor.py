"""Takes rebuilds through their stages. It keeps nothing: any process can go on from the plan."""

import logging
from functools import lru_cache

from msgspec.structs import replace

from feedloom import rebuilds
from feedloom.settings import Settings
from feedloom.starting_points import starting_point
from flows.registry import PROJECTIONS
from flows.runtime.backend import Backend
from flows.runtime.plans import Plan, Rebuild, Stage, plan_of
from schemas import times
from schemas.errors import FeedloomError
from serving.progress import Snapshot
from serving.shadowing import shadow

logger = logging.getLogger(__name__)


def conduct(settings: Settings, backend: Backend, name: str) -> None:
    """Takes the next step, if one is due."""
    control, plan = backend.control, plan_of(name).read(backend.documents())
    if plan is None:
        return
    if plan.rebuild is not None:
        _go_on(settings, backend, name, plan.rebuild)
    elif _is_outdated(name, plan) and backend.room.shortage() is None:
        _upgrade(backend, name, plan)
    elif plan.previous is not None and times.now() > plan.retire_at:
        rebuilds.retire_previous(control, name, plan.previous.number)


def _is_outdated(name: str, plan: Plan) -> bool:
    version = PROJECTIONS[name].version
    return plan.live.version < version and plan.declined_version != version


def _upgrade(backend: Backend, name: str, plan: Plan) -> None:
    new = rebuilds.next_generation(name, plan)
    try:
        starting_point(backend, name, new, point=None, is_partial=False)
    except FeedloomError as refusal:
        _warn_once(f"{name} stays at version {plan.live.version}: {refusal}")
        return
    rebuilds.begin_rebuild(backend.control, name, Rebuild(new, times.now()))
    logger.info("rebuilding %s for version %d; the old one serves on", name, new.version)


@lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _go_on(settings: Settings, backend: Backend, name: str, rebuild: Rebuild) -> None:
    control, new = backend.control, rebuild.generation
    if rebuild.stage in ("canary", "held") or not rebuilds.can_serve(Snapshot(backend), name, new):
        return
    if rebuild.stage == "building":
        rebuilds.advance(control, name, rebuild, replace(rebuild, stage="shadowing"))
    elif rebuild.stage == "shadowing":
        found = shadow(backend, settings.for_service(), name, new, settings.rebuild.shadow_reads)
        stage: Stage = "canary" if rebuild.canary_percent else "ready"
        if rebuild.is_strict and (found.differences or not found.reads):
            stage = "held"
        rebuilds.advance(control, name, rebuild, replace(rebuild, stage=stage, shadowed=found))
    else:
        rebuilds.cut_over(control, name, rebuild, settings.rebuild.rollback_window_seconds)
        logger.info("generation %d of %s is live", new.number, name)
